"""First superpositions: from an alignment of letters, and from sliding one chain along another."""

import numpy as np

from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.align.structure.candidates import Motions, fit, whole_jobs, windows
from gpu_cmsearch.align.structure.letters import as_tables
from gpu_cmsearch.align.structure.traces import Structures, Traces
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, namespace

_LETTER_WINDOWS, _THREADING_WINDOWS = windows(1, 2, 4), windows(3)
_NEVER = 2**30


def by_letters(
    structures: Structures, moving: Array, fixed: Array, squares: Array
) -> tuple[Motions, Array]:
    """Superpose each pair's best local alignment, if it has one. Return every pair's score too."""
    xp, traces, letters = namespace(moving), structures.traces, structures.letters
    found = align_pairs(letters, as_tables(letters), fixed, moving, xp.full(len(fixed), _NEVER))
    pair, first, last = found.pair, found.ranges[:, 2], found.ranges[:, 3]
    jobs = whole_jobs(traces, moving[pair], fixed[pair])[0]
    jobs[:, 0] += first - 1
    jobs[:, 1], jobs[:, 4] = last + 1 - first, found.starts[:-1]
    partners = found.partners.astype(np.int32, copy=False)
    seeds = Motions(pair, *fit(traces.points, jobs, partners, squares[pair], _LETTER_WINDOWS, 2))
    scores = xp.zeros(len(moving), np.int32)
    scores[pair] = found.score
    return seeds, scores


def by_threading(
    traces: Traces, pair: Array, moving: Array, fixed: Array, squares: Array
) -> Motions:
    """Superpose every gapless alignment that holds half of the fixed chain, the shorter."""
    xp, jobs = namespace(moving), whole_jobs(traces, moving[pair], fixed[pair])[0]
    overhang = jobs[:, 3] // 2
    job, shift = expand_ranges(-overhang, jobs[:, 1] - jobs[:, 3] + overhang + 1)
    first, length, other, other_length = (jobs[job, column] for column in range(4))
    ahead, behind = shift.clip(0), (-shift).clip(0)
    length = xp.minimum(length - ahead, other_length - behind)
    jobs = xp.stack([first + ahead, length, other + behind, length, xp.full(len(job), -1)], axis=1)
    pair, nothing = pair[job], xp.zeros(1, np.int32)
    return Motions(pair, *fit(traces.points, jobs, nothing, squares[pair], _THREADING_WINDOWS, 1))
