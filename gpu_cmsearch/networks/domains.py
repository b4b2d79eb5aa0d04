"""The nodes of a database's proteins: one for each domain that `cutting` has found.

As one node, a fusion of two domains would join their families, and carry scores from one to the
other. Only a hit with an alignment range can be confined to one domain.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.runtime.arrays import Array, Csr, expand, namespace, raise_to
from gpu_cmsearch.runtime.sparse import from_entries

_MOST = 0.6  # Of a hit, or of a domain.
_OFF_CORE = 0.3


@dataclass(frozen=True, eq=False)
class Domains:
    """Node i is protein i, or its first domain. Further domains follow the last protein, in order.

    Attributes:
        owners: Each node's protein.
        ranges: (nodes, 2) its first and last residue, from 1. A protein that is not cut has no end.
        hosts: The node in whose range it is inserted, or else itself.
        cores: (nodes, 2) the range in which most of its hits on other proteins lie.
    """

    owners: NDArray[Protein]
    ranges: NDArray[np.int32]
    hosts: NDArray[Node]
    cores: NDArray[np.int32]

    @classmethod
    def whole(cls, proteins: int) -> "Domains":
        """Give each protein one node."""
        ranges = np.tile(np.array([1, MAX_SEQUENCE_LENGTH], np.int32), (proteins, 1))
        numbers: NDArray = np.arange(proteins, dtype=np.int32)
        return cls(numbers, ranges, numbers, ranges)

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def of_protein(self) -> Csr:
        """(proteins, nodes): each protein's nodes in order, as ones."""
        xp = namespace(self.owners)
        shape = len(xp.flatnonzero(self.ranges[:, 0] == 1)), len(self)
        return from_entries(self.owners, xp.arange(len(self)), xp.ones(len(self)), shape)

    @cached_property
    def cut(self) -> NDArray[np.bool_]:
        """Which proteins have several nodes."""
        return np.bincount(self.owners) > 1

    @cached_property
    def any_cut(self) -> bool:
        return bool(len(self) and self.ranges[-1, 0] > 1)

    def node_at(self, proteins: NDArray[Protein], residues: NDArray) -> NDArray[Node]:
        """Return the node that holds a residue of each protein."""
        order = self.of_protein.indices
        keys = self.owners[order].astype(np.int64) << 32 | self.ranges[order, 0]
        at = order[np.searchsorted(keys, proteins.astype(np.int64) << 32 | residues, "right") - 1]
        return np.where(residues > self.ranges[at, 1], self.hosts[at], at)

    def within(self, proteins: NDArray, lengths: NDArray) -> tuple[NDArray, NDArray]:
        """Return the nodes that start within proteins of these lengths, after each one's place."""
        row, at = expand(self.of_protein.indptr, proteins)
        nodes = self.of_protein.indices[at]
        kept = self.ranges[nodes, 0] <= lengths[row]
        return row[kept], nodes[kept]

    def excerpts(
        self,
        nodes: NDArray[Node],
        origins: NDArray,
        lengths: NDArray,
        renumber: Callable[[NDArray, NDArray], NDArray] | None = None,
    ) -> Excerpts:
        """Return the nodes' own residues, given the start and the length of each one's sequence.

        Args:
            renumber: Moves ranges into those sequences, given their places in `nodes`.
        """
        ranges, (row, holes) = self.ranges[nodes], self._inserts(nodes)
        if renumber is not None:
            cut = np.flatnonzero(self.cut[self.owners[nodes]])
            ranges[cut], holes = renumber(cut, ranges[cut]), renumber(row, holes)
        ranges = np.minimum(ranges, lengths[:, None] + np.array([1, 0]))
        some = (ranges[:, 0] <= ranges[:, 1])[row]
        return Excerpts.of(origins, ranges).without(row[some], holes[some])

    def skipped(self, nodes: NDArray[Node], ranges: NDArray) -> NDArray[np.int32]:
        """Return how many residues of inserted domains are within the ranges of hits on nodes."""
        row, holes = self._inserts(nodes)
        within = (ranges[row, 2] < holes[:, 0]) & (holes[:, 1] < ranges[row, 3])
        return np.bincount(row, within * (np.diff(holes)[:, 0] + 1), len(nodes)).astype(np.int32)

    def place(self, pairs: Pairs, *, queries_too: bool) -> tuple[NDArray, NDArray, NDArray]:
        """Return the row of `pairs`, the query and the target node of each edge.

        A hit joins the nodes that hold much of its alignment, or that it covers most of. It is
        taken to run evenly through both ranges, but past an inserted domain unless it lies mostly
        in that. One with no range joins every node of its proteins.

        Args:
            queries_too: The queries are this database's proteins, and become nodes as well.
        """
        return self._placed(pairs, queries_too)[:3]

    def on_cores(self, nodes: Array, ranges: Array) -> Array:
        """Return from 0 to 1 how far hits on nodes meet the part that their neighbours share."""
        xp, core, one, other = namespace(nodes), self.cores[nodes], ranges[:, 2], ranges[:, 3]
        first, last = xp.minimum(one, other), xp.maximum(one, other)
        shared = xp.minimum(last, core[:, 1]) + 1 - xp.maximum(first, core[:, 0])
        spare = (last - first - xp.abs(ranges[:, 1] - ranges[:, 0])).clip(0) * (ranges[:, 0] > 0)
        around = (first < core[:, 0]) & (last > core[:, 1])  # It may skip an inserted core.
        share = (shared - spare * around) / (xp.minimum(last - first, core[:, 1] - core[:, 0]) + 1)
        return xp.where(first > 0, ((share - _OFF_CORE) / (_MOST - _OFF_CORE)).clip(0, 1), 1.0)

    def parted(self, pairs: Pairs) -> tuple[Pairs, NDArray]:
        """Return a row for each node that a query's hit joins, with its share of both ranges."""
        if pairs.ranges is None or not self.any_cut:
            return pairs, pairs.target
        rows, _, nodes, *shares = self._placed(pairs, False)
        parts = pairs.select(rows)
        assert parts.ranges is not None
        ends = np.sort(parts.ranges.reshape(-1, 2, 2))
        along = np.diff(ends + np.array([0, 1])) * np.stack(shares, axis=1)[:, None]
        ranges = (ends[:, :, :1] + np.rint(along) - [0, 1]).astype(np.int32)
        ranges = np.maximum(ranges, ranges[:, :, :1]) * (ends[:, :, :1] > 0)
        return replace(parts, ranges=ranges.reshape(-1, 4)), nodes

    def _inserts(self, nodes: NDArray[Node]) -> tuple[NDArray, NDArray]:
        """Return the place in `nodes` of each host, and the range of a domain inserted in it."""
        row, at = expand(self.of_protein.indptr, self.owners[nodes])
        others = self.of_protein.indices[at]
        inside = (self.hosts[others] == nodes[row]) & (others != nodes[row])
        return row[inside], self.ranges[others[inside]]

    @cached_property
    def _ends(self) -> Array:
        """Marks each protein's last node. A hit may reach past where that seemed to end."""
        xp = namespace(self.owners)
        lasts = xp.zeros(len(self), np.int32)
        xp.maximum.at(lasts, self.owners, self.ranges[:, 1])
        return self.ranges[:, 1] == lasts[self.owners]

    def _placed(self, pairs: Pairs, queries_too: bool) -> tuple[Array, ...]:
        """Do `place`, and tell where along the alignment each edge starts and ends."""
        xp = namespace(self.owners)
        rows, query, target = xp.arange(len(pairs)), pairs.query, pairs.target
        if not self.any_cut:
            return rows, query, target
        nodes = self.of_protein
        rows, at = expand(nodes.indptr, target)
        query, target = query[rows], nodes.indices[at]
        if queries_too:
            again, at = expand(nodes.indptr, query)
            rows, query, target = rows[again], nodes.indices[at], target[again]
        if pairs.ranges is None:
            return rows, query, target
        ranges = pairs.ranges[rows]
        low, high, size = self._stretch(target, ranges[:, 2:], rows, len(pairs))
        if queries_too:
            other = self._stretch(query, ranges[:, :2], rows, len(pairs))
            low, high = xp.maximum(low, other[0]), xp.minimum(high, other[1])
            size = xp.maximum(size, other[2])
        most, share = xp.zeros(len(pairs)), (high - low).clip(0)
        raise_to(most, rows, share)
        keep = xp.flatnonzero((share >= most[rows] / 2) | (share >= _MOST * size))
        return rows[keep], query[keep], target[keep], low[keep], high[keep]

    def _stretch(
        self, nodes: NDArray[Node], ranges: Array, rows: Array, count: int
    ) -> tuple[Array, Array, Array]:
        """Return each node's start, end and whole size, along an alignment from 0 to 1."""
        xp, one, other = namespace(nodes), ranges[:, 0], ranges[:, 1]
        first, span = xp.minimum(one, other), xp.abs(other - one) + 1
        low, high = ((self.ranges[nodes, end] + end - first) / span for end in (0, 1))
        size, low, high = (
            high - low,
            low.clip(0, 1),
            xp.where(self._ends[nodes], 1, high.clip(0, 1)),
        )
        inserted, inside = self.hosts[nodes] != nodes, xp.zeros(count)
        held = inserted & (high - low >= _MOST)
        raise_to(inside, rows, held.astype(np.float64))
        high = xp.where(held | (~inserted & (inside[rows] == 0)), high, low)
        return xp.where(first > 0, low, 0), xp.where(first > 0, high, 1), size
