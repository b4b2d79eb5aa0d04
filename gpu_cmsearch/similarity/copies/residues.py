"""Finds copies by their residues and coordinates.

Proteins are taken in order. Each joins the first leader that it is a copy of, among those with
which it shares most words, or else becomes a leader. A pair is aligned by its longest common
subsequence (Myers 1986), whose cost falls with the pair's likeness.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.runtime.jit import allocating_kernel, kernel

_IDENTITY = 0.9  # Of the shorter's residues.
_COVERAGE = 0.8  # The shorter's length over the longer's.
_LONGEST_UNPAIRED = 30  # A longer stretch might be a domain that the other lacks.
_SHORTEST_RUN = 4  # Of identical residues. A shorter one may be chance.
_MOST_EDITS = 2000  # Bounds the memory. Proteins of over 10,000 residues must then be closer.

_WORD, _SAMPLED_WORDS = 6, 48
_FEWEST_SHARED = 0.15  # Of the sampled words. A mutation at every tenth residue leaves 0.4.
_MOST_TRIED, _MOST_HOLDERS = 8, 256  # Of leaders: for a protein, and for one of its words.

# Two shapes differ if so many of the distances among some paired residues differ by this much.
_SAMPLED_RESIDUES, _MOST_CHANGED = 48, 0.2
_TOLERANCE, _RELATIVE_TOLERANCE = 2.0, 0.1  # Å, and of the distance.


def centrality(texts: Sequences) -> NDArray[np.float64]:
    """Return how common each one's words are. Among copies, it is highest for their consensus."""
    return _centrality(texts.codes, texts.starts, _slots(texts))


def group(
    texts: Sequences,
    seen: Sequences,
    chains: Sequence[Chain | None],
    order: NDArray,
    assets: NDArray[np.uint8],
) -> NDArray[np.int32]:
    """Return each protein's leader.

    Args:
        seen: The sequences of the `chains`. Two chains must be copies too, and of one shape.
        assets: Bits. A leader has all that its members have.
    """
    xyz = np.concatenate([np.zeros((0, 3), np.float32), *(c.xyz for c in chains if c)])
    given = texts.codes, texts.starts, seen.codes, seen.starts, xyz
    return _group(*given, order, assets, _slots(texts), *_scratch())


def runs(texts: Sequences, members: NDArray, leaders: NDArray) -> NDArray:
    """Return `Copies.runs` of some members."""
    found = _all_runs(texts.codes, texts.starts, members, leaders, *_scratch())
    return np.array(found, np.int32).reshape(-1, 4)


def _slots(texts: Sequences) -> int:
    return 1 << min(len(texts.codes).bit_length() + 1, 26)


