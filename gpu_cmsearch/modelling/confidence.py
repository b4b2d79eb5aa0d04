"""Predicts each residue's term of the TM-score, 1 / (1 + (d / d0)²), with no native structure.

The prediction is logistic in the `features`. Its mean over the query estimates the TM-score.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import Alignment
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.modelling.aligners import EXTRA_PAIRS, Aligners, Evidence
from gpu_cmsearch.modelling.templates import USUAL_BURIAL, Library
from gpu_cmsearch.runtime.jit import fast_math_kernel

FEATURES = 24

# These shape the features, so the weights in `parameters` must be fitted again if they change.
_WINDOW, _WIDE = 4, 20  # Residues on either side that are averaged.
_FAR_FROM_GAP, _FAR_FROM_END = 6, 8  # Residues. Further ones all count alike.
_SHORTEST, _USUAL_LENGTH, _LONGEST = 30, 150, 1000
_SCORE_UNIT = 20  # Nats. Past this a whole alignment's score counts by its logarithm.
_FADING = 4  # Residues from the nearest pair at which the whole alignment's features are halved.

_PLDDT = 30, 90  # Where a residue says nothing, and where it is as good as seen. By judgement.


def features(
    alignment: Alignment, evidence: Evidence, aligners: Aligners, library: Library, template: int
) -> NDArray[np.float32]:
    """Return (query residues, FEATURES)."""
    shape = library.shape(template)
    identical = (alignment >= 0) & (aligners.codes == shape.codes[alignment])
    core, hit = (
        library.profile(template).core,
        aligners.query.hits.get(library.leader(template), 0.0),
    )
    sureness = np.log1p(np.log1p([hit, evidence.weight]))
    return _features(
        alignment, evidence.support, evidence.scores, identical, shape.burial, core, sureness
    )


def confidence(table: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the prediction from 0 to 1 for each row of features."""
    return 1 / (1 + np.exp(-(table @ weights).clip(-30, 30)))


def reliability(alignment: Alignment, template: Chain) -> NDArray[np.float32]:
    """Return from 0 to 1 how far a predicted template can be trusted, at or near each residue."""
    if template.plddt is None:
        return np.ones(len(alignment), np.float32)
    paired = np.flatnonzero(alignment >= 0)
    plddt = np.interp(np.arange(len(alignment)), paired, template.plddt[alignment[paired]])
    return np.interp(plddt, _PLDDT, (0, 1)).astype(np.float32)


@fast_math_kernel
def _features(
    alignment: NDArray,
    support: NDArray,
    scores: NDArray,
    identical: NDArray,
    burial: NDArray,
    core: NDArray,
    sureness: NDArray,
) -> NDArray:
    length, paired = len(alignment), alignment >= 0
    backing, odds = np.zeros(length), np.zeros(length)
    for i, j in enumerate(alignment):
        if j >= 0:
            backing[i], odds[i] = np.sqrt(support[i, j]), scores[i, j]
    # Steps to the nearest gap for a paired residue, and to the nearest pair for any other.
    inside, outside = np.where(paired, _FAR_FROM_GAP, 0), np.where(paired, 0, length)
    for i in range(1, length):
        for here, there in ((i, i - 1), (length - 1 - i, length - i)):
            joined = alignment[here] - alignment[there] == here - there
            inside[here] = min(inside[here], inside[there] + 1 if joined else 1)
            outside[here] = min(outside[here], outside[there] + 1)
    count = paired.sum()
    whole = (
        count / length,
        count / len(core),
        backing.sum() / count,
        odds.sum() / count,
        np.arcsinh(odds.sum() / _SCORE_UNIT),
        identical.sum() / (count + EXTRA_PAIRS),
        (inside == 1).sum() / count,
        sureness[0],
        sureness[1],
    )
    size = np.log(min(max(length, _SHORTEST), _LONGEST) / _USUAL_LENGTH)  # d0 grows with it.
    before = np.cumsum(odds)
    out = np.empty((length, FEATURES), np.float32)
    for i in range(length):
        near, j = slice(max(i - _WINDOW, 0), i + _WINDOW + 1), alignment[i]
        wide = slice(max(i - _WIDE, 0), i + _WIDE + 1)
        # An alignment that has run on into another domain gains little from there to its end.
        outward = min(before[i], before[-1] - before[i])
        own = (
            1.0,
            size,
            1.0 * paired[i],
            backing[i],
            backing[near].mean(),
            odds[near].mean(),
            burial[j] / USUAL_BURIAL * paired[i],
            1.0 * core[j] * paired[i],
            np.log1p(inside[i]),
            np.log1p(outside[i]),
            np.log1p(min(i, length - 1 - i, _FAR_FROM_END)),
            backing[wide].mean(),
            odds[wide].mean(),
            identical[wide].sum() / len(odds[wide]),
            np.arcsinh(_WINDOW * outward / _SCORE_UNIT),
        )
        for k, value in enumerate(own):
            out[i, k] = value
        for k, value in enumerate(whole):  # They say little of a residue far from any pair.
            out[i, len(own) + k] = value / (1 + outside[i] / _FADING)
    return out
