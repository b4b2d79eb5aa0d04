"""Hits between numbered proteins: the form in which a database keeps them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits, Kind

_LEAST_EVALUE = 1e-300


@dataclass(frozen=True, eq=False)
class Pairs:
    """One row a (query, target), sorted by both. Self hits are kept. See `Hits` for the fields."""

    kind: Kind
    query: NDArray[np.int32]
    target: NDArray[np.int32]
    value: NDArray[np.float64]
    ranges: NDArray[np.int32] | None = None

    @classmethod
    def of(cls, hits: Hits) -> "Pairs":
        """Take the best row of each pair, numbered as in `hits.ids`."""
        best = hits.best()
        return cls(best.kind, best.query, best.target, best.value, best.ranges)

    def __len__(self) -> int:
        return len(self.value)

    def named(self, ids: list[str]) -> Hits:
        """Return the same rows as hits among `ids`."""
        searched = np.unique(self.query)
        return Hits(self.kind, ids, self.query, self.target, self.value, searched, self.ranges)

    def select(self, rows: NDArray | slice) -> "Pairs":
        """Keep the rows that a mask, a slice or an ascending index picks."""
        ranges = None if self.ranges is None else self.ranges[rows]
        return Pairs(self.kind, self.query[rows], self.target[rows], self.value[rows], ranges)

    def renumbered(self, queries: NDArray[np.int32], targets: NDArray[np.int32]) -> "Pairs":
        """Map both ends through ascending tables, and drop the rows where either gives -1."""
        query, target = queries[self.query], targets[self.target]
        return replace(self, query=query, target=target).select((query >= 0) & (target >= 0))

    def block(self, start: int, stop: int) -> "Pairs":
        """Keep a run of queries, numbered from 0."""
        part = self.select(slice(*np.searchsorted(self.query, np.array([start, stop], np.int32))))
        return replace(part, query=part.query - np.int32(start))

    def evalues(self, database_size: int) -> NDArray[np.float64] | None:
        """Return E-values above zero, or None for a kind that has none."""
        if self.kind not in (Kind.EVALUE, Kind.PVALUE):
            return None
        scale = database_size if self.kind == Kind.PVALUE else 1
        return (self.value * scale).clip(_LEAST_EVALUE)


def numbering(keep: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the kept items from 0, and give the others -1."""
    return np.where(keep, np.cumsum(keep) - 1, -1).astype(np.int32)


def renumbered(tables: Iterable[Pairs], queries: NDArray, targets: NDArray) -> tuple[Pairs, ...]:
    """Apply `Pairs.renumbered` to each table."""
    return tuple(table.renumbered(queries, targets) for table in tables)
