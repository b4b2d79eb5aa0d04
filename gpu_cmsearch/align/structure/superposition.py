"""Superposition, the TM-score's term, and a quick structure alignment built on the two.

Points are (3, L) float32 arrays, as `centred` makes them. A motion is a (3, 4) rotation and shift.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.free_gaps import best_path
from gpu_cmsearch.align.structure.shapes import UNIT, add_products
from gpu_cmsearch.runtime.jit import fast_math_kernel

# Settings of the structure filter, chosen on `cath10k` domains that `bench.structures` leaves out.
_SEED_BONUS = 0.2  # Added to each pair's similarity, which makes a gap cost half as much.
_LEAST_DISTANCE = 3.5  # Å. A floor under `tm_distance` while searching, for short chains.
_STARTS = 6
_START_FITS, _ROUND_FITS = 2, 3  # The times that a superposition is refined.
_HOPELESS = (0.22, 0.3, 0.35, 0.38)  # One a round. Below it, no further round is worth running.
_LEAST_GAIN = 0.005  # Likewise if a round adds less than this.


def centred(xyz: NDArray) -> NDArray[np.float32]:
    """Return (L, 3) coordinates as (3, L) points about their mean."""
    return np.ascontiguousarray((xyz - xyz.mean(axis=0)).T, np.float32)


def rmsd(a: NDArray, b: NDArray) -> float:
    """Return the least root mean square distance of paired points, with no mirror image."""
    motion = superpose(a, b, np.ones(a.shape[1], np.float32)).astype(np.float64)
    return float(np.linalg.norm(motion[:, :3] @ a + motion[:, 3:] - b) / np.sqrt(a.shape[1]))


@fast_math_kernel
def align_structures(
    x: NDArray, x_shape: NDArray, y: NDArray, y_shape: NDArray
) -> tuple[float, NDArray, NDArray]:
    """Return about the mean TM-score, the (2, pairs) aligned residues, and each pair's closeness.

    This is TM-align's iteration, with few rounds, from the one alignment that the residues'
    descriptors (`x_shape`, `y_shape`) give. The score is of a real superposition, so it errs low.
    """
    n, m = x.shape[1], y.shape[1]
    table = np.empty((n + 1, m + 1), np.float32)
    others = y_shape.astype(np.float32) / np.float32(UNIT * UNIT)
    table[:] = _SEED_BONUS
    for i in range(n):
        add_products(table[i + 1, 1:], x_shape[:, i], others)
    a, b, path = _align(table, x, y)

    scale = np.float32(1 / max(tm_distance((n + m) / 2), _LEAST_DISTANCE) ** 2)
    motion, best = np.zeros((3, 4), np.float32), -1.0
    for start in range(_STARTS):  # Part of the alignment may be right: superpose on each in turn.
        weights = np.zeros(a.shape[1], np.float32)
        first, last = len(weights) * start, len(weights) * (start + 3)
        weights[first // (_STARTS + 2) : last // (_STARTS + 2) + 1] = 1
        candidate = _settle(a, b, superpose(a, b, weights), scale, _START_FITS)
        score = closeness(a, b, candidate, scale).sum()
        if score > best:
            motion, best = candidate, score

    best = 0.0
    for hopeless in _HOPELESS:
        for i in range(n):
            point, row = move(motion, x, i), table[i + 1, 1:]
            for j in range(m):
                row[j] = tm_term(squared_distance(point, y, j), scale)
        a, b, path = _align(table, x, y)
        motion = _settle(a, b, motion, scale, _ROUND_FITS)
        score = 0.0
        for length in (n, m):
            score += closeness(a, b, motion, tm_scale(length)).sum() / length / 2
        stalled = score < hopeless or score < best + _LEAST_GAIN
        best = max(best, score)
        if stalled:
            break
    return best, path, closeness(a, b, motion, scale)


@fast_math_kernel
def tm_distance(length: float) -> float:
    """Zhang and Skolnick's d0: the distance in Å at which a pair adds a half to the TM-score."""
    return max(1.24 * max(length - 15, 0) ** (1 / 3) - 1.8, 0.5)


@fast_math_kernel
def tm_scale(length: float) -> np.float32:
    """Return 1 / d0², as `tm_term` takes it."""
    return np.float32(1 / tm_distance(length) ** 2)


@fast_math_kernel
def tm_term(square: float, scale: float) -> np.float32:
    """Return what a pair at this squared distance adds to the TM-score, from 0 to 1."""
    return np.float32(1) / (np.float32(1) + scale * square)


