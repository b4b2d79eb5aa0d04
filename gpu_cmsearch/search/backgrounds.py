"""Each subject's background: the upper tail of the scores that it gets from non-homologs."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.numbering import Column
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.statistics.gumbel import fit_gumbel

_TAIL = 32  # The scores of a subject that are fitted. The others are censored.
_RATE = 2e-3  # A background is summed up by the score that this share of non-homologs pass.
_LOWEST = np.log(1e-6)  # A lower score is within the solver's error.
_LEAST_CHANCE = 0.05  # That a hit is false. One with less would add little but cost.


def fit_backgrounds(
    columns: NDArray[Column],
    scores: NDArray,
    false: NDArray,
    votes: NDArray,
    size: int,
    backend: Backend,
) -> NDArray[np.float32]:
    """Return how far each of `size` subjects' tails lies above the lowest log score that counts.

    Most of a subject's sample is zero, so a Gumbel law is fitted to the largest log scores alone,
    each weighted by `false`, the chance that it is a non-homolog's. A subject with too few is at 0.

    Args:
        columns, scores, false: (queries, width). A subject that a query lacks is censored.
        votes: What each query counts for.
    """
    false = false * votes[:, None].astype(np.float32)
    used = (false > _LEAST_CHANCE) & (scores > np.exp(_LOWEST))
    subject, score, weight = columns[used], scores[used], false[used]
    # Positive float32 values sort as their bits do.
    order = np.argsort(subject.astype(np.int64) << 32 | ~score.view(np.uint32), kind="stable")
    counts = np.bincount(subject, minlength=size)
    fitted = np.flatnonzero(counts >= 3)
    backgrounds = np.zeros(size, np.float32)
    if not len(fitted):
        return backgrounds
    places = np.arange(_TAIL + 1)
    present = places < counts[fitted, None]
    at = order[((np.cumsum(counts) - counts)[fitted, None] + places) * present]
    logs, weights = np.where(present, np.log(score[at]), _LOWEST), weight[at] * present
    censored = (votes.sum() - weights[:, :-1].sum(axis=1)).clip(0)
    fit = fit_gumbel(
        logs[:, :-1],
        weights=weights[:, :-1],
        threshold=logs[:, -1],
        censored=censored,
        backend=backend.name,
    )
    level = np.minimum(fit.mu - np.log(_RATE) / fit.lam, logs[:, 0])
    backgrounds[fitted] = np.where(fit.ok, level - _LOWEST, 0).clip(0)
    return backgrounds
