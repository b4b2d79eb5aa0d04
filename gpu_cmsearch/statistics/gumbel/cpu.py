"""Gumbel fits on the CPU. `method` gives the method.

In these kernels an empty array of weights stands for all ones, and an empty mask for all True.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import helper, kernel
from gpu_cmsearch.statistics.gumbel.method import MAX_STEPS, TOLERANCE, Samples, Status

CHUNK_BYTES = 4 << 20

# Sums may be reordered, which lets them vectorise, but NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
# Terms summed in float32 before the sum moves to float64: 32 for each lane of the unrolled loop.
_BLOCK = 1024
# 2^f for |f| <= 1/2, interpolated at Chebyshev nodes, highest power first. Off by under 3e-9.
_EXP2 = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 6, domain=(-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@intrinsic
def _times_power_of_two(typing: Any, value: Any, exponent: Any) -> Any:
    """`ldexp` for float32 as an integer addition, in 32-bit lanes where Numba would take 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        shift = builder.shl(builder.fptosi(arguments[1], int32), int32(23))
        bits = builder.add(builder.bitcast(arguments[0], int32), shift)
        return builder.bitcast(bits, ir.FloatType())

    return types.float32(types.float32, types.float32), generate


@helper(fastmath=True)
def _block_sums(y: NDArray, w: NDArray, rate: np.float32) -> tuple[Any, Any, Any]:
    """Return Σ w y^k 2^(rate y) for k = 0, 1, 2. The C library's exp would not vectorise."""
    s0 = s1 = s2 = np.float32(0)
    for i in range(len(y)):
        t = rate * y[i]
        t = t if t > np.float32(-100) else np.float32(-100)
        whole = np.rint(t)
        f = t - whole
        c = _EXP2
        power = (((((c[0] * f + c[1]) * f + c[2]) * f + c[3]) * f + c[4]) * f + c[5]) * f + c[6]
        term: Any = _times_power_of_two(power, whole)  # type: ignore[call-arg]
        if len(w):
            term *= w[i]
        s0 += term
        term *= y[i]
        s1 += term
        s2 += term * y[i]
    return s0, s1, s2


@helper(error_model="numpy")
def _tilt(y: NDArray, w: NDArray, censored: float, lam: float) -> tuple[float, float, float]:
    """Return log Z, E[y] and Var[y] under the weights w exp(-λy), with `censored` at y = 0."""
    exact = -lam / math.log(2)
    rate = np.float32(exact)
    z, s1, s2 = censored, 0.0, 0.0
    for start in range(0, len(y), _BLOCK):
        b0, b1, b2 = _block_sums(y[start : start + _BLOCK], w[start : start + _BLOCK], rate)
        z, s1, s2 = z + b0, s1 + b1, s2 + b2
    mean = s1 / z
    variance = s2 / z - mean * mean
    rounding = (exact - np.float64(rate)) * math.log(2)  # Of λ, to float32.
    return math.log(z) + rounding * mean, mean + rounding * variance, variance


@helper()
def _gather(
    row: NDArray, mask: NDArray, weights: NDArray, threshold: float, x: NDArray, w: NDArray
) -> tuple[int, float]:
    """Copy the observed scores and weights to `x` and `w`; count them and the censored weight."""
    masked, weighted = len(mask) > 0, len(weights) > 0
    n, censored = 0, 0.0
    for i in range(len(row)):  # No branch depends on the data: a mask is not predictable.
        weight = weights[i] if weighted else 1.0
        used = (weight > 0) & (mask[i] if masked else True)
        below = row[i] <= threshold
        x[np.uint64(n)] = row[i]
        if weighted:
            w[np.uint64(n)] = weight
        n += used & (not below)
        censored += weight * (used & below)
    return n, censored


@helper(fastmath=_REORDER)
def _moments(x: NDArray, w: NDArray) -> tuple[float, float, float]:
    """Return Σ w (x - x[0])^k for k = 0, 1, 2."""
    s0 = s1 = s2 = 0.0
    first = np.float64(x[0])
    for i in range(len(x)):
        d, weight = x[i] - first, w[i] if len(w) else 1.0
        s0 += weight
        s1 += weight * d
        s2 += weight * d * d
    return s0, s1, s2


