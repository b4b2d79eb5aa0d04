"""Groups a query's alignments into regions, by where they lie. It runs on the host.

Taken in order of strength, a confident alignment opens a region if it lies mostly outside those so
far. The regions are widened to suit their members, and then weak alignments open regions in what is
left. Regions do not overlap, except that one may be inserted in another.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import allocating_kernel

CONFIDENT = -np.log(0.01)
"""-ln E of an alignment that shows a domain."""

# In residues.
_SHORTEST = 40  # Of a weak region, and of the room that a host needs.
_FLANK = 20  # Of a host, on either side of an inserted region.
_WEAK_REACH = 120  # Weak alignments are short, so two that are this near may be of one domain.
_LONGEST_INSERT = 800
_SLACK = 30  # By which pieces of one alignment may be off its diagonal, or overlap.

_ABUTTING = 7  # Nats. A piece that goes on where another ends was not picked from a database.
_WIDER_SHARE = 0.2  # Of a region's members, those that must reach a residue for it to be included.
_END = 2**30

_REGION = np.dtype(
    [*((name, "i4") for name in ("query", "first", "last", "room", "lead")), ("inserted", "?")]
)


class Grouped(NamedTuple):
    """Alignments, and the regions that they make: by query, and then the strongest first.

    Attributes:
        region: Each alignment's, or -1 if its query has none. One with no range joins the first.
        ranges: Each one's, widened to that of any further pieces of it.
        gain: What those pieces add to its -ln E.
        query, bounds: Each region's, and its first and last residue.
        confident, inserted: Of each region.
    """

    region: NDArray[np.int32]
    ranges: NDArray[np.int32]
    gain: NDArray[np.float64]
    query: NDArray[np.int32]
    bounds: NDArray[np.int32]
    confident: NDArray[np.bool_]
    inserted: NDArray[np.bool_]


def group(
    query: NDArray,
    node: NDArray,
    ranges: NDArray,
    skipped: NDArray,
    strength: NDArray,
    confident: float = CONFIDENT,
) -> Grouped:
    """Group alignments, given each one's target node, `Domains.skipped` and -ln E."""
    ranges = np.sort(ranges.reshape(-1, 2, 2)).reshape(-1, 4).astype(np.int32)
    order = np.lexsort((ranges[:, 2], ranges[:, 0], node, query))
    pair, gain = query.astype(np.int64) << 32 | node, np.zeros(len(query))
    head = _chain(order, pair, ranges, strength, gain)
    ranges, gain = ranges[head], gain[head]
    heads = np.flatnonzero(head == np.arange(len(head)))
    power = (strength + gain)[heads]
    order = np.lexsort((ranges[heads, 0], node[heads], -power, query[heads]))
    heads, power = heads[order], power[order]
    region = np.empty(len(query), np.int32)
    own = ranges[heads]
    own[:, 3] -= skipped[heads].astype(np.int32)
    region[heads], found = _group(
        query[heads].astype(np.int32), node[heads].astype(np.int64), own, power, confident
    )
    bounds = np.stack([found["first"], found["last"]], axis=1)
    sure = power[found["lead"]] >= confident
    return Grouped(
        region[head], ranges, gain, found["query"].copy(), bounds, sure, found["inserted"]
    )


@allocating_kernel
def _chain(
    order: NDArray, pair: NDArray, ranges: NDArray, strength: NDArray, gain: NDArray
) -> NDArray:
    """Join a pair's alignments that continue each other, and return the strongest piece of each.

    That piece's range is widened. Repeats meet the same part of a target, and stay apart.
    """
    head, start = np.arange(len(order)), 0
    for at in range(1, len(order)):
        a, b = head[order[at - 1]], order[at]
        ours, theirs = ranges[a, 1] + 1 - ranges[b, 0], ranges[a, 3] + 1 - ranges[b, 2]  # Shared.
        weaker = min(strength[a], strength[b])
        along = 2 * ours >= theirs >= 0 and abs(ours - theirs) <= _SLACK + ours // 8
        after = -_LONGEST_INSERT <= ours <= _SLACK and min(ours, 0) - 2 * _SLACK <= theirs
        shorter = min(ranges[a, 3] - ranges[a, 2], ranges[b, 3] - ranges[b, 2])
        after &= 2 * theirs <= shorter and weaker >= 0
        if pair[a] != pair[b] or not (ranges[a, 2] and ranges[b, 2] and (along or after)):
            start = at
            continue
        best = a if strength[a] >= strength[b] else b
        new = weaker * (1 - max(theirs, 0) / (shorter + 1)) + _ABUTTING * (abs(theirs) <= _SLACK)
        gain[best] = gain[a] + new * after
        for k in (0, 2):
            ranges[best, k] = min(ranges[a, k], ranges[b, k])
            ranges[best, k + 1] = max(ranges[a, k + 1], ranges[b, k + 1])
        for piece in range(start if best == b else at, at + 1):
            head[order[piece]] = best
    return head


