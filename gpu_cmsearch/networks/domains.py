"""Cuts a chain into several nodes where its hits show that it has several domains.

As one node, a fusion of two domains would join their families, and carry scores from one to the
other. Only hits with alignment ranges can show a cut, or be confined to one side of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.runtime.arrays import Array, Csr, expand, namespace, raise_to
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.runtime.sparse import from_entries, nearest

# Round figures, checked by `bench.fusions`.
_CONFIDENT = 0.2  # The least weight of a hit that can show a cut.
_SHORTEST = 30  # Residues.
_OVERHANG = 0.2  # A hit lies on one side of a cut if no more than this share is on the other.
_SIDE_SHARE = 0.1  # Each side needs this share of the weight of the hits that span the cut.
_MOST_HITS = 64  # The strongest of a protein, which bounds the cost.
_END = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Domains:
    """Node i is protein i, or its first domain. Further domains follow the last protein.

    Attributes:
        owners, firsts: Each node's protein, and its first residue, counted from 1.
    """

    owners: NDArray[Protein]
    firsts: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.owners)

    @cached_property
    def of_protein(self) -> Csr:
        """(proteins, nodes): each protein's nodes in order, as ones."""
        xp = namespace(self.owners)
        shape = len(xp.flatnonzero(self.firsts == 1)), len(self)
        return from_entries(self.owners, xp.arange(len(self)), xp.ones(len(self)), shape)

    @property
    def cut(self) -> NDArray[np.bool_]:
        """Which proteins have several nodes."""
        return np.bincount(self.owners) > 1

    @cached_property
    def any_cut(self) -> bool:
        return bool(len(self) and self.firsts[-1] > 1)

    def node_at(self, proteins: NDArray[Protein], residues: NDArray) -> NDArray[Node]:
        """Return the node that holds a residue of each protein."""
        order = self.of_protein.indices
        keys = self.owners[order].astype(np.int64) << 32 | self.firsts[order]
        return order[np.searchsorted(keys, proteins.astype(np.int64) << 32 | residues, "right") - 1]

    def place(self, pairs: Pairs, *, queries_too: bool) -> tuple[NDArray, NDArray, NDArray]:
        """Return the row of `pairs`, the query and the target node of each edge.

        A hit joins the nodes that hold much of its alignment, taken to run evenly through both
        ranges. One with no range joins every node of its proteins.

        Args:
            queries_too: The queries are this database's proteins, and become nodes as well.
        """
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
        low, high = self._stretch(target, ranges[:, 2:])
        if queries_too:
            other_low, other_high = self._stretch(query, ranges[:, :2])
            low, high = xp.maximum(low, other_low), xp.minimum(high, other_high)
        most = xp.zeros(len(pairs))
        raise_to(most, rows, high - low)
        keep = xp.flatnonzero(high - low >= most[rows] / 2)
        return rows[keep], query[keep], target[keep]

    @cached_property
    def _ends(self) -> Array:
        """The residue after each node's last."""
        xp, order = namespace(self.owners), self.of_protein.indices
        following, ends = xp.roll(self.firsts[order], -1), xp.empty(len(self), np.int64)
        ends[order] = xp.where(following > 1, following, _END)
        return ends

    def _stretch(self, nodes: NDArray[Node], ranges: Array) -> tuple[Array, Array]:
        """Return where each node starts and ends along an alignment that runs from 0 to 1."""
        xp, one, other = namespace(nodes), ranges[:, 0], ranges[:, 1]
        first, last = xp.minimum(one, other), xp.maximum(one, other)
        low, high = (
            ((at - first) / (last + 1 - first)).clip(0, 1)
            for at in (self.firsts[nodes], self._ends[nodes])
        )
        return xp.where(first > 0, low, 0), xp.where(first > 0, high, 1)


