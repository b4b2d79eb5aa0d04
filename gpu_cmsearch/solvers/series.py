"""Short Chebyshev series for a function of two spectra."""

from bisect import bisect
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import LimitError

_EPS = np.finfo(np.float64).eps
_MAX_SAMPLES = 4096
_MAX_RANK = 64


def separate(
    function: Callable[[NDArray, NDArray], NDArray], alpha: float, beta: float, budget: float
) -> tuple[NDArray, NDArray]:
    """Return P and Q with f(x, y) ≈ Σ_k (Σ_i P_ik T_i(x)) (Σ_j Q_jk T_j(y)) on [-1, 1]².

    The coefficients of the error sum, in absolute value, to at most `budget` or to float64's
    rounding. Since ‖T_i(S)‖₂ ≤ 1, that sum bounds the error in the matrix function. `function`
    has no pole nearer than x = 1 / `alpha` and y = 1 / `beta`.
    """
    x, y = _nodes(alpha, budget), _nodes(beta, budget)
    coefficients = _transform(_transform(function(x[:, None], y[None, :])).T).T
    # A step on the structure side costs the most, so cutting that series gets most of the budget.
    for axis, share in ((0, 0.1), (1, 0.85)):
        tails = np.cumsum(np.abs(coefficients).sum(axis=1 - axis)[::-1])
        dropped = min(int(np.searchsorted(tails, share * budget)), len(tails) - 1)
        coefficients = coefficients.take(range(len(tails) - dropped), axis)
        budget -= tails[dropped - 1] if dropped else 0.0
    left, right = _low_rank(coefficients)
    rank = np.count_nonzero(np.cumsum(_harm(left, right).sum(axis=0)[::-1]) > budget / 2)
    exact, left, right = left @ right.T, left[:, :rank], right[:, :rank]

    # In a basis built from the last terms backwards, Q is nearly a staircase. Dropping its small
    # entries makes it one, and the late terms then read only the first few panels.
    basis = np.linalg.qr(right[np.linspace(max(len(right) - 2, 0), 0, rank).astype(int)].T)[0]
    left, right = left @ basis, right @ basis
    harm = _harm(left, right)
    cuts = np.sort(harm[harm <= budget])
    safe = bisect(
        cuts, budget, key=lambda cut: np.abs(exact - left @ (right * (harm > cut)).T).sum()
    )
    return left, right * (harm > cuts[safe - 1]) if safe else right


def _harm(left: NDArray, right: NDArray) -> NDArray:
    """Return the error that dropping each entry of `right` would cause."""
    return np.abs(right) * np.abs(left).sum(axis=0)


def term_count(alpha: float, budget: float) -> int:
    """Return about how many terms bring (1 - α) / (1 - αx) within `budget`.

    Its coefficients fall by a factor of α / (1 + sqrt(1 - α²)) a term.
    """
    if alpha == 0 or budget >= 1:
        return 1
    return 1 + int(np.log(budget) / (np.log(alpha) - np.log1p(np.sqrt(1 - alpha**2))))


def _nodes(alpha: float, budget: float) -> NDArray:
    """Return enough Chebyshev nodes that the terms beyond them are negligible beside `budget`."""
    count = 1 if alpha == 0 else 2 + term_count(alpha, max(1e-4 * min(budget, 1), _EPS))
    if count > _MAX_SAMPLES:
        raise LimitError(
            f"A weight of {alpha} would take over {_MAX_SAMPLES // 2:,} steps a query. "
            "Keep alpha and beta at or below 0.9999, or use the solver bartels-stewart."
        )
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)


def _transform(samples: NDArray) -> NDArray:
    """Turn each column from values at the nodes into coefficients: a DCT-II, by NumPy's FFT."""
    count = len(samples)
    spectrum = np.fft.rfft(np.concatenate([samples, samples[::-1]]), axis=0)[:count]
    result = (spectrum * np.exp(-0.5j * np.pi * np.arange(count) / count)[:, None]).real / count
    result[0] /= 2
    return result


def _low_rank(matrix: NDArray) -> tuple[NDArray, NDArray]:
    """Return U and V Σ of the SVD, down to rounding.

    Elimination with complete pivoting first finds the dozen or so directions that matter, which
    leaves LAPACK a job too small to be slow or to be split among threads.
    """
    rest, left, right = matrix.copy(), [], []
    for _ in range(_MAX_RANK):
        i, j = np.unravel_index(np.abs(rest).argmax(), rest.shape)
        if abs(rest[i, j]) <= _EPS * abs(matrix[0, 0]):
            break
        left.append(rest[:, j] / rest[i, j])
        right.append(rest[i].copy())
        rest -= np.outer(left[-1], right[-1])
    basis, triangle = np.linalg.qr(np.reshape(left, (-1, len(matrix))).T)
    core = triangle @ np.reshape(right, (-1, matrix.shape[1]))
    u, sigma, vt = np.linalg.svd(core, full_matrices=False)
    return basis @ u, vt.T * sigma