@allocating_kernel
def _group(
    query: NDArray, node: NDArray, ranges: NDArray, strength: NDArray, confident: float
) -> tuple[NDArray, NDArray]:
    """Return the region of each alignment, and the regions."""
    region, found = np.full(len(query), -1, np.int32), np.empty(len(query), _REGION)
    start = count = 0
    while start < len(query):
        stop = weak = start
        while stop < len(query) and query[stop] == query[start]:
            stop, weak = stop + 1, weak + (strength[stop] >= confident)
        own, size = found[count:], 0
        for hit in range(start, weak):
            if not _open(own, size, size, ranges[hit], hit, True):
                continue
            # Within a host, a target's lesser alignment is more likely a stray piece than a domain.
            stray = False
            for other in range(start, hit if own[size].inserted else start):
                near = abs(ranges[other, 0] - ranges[hit, 0]) < _LONGEST_INSERT
                stray |= near and node[other] == node[hit]
            size += not stray
        _gather(own[:size], 0, ranges, strength, region, start, weak)
        firm = size
        for hit in range(weak, stop):
            size += _open(own, size, firm, ranges[hit], hit, False)
        _gather(own[:size], firm, ranges, strength, region, weak, stop)
        for hit in range(start, stop):
            region[hit] = count + region[hit] if size else -1
        for at in range(size):
            own[at].query = query[start]
        start, count = stop, count + size
    return region, found[:count]


@allocating_kernel
def _shared(region: Any, first: int, last: int) -> int:
    """Return the residues that are in both, or less the distance between them."""
    return min(region.last, last) + 1 - max(region.first, first)


@allocating_kernel
def _holds(first: int, last: int, room: int, inner_first: int, inner_last: int) -> bool:
    """Tell whether an alignment reaches around a range, with so much room that it may skip it."""
    fits = room >= max(_SHORTEST, 0.7 * (inner_last + 1 - inner_first))
    return fits and first + _FLANK <= inner_first and inner_last + _FLANK <= last


@allocating_kernel
def _open(found: NDArray, size: int, firm: int, hit: NDArray, lead: int, confident: bool) -> bool:
    """Add a region for an alignment, if it is new. Those from `firm` on are weak."""
    first, last = hit[0], hit[1]
    if not first:
        return False
    room = all_room = max(last - first - (hit[3] - hit[2]), 0) if hit[2] else 0
    length, covered, host, low, high = last + 1 - first, 0, -1, 1, _END
    before = after = -1
    for at in range(size):
        other = found[at]
        spare = other.room
        for guest in found[: size * (spare >= _SHORTEST)]:
            spare -= (guest.last + 1 - guest.first) * (other.first < guest.first <= other.last)
        if confident and _holds(other.first, other.last, spare, first, last):
            host = at
        elif confident and _holds(first, last, room, other.first, other.last):
            room -= other.last + 1 - other.first
            length -= other.last + 1 - other.first
        elif 2 * _shared(other, first, last) >= other.last + 1 - other.first:
            return False
        elif not other.inserted or host >= 0:
            covered += max(_shared(other, first, last), 0)
            if other.first < first and other.last >= low:
                low, before = other.last + 1, at
            elif other.first >= first and other.first <= high:
                high, after = other.first - 1, at
    if 2 * covered >= length or low > last or high < first:
        return False
    first, last = max(first, low), min(last, high)
    for other in found[:size]:
        inside = first + _FLANK <= other.first and other.last + _FLANK <= last
        if _shared(other, first, last) > 0 and not (
            inside or other.first < first <= last < other.last
        ):
            return False
    if not confident and size:
        near = (before >= firm and first - low < _WEAK_REACH) or (
            after >= firm and high - last < _WEAK_REACH
        )
        if near or length - covered < _SHORTEST:
            return False
    new = found[size]
    new.first, new.last = first, last
    new.room, new.lead, new.inserted = all_room, lead, host >= 0
    for other in found[:size]:
        other.inserted |= new.first < other.first and other.last < new.last
    return True


@allocating_kernel
def _gather(
    found: NDArray,
    new: int,
    ranges: NDArray,
    strength: NDArray,
    region: NDArray,
    start: int,
    stop: int,
) -> None:
    """Give some alignments their regions, and widen the regions from `new` on to suit them."""
    for hit in range(start, stop):
        first, last, most = ranges[hit, 0], ranges[hit, 1], -np.inf
        region[hit] = 0
        for at in range(len(found) if first else 0):
            other, shared = found[at], _shared(found[at], first, last)
            fit = shared / (max(other.last, last) + 1 - min(other.first, first))
            fit = 2.0 if other.lead == hit else fit if shared > 0 else shared - 1.0
            if fit > most:
                region[hit], most = at, fit
    for at in range(new, len(found)):
        own, low, high = found[at], 1, _END
        if own.inserted:  # Its members may have run on into the host.
            continue
        for other in found:
            if other.last < own.first:
                low = max(low, other.last + 1)
            elif other.first > own.last:
                high = min(high, other.first - 1)
        members = [h for h in range(start, stop) if region[h] == at and ranges[h, 0]]
        weights = [1 / (1 + np.exp(CONFIDENT - strength[h])) for h in members]
        total = sum(weights)
        for end, sign in ((0, 1), (1, -1)):
            reaches, left = np.array([sign * ranges[h, end] for h in members]), total
            for place in np.argsort(reaches):
                left -= weights[place]
                if left <= (1 - _WIDER_SHARE) * total:
                    if end:
                        own.last = max(own.last, min(-reaches[place], high))
                    else:
                        own.first = min(own.first, max(reaches[place], low))
                    break
