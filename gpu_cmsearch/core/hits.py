"""Pairwise hits: what every reader and comparer produces, and every network is made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.choices import choose
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pieces import Pieces


class Kind(StrEnum):
    """What a hit's value means."""

    EVALUE = "evalue"
    PVALUE = "pvalue"  # An E-value per target searched, so it holds as the database grows.
    TMSCORE = "tmscore"  # The mean of the two TM-scores.
    PROB = "prob"  # A probability of homology, from 0 to 1.
    SCORE = "score"  # Larger is better; the scale is unknown.

    @property
    def sign(self) -> int:
        """1 where a smaller value is better, else -1: `sign * value` sorts the best first."""
        return 1 if self in (Kind.EVALUE, Kind.PVALUE) else -1


class Rows:
    """What hits by id (`Hits`) and hits by number (`pairs.Pairs`) have in common."""

    kind: Kind
    query: NDArray
    target: NDArray
    value: NDArray[np.float64]
    ranges: NDArray[np.int32] | None
    pieces: Pieces | None
    reported: NDArray[np.float64] | None
    tmscores: NDArray[np.float32] | None

    def __len__(self) -> int:
        return len(self.value)

    def select(self, rows: NDArray | slice) -> Self:
        """Keep the rows that a mask, a slice or an index array picks."""
        return replace(  # type: ignore[type-var]
            self,
            query=self.query[rows],
            target=self.target[rows],
            value=self.value[rows],
            ranges=None if self.ranges is None else self.ranges[rows],
            pieces=None if self.pieces is None else self.pieces.select(rows),
            reported=None if self.reported is None else self.reported[rows],
            tmscores=None if self.tmscores is None else self.tmscores[rows],
        )

    def turned(self, rows: NDArray[np.bool_]) -> Self:
        """Make the query of some rows their target, and the reverse."""

        def swapped(values: NDArray | None, *columns: int) -> NDArray | None:
            return None if values is None else np.where(rows[:, None], values[:, columns], values)

        if not rows.any():
            return self
        return replace(  # type: ignore[type-var]
            self,
            query=np.where(rows, self.target, self.query),
            target=np.where(rows, self.query, self.target),
            ranges=swapped(self.ranges, 2, 3, 0, 1),
            pieces=None if self.pieces is None else self.pieces.turned(rows),
            tmscores=swapped(self.tmscores, 1, 0, 2),
        )

    def best(self) -> Self:
        """Keep the best row of each ordered pair, sorted by query and target.

        The result does not depend on the order of the rows.
        """
        pair = self.query.astype(np.int64) << 32 | self.target
        order = np.argsort(pair)
        pair = pair[order]
        first = np.diff(pair, prepend=-1) != 0
        if not first.all():
            shared = ~(first & np.append(first[1:], True))
            rows = order[shared]
            ties = () if self.ranges is None else tuple(self.ranges[rows].T)
            order[shared] = rows[
                np.lexsort((*ties, self.kind.sign * self.value[rows], pair[shared]))
            ]
        return self.select(order[first])


_UNKNOWN = {
    "ranges": np.zeros(4, np.int32),
    "reported": np.array(np.inf),
    "tmscores": np.zeros(3, np.float32),
}


def details(tables: Sequence[Rows]) -> dict[str, Any]:
    """Return all but the ends of some tables' rows, one table after another."""
    joined: dict[str, Any] = {"value": np.concatenate([table.value for table in tables])}
    for name, unknown in _UNKNOWN.items():
        if any(getattr(table, name) is not None for table in tables):
            parts = ((getattr(table, name), (len(table), *unknown.shape)) for table in tables)
            joined[name] = np.concatenate(
                [np.broadcast_to(unknown, shape) if part is None else part for part, shape in parts]
            )
    if any(table.pieces for table in tables):
        joined["pieces"] = Pieces.concatenate(t.pieces or Pieces.of([()] * len(t)) for t in tables)
    return joined


