"""The hits that a search lists."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.numbering import Node, Protein


@dataclass(frozen=True, eq=False)
class Ranked:
    """The hits of a run of queries: by region, best first, and equal scores by target.

    Attributes:
        first, ids, sequences: The number of the first query, and the id and any sequence of each.
        owners, bounds: Each region's place in `ids`, and its first and last residue or zeros. A
            query has at least one, and its strongest comes first.
        region: That of each hit.
        target, node: A protein's number, and its domain that is hit, or its leader's.
        copies: How many structures its group has.
        rank: From 1 in each region.
        direct_evalue: Infinite where there is none.
        via: The protein through which the hit is mainly reached; -1 if the direct hit is strong or
            the main path.
        seed: The node of the sequence network at which that path starts.
        ranges: (hits, 4) those of the direct hit, as in `Hits`. Without one, the target's is that
            of its domain if it has several.
        tmscores: (hits, 2) for queries that are structures; -1 where there is no structure hit.
    """

    first: int
    ids: list[str]
    sequences: list[str]
    owners: NDArray[np.int32]
    bounds: NDArray[np.int32]
    region: NDArray[np.int32]
    target: NDArray[Protein]
    node: NDArray[Node]
    copies: NDArray[np.int32]
    rank: NDArray[np.int32]
    score: NDArray[np.float32]
    evalue: NDArray[np.float64]
    direct_evalue: NDArray[np.float64]
    via: NDArray[Protein]
    seed: NDArray[Node]
    ranges: NDArray[np.int32]
    tmscores: NDArray[np.float32] | None

    @property
    def query(self) -> NDArray[np.int32]:
        """The number of each hit's query."""
        return self.owners[self.region] + np.int32(self.first)

    def best(self) -> NDArray[np.intp]:
        """Return the first hit of each region that has any: by query, and then along it."""
        rows = np.flatnonzero(self.rank == 1)
        return rows[np.lexsort((self.bounds[self.region[rows], 0], self.owners[self.region[rows]]))]

    def hosts(self) -> NDArray[np.intp]:
        """Return the region in whose range each one is inserted, or else itself."""
        order = np.lexsort((self.bounds[:, 0], self.owners))
        lasts = self.owners[order].astype(np.int64) << 32 | self.bounds[order, 1]
        outer = np.where(lasts == np.maximum.accumulate(lasts), np.arange(len(order)), 0)
        return order[np.maximum.accumulate(outer)][np.argsort(order)]

    @classmethod
    def nobody(cls) -> "Ranked":
        """Return the hits of no query."""
        none: Any = np.zeros(0, np.int32)
        scores: Any = none.astype(np.float32), none.astype(float), none.astype(float)
        hits: Any = *[none] * 5, *scores, none, none, none.reshape(0, 4), None
        return cls(0, [], [], none, none.reshape(0, 2), *hits)
