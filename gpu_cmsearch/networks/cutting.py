"""Finds the domains of a database's proteins, from the ranges of their hits on each other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.runtime.sparse import from_entries, nearest
from gpu_cmsearch.similarity.spelling import LOW_PLDDT

# Round figures, checked by `bench.fusions`.
_CONFIDENT, _SURE = 0.2, 0.9  # The least weights of hits that show a cut: together, and alone.
_WEAKEST = 0.02  # And of one that shows a core.
_SHORTEST, _SHORTEST_UNSEEN = 30, 100  # Residues of a domain, and of one that no hit lies in.
_FLANK = 15  # Residues of a host on either side of an inserted domain.
_OVERHANG = 0.2  # A hit lies on one side of a cut if no more than this share is on the other.
_WHOLE = 0.8  # Of the other protein. A hit that covers so much shows a part that stands alone.
_SIDE_SHARE = 0.1  # Each side needs this share of the weight of the hits that span the cut.
_LONE_SHARE = 0.5  # And a side with no hit on the other, this share.
_CORE_SHARE = 0.25  # Of the weight of a node's hits, what reaches each end of its core.
_HEAVIEST = 2.0  # A closer hit says no more of where domains end.
_ALIKE = 16  # Residues. Hits whose ends are about so close count for less than their sum.
_MOST_HITS = 64  # The strongest of a protein, which bounds the cost.

# `spare` is how much longer the range is than the other protein's. An `apart` hit may count
# residues otherwise than the sequence does.
_HIT, _WIDE = (
    np.dtype(
        [(name, f"i{size}") for name in ("protein", "first", "last", "spare")]
        + [("weight", f"f{size}"), ("apart", "i1"), ("whole", "?")]
    )
    for size in (4, 8)
)

Weighted = Iterable[tuple[Pairs, NDArray]]


def find_domains(sources: Sources, sequence: Weighted, structure: Weighted) -> Domains:
    """Cut proteins, given their tables and the weight of each row."""
    tables = [(*table, False) for table in sequence] + [(*table, True) for table in structure]
    tables = [table for table in tables if table[0].ranges is not None]
    whole = Domains.whole(len(sources))
    if not tables:
        return whole
    ends, sizes, alike = _extents(sources, tables)
    hits = np.concatenate([part for table in tables for part in _hits(*table, sizes, alike)])
    confident = hits[hits["weight"] >= _CONFIDENT]
    cuts = _cuts(*_strongest(confident, len(sources)), ends, sizes) if len(confident) else []
    owner, first, last, host = np.array(cuts, np.int64).reshape(-1, 4).T
    order = np.lexsort((first, owner))
    owner, first, last, host = (column[order] for column in (owner, first, last, host))
    node = np.where(first > 1, len(sources) - 1 + np.cumsum(first > 1), owner)
    owners = np.append(whole.owners, owner[first > 1]).astype(Protein)
    ranges, hosts = np.resize(whole.ranges, (len(owners), 2)), np.arange(len(owners), dtype=Node)
    ranges[node] = np.stack([first, last], axis=1)
    hosts[node] = node[np.searchsorted(owner << 32 | first, owner << 32 | host)]
    return _with_cores(Domains(owners, ranges, hosts, ranges), hits)


def _with_cores(domains: Domains, hits: NDArray) -> Domains:
    """Find where each node's hits lie, unless some may count residues in another way."""
    hits = hits[~np.isin(hits["protein"], hits["protein"][hits["apart"] > 0])]
    ranges = np.stack([hits["first"], hits["last"]] * 2, axis=1)
    table = Pairs(Kind.SCORE, hits["protein"], hits["protein"], hits["weight"], ranges)
    row, _, node = domains.place(table, queries_too=False)
    nodes, cores = np.unique(node), domains.ranges.copy()
    totals = np.bincount(node, hits["weight"][row])[nodes]
    for end, share in enumerate((_CORE_SHARE, 1 - _CORE_SHARE)):
        order = row[np.lexsort((ranges[row, end], node))]
        at = np.searchsorted(
            np.cumsum(hits["weight"][order], dtype=float), np.cumsum(totals) - (1 - share) * totals
        )
        cores[nodes, end] = ranges[order[at], end].clip(*domains.ranges[nodes].T)
    return replace(domains, cores=cores)


