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

LONGEST_UNPAIRED = 30
"""A longer stretch of one protein might be a domain that the other lacks."""

_IDENTITY = 0.9  # Of the shorter's residues.
_COVERAGE = 0.8  # The shorter's length over the longer's.
_SHORTEST_RUN = 4  # Of identical residues. A shorter one may be chance.
_MOST_EDITS = 2000  # Bounds the memory. Proteins of over 10,000 residues must then be closer.

_WORD, _SAMPLED_WORDS = 6, 48
_FEWEST_SHARED = 0.15  # Of the sampled words. A mutation at every tenth residue leaves 0.4.
_MOST_HOLDERS = 256  # A word that more leaders hold is common, as in a family of thousands.
_MOST_UNLIKE, _MOST_TRIED = 8, 64  # Of leaders. The rest may differ in shape alone.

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
    # For each slot, a linked list of the leaders that hold a word of it, the latest first. An entry
    # has its leader, the next entry, and how many entries there are from it on. Chains have slots
    # of their own, since many may be different parts of one sequence.
    heads, entries = (
        np.full((2, slots), -1, np.int32),
        np.empty((len(codes) + len(seen), 3), np.int32),
    )
    met, paired = np.empty(len(order), np.int32), np.empty((_SAMPLED_RESIDUES, 2), np.int64)
    used = 0
    for protein in order:
        ours, chain = (
            codes[starts[protein] : starts[protein + 1]],
            seen[firsts[protein] : firsts[protein + 1]],
        )
        text, own = (chain, heads[1]) if len(chain) else (ours, heads[0])
        for common in (False, True):
            unlike = 0
            for other in _holders(text, own, entries, common, shared, met):
                theirs = codes[starts[other] : starts[other + 1]]
                if assets[protein] & ~assets[other] or not _of_one_size(len(ours), len(theirs)):
                    continue
                runs = _paired(ours, theirs, _IDENTITY, reach, found)
                if runs and len(chain):
                    theirs = seen[firsts[other] : firsts[other + 1]]
                    runs = _paired(chain, theirs, _IDENTITY, reach, found)
                if runs and (
                    not len(chain)
                    or _one_shape(
                        xyz[firsts[protein] :], xyz[firsts[other] :], found[:runs], paired
                    )
                ):
                    leaders[protein] = other
                unlike += not runs
                if leaders[protein] != protein or unlike == _MOST_UNLIKE:
                    break
            if leaders[protein] != protein:
                break
        if leaders[protein] == protein:
            used = _hold(ours, protein, heads[0], entries, used)
            used = _hold(chain, protein, heads[1], entries, used)
    return leaders


@kernel
def _hold(text: NDArray, leader: int, heads: NDArray, entries: NDArray, used: int) -> int:
    """Enter a leader's words, and return how many entries are then used."""
    for word in range(len(text) - _WORD + 1):
        slot = _slot(text, word, len(heads))
        head = heads[slot]
        if head < 0 or entries[head, 0] != leader:
            entries[used, 0], entries[used, 1] = leader, head
            entries[used, 2] = 1 if head < 0 else entries[head, 2] + 1
            heads[slot], used = used, used + 1
    return used


@allocating_kernel
def _holders(
    text: NDArray, heads: NDArray, entries: NDArray, common: bool, shared: NDArray, met: NDArray
) -> NDArray:
    """Return the leaders that share most of a sample of words: the rare ones, or else all.

    Only the latest holders of a `common` word are met. `shared` is all zeros, before and after.
    """
    words, count, skipped = len(text) - _WORD + 1, 0, 0
    sampled = min(words, _SAMPLED_WORDS)
    for word in range(sampled):
        entry = heads[_slot(text, word * words // sampled, len(heads))]
        if entry >= 0 and entries[entry, 2] > _MOST_HOLDERS:
            skipped += 1
            entry = entry if common else -1
        for _ in range(_MOST_HOLDERS):
            if entry < 0:
                break
            other = entries[entry, 0]
            if not shared[other]:
                met[count], count = other, count + 1
            shared[other], entry = shared[other] + 1, entries[entry, 1]
    votes, least = shared[met[:count]], _FEWEST_SHARED * (sampled - skipped * (not common))
    shared[met[:count]] = 0
    hopeful = np.flatnonzero((votes >= least) & (skipped > 0 or not common))
    return met[hopeful[np.argsort(-votes[hopeful], kind="mergesort")[:_MOST_TRIED]]]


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
def _of_one_size(n: int, m: int) -> bool:
    return min(n, m) >= _COVERAGE * max(n, m)


@kernel
def _paired(ours: NDArray, theirs: NDArray, identity: float, reach: NDArray, runs: NDArray) -> int:
    """Count the runs without a gap in which two copies pair, or return 0 if they are no copies.

    `runs` receives each one's two first residues, from 0, and its length; the last run first.
    """
    n, m = len(ours), len(theirs)
    if not _of_one_size(n, m):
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
        if max(unpaired) > LONGEST_UNPAIRED:
            return 0
        if count and unpaired[0] == unpaired[1]:
            count, stop = count - 1, next_i + runs[count - 1, 2]
        elif not count:
            stop += min(unpaired)
        runs[count, 0], runs[count, 1], runs[count, 2] = i, i + shift, stop - i
        count, next_i, next_j = count + 1, i, i + shift
    if not count or max(next_i, next_j) > LONGEST_UNPAIRED:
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