def find_domains(
    proteins: int,
    sequence: Iterable[tuple[Pairs, NDArray]] = (),
    structure: Iterable[tuple[Pairs, NDArray]] = (),
    lengths: NDArray | None = None,
) -> Domains:
    """Cut proteins wherever confident hits lie on both sides and few span the cut.

    Sequence hits on one side and structure hits on the other show a cut only if they count residues
    alike. Otherwise they may be the same residues, of a chain that starts late in its sequence.

    Args:
        sequence, structure: Tables, and the weight of each row.
        lengths: Of the sequences in whose numbering the structure hits are; 0 where unknown.
    """
    parts = [(np.zeros(0, np.int32), np.zeros((0, 2), np.int32), np.zeros(0), np.zeros(0, bool))]
    for is_structure, weighted in enumerate((sequence, structure)):
        for pairs, weights in weighted:
            if pairs.ranges is not None:
                good = (weights >= _CONFIDENT) & (pairs.query != pairs.target)
                ranges, weights = pairs.ranges[good], weights[good]
                side = np.full(len(weights), bool(is_structure))
                parts += [
                    (pairs.query[good], ranges[:, :2], weights, side),
                    (pairs.target[good], ranges[:, 2:], weights, side),
                ]
    protein, ranges, weight, by_structure = map(np.concatenate, zip(*parts, strict=True))
    alike = np.zeros(proteins, bool) if lengths is None else lengths > 0
    if lengths is not None:  # A table may have been made from longer sequences than those stored.
        alike[protein[ranges.max(axis=1) > lengths[protein]]] = False
    apart = (by_structure & ~alike[protein]).astype(np.intp)
    first, last = ranges.min(axis=1), ranges.max(axis=1)
    weight = weight * ((first > 0) & (last - first >= _SHORTEST))
    owners, firsts = [np.arange(proteins)], [np.ones(proteins)]
    if weight.any():
        hits = from_entries(protein, np.arange(len(weight)), weight, (proteins, len(weight)))
        hits = nearest(hits, _MOST_HITS, np.inf)
        cuts = _cuts(hits.indptr, *(a[hits.indices] for a in (first, last, apart)), hits.data)
        owner, residue = np.unique(np.array(cuts, np.int64).reshape(-1, 2), axis=0).T
        owners, firsts = [*owners, owner], [*firsts, residue]
    return Domains(np.concatenate(owners).astype(Protein), np.concatenate(firsts).astype(np.int32))


@allocating_kernel
def _cuts(
    starts: NDArray, first: NDArray, last: NDArray, apart: NDArray, weight: NDArray
) -> list[tuple[int, int]]:
    """Return (protein, first residue) of the further domains: the best cut, then each side's."""
    cuts, left, right = [], np.zeros(2), np.zeros(2)  # For each numbering.
    for protein in range(len(starts) - 1):
        hits = range(starts[protein], starts[protein + 1])
        pending = [(0, _END)]
        while pending:
            low, high = pending.pop()
            best, most = 0, 0.0
            for ending in hits:
                cut = last[ending] + 1
                if not low + _SHORTEST <= cut <= high - _SHORTEST:
                    continue
                left[0] = left[1] = right[0] = right[1] = spanning = crossed = 0.0
                for hit in hits:
                    if low <= (first[hit] + last[hit]) // 2 < high:
                        before = min(max((cut - first[hit]) / (last[hit] + 1 - first[hit]), 0), 1)
                        left[apart[hit]] += weight[hit] * (before >= 1 - _OVERHANG)
                        right[apart[hit]] += weight[hit] * (before <= _OVERHANG)
                        spanning += weight[hit] * (_OVERHANG < before < 1 - _OVERHANG)
                        crossed += weight[hit] * min(before, 1 - before)
                support = max(min(left[0], right[0]), min(left[1], right[1]))
                if support > _SIDE_SHARE * spanning and support / (1 + crossed) > most:
                    best, most = cut, support / (1 + crossed)
            if best:
                cuts.append((protein, best))
                pending.append((low, best))
                pending.append((best, high))
    return cuts
