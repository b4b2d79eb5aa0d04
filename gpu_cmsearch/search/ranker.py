"""The final score: a mix of what is known about a hit, and its E-value."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.runtime.arrays import Array, namespace
from gpu_cmsearch.search.candidates import STRONG, Candidates

KNOTS = np.linspace(-40, 20, 601)
"""The log-odds at which E-values are tabulated."""

# A strong direct hit gets at most this times its own E-value. A weaker one soon loses that right.
_DIRECT_PENALTY = 10
_PROFILE_PENALTY = 1e5  # Before that. Profiles see likeness across folds, as among propellers.
_EDGE_SCALE = 10  # A direct hit counts as ln(1 + this times its weight). Tuned with the weights.
_CHANCE_LIKENESS = 0.33  # What a pair counts as if it is no structure hit.
_LEAD = 0.01  # In log-odds.
_FEWEST_FALSE, _FEW_QUERIES = 10, 100  # Fewer hits, or queries, measure a rate badly.


@dataclass(frozen=True, eq=False)
class Ranker:
    """What `build` learns from held-out queries.

    Attributes:
        backgrounds: (m,) for each structure node, how far the tail of the log scores that it gets
            from non-homologs lies above the lowest that is told apart.
        weights: Those of `features`, which make the log-odds that a hit has the query's fold.
        log_evalues: At each of `KNOTS`, the log of the false hits a query gets from there up.
        queries: How many held-out queries these come from.
        labelled: The share of their hits that labels told true or false. The rest were estimated.
    """

    backgrounds: NDArray[np.float32]
    weights: NDArray[np.float64]
    log_evalues: NDArray[np.float64]
    queries: int
    labelled: float

    def check(self) -> str:
        """Say how well the E-values could be checked."""
        if not self.queries:
            return "not checked, for want of proteins to hold out"
        truth = f"by labels for {self.labelled:.0%} of their hits, and else by structure"
        truth = "by structure, with no labels" if not self.labelled else truth
        truth = "by labels" if self.labelled > 0.99 else truth
        how = "checked" if self.queries >= _FEW_QUERIES else "only roughly checked"
        return (
            f"{how} on {self.queries:,} held-out proteins, down to about "
            f"{min(_FEWEST_FALSE / self.queries, 10):.1g}; false hits were told {truth}"
        )

    def score(self, found: Candidates, preset: Preset, shares: Array) -> tuple[Array, Array]:
        """Return the final score and the E-value of each candidate; -inf and inf in unused cells.

        The paper's final score is the propagated one. Ours is -log10 E, where a strong direct hit
        keeps its own significance, and so outranks every inferred hit. So does the best hit on a
        profile, however weak, for it adds at most one false hit to a list.

        Args:
            shares: Each region's E-values are multiplied by this.
        """
        xp, unused = namespace(found.scores), found.columns < 0
        odds = log_odds(features(found, self.backgrounds), self.weights, found)
        log_evalues = xp.interp(odds, xp.asarray(KNOTS), self.log_evalues)
        if preset == Preset.PAPER:
            evalues = xp.where(unused, np.inf, xp.exp(log_evalues))
            return xp.where(unused, np.float32(-np.inf), found.scores), evalues
        direct = xp.nonzero(found.certainty > 1)
        own = (_PROFILE_PENALTY if found.by_profile else 1) / found.certainty[direct]
        own = xp.log(_DIRECT_PENALTY * own * (1 + own / STRONG))
        log_evalues[direct] = xp.minimum(log_evalues[direct], own)
        if found.by_profile:
            best = xp.nonzero(_leads(found) & (found.certainty > 1))
            log_evalues[best] = xp.minimum(log_evalues[best], -xp.log(found.certainty[best]))
        log_evalues += xp.log(shares)[:, None]
        scores = xp.where(unused, -np.inf, log_evalues / -np.log(10)).astype(np.float32)
        return scores, 10.0 ** -scores.astype(np.float64)


def features(found: Candidates, backgrounds: NDArray[np.float32]) -> list[NDArray[np.float32]]:
    """Return, for each candidate, terms that each rise with the chance that it is a homolog.

    They are a constant, the log of the propagated score, the log of its share of the query's best,
    the direct hit's weight, and minus the subject's background. A structure has one more: its
    likeness with the candidate.
    """
    xp = namespace(found.scores)
    logs = xp.log(found.scores.clip(1e-30))
    terms = [
        xp.broadcast_to(xp.ones(1, np.float32), logs.shape),
        logs,
        (logs - _best(logs, found)).clip(max=0),
        xp.log1p(_EDGE_SCALE * found.edges.astype(np.float32)),
        -backgrounds[found.columns],
    ]
    if found.likeness is not None:
        terms.append((found.likeness.astype(np.float32) - _CHANCE_LIKENESS).clip(0))
    return terms


def log_odds(terms: list[Array], weights: NDArray[np.float64], found: Candidates) -> Array:
    """Return the weighted sum of the terms, cell by cell, so that no query affects another.

    The best hit on a profile is right more often than any that spreads from it, so it leads.
    """
    xp = namespace(terms[0])
    total = xp.zeros(terms[0].shape)
    for term, weight in zip(terms, weights, strict=True):
        total += term * weight
    if found.by_profile:
        best = _leads(found)
        others = _best(xp.where(best, -np.inf, total), found)
        total = xp.where(best, xp.maximum(total, others + _LEAD), xp.minimum(total, others))
    return total


def _best(values: Array, found: Candidates) -> Array:
    """Return each row's largest, among the candidates that it has whatever its length."""
    if found.further is not None:
        values = namespace(values).where(found.further, -np.inf, values)
    return values.max(axis=1, keepdims=True)


def _leads(found: Candidates) -> Array:
    """Mark each query's best direct hits."""
    return (found.edges == found.edges.max(axis=1, keepdims=True)) & (found.edges > 0)
