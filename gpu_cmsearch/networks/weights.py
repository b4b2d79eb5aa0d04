"""Edge weights for each kind of score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.runtime.arrays import namespace, raise_to

Weights = NDArray[np.float64]

# Tuned by cross-validation, on cath10k and the odd folds of scop40.
_SEQUENCE_GRADE = {"middle": 6.0, "slope": 1.0, "growth": 1.0}
_PROFILE_GRADE = {"middle": 4.5, "slope": 1.5, "growth": 1.0}
_STRUCTURE_GRADE = {"middle": 4.5, "slope": 0.8, "growth": 1.5}
_EVEN_TM_SCORE, _TM_SLOPE = 0.6, 30
_DAMPING = 1.0, 0.5
_WEAKEST_STRUCTURE_EDGE = 0.02
_SURE_EDGE = 0.9
_QUERY_FACTOR = 0.25  # Of a query's structure hits, beside its sequence hits.

# By analogy with those, and tried on simulated data alone.
_EVEN_ODDS = 3.0  # -ln E of a sequence hit that is as likely right as wrong.
_SURE_PROBABILITY, _PROBABILITY_POWER = 2, 4  # The weight of a probability of 1, and how it falls.
_TYPICAL_BEST_SCORE = 3  # The weight of a typical protein's best score, and the cap on the ratio.
_FEWEST_FALSE_SCORES = 10

# The paper gives no thresholds. These are a TM-score that it calls a homolog, and E = 0.01.
_PAPER_TM_SCORE, _PAPER_STRUCTURE_EDGE = 0.6, 0.99


@dataclass(frozen=True)
class Weighting:
    """A preset's rules, with what they need to know about one database.

    Attributes:
        sequences, structures: How many the database has. They turn P-values into E-values.
        score_zero, score_unit: A sequence score of unknown scale counts as
            -ln E = (score - score_zero) / score_unit. The unit is 0 if there are no such scores.
        profiles: The sequence hits are on profiles.
    """

    preset: Preset
    sequences: int
    structures: int
    score_zero: float = 0.0
    score_unit: float = 0.0
    profiles: bool = False

    def check(self, kinds: Iterable[Kind]) -> None:
        """Refuse queries whose hits cannot be weighed against this database."""
        for kind in kinds:
            if kind == Kind.SCORE and self.preset != Preset.PAPER and not self.score_unit:
                raise InputError(
                    "The queries' hits have raw scores, whose scale this database does not know. "
                    "Give E-values, or build it from scores of the same tool."
                )

    @property
    def damping(self) -> tuple[float, float]:
        """What is added to each degree of Γ and of Δ, so that a node with weak edges stays weak."""
        return (0.0, 0.0) if self.preset == Preset.PAPER else _DAMPING

    def evidence(self, pairs: Pairs) -> Weights:
        """Return -ln E of each sequence hit, or what its value is worth on that scale."""
        xp = namespace(pairs.value)
        if (evalues := pairs.evalues(self.sequences)) is not None:
            return -xp.log(evalues)
        if pairs.kind == Kind.SCORE:
            return ((pairs.value - self.score_zero) / (self.score_unit or np.inf)).clip(-50, 690)
        chance = pairs.value.clip(1e-9, 1 - 1e-4)
        return _EVEN_ODDS + xp.log(chance / (1 - chance))

    def certainty(self, pairs: Pairs) -> Weights:
        """Return 1 / E of each sequence hit, or of the E-value that its value is worth."""
        return namespace(pairs.value).exp(self.evidence(pairs))

    def sequence(self, pairs: Pairs) -> Weights:
        """Return the weight of each sequence hit. One that is not positive makes no edge."""
        if self.preset == Preset.PAPER:
            return _paper(pairs, self.sequences)
        return _graded(
            self.evidence(pairs), **(_PROFILE_GRADE if self.profiles else _SEQUENCE_GRADE)
        )

    def structure(self, pairs: Pairs) -> Weights:
        """Return the weight of each structure hit."""
        if self.preset == Preset.PAPER:
            return _paper(pairs, self.structures)
        if (evalues := pairs.evalues(self.structures)) is not None:
            weights = _graded(-np.log(evalues), **_STRUCTURE_GRADE)
        elif pairs.kind == Kind.TMSCORE:
            weights = _tm_weights(pairs.likeness)
        elif pairs.kind == Kind.PROB:
            weights = _SURE_PROBABILITY * pairs.value**_PROBABILITY_POWER
        else:
            best = _row_maxima(pairs.select(pairs.query != pairs.target))
            typical = np.median(best[best > 0]) if (best > 0).any() else 1.0
            weights = (
                _TYPICAL_BEST_SCORE * (pairs.value / typical).clip(0, _TYPICAL_BEST_SCORE) ** 2
            )
        return weights * (weights >= _WEAKEST_STRUCTURE_EDGE)

    def structure_evidence(self, pairs: Pairs) -> Weights:
        """Return the -ln E of a hit on a profile that is as sure as each of a query's TM-scores."""
        return _PROFILE_GRADE["middle"] + _TM_SLOPE * (pairs.likeness - _EVEN_TM_SCORE)

    def query_structure(self, pairs: Pairs) -> Weights:
        """Return the weight of each TM-score of a query, to which even the weakest may matter."""
        return (
            pairs.value
            if self.preset == Preset.PAPER
            else _QUERY_FACTOR * _tm_weights(pairs.likeness)
        )

    def thresholds(self, structure_tables: Sequence[Pairs]) -> tuple[float, float]:
        """Return the weights from which every edge of Γ, and of Δ, is kept."""
        kinds = {table.kind for table in structure_tables if self.preset == Preset.PAPER}
        if Kind.TMSCORE in kinds:
            return _SURE_EDGE, _PAPER_TM_SCORE
        return _SURE_EDGE, _PAPER_STRUCTURE_EDGE if kinds & {
            Kind.EVALUE,
            Kind.PVALUE,
        } else _SURE_EDGE


