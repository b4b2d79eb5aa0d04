"""ROC_n of one pooled list of hits, with its error estimate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Roc:
    """ROC_n, and the curve that it is the area under.

    Attributes:
        value: Σ t_i / (n T), from 0 to 1. NaN if there is no true pair.
        error: Its standard deviation when the false positives are resampled.
        curve: t_1 ... t_n, the true positives ranked ahead of each of the first n false ones.
        total: T, the true pairs that exist, found or not.
    """

    value: float
    error: float
    curve: NDArray[np.int64]
    total: int


def roc_n(scores: ArrayLike, truth: ArrayLike, n: int, total: int | None = None) -> Roc:
    """Score a pooled list by the true positives ahead of its first `n` false positives.

    The variance is Σ (t_{n+1} - t_i)² / (n T)², as in Schäffer et al. 2001 (Nucleic Acids Res.
    29:2994). A tie counts against the method: a true positive is ahead of a false one only if its
    score is higher, so the order of the list does not matter. A list with too few false positives
    is continued with false positives that follow all that it holds. NaN and -inf mean not found.

    Args:
        scores: One for each listed pair; larger is better. Leave out pairs of unknown relation.
        truth: Whether each listed pair is a true positive.
        n: The false positives to count. The paper's ROC50 has 50 for each query.
        total: The true pairs that exist; by default, those in the list.
    """
    scores, truth = np.asarray(scores), np.asarray(truth, bool)
    if scores.shape != truth.shape:
        raise InputError(f"Scores have shape {scores.shape}, but their truth has {truth.shape}.")
    if n < 1:
        raise InputError(f"ROC_n counts at least one false positive, not {n}.")
    listed = int(np.count_nonzero(truth))
    total = listed if total is None else total
    if total < listed:
        raise InputError(f"The list has {listed:,} true pairs, more than the total of {total:,}.")
    found = scores > -np.inf
    true, false = np.sort(scores[truth & found]), scores[~truth & found]
    if len(false) > n + 1:
        false = np.partition(false, -(n + 1))[-(n + 1) :]
    ahead = np.full(n + 1, len(true))
    ahead[: len(false)] -= np.searchsorted(true, np.sort(false)[::-1], side="right")
    curve, area = ahead[:n], float(n) * total or np.nan
    return Roc(
        float(curve.sum() / area), float(np.linalg.norm(ahead[n] - curve) / area), curve, total
    )