@intrinsic
def _least(typing: Any, a: Any, b: Any) -> Any:
    """`min` of two finite floats. A running minimum of Numba's own does not vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        minnum = builder.module.declare_intrinsic(
            "llvm.minnum", [kind], ir.FunctionType(kind, [kind] * 2)
        )
        return builder.call(minnum, arguments, fastmath=("fast",))

    return a(a, a), generate


@helper()
def _lowest(x: NDArray) -> float:
    low = x[0]
    for i in range(len(x)):
        low = _least(low, x[i])  # type: ignore[call-arg]
    return low


@helper(error_model="numpy")
def _standardise(
    x: NDArray, w: NDArray, threshold: float, censored: float, y: NDArray, share: NDArray
) -> tuple[int, float, float, float, float]:
    """Fill `y`, and `share` with the weights scaled to a mean of 1.

    Returns the status, the total weight, the origin, the unit of y, and the spread of y.
    """
    total, s1, s2 = _moments(x, w)
    if not math.isfinite(s2):
        return Status.NOT_FINITE.value, total, np.nan, np.nan, np.nan
    if s2 == 0:
        return Status.CONSTANT.value, total, np.nan, np.nan, np.nan
    origin = threshold if censored > 0 else _lowest(x)
    unit = (x[0] - origin) + s1 / total
    per_unit, per_weight = 1 / unit, len(x) / total
    for i in range(len(x)):
        y[i] = (x[i] - origin) * per_unit
    for i in range(len(w)):
        share[i] = w[i] * per_weight
    spread = math.sqrt(max(s2 / total - (s1 / total) ** 2, 0.0)) * per_unit
    return Status.OK.value, total, origin, unit, spread


@helper(error_model="numpy")
def _solve(y: NDArray, w: NDArray, censored: float, spread: float) -> tuple[float, float]:
    """Return μ and β in the units of y, or NaN."""
    low, high = 0.0, 1.0
    # The further out a tail is cut, the nearer it is to an exponential, whose β is 1.
    beta = min(max(spread * math.sqrt(6) / math.pi, censored / (censored + len(y)), 1e-3), 1.0)
    for _ in range(MAX_STEPS):
        log_z, mean, variance = _tilt(y, w, censored, 1 / beta)
        h = beta - 1 + mean
        step = -h / (1 + variance / beta**2)
        if abs(step) <= TOLERANCE * beta:
            change = 1 / (beta + step) - 1 / beta
            log_z += change * (change * variance / 2 - mean)
            return (beta + step) * (math.log(len(y)) - log_z), beta + step
        low, high = (beta, high) if h < 0 else (low, beta)
        beta = beta + step if low < beta + step <= high else (low + high) / 2
    return np.nan, np.nan


@kernel
def _fit_rows(
    scores: NDArray,
    mask: NDArray,
    weights: NDArray,
    threshold: NDArray,
    censored: NDArray,
    min_scores: int,
    knots: NDArray,
    scratch: tuple,
    fits: NDArray,
    table: NDArray,
) -> None:
    rows, columns = scores.shape
    gathered, w, y, share = scratch
    for r in range(rows):
        x, n, below = scores[r], columns, 0.0
        if mask.shape[1] or len(w) or not math.isnan(threshold[r]):
            n, below = _gather(scores[r], mask[r], weights[r], threshold[r], gathered, w)
            x = gathered
        below += censored[r]
        if n < min_scores:
            fits[r, 2] = Status.TOO_FEW.value
            continue
        status, total, origin, unit, spread = _standardise(
            x[:n], w[:n], threshold[r], below, y, share
        )
        fits[r, 2] = status
        if status != Status.OK.value:
            continue
        below *= n / total
        mu, beta = _solve(y[:n], share[:n], below, spread)
        mu, lam = origin + unit * mu, 1 / (unit * beta)
        if not (math.isfinite(mu) and math.isfinite(lam)):
            fits[r, 2] = Status.NOT_CONVERGED.value
            continue
        fits[r, 0], fits[r, 1], fits[r, 3], fits[r, 4], fits[r, 5] = mu, lam, total, origin, unit
        for k in range(len(knots)):
            rate = knots[k] / beta
            log_z, mean, variance = _tilt(y[:n], share[:n], below, rate)
            table[r, k, 0] = log_z - math.log(n)
            table[r, k, 1] = -rate * mean
            table[r, k, 2] = rate * (rate * variance - mean)


def fit_and_tabulate(samples: Samples, min_scores: int, knots: NDArray) -> tuple[NDArray, NDArray]:
    """Fit each row, and tabulate L(λ) = log(Σ w exp(-λ (x - origin)) / observed weight).

    Returns:
        (rows, 6): μ, λ, the status, the observed weight, the origin, and the mean above it; and
        (rows, knots, 3): L and its first two derivatives in log λ, at `knots` times the row's λ.
    """
    scores, mask, weights, threshold, censored = samples
    if mask is None:
        mask = np.empty((len(scores), 0), bool)
    if weights is None:
        weights = np.empty((len(scores), 0))
    # Numba compiles anew for each mix of writable and read-only arguments, so make them all alike.
    arrays = [array.view() for array in (scores, mask, weights, threshold, censored, knots)]
    for array in arrays:
        array.flags.writeable = False
    scores, mask, weights, threshold, censored, knots = arrays
    (rows, columns), weighted = scores.shape, weights.shape[1]
    fits, table = np.full((rows, 6), np.nan), np.full((rows, len(knots), 3), np.nan)
    gathered, y = np.empty(columns, scores.dtype), np.empty(columns, np.float32)
    scratch = gathered, np.empty(weighted), y, np.empty(weighted, np.float32)
    _fit_rows(scores, mask, weights, threshold, censored, min_scores, knots, scratch, fits, table)
    return fits, table


def fit(samples: Samples, min_scores: int) -> NDArray[np.float64]:
    return fit_and_tabulate(samples, min_scores, np.empty(0))[0][:, :3]