def score_scale(scores: Weights, unrelated: NDArray[np.bool_], queries: int) -> tuple[float, float]:
    """Return `score_zero` and `score_unit`, from an exponential tail on unrelated pairs' scores.

    The tail's scale comes from a median, because a few of those pairs are related after all.
    """
    false = np.sort(scores[unrelated])[::-1][: max(queries, _FEWEST_FALSE_SCORES)]
    if len(false) >= _FEWEST_FALSE_SCORES:
        if unit := np.median(false - false[-1]) / np.log(2):
            return float(false[-1] + unit * np.log(len(false) / max(queries, 1))), float(unit)
        if (above := scores > false[-1]).any():
            # Most unrelated pairs tie, as where a table has 0 for no hit. That score is noise.
            zero, unit = score_scale(scores[above], unrelated[above], queries)
            return max(zero, float(false[-1])), unit
    # The table was cut above the noise: take its weakest hit to be just significant.
    least = scores.min() if len(scores) else 0.0
    unit = (np.median(scores) - least) / 20 if len(scores) else 0.0
    unit = unit or max(abs(least), 1.0) / 10
    return float(least - 2 * _EVEN_ODDS * unit), float(unit)


def _tm_weights(scores: Weights) -> Weights:
    """Return the chance that a hit of each TM-score is right, times a term that keeps rising."""
    return sigmoid(_TM_SLOPE * (scores - _EVEN_TM_SCORE)) * scores / _EVEN_TM_SCORE


def sigmoid(x: NDArray) -> NDArray:
    """Return 1 / (1 + exp(-x))."""
    return 1 / (1 + namespace(x).exp(-x.clip(-80, 80)))


def _graded(evidence: Weights, middle: float, slope: float, growth: float) -> Weights:
    """The chance that a hit is right, times a term that keeps rising for strong hits."""
    return sigmoid(slope * (evidence - middle)) * (1 + evidence.clip(0) / 20) ** growth


def _paper(pairs: Pairs, database_size: int) -> Weights:
    """Section 2.3: 1 - E, a probability, a TM-score, or a score over its query's best."""
    if (evalues := pairs.evalues(database_size)) is not None:
        return 1 - evalues
    if pairs.kind != Kind.SCORE:
        return pairs.value
    best = _row_maxima(pairs)[pairs.query]
    return pairs.value / namespace(best).where(best > 0, best, np.inf)


def _row_maxima(pairs: Pairs) -> Weights:
    xp = namespace(pairs.value)
    best = xp.zeros(int(pairs.query.max()) + 1 if len(pairs) else 0)
    raise_to(best, pairs.query, pairs.value)
    return best
