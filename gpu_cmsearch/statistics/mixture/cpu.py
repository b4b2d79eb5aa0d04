"""The Gumbel fit of two samples put together, from their tables alone.

`statistics.mixture` gives the mathematics. The steps are those of `gumbel.method`.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import compiled
from gpu_cmsearch.statistics.gumbel.method import MAX_STEPS, TOLERANCE

_FIRST, _SPACING, _INTERVALS = -5.0, 0.2, 45
KNOTS = np.exp(_FIRST + _SPACING * np.arange(_INTERVALS + 1))
"""Where a sample is tabulated, as multiples of its own λ."""


def quintics(table: NDArray) -> NDArray:
    """Turn (rows, knots, 3) values and derivatives into (rows, intervals, 6) coefficients."""
    scaled = table * _SPACING ** np.arange(3)
    ends = np.concatenate([scaled[:, :-1], scaled[:, 1:]], axis=2)
    powers = [np.polynomial.Polynomial.basis(k) for k in range(6)]
    conditions = [[p.deriv(order)(t) for t in (0, 1) for order in range(3)] for p in powers]
    return ends @ np.linalg.inv(conditions)


@njit(fastmath={"contract"}, inline="always")
def _interpolate(pieces: NDArray, row: int, u: float) -> tuple[float, float, float]:
    """Return L and its first two derivatives at u = log(λ / the row's own λ)."""
    position = (u - _FIRST) * (1 / _SPACING)
    k = np.uint64(min(max(position, 0.0), _INTERVALS - 1.0))
    t = max(position - k, 0.0)
    c0, c1, c2 = pieces[row, k, 0], pieces[row, k, 1], pieces[row, k, 2]
    c3, c4, c5 = pieces[row, k, 3], pieces[row, k, 4], pieces[row, k, 5]
    value = c0 + t * (c1 + t * (c2 + t * (c3 + t * (c4 + t * c5))))
    slope = (c1 + t * (2 * c2 + t * (3 * c3 + t * (4 * c4 + t * 5 * c5)))) * (1 / _SPACING)
    bend = (2 * c2 + t * (6 * c3 + t * (12 * c4 + t * 20 * c5))) * (1 / _SPACING**2)
    if position >= 0:
        return value, slope, bend
    # Below the first knot, λ times the spread is under 0.01, and L is a parabola in λ.
    d, square = math.expm1(u - _FIRST), bend - slope
    first = (1 + d) * (slope + d * square)
    return value + d * (slope + d * square / 2), first, first + (1 + d) ** 2 * square


@compiled(fastmath={"contract"})
def fit_pairs(
    first: NDArray, first_pieces: NDArray, second: NDArray, second_pieces: NDArray
) -> tuple[NDArray, NDArray]:
    """Return μ and λ, (len(first), len(second)), NaN where there is no fit.

    `first` and `second` are (rows, 4): a sample's own λ, its observed weight, its origin, and its
    mean above the origin.
    """
    mu = np.full((len(first), len(second)), np.nan)
    lams = np.full_like(mu, np.nan)
    first_logs = np.log(first[:, 0])
    for j in range(len(second)):  # `first` is a block small enough to stay in the cache.
        lam2, weight2, origin, mean2 = second[j]
        log2 = math.log(lam2)
        for i in range(len(first)):
            lam1, log1 = first[i, 0], first_logs[i]
            if math.isnan(lam1 + lam2):
                continue
            q = first[i, 1] / (first[i, 1] + weight2)
            shift = first[i, 2] - origin
            gap = first[i, 3] + shift - mean2
            mean = mean2 + q * gap
            low = 1 / (mean - min(shift, 0.0))
            high = min(lam1, lam2) * KNOTS[-1]
            spread = q / lam1**2 + (1 - q) / lam2**2 + 6 / math.pi**2 * q * (1 - q) * gap**2
            lam = min(max(1 / math.sqrt(spread), low), high)
            low *= 1 - TOLERANCE
            for _ in range(MAX_STEPS):
                u = math.log(lam)
                a, a1, a2 = _interpolate(first_pieces, i, u - log1)
                b, b1, b2 = _interpolate(second_pieces, j, u - log2)
                a, a1, a2 = a - lam * shift, a1 - lam * shift, a2 - lam * shift
                ratio = math.exp(-abs(a - b))
                za, zb = (q, (1 - q) * ratio) if a > b else (q * ratio, 1 - q)
                p = za / (za + zb)
                slope = p * a1 + (1 - p) * b1  # -λ E[x]
                variance = p * a2 + (1 - p) * b2 + p * (1 - p) * (a1 - b1) ** 2 - slope  # λ² Var[x]
                h = 1 - lam * mean - slope
                change = (1 + variance) / (1 + variance - h) - 1  # Of λ, relative to λ.
                if abs(change) <= TOLERANCE:
                    log_z = max(a, b) + math.log(za + zb) + change * (slope + change * variance / 2)
                    lams[i, j] = lam * (1 + change)
                    mu[i, j] = origin - log_z / lams[i, j]
                    break
                low, high = (low, lam) if h < 0 else (lam, high)
                lam *= 1 + change
                if not low < lam < high:
                    lam = math.sqrt(low * high)
    return mu, lams
