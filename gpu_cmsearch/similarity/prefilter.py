"""Chooses the pairs of chains that are worth TM-align's time.

A scan of a few microseconds a pair gives each chain a shortlist, and an estimate of the TM-score,
a fraction of a millisecond a pair, picks from that. Only the scan grows with the square of the set.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.shapes import LANES, describe, interleave, scan
from gpu_cmsearch.align.structure.superposition import align_structures, centred
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.similarity.blocks import BlockRunner, ChainPairs, pair_blocks, unordered

# The mean TM-score is at most (1 + shorter / longer) / 2, which is 0.6 at this ratio of lengths.
_LENGTH_RATIO = 5
# The shortlist and the cuts were chosen on `cath10k` domains that `bench.structures` leaves out.
_SHORTLIST_SHARE, _SHORTLIST_LIMITS = 0.04, (100, 400)
# Both lie a little under the scores that the network wants, 0.6 and 0.45, as estimates err low.
_ALWAYS, _NEARBY = 0.58, 0.44
_NEAREST = 10
_BLOCK_QUERIES = 64
_BLOCK_CELLS = 100_000_000  # Products of two lengths: about a second of estimates.


class _Scan(NamedTuple):
    """Some queries, and the batches of targets that are about their length."""

    queries: NDArray[np.intp]
    segments: list[NDArray[np.int8]]
    batches: list[NDArray[np.int8]]
    first_target: int
    target_lengths: NDArray[np.int64]
    query_lengths: NDArray[np.int64]
    shortlist: int


def choose_pairs(traces: list[NDArray], is_new: NDArray[np.bool_], runner: BlockRunner) -> NDArray:
    """Return the (pairs, 2) chains, i < j, that are alike or among a new chain's nearest.

    Args:
        traces: (L, 3) C-alphas, from the shortest chain to the longest.
    """
    residues, segments = [], []
    for trace in traces:
        by_residue, by_segment = describe(trace)
        residues.append(by_residue)
        segments.append(by_segment)
        runner.progress("Describing structures", len(residues), len(traces))
    lengths = np.array([len(trace) for trace in traces], np.int64)
    pairs = _shortlists(segments, lengths, np.flatnonzero(is_new), runner)

    blocks = pair_blocks(pairs, lengths, list(zip(traces, residues, strict=True)), _BLOCK_CELLS)
    estimates = runner.run(
        "Superposing structures", _estimate, *blocks, inputs=[pairs, *traces], local=thread_map
    )
    return _select(pairs, np.concatenate([np.empty(0, np.float32), *estimates]), is_new)


def _shortlists(
    segments: list[NDArray], lengths: NDArray, new: NDArray, runner: BlockRunner
) -> NDArray:
    """Return the pairs in which one chain is on the shortlist of the other."""
    batches = [interleave(segments[at : at + LANES]) for at in range(0, len(segments), LANES)]
    shortlist = int(np.clip(_SHORTLIST_SHARE * len(segments), *_SHORTLIST_LIMITS))
    blocks = [new[at : at + _BLOCK_QUERIES] for at in range(0, len(new), _BLOCK_QUERIES)]

    def item(block: int) -> _Scan:
        queries = blocks[block]
        first = int(np.searchsorted(lengths, lengths[queries[0]] / _LENGTH_RATIO)) // LANES
        last = int(np.searchsorted(lengths, lengths[queries[-1]] * _LENGTH_RATIO)) // LANES + 1
        return _Scan(
            queries,
            [segments[query] for query in queries],
            batches[first:last],
            first * LANES,
            lengths[first * LANES : last * LANES],
            lengths[queries],
            shortlist,
        )

    results = runner.run(
        "Scanning structures",
        _scan,
        item,
        [len(block) for block in blocks],
        inputs=[new, lengths, *batches],
        local=thread_map,
    )
    return unordered(np.concatenate(results))


def _scan(block: _Scan) -> NDArray[np.int32]:
    """Return (query, target) rows: each query's best targets."""
    queries = np.concatenate(block.segments, axis=1)
    starts = np.cumsum([0] + [segments.shape[1] for segments in block.segments])
    scores = np.concatenate([scan(queries, starts, batch) for batch in block.batches], axis=1)
    lengths = block.target_lengths
    rows = []
    for query, length, row in zip(block.queries, block.query_lengths, scores, strict=True):
        fits = np.maximum(lengths, length) <= _LENGTH_RATIO * np.minimum(lengths, length)
        fits[query - block.first_target] = False
        targets = np.flatnonzero(fits)
        if len(targets) > block.shortlist:  # A long target scores more by chance alone.
            relative = row[targets] / np.sqrt(lengths[targets])
            targets = targets[np.argpartition(-relative, block.shortlist)[: block.shortlist]]
        rows.append(np.stack([np.full(len(targets), query), targets + block.first_target], axis=1))
    return np.concatenate(rows).astype(np.int32)


def _estimate(block: ChainPairs) -> NDArray[np.float32]:
    chains = {i: (centred(xyz), shape) for i, (xyz, shape) in block.chains.items()}
    scores = [align_structures(*chains[i], *chains[j])[0] for i, j in block.pairs.tolist()]
    return np.array(scores, np.float32)


def _select(pairs: NDArray, estimates: NDArray, is_new: NDArray[np.bool_]) -> NDArray:
    """Keep the pairs that are plainly alike, and those among the nearest of a new member."""
    near = estimates >= _NEARBY
    pairs, estimates = pairs[near], estimates[near]
    ends = pairs.ravel()
    order = np.lexsort((-np.repeat(estimates, 2), ends))
    rank = np.empty(len(ends), np.intp)
    rank[order] = np.arange(len(ends)) - np.searchsorted(ends[order], ends[order])
    # An old chain's neighbours are not known here, so it cannot choose. The new ones choose more.
    nearest = _NEAREST if is_new.all() else 2 * _NEAREST
    chosen = (is_new[ends] & (rank < nearest)).reshape(-1, 2).any(axis=1)
    return pairs[chosen | (estimates >= _ALWAYS)]