@dataclass(frozen=True, eq=False)
class Hits(Rows):
    """Rows of (query, target, value) of one kind. Self hits and repeated pairs may be present.

    Attributes:
        ids: Every protein named, sorted and unique. The other fields index into it.
        searched: The proteins known to have been queries, with or without a row. Sorted.
        ranges: (rows, 4) first and last aligned residue, counted from 1, of the query and then
            of the target; 0 where unknown. None if no row has any.
        pieces: Each row's separate ranges and their alignments; or None.
        reported: The tool's own E-values, where the value is something else. They are only shown.
        tmscores: (rows, 3) by the query's length, by the target's, and the likeness that
            docs/method.md defines; 0 where unknown. None if no row has any.
    """

    kind: Kind
    ids: list[str]
    query: NDArray[np.int32]
    target: NDArray[np.int32]
    value: NDArray[np.float64]
    searched: NDArray[np.int32]
    ranges: NDArray[np.int32] | None = None
    pieces: Pieces | None = None
    reported: NDArray[np.float64] | None = None
    tmscores: NDArray[np.float32] | None = None

    @classmethod
    def from_codes(
        cls,
        kind: Kind,
        names: Sequence[str],
        query: ArrayLike,
        target: ArrayLike,
        value: ArrayLike,
        *,
        searched: ArrayLike = (),
        ranges: NDArray[np.int32] | None = None,
        pieces: Pieces | None = None,
        reported: NDArray[np.float64] | None = None,
        tmscores: NDArray[np.float32] | None = None,
    ) -> "Hits":
        """Make hits from indices into `names`, which may be in any order and may repeat.

        `searched` need list only the queries that have no row.
        """
        ids = sorted(set(names))
        code = positions(ids, names)
        query, target, searched = (code[np.asarray(a, np.intp)] for a in (query, target, searched))
        is_query = np.zeros(len(ids), bool)
        is_query[query] = is_query[searched] = True
        queries = np.flatnonzero(is_query).astype(np.int32)
        return cls(
            kind,
            ids,
            query,
            target,
            np.asarray(value, np.float64),
            queries,
            ranges,
            pieces,
            reported,
            tmscores,
        )

    @classmethod
    def from_rows(cls, kind: str, rows: Iterable[tuple[str, str, float]]) -> "Hits":
        """Make hits from (query, target, value) tuples."""
        rows, kind = list(rows), choose(Kind, kind, "kind of score")
        names = [name for row in rows for name in row[:2]]
        first = np.arange(0, len(names), 2)
        return cls.from_codes(kind, names, first, first + 1, [row[2] for row in rows])

    def check(self) -> None:
        """Refuse values that this kind cannot have."""
        low, high = (-np.inf, np.inf) if self.kind == Kind.SCORE else (0, np.inf)
        if self.kind in (Kind.PROB, Kind.PVALUE):
            high = 1
        wrong = np.flatnonzero(
            ~(np.isfinite(self.value) & (self.value >= low) & (self.value <= high))
        )
        if wrong.size:
            query, target = self.ids[self.query[wrong[0]]], self.ids[self.target[wrong[0]]]
            raise InputError(f"{self.value[wrong[0]]} is no {self.kind} for {query} and {target}.")
        if self.pieces is not None and len(self.pieces) != len(self):
            raise InputError(f"There are {len(self):,} hits, but pieces for {len(self.pieces):,}.")

    def renamed(self, names: Sequence[str]) -> "Hits":
        """Give `ids[i]` the name `names[i]`. Ids with the same new name become one protein."""
        return Hits.from_codes(
            self.kind,
            names,
            self.query,
            self.target,
            self.value,
            searched=self.searched,
            ranges=self.ranges,
            pieces=self.pieces,
            reported=self.reported,
            tmscores=self.tmscores,
        )


def range_owners(query: NDArray, target: NDArray) -> NDArray:
    """Return the protein whose residue each number of the rows' `ranges` is."""
    return np.stack([query, query, target, target], axis=1)


def positions(ids: Sequence[str], names: Iterable[str]) -> NDArray[Protein]:
    """Return the index in `ids` of each name, or -1 where it is absent."""
    index = {name: i for i, name in enumerate(ids)}
    return np.fromiter((index.get(name, -1) for name in names), Protein)


def merge(tables: Iterable[Hits]) -> list[Hits]:
    """Join the tables of each kind into one. The result is sorted by kind."""
    tables = list(tables)
    kinds = sorted({table.kind for table in tables})
    return [_concatenate([table for table in tables if table.kind == kind]) for kind in kinds]


def _concatenate(tables: list[Hits]) -> Hits:
    if len(tables) == 1:
        return tables[0]
    offsets = np.cumsum([0] + [len(table.ids) for table in tables[:-1]])

    def codes(field: str) -> NDArray:
        return np.concatenate(
            [getattr(t, field) + at for t, at in zip(tables, offsets, strict=True)]
        )

    names = [name for table in tables for name in table.ids]
    ends = codes("query"), codes("target")
    return Hits.from_codes(
        tables[0].kind, names, *ends, searched=codes("searched"), **details(tables)
    )
