"""The primitive of the extreme-value fits, and the constants that its two kernels share.

Both kernels solve the likelihood equation of `statistics.gumbel` in the same way. Scores are
mapped, in float64, to y = (x - origin) / (mean - origin), where the origin is the threshold of a
censored row and otherwise its lowest score. Then y >= 0, so no exponential overflows, and float32
is enough whatever the scores' size and spread. With β = 1/λ in these units, the equation is

    h(β) = β - 1 + E[y] = 0,    h'(β) = 1 + Var[y] / β²,

where E and Var weight each y by exp(-y/β). h rises and has one root, in (0, 1], which Newton's
method finds from the moment estimate, bisecting whenever a step leaves the bracket.

`cpu` and `cuda` each have `fit(samples, min_scores)`, which returns (rows, 3) μ, λ and the `Status`
where the samples are, and `CHUNK_BYTES`, the size of host scores that suits one call.
"""

from enum import IntEnum
from typing import Any, NamedTuple

TOLERANCE = 1e-4
"""A Newton step this small, relative to β, is the last: it leaves about its square."""
MAX_STEPS = 100


class Status(IntEnum):
    """Whether a row was fitted, and if not, why."""

    OK = 0
    TOO_FEW = 1
    CONSTANT = 2
    NOT_FINITE = 3
    NOT_CONVERGED = 4

    @property
    def reason(self) -> str:
        """The status in a few words."""
        return (
            "fitted",
            "too few scores",
            "all scores are equal",
            "a score is NaN or infinite",
            "no convergence",
        )[self]


class Samples(NamedTuple):
    """One sample a row. All arrays are C-contiguous, and either all on the host or all resident.

    Attributes:
        scores: (rows, columns), float32 or float64.
        mask: The same shape, bool, True where a score is used; or None.
        weights: The same shape, float64, finite and not negative; or None.
        threshold: (rows,) float64. Scores at or below it are censored; NaN censors none.
        censored: (rows,) float64, the weight of further censored scores that are not in `scores`.
    """

    scores: Any
    mask: Any
    weights: Any
    threshold: Any
    censored: Any
