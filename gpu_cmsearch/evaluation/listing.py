"""Ranked lists: what every method returns, and every metric reads."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.sparse import entry_rows


@dataclass(frozen=True, eq=False)
class Listing:
    """Hits in order of query, and then best first. A larger score is better.

    Scores are compared between queries too, by the pooled metrics.
    """

    query: NDArray[np.integer]
    target: NDArray[np.integer]
    score: NDArray[np.floating]
    evalue: NDArray[np.floating] | None = None

    @classmethod
    def of_matrix(cls, scores: csr_array, depth: int) -> "Listing":
        """Take the `depth` largest stored entries of each row."""
        query = entry_rows(scores)
        order = np.lexsort((-scores.data, query))
        order = order[np.arange(len(order)) - scores.indptr[query] < depth]
        return cls(query[order], scores.indices[order], scores.data[order])

    @classmethod
    def of_rows(cls, targets: NDArray, scores: NDArray, listed: NDArray[np.bool_]) -> "Listing":
        """Take the `listed` entries of (queries, depth) arrays whose rows are best first."""
        query = np.repeat(np.arange(len(listed), dtype=np.int32), listed.sum(axis=1))
        return cls(query, targets[listed], scores[listed])

    def select(self, rows: NDArray) -> "Listing":
        """Keep the rows that a mask or an index picks."""
        evalue = None if self.evalue is None else self.evalue[rows]
        return Listing(self.query[rows], self.target[rows], self.score[rows], evalue)

    def merged(self, depth: int) -> "Listing":
        """Make one list of each query's several. A target keeps its best place."""
        hits = self.select(np.lexsort((-self.score, self.query)))._distinct()
        return hits.select(
            np.arange(len(hits.query)) - np.searchsorted(hits.query, hits.query) < depth
        )

    def to_proteins(self, proteins: NDArray[np.integer]) -> "Listing":
        """Name `proteins[j]` for each target j. A protein named twice keeps its best place."""
        named = Listing(self.query, proteins[self.target], self.score, self.evalue)
        return named if (proteins[1:] > proteins[:-1]).all() else named._distinct()

    def _distinct(self) -> "Listing":
        pairs = self.query.astype(np.int64) << 32 | self.target
        return self.select(np.sort(np.unique(pairs, return_index=True)[1]))
