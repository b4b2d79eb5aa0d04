"""Alignment of C-alpha traces that maximises the TM-score (Zhang and Skolnick 2005), in batches.

As in TM-align, a seed gives a superposition, which is improved by turns: align by dynamic
programming on the TM-score's terms, then superpose the aligned pairs again. The seeds are the best
local alignment of the chains' letters, and every gapless threading of their coarse traces. The
threadings compete in a few cheap rounds, and only the best are aligned residue by residue.

A pair's result depends on its two chains alone. All arrays are on one device.
"""

from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.align.structure.candidates import squared, tm_distance
from gpu_cmsearch.align.structure.scoring import Scoring, score
from gpu_cmsearch.align.structure.seeds import by_letters, by_threading
from gpu_cmsearch.align.structure.traces import Structures
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, namespace, offsets

# The candidates that a pair takes into each round. Tuned on the domains of `bench.cath.fitted_on`.
_COARSE_ROUNDS, _FIRST_FINE_ROUND, _LAST_ROUNDS = (24, 12, 6), 3, (2, 1)
# The search has a wider d0 than the score, within bounds: a small one has many local maxima, and a
# large one cannot tell a shared domain from two long chains that merely overlap.
_WIDENING, _SEARCH_DISTANCES = 1.5, (3.0, 6.0)
_MOST_GAIN = 0.06  # What the full search seldom adds to the score that the letters alone give.
_SETTLED = 0.85  # From here, by the shorter chain, a threading hardly ever does better.
_FINAL_FITS = 6


@dataclass(frozen=True, eq=False)
class StructureAlignments:
    """Alignments in order of pair.

    Attributes:
        pair: The place of each one's pair among those that were asked for.
        tmscores: (alignments, 3) by the length of the first chain, by that of the second, and the
            domain score: that of the part which matches, as if the rest of a long chain were cut.
        ranges: (alignments, 4) that part's first and last residue, from 1, in either chain.
        letter_scores: Those of the best local alignment of the two chains' letters.
        residues: (paired residues, 2) from 0. Alignment i has the rows `starts[i] : starts[i + 1]`.
        closeness: Each row's term of the shorter chain's TM-score, from 0 to 1.
    """

    pair: Array
    tmscores: Array
    letter_scores: Array
    ranges: Array
    residues: Array
    closeness: Array
    starts: Array


def best_score(tmscores: Array) -> Array:
    """Return the mean of the two TM-scores, or the domain score if that is higher."""
    return namespace(tmscores).maximum((tmscores[:, 0] + tmscores[:, 1]) / 2, tmscores[:, 2])


def align_structures(
    structures: Structures, first: Array, second: Array, least: float = 0.0
) -> StructureAlignments:
    """Align chains `first[i]` and `second[i]`. It is fastest on pairs in order of length.

    Args:
        least: Only the pairs of this `best_score` or more are returned. Those that the letters
            leave far below it are dropped before the threadings.
    """
    xp, traces = namespace(first), structures.traces
    turned = traces.lengths[first] < traces.lengths[second]
    moving, fixed = xp.where(turned, second, first), xp.where(turned, first, second)
    squares = squared((tm_distance(traces.lengths[fixed]) + _WIDENING).clip(*_SEARCH_DISTANCES))
    spelt, letter_scores = by_letters(structures, moving, fixed, squares)
    guess, floor = score(traces, spelt, moving, fixed, 1).tmscores, least - _MOST_GAIN
    hopeful, by_shorter = best_score(guess) >= floor, guess[:, 1]
    threaded = xp.full(len(first), floor <= 0)
    # Where long chains share one domain and no more, the best threading is not that domain's.
    threaded[spelt.pair] = hopeful & (by_shorter >= floor) & (by_shorter < _SETTLED)

    coarse = traces.coarse()
    found = by_threading(coarse, xp.flatnonzero(threaded), moving, fixed, squares)
    for count in _COARSE_ROUNDS:
        found = found.best(count).improved(coarse, moving, fixed, squares)
    found = found.best(_FIRST_FINE_ROUND).beside(spelt.select(hopeful))
    found = found.best(_FIRST_FINE_ROUND + 1)  # All of them, back in order of pair.
    for count in _LAST_ROUNDS:
        found = found.improved(traces, moving, fixed, squares).best(count)
    found = found.improved(traces, moving, fixed, squares)
    scored = score(traces, found, moving, fixed, _FINAL_FITS)
    by_pair = traces.lengths[moving], turned, letter_scores
    return _listed(found.pair, scored, least, *(values[found.pair] for values in by_pair))


def _listed(
    pair: Array, scored: Scoring, least: float, lengths: Array, turned: Array, letter_scores: Array
) -> StructureAlignments:
    """Keep what reaches `least`, with the chains in the caller's order."""
    xp, kept = namespace(lengths), best_score(scored.tmscores) >= least
    starts, turned = offsets(lengths)[:-1][kept], turned[kept][:, None]
    owner, at = expand_ranges(starts, starts + lengths[kept])
    paired = xp.flatnonzero(scored.partners[at])
    owner, at = owner[paired], at[paired]
    ours, theirs = (at - starts[owner]).astype(np.int32), scored.partners[at] - 1
    swap = turned[owner, 0]
    tmscores, ranges = scored.tmscores[kept], scored.stretches[kept]
    return StructureAlignments(
        pair[kept],
        xp.where(turned, tmscores[:, [1, 0, 2]], tmscores),
        letter_scores[kept],
        xp.where(turned, ranges[:, [2, 3, 0, 1]], ranges),
        xp.stack([xp.where(swap, theirs, ours), xp.where(swap, ours, theirs)], axis=1),
        scored.terms[at],
        xp.searchsorted(owner, xp.arange(len(starts) + 1, dtype=owner.dtype)),
    )
