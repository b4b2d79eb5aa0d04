"""Hits between numbered proteins: the form in which a database keeps them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits, Kind, Rows, details
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pieces import Pieces

LEAST_EVALUE = 1e-300


@dataclass(frozen=True, eq=False)
class Pairs(Rows):
    """Rows sorted by query and target. Self hits are kept. See `Hits` for the fields.

    A pair has one row, except that a query that is searched for has one for each alignment.
    """

    kind: Kind
    query: NDArray[Protein]
    target: NDArray[Protein]
    value: NDArray[np.float64]
    ranges: NDArray[np.int32] | None = None
    pieces: Pieces | None = None
    reported: NDArray[np.float64] | None = None
    tmscores: NDArray[np.float32] | None = None

    @classmethod
    def of(
        cls,
        hits: Hits,
        numbers: NDArray[Protein] | None = None,
        targets: NDArray[Protein] | None = None,
        *,
        repeats: bool = False,
    ) -> "Pairs":
        """Take the best row of each pair, with `hits.ids[i]` as protein `numbers[i]`, or else i.

        `targets` numbers that end apart. A row is dropped where either end gets -1. With `repeats`,
        a pair keeps all rows that have ranges.
        """
        numbers = np.arange(len(hits.ids), dtype=Protein) if numbers is None else numbers
        ends = numbers[hits.query], (numbers if targets is None else targets)[hits.target]
        rows = cls(
            hits.kind, *ends, hits.value, hits.ranges, hits.pieces, hits.reported, hits.tmscores
        )
        known = (rows.query >= 0) & (rows.target >= 0)
        rows = rows if known.all() else rows.select(known)
        if not repeats or rows.ranges is None:
            return rows.best()
        keys = *rows.ranges.T, rows.kind.sign * rows.value, rows.target, rows.query
        return rows.select(np.lexsort(keys))

    def renumbered(self, queries: NDArray[Protein], targets: NDArray[Protein]) -> "Pairs":
        """Map both ends through ascending tables, and drop the rows where either gives -1."""
        query, target = queries[self.query], targets[self.target]
        return replace(self, query=query, target=target).select((query >= 0) & (target >= 0))

    def block(self, start: int, stop: int) -> "Pairs":
        """Keep a run of queries, numbered from 0."""
        part = self.select(slice(*np.searchsorted(self.query, np.array([start, stop], np.int32))))
        return replace(part, query=(part.query - start).astype(Protein))

    def both_ways(self) -> "Pairs":
        """Return each pair from either end, without pieces."""
        rows = replace(self, pieces=None)
        return next(iter(joined([rows, rows.turned(np.ones(len(rows), bool))])), rows)

    @property
    def likeness(self) -> NDArray[np.float64]:
        """Of TM-scores: the comparer's own judgement where there is one, and else the mean."""
        if self.tmscores is None:
            return self.value
        return self.tmscores[:, 2] + self.value * (self.tmscores[:, 2] == 0)

    def evalues(self, database_size: int) -> NDArray[np.float64] | None:
        """Return E-values above zero, or None for a kind that has none."""
        if self.kind not in (Kind.EVALUE, Kind.PVALUE):
            return None
        scale = database_size if self.kind == Kind.PVALUE else 1
        return (self.value * scale).clip(LEAST_EVALUE)


def joined(tables: Iterable[Pairs | None]) -> tuple[Pairs, ...]:
    """Return one table for each kind that has rows, with each pair's best, sorted by kind."""
    kinds: dict[Kind, list[Pairs]] = {}
    for table in sorted(filter(None, tables), key=lambda table: table.kind):
        kinds.setdefault(table.kind, []).append(table)

    return tuple(
        stacked(kind, same).best() if same[1:] else same[0] for kind, same in kinds.items()
    )


def stacked(kind: Kind, tables: Sequence[Pairs]) -> Pairs:
    """Return the rows of some tables of one kind, one table after another."""
    tables = tables or [Pairs.of(Hits.from_rows(kind, ()))]
    query, target = (np.concatenate([getattr(t, e) for t in tables]) for e in ("query", "target"))
    return Pairs(kind, query, target, **details(tables))


def renumbered(tables: Iterable[Pairs], queries: NDArray, targets: NDArray) -> tuple[Pairs, ...]:
    """Apply `Pairs.renumbered` to each table."""
    return tuple(table.renumbered(queries, targets) for table in tables)


def pair_keys(one: NDArray, other: NDArray) -> NDArray[np.int64]:
    """Return a number for each unordered pair of proteins."""
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)


def pair_ends(keys: NDArray[np.int64]) -> tuple[NDArray[Protein], NDArray[Protein]]:
    return (keys >> 32).astype(Protein), keys.astype(Protein)


def named(tables: Iterable[Pairs], size: int) -> NDArray[np.bool_]:
    """Mark the proteins that have a row."""
    marks = np.zeros(size, bool)
    for table in tables:
        marks[table.query] = marks[table.target] = True
    return marks