def _extents(sources: Sources, tables: list[tuple[Pairs, NDArray, bool]]) -> tuple[NDArray, ...]:
    """Return each protein's last residue, how many residues may be in its domains, and whether its
    structure hits count residues as its sequence does.

    If not, hits on two sides may be the same residues, of a chain that starts late in its sequence.
    """
    lengths = np.fromiter(map(len, sources.sequences), np.intp)
    reach = np.zeros((2, len(sources)), np.intp)
    for pairs, _, is_structure in tables:
        assert pairs.ranges is not None
        for side, protein in enumerate((pairs.query, pairs.target)):
            last = pairs.ranges[:, 2 * side : 2 * side + 2].max(axis=1).astype(np.intp)
            np.maximum.at(reach[int(is_structure)], protein, last)
    seen = np.array(
        [
            0 if c is None else len(c) if c.plddt is None else np.sum(c.plddt >= LOW_PLDDT)
            for c in sources.chains
        ]
    )
    ends = np.maximum(lengths, reach.max(axis=0))
    # A table may have been made from longer sequences than those stored.
    alike = ((seen > 0) | (reach[1] == lengths)) & (lengths == ends)
    return ends, np.where(seen > 0, seen, ends), alike


def _hits(
    pairs: Pairs, weights: NDArray, is_structure: bool, sizes: NDArray, alike: NDArray
) -> Iterable[NDArray]:
    """Yield the hits as seen from either end."""
    assert pairs.ranges is not None
    good = np.flatnonzero((weights >= _WEAKEST) & (pairs.query != pairs.target))
    ranges, ends = np.sort(pairs.ranges[good].reshape(-1, 2, 2)), (pairs.query, pairs.target)
    spans = ranges[:, :, 1] + 1 - ranges[:, :, 0]
    for own, other in ((0, 1), (1, 0)):
        hits = np.empty(len(good), _HIT)
        hits["protein"], hits["weight"] = ends[own][good], weights[good].clip(max=_HEAVIEST)
        hits["first"], hits["last"] = ranges[:, own].T
        hits["spare"] = (spans[:, own] - spans[:, other]) * (ranges[:, other, 0] > 0)
        hits["apart"] = is_structure & ~alike[hits["protein"]]
        whole = spans[:, other] >= _WHOLE * sizes[ends[other][good]]
        hits["whole"] = whole & (hits["weight"] >= _SURE)
        yield hits[(hits["first"] > 0) & (spans[:, own] > _SHORTEST)]


def _strongest(hits: NDArray, proteins: int) -> tuple[NDArray, NDArray]:
    """Return where each protein's strongest hits start, and those hits.

    One stands for all that are alike, so that a thousand lysozymes neither hide nor outvote a few
    hits beside them.
    """
    key = hits["protein"].astype(np.int64) << 2 | hits["apart"] << 1 | hits["whole"]
    for name in ("first", "last"):
        key = key << 16 | hits[name] // _ALIKE & 0xFFFF
    key = key << 1 | (hits["spare"] >= _SHORTEST)
    order = np.argsort(key, kind="stable")
    firsts, weights = np.flatnonzero(np.diff(key[order], prepend=-1)), hits["weight"][order]
    most = np.maximum.reduceat(weights, firsts)
    best = np.flatnonzero(weights == np.repeat(most, np.diff(firsts, append=len(order))))
    hits = hits[order[best[np.searchsorted(best, firsts)]]]
    hits["weight"] = np.sqrt(most * np.add.reduceat(weights, firsts))
    shape = proteins, len(hits)
    kept = from_entries(hits["protein"], np.arange(len(hits)), hits["weight"], shape)
    kept = nearest(kept, _MOST_HITS, np.inf)
    return kept.indptr, hits[kept.indices].astype(_WIDE)


@allocating_kernel
def _cuts(
    starts: NDArray, all_hits: NDArray, ends: NDArray, sizes: NDArray
) -> list[tuple[int, int, int, int]]:
    """Return the protein, the range and the host's first residue of each node of a cut protein."""
    nodes = []
    for protein in range(len(starts) - 1):
        hits, end = all_hits[starts[protein] : starts[protein + 1]], ends[protein]
        inserts, apart = [(0, 0)][:0], hits["apart"].any()
        while True:
            first, last = _insert(hits)
            if not first or [a for a, b in inserts if a <= last and first <= b]:
                break
            inserts.append((first, last))
            hits = _pick(hits, first, last, False)
        pending = [(1, end)]
        while pending:
            low, high = pending.pop()
            own, cut = _pick(hits, low, high, True), 0
            within = [insert for insert in inserts if low < insert[0] < high]
            if len(own):
                cut = _cut(own, low, high, within)
            if not (cut or within or apart):
                first, last = _lone_part(own, low, high, sizes[protein])
                if first and min(first - low, high - last) >= _SHORTEST:
                    within.append((first, last))
                elif first:
                    cut = first if first - low > high - last else last + 1
            if cut:
                pending.append((low, cut - 1))
                pending.append((cut, high))
            elif within or high + 1 - low < end:
                nodes.append((protein, low, high, low))
                for first, last in within:
                    nodes.append((protein, first, last, low))
    return nodes