def _scratch() -> tuple[NDArray, NDArray]:
    most = _MOST_EDITS + 1
    return np.empty(most * (most + 1) // 2, np.int32), np.empty((most, 3), np.int64)


@kernel
def _slot(codes: NDArray, at: int, slots: int) -> int:
    word = np.int64(0)
    for place in range(at, at + _WORD):
        word = word * 32 + np.int64(codes[place])
    return int(word * 0x9E3779B1 >> 20) & (slots - 1)


@allocating_kernel
def _centrality(codes: NDArray, starts: NDArray, slots: int) -> NDArray:
    counts, sums = np.zeros(slots, np.int32), np.zeros(len(starts) - 1)
    for protein in range(len(sums)):
        for at in range(starts[protein], starts[protein + 1] - _WORD + 1):
            counts[_slot(codes, at, slots)] += 1
    for protein in range(len(sums)):
        for at in range(starts[protein], starts[protein + 1] - _WORD + 1):
            sums[protein] += np.log(counts[_slot(codes, at, slots)])
    return sums


@allocating_kernel
def _group(
    codes: NDArray,
    starts: NDArray,
    seen: NDArray,
    firsts: NDArray,
    xyz: NDArray,
    order: NDArray,
    assets: NDArray,
    slots: int,
    reach: NDArray,
    found: NDArray,
) -> NDArray:
    leaders, shared = np.arange(len(order)).astype(np.int32), np.zeros(len(order), np.int32)
    # For each slot, a linked list of the leaders that hold a word of it, the latest first.
    heads, used = np.full(slots, -1, np.int32), 0
    holders, following = np.empty(len(codes), np.int32), np.empty(len(codes), np.int32)
    met, paired = np.empty(len(order), np.int32), np.empty((_SAMPLED_RESIDUES, 2), np.int64)
    for protein in order:
        ours, own = codes[starts[protein] : starts[protein + 1]], firsts[protein]
        words, count = len(ours) - _WORD + 1, 0
        sampled = min(words, _SAMPLED_WORDS)
        for word in range(sampled):
            entry = heads[_slot(ours, word * words // sampled, slots)]
            for _ in range(_MOST_HOLDERS):
                if entry < 0:
                    break
                other = holders[entry]
                if not shared[other]:
                    met[count], count = other, count + 1
                shared[other], entry = shared[other] + 1, following[entry]
        hopeful = 0
        for other in met[:count]:
            lengths = len(ours), starts[other + 1] - starts[other]
            fits = min(lengths) >= _COVERAGE * max(lengths) and not assets[protein] & ~assets[other]
            if fits and shared[other] >= _FEWEST_SHARED * sampled:
                met[hopeful], hopeful = other, hopeful + 1
            else:
                shared[other] = 0
        tried = met[:hopeful][np.argsort(-shared[met[:hopeful]], kind="mergesort")[:_MOST_TRIED]]
        shared[met[:hopeful]] = 0
        for other in tried:
            alike = _paired(ours, codes[starts[other] : starts[other + 1]], _IDENTITY, reach, found)
            if alike and firsts[protein + 1] > own:
                theirs = seen[firsts[other] : firsts[other + 1]]
                alike = _paired(seen[own : firsts[protein + 1]], theirs, _IDENTITY, reach, found)
                if alike and not _one_shape(xyz[own:], xyz[firsts[other] :], found[:alike], paired):
                    continue
            if alike:
                leaders[protein] = other
                break
        for word in range(words if leaders[protein] == protein else 0):
            slot = _slot(ours, word, slots)
            if heads[slot] < 0 or holders[heads[slot]] != protein:
                holders[used], following[used] = protein, heads[slot]
                heads[slot], used = used, used + 1
    return leaders


@allocating_kernel
def _all_runs(
    codes: NDArray,
    starts: NDArray,
    members: NDArray,
    leaders: NDArray,
    reach: NDArray,
    found: NDArray,
) -> list[int]:
    """A member that was parted from its first leader by shape may be twice as far from this one."""
    rows = [0][:0]
    for member in members:
        ours, leader = codes[starts[member] : starts[member + 1]], leaders[member]
        theirs = codes[starts[leader] : starts[leader + 1]]
        for run in range(_paired(ours, theirs, 2 * _IDENTITY - 1, reach, found) - 1, -1, -1):
            rows.extend([int(member), found[run, 0] + 1, found[run, 1] + 1, found[run, 2]])
    return rows


@kernel
def _paired(ours: NDArray, theirs: NDArray, identity: float, reach: NDArray, runs: NDArray) -> int:
    """Count the runs without a gap in which two copies pair, or return 0 if they are no copies.

    `runs` receives each one's two first residues, from 0, and its length; the last run first.
    """
    n, m = len(ours), len(theirs)
    if min(n, m) < _COVERAGE * max(n, m):
        return 0
    for edits in range(min(n + m - 2 * int(np.ceil(identity * min(n, m))), _MOST_EDITS) + 1):
        for dropped in range(edits + 1):  # Of our residues. The other edits drop theirs.
            i = _entered(reach, edits, dropped)[0]
            j = i + edits - 2 * dropped
            while i < n and j < m and ours[i] == theirs[j] and ours[i] != UNKNOWN:
                i, j = i + 1, j + 1
            reach[edits * (edits + 1) // 2 + dropped] = i
            if i >= n and j >= m:
                return _traced(reach, edits, dropped, n, m, runs)
    return 0


@kernel
def _entered(reach: NDArray, edits: int, dropped: int) -> tuple[int, int]:
    """Return our furthest residue at which so many edits begin a run, and `dropped` before it."""
    if not edits:
        return 0, 0
    before = edits * (edits - 1) // 2 + dropped
    if dropped == 0 or (dropped < edits and reach[before - 1] < reach[before]):
        return reach[before] + 0, dropped
    return reach[before - 1] + 1, dropped - 1


@kernel
def _traced(reach: NDArray, edits: int, dropped: int, n: int, m: int, runs: NDArray) -> int:
    count, next_i, next_j = 0, n, m
    for edit in range(edits, -1, -1):
        stop, shift = reach[edit * (edit + 1) // 2 + dropped], edit - 2 * dropped
        i, dropped = _entered(reach, edit, dropped)
        if stop - i < _SHORTEST_RUN:
            continue
        unpaired = next_i - stop, next_j - stop - shift
        if max(unpaired) > _LONGEST_UNPAIRED:
            return 0
        if count and unpaired[0] == unpaired[1]:
            count, stop = count - 1, next_i + runs[count - 1, 2]
        elif not count:
            stop += min(unpaired)
        runs[count, 0], runs[count, 1], runs[count, 2] = i, i + shift, stop - i
        count, next_i, next_j = count + 1, i, i + shift
    if not count or max(next_i, next_j) > _LONGEST_UNPAIRED:
        return 0
    lead = min(next_i, next_j)
    runs[count - 1, 0], runs[count - 1, 1] = next_i - lead, next_j - lead
    runs[count - 1, 2] += lead
    return count


@kernel
def _one_shape(ours: NDArray, theirs: NDArray, runs: NDArray, paired: NDArray) -> bool:
    total = runs[:, 2].sum()
    size, run, passed = min(total, len(paired)), 0, 0
    for sample in range(size):
        at = (2 * sample + 1) * total // (2 * size)
        while at >= passed + runs[run, 2]:
            passed, run = passed + runs[run, 2], run + 1
        paired[sample, 0], paired[sample, 1] = (
            runs[run, 0] + at - passed,
            runs[run, 1] + at - passed,
        )
    changed = 0
    for a in range(size):
        for b in range(a):
            one = _distance(ours, paired[a, 0], paired[b, 0])
            other = _distance(theirs, paired[a, 1], paired[b, 1])
            changed += abs(one - other) > _TOLERANCE + _RELATIVE_TOLERANCE * min(one, other)
    return changed <= _MOST_CHANGED * size * (size - 1) / 2


@kernel
def _distance(xyz: NDArray, a: int, b: int) -> float:
    x, y, z = xyz[a, 0] - xyz[b, 0], xyz[a, 1] - xyz[b, 1], xyz[a, 2] - xyz[b, 2]
    return np.sqrt(x * x + y * y + z * z)