@fast_math_kernel
def _align(table: NDArray, x: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the (3, pairs) points of both chains along the `best_path`, and that path."""
    path = best_path(table)
    count = path.shape[1]
    a, b = np.empty((3, count), np.float32), np.empty((3, count), np.float32)
    for axis in range(3):
        for k in range(count):
            a[axis, k], b[axis, k] = x[axis, path[0, k]], y[axis, path[1, k]]
    return a, b, path


@fast_math_kernel
def move(motion: NDArray, points: NDArray, k: int) -> tuple[float, float, float]:
    """Apply a motion to one point."""
    x, y, z = points[0, k], points[1, k], points[2, k]
    return (
        motion[0, 0] * x + motion[0, 1] * y + motion[0, 2] * z + motion[0, 3],
        motion[1, 0] * x + motion[1, 1] * y + motion[1, 2] * z + motion[1, 3],
        motion[2, 0] * x + motion[2, 1] * y + motion[2, 2] * z + motion[2, 3],
    )


@fast_math_kernel
def squared_distance(point: tuple[float, float, float], points: NDArray, k: int) -> float:
    x, y, z = point
    return (x - points[0, k]) ** 2 + (y - points[1, k]) ** 2 + (z - points[2, k]) ** 2


@fast_math_kernel
def closeness(a: NDArray, b: NDArray, motion: NDArray, scale: float) -> NDArray:
    """Return the `tm_term` of each pair of points, once `a` is moved."""
    terms = np.empty(a.shape[1], np.float32)
    for k in range(len(terms)):
        terms[k] = tm_term(squared_distance(move(motion, a, k), b, k), scale)
    return terms


@fast_math_kernel
def _settle(a: NDArray, b: NDArray, motion: NDArray, scale: float, steps: int) -> NDArray:
    """Raise the summed closeness: it never falls after a fit weighted by the squared terms."""
    for _ in range(steps):
        terms = closeness(a, b, motion, scale)
        motion = superpose(a, b, terms * terms)
    return motion


@fast_math_kernel
def superpose(a: NDArray, b: NDArray, weights: NDArray) -> NDArray:
    """Return the (3, 4) motion that takes `a` nearest to `b`, by weighted least squares."""
    total = weights.sum() + 1e-20
    centres, covariance = np.empty((2, 3)), np.empty((3, 3))
    for p in range(3):
        sum_a = sum_b = np.float32(0)
        for k in range(len(weights)):
            sum_a += weights[k] * a[p, k]
            sum_b += weights[k] * b[p, k]
        centres[0, p], centres[1, p] = sum_a / total, sum_b / total
    for p in range(3):
        for q in range(3):
            product = np.float32(0)
            for k in range(len(weights)):
                product += weights[k] * a[p, k] * b[q, k]
            covariance[p, q] = product / total - centres[0, p] * centres[1, q]
    motion = np.empty((3, 4), np.float32)
    for p, (rx, ry, rz) in enumerate(_rotation(covariance)):
        motion[p, 0], motion[p, 1], motion[p, 2] = rx, ry, rz
        motion[p, 3] = centres[1, p] - rx * centres[0, 0] - ry * centres[0, 1] - rz * centres[0, 2]
    return motion


@fast_math_kernel
def _rotation(c: NDArray) -> tuple[tuple[float, float, float], ...]:
    """Return the rows of the best rotation for a (3, 3) covariance.

    Its quaternion is the top eigenvector of Horn's 4 x 4 matrix. Shifted to be positive, and
    squared again and again, that matrix comes to have the eigenvector in each of its columns.
    """
    xx, xy, xz, yx, yy, yz, zx, zy, zz = (
        c[0, 0], c[0, 1], c[0, 2], c[1, 0], c[1, 1], c[1, 2], c[2, 0], c[2, 1], c[2, 2],
    )  # fmt: skip
    shift = np.sqrt(3 * (c * c).sum()) + 1e-9
    power = np.array(
        (
            (shift + xx + yy + zz, yz - zy, zx - xz, xy - yx),
            (yz - zy, shift + xx - yy - zz, xy + yx, zx + xz),
            (zx - xz, xy + yx, shift - xx + yy - zz, yz + zy),
            (xy - yx, zx + xz, yz + zy, shift - xx - yy + zz),
        )
    )
    square = np.empty((4, 4))
    for _ in range(9):
        norm = 1 / (power[0, 0] + power[1, 1] + power[2, 2] + power[3, 3]) ** 2
        for p in range(4):
            for q in range(4):
                entry = 0.0
                for k in range(4):
                    entry += power[p, k] * power[q, k]
                square[p, q] = entry * norm
        power, square = square, power
    top = 0
    for p in range(4):
        if power[p, p] > power[top, top]:
            top = p
    w, x, y, z = power[top, 0], power[top, 1], power[top, 2], power[top, 3]
    s = 2 / (w * w + x * x + y * y + z * z)
    return (
        (1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)),
        (s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)),
        (s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)),
    )
