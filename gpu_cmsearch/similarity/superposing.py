"""Aligns chosen pairs of chains in blocks, and makes hits of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure import StructureAlignments, align_structures
from gpu_cmsearch.align.tables import BLOSUM62
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import Array, namespace, offsets, run_of_each, to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.similarity.blocks import BlockRunner, as_record
from gpu_cmsearch.similarity.spelling import Chosen, Spelt

_BLOCK_CELLS = 300_000_000  # About a quarter of a second, and on a GPU about 1 GB.
_FEWEST_BLOCKS, _LEAST_CELLS = 16, 10_000_000  # So that a small job, too, uses every thread.
_CELLS_OF_A_RESIDUE = 200  # Of the longer chain, for the threadings' time and memory.
_BAND = 8  # Chains within about a 1/8 of each other's length are aligned side by side.

# A hit's likeness. Tuned by cross-validation on the domains of `bench.cath.fitted_on`.
_DOMAIN_DISCOUNT = 0.08  # Part of a large domain may well look like a small one of another fold.
# At one TM-score, relatives have the more alike residues and letters. Usual values are for 0.6.
_CHANCE_MEAN, _CHANCE_SPREAD = -0.75, 2  # Of BLOSUM62, between superposed residues.
_RESIDUE_WEIGHT, _USUAL_Z, _MOST_Z = 0.01, 2, 6
_LETTER_WEIGHT, _USUAL_LETTER_SCORE = 0.04, 220


class _Block(NamedTuple):
    chains: Chosen
    pairs: NDArray
    least: float
    backend: str


def superpose(
    queries: Spelt, subjects: Spelt, pairs: NDArray, least: float, runner: BlockRunner, backend: str
) -> Pairs:
    """Return, unsorted, the hits of the (query, subject) chains that score at least `least`."""
    sides = queries.spelling, subjects.spelling
    pairs, cells = _by_length(pairs, sides[0].lengths, sides[1].lengths)
    backend, scale, local = runner.device(backend, costs.superposing(cells.sum(dtype=float)))
    budget = np.clip(cells.sum(dtype=float) / _FEWEST_BLOCKS, _LEAST_CELLS, _BLOCK_CELLS) * scale**2
    blocks = split(cells, budget)

    def item(block: int) -> _Block:
        (ours, first), (theirs, second) = (
            np.unique(chains, return_inverse=True) for chains in pairs[blocks[block]].T
        )
        chains = queries.part(ours).beside(subjects.part(theirs))
        return _Block(chains, np.stack([first, second + len(ours)]), least, backend)

    inputs = [pairs, *(a for s in (queries, subjects) for a in (s.xyz, s.sequences.codes))]
    inputs += [a for side in sides for a in (side.proteins, side.starts, side.places)]
    sizes = [len(cells[block]) for block in blocks]
    results = runner.run(
        "Aligning structures", _align, item, sizes, inputs=[str(least), *inputs], local=local
    )

    def gathered(name: str, *shape: int) -> NDArray:
        return np.concatenate([r[name] for r in results]) if results else np.zeros(shape, np.int32)

    chosen = (pairs[block][result["pair"]] for block, result in zip(blocks, results, strict=True))
    chains = np.concatenate([pairs[:0], *chosen]).T
    tmscores = gathered("tmscores", 0, 3).astype(np.float32, copy=False)
    runs = offsets(gathered("run_counts", 0)), gathered("runs", 0)
    return Pairs(
        Kind.TMSCORE,
        sides[0].proteins[chains[0]],
        sides[1].proteins[chains[1]],
        tmscores[:, :2].mean(axis=1, dtype=np.float64),
        gathered("ranges", 0, 4),
        Pieces(np.arange(len(tmscores) + 1), gathered("spans", 0, 4), *runs),
        tmscores=tmscores,
    )


def _by_length(pairs: NDArray, first: NDArray, second: NDArray) -> tuple[NDArray, NDArray]:
    """Return the pairs in the order that suits the aligner, and their costs, given the lengths."""
    lengths = first.astype(np.int32)[pairs[:, 0]], second.astype(np.int32)[pairs[:, 1]]
    longer, shorter = np.maximum(*lengths), np.minimum(*lengths)
    order = np.lexsort((shorter.astype(np.int16), (np.log(longer) * _BAND).astype(np.int16)))
    return pairs[order], (longer * (shorter + _CELLS_OF_A_RESIDUE))[order]


def _align(block: _Block) -> NDArray:
    """Return one record of the block's alignments, in the numbering of the whole chains."""
    xp = get_backend(block.backend).xp
    chains, pairs = to_device((block.chains, block.pairs), xp)
    found = align_structures(chains.structures, pairs[0], pairs[1], block.least)
    kept = xp.flatnonzero(found.starts[1:] > found.starts[:-1])  # Some residues are paired.
    firsts = chains.structures.traces.starts[pairs[:, found.pair].T]
    at = found.residues + firsts[run_of_each(found.starts)]
    residues, tmscores = chains.places[at].astype(np.int32), found.tmscores.copy()
    tmscores[:, 2] = _likeness(found, chains.codes[at])
    ranges = chains.places[found.ranges[kept] - 1 + firsts[kept][:, [0, 0, 1, 1]]].astype(np.int32)
    starts = xp.concatenate([found.starts[kept], found.starts[-1:]])
    spans = xp.stack([residues[starts[:-1]], residues[starts[1:] - 1]], axis=2).reshape(-1, 4)
    runs, run_starts = _runs(residues, starts)
    return as_record(
        pair=to_host(found.pair[kept]),
        tmscores=to_host(tmscores[kept]),
        ranges=to_host(ranges + 1),
        spans=to_host(spans + 1),
        run_counts=np.diff(to_host(run_starts)),
        runs=to_host(runs),
    )


def _likeness(found: StructureAlignments, codes: Array) -> Array:
    """Return what each alignment is worth as a TM-score, given its (pairs, 2) amino acids."""
    xp, scores = namespace(codes), found.tmscores
    shape = xp.maximum((scores[:, 0] + scores[:, 1]) / 2, scores[:, 2] - _DOMAIN_DISCOUNT)
    sums = offsets(xp.asarray(BLOSUM62)[codes[:, 0], codes[:, 1]])[found.starts]
    counts = (found.starts[1:] - found.starts[:-1]).clip(1)
    z = (sums[1:] - sums[:-1] - _CHANCE_MEAN * counts) / (_CHANCE_SPREAD * xp.sqrt(counts))
    letters = xp.log(found.letter_scores.clip(1) / _USUAL_LETTER_SCORE)
    support = _RESIDUE_WEIGHT * (z.clip(0, _MOST_Z) - _USUAL_Z) + _LETTER_WEIGHT * letters
    return (shape + support).clip(1e-3)


def _runs(residues: Array, starts: Array) -> tuple[Array, Array]:
    """Return the `runs` and `run_starts` of `Pieces`, for lists of paired residues."""
    xp = namespace(residues)
    skipped = xp.zeros_like(residues)
    skipped[1:] = residues[1:] - residues[:-1] - 1
    skipped[starts[:-1]] = 0
    opens = (skipped[:, 0] | skipped[:, 1]) > 0
    opens[starts[:-1]] = True
    heads = xp.flatnonzero(opens)
    paired = xp.concatenate([heads[1:], starts[-1:]])[: len(heads)] - heads
    runs = xp.stack([skipped[heads, 0] * 16 + 1, skipped[heads, 1] * 16 + 2, paired * 16], axis=1)
    used = runs >= 16
    return runs[used].astype(np.int32), offsets(used.sum(axis=1))[xp.searchsorted(heads, starts)]