@allocating_kernel
def _share(hit: Any, first: int, last: int) -> float:
    """Return how much of a hit lies in a range."""
    return max(min(hit.last, last) + 1 - max(hit.first, first), 0) / (hit.last + 1 - hit.first)


@allocating_kernel
def _pick(hits: NDArray, first: int, last: int, inside: bool) -> NDArray:
    """Return the hits that lie mostly in a range, or the others. Those have lost their room."""
    kept, count = hits.copy(), 0
    for hit in hits:
        around = not inside and hit.first < first - _FLANK // 2 and hit.last > last + _FLANK // 2
        if around or (_share(hit, first, last) > (0.5 if inside else _OVERHANG)) == inside:
            kept[count] = hit
            kept[count].spare -= (last + 1 - first) * around
            kept[count].whole &= inside
            count += 1
    return kept[:count]


@allocating_kernel
def _insert(hits: NDArray) -> tuple[int, int]:
    """Return the best range that hits lie in while others reach around it, with room to spare."""
    best, most = (0, 0), 0.0
    for lead in hits:
        first, last = lead.first, lead.last
        inside = around = spanning = 0.0
        for hit in hits:
            share, length = _share(hit, first, last), last + 1 - first
            covered = share * (hit.last + 1 - hit.first) / length
            if hit.apart != lead.apart or covered < 0.5:
                continue
            if share >= 1 - _OVERHANG:
                inside += hit.weight * share * covered
            elif (
                hit.first + _FLANK <= first
                and last + _FLANK <= hit.last
                and (max(0.7 * length, 2 * _SHORTEST) <= hit.spare <= 2 * length)
            ):
                around += hit.weight
            else:
                spanning += hit.weight
        if min(inside, around) > _SIDE_SHARE * spanning and inside * around > most:
            best, most = (first, last), inside * around
    return best


@allocating_kernel
def _cut(hits: NDArray, low: int, high: int, inserts: list[tuple[int, int]]) -> int:
    """Return the residue after the best cut that has hits on both sides and few across it, or 0."""
    best, most, left, right = 0, 0.0, np.zeros(2), np.zeros(2)  # For each numbering.
    for ending in hits:
        cut = ending.last + 1
        free = low + _SHORTEST <= cut <= high + 1 - _SHORTEST
        for first, last in inserts:
            free &= not first - _SHORTEST < cut <= last + _SHORTEST
        if not free:
            continue
        left[0] = left[1] = right[0] = right[1] = spanning = crossed = 0.0
        for hit in hits:
            before = _share(hit, 0, cut - 1)
            left[hit.apart] += hit.weight * (before >= 1 - _OVERHANG)
            right[hit.apart] += hit.weight * (before <= _OVERHANG)
            spanning += hit.weight * (_OVERHANG < before < 1 - _OVERHANG)
            crossed += hit.weight * min(before, 1 - before)
        support = max(min(left[0], right[0]), min(left[1], right[1]))
        if support > _SIDE_SHARE * spanning and support / (1 + crossed) > most:
            best, most = cut, support / (1 + crossed)
    return best


@allocating_kernel
def _lone_part(hits: NDArray, low: int, high: int, size: int) -> tuple[int, int]:
    """Return the best range that other proteins fill by themselves and that leaves much over."""
    best, most = (0, 0), 0.0
    for lead in hits:
        first, last = max(lead.first, low), min(lead.last, high)
        if not lead.whole or min(high + 1 - low, size) - (last + 1 - first) < _SHORTEST_UNSEEN:
            continue
        inside = others = 0.0
        for hit in hits:
            share = _share(hit, first, last)
            if share < 1 - _OVERHANG:
                others += hit.weight
            elif hit.whole:
                inside += hit.weight * share**2 * (hit.last + 1 - hit.first) / (last + 1 - first)
        if inside > _LONE_SHARE * others and inside > most:
            best, most = (first, last), inside
    return best
