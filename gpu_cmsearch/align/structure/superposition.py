"""Superposition, and the TM-score's term.

A point is a tuple of three values, and a motion one of twelve: three rows of a rotation, each with
its shift. A value is a number, or a register with one job in each lane, and the same code serves
both. kernels/fit.cu is the twin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import helper, kernel
from gpu_cmsearch.runtime.lanes import filled, if_above, load_register, square_root, store

_SQUARINGS = 10  # Enough for one long helix, whose turn about its axis is the worst determined.

_inline = helper(fastmath=True, error_model="numpy")


@_inline
def move(m: Any, p: Any) -> Any:
    return (
        m[0] * p[0] + (m[1] * p[1] + (m[2] * p[2] + m[3])),
        m[4] * p[0] + (m[5] * p[1] + (m[6] * p[2] + m[7])),
        m[8] * p[0] + (m[9] * p[1] + (m[10] * p[2] + m[11])),
    )


@_inline
def tm_term(a: Any, b: Any, square: Any) -> Any:
    """Return what a pair adds to the TM-score, 1 / (1 + d² / d0²), given d0²."""
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return square / (x * x + (y * y + (z * z + square)))


@_inline
def no_moments(zero: Any) -> Any:
    """Return sums over no pairs: of the weights, of a, of b, and of a's coordinates times b."""
    nothing = zero, zero, zero
    return zero, nothing, nothing, nothing, nothing, nothing


@_inline
def _plus(total: Any, weight: Any, p: Any) -> Any:
    return total[0] + weight * p[0], total[1] + weight * p[1], total[2] + weight * p[2]


@_inline
def with_pair(moments: Any, weight: Any, a: Any, b: Any) -> Any:
    total, sum_a, sum_b, x, y, z = moments
    return (
        total + weight,
        _plus(sum_a, weight, a),
        _plus(sum_b, weight, b),
        _plus(x, weight * a[0], b),
        _plus(y, weight * a[1], b),
        _plus(z, weight * a[2], b),
    )


@_inline
def _dot(p: Any, q: Any) -> Any:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@_inline
def _dot4(p: Any, q: Any) -> Any:
    return _dot(p, q) + p[3] * q[3]


@_inline
def _row_if_above(left: Any, right: Any, p: Any, q: Any) -> Any:
    return (
        if_above(left, right, p[0], q[0]),
        if_above(left, right, p[1], q[1]),
        if_above(left, right, p[2], q[2]),
        if_above(left, right, p[3], q[3]),
    )


@_inline
def _quaternion(x: Any, y: Any, z: Any) -> Any:
    """Return the best rotation for the rows of a covariance: the top eigenvector of Horn's matrix.

    Shifted to be positive, and squared again and again, that matrix comes to have the eigenvector
    in each of its rows. This takes no branch, and any such vector will do for points on a line.
    """
    shift = square_root(3 * (_dot(x, x) + _dot(y, y) + _dot(z, z))) + 1e-9
    ab, ac, ad = y[2] - z[1], z[0] - x[2], x[1] - y[0]
    bc, bd, cd = x[1] + y[0], z[0] + x[2], y[2] + z[1]
    a, b = (shift + x[0] + y[1] + z[2], ab, ac, ad), (ab, shift + x[0] - y[1] - z[2], bc, bd)
    c, d = (ac, bc, shift - x[0] + y[1] - z[2], cd), (ad, bd, cd, shift - x[0] - y[1] + z[2])
    for _ in range(_SQUARINGS):
        trace = a[0] + b[1] + c[2] + d[3]
        norm = 1 / (trace * trace)
        ab, ac, ad = _dot4(a, b) * norm, _dot4(a, c) * norm, _dot4(a, d) * norm
        bc, bd, cd = _dot4(b, c) * norm, _dot4(b, d) * norm, _dot4(c, d) * norm
        a, b = (_dot4(a, a) * norm, ab, ac, ad), (ab, _dot4(b, b) * norm, bc, bd)
        c, d = (ac, bc, _dot4(c, c) * norm, cd), (ad, bd, cd, _dot4(d, d) * norm)
    first, second = _row_if_above(b[1], a[0], b, a), _row_if_above(d[3], c[2], d, c)
    return _row_if_above(c[2] + d[3], a[0] + b[1], second, first)


@_inline
def best_motion(moments: Any) -> Any:
    """Return the motion that takes the points a nearest to b, by weighted least squares."""
    total, sum_a, b, x, y, z = moments
    share = 1 / (total + 1e-20)
    a = sum_a[0] * share, sum_a[1] * share, sum_a[2] * share
    q = _quaternion(_plus(x, 0 - a[0], b), _plus(y, 0 - a[1], b), _plus(z, 0 - a[2], b))
    (w, i, j, k), s = q, 2 / _dot4(q, q)
    x = 1 - s * (j * j + k * k), s * (i * j - w * k), s * (i * k + w * j)
    y = s * (i * j + w * k), 1 - s * (i * i + k * k), s * (j * k - w * i)
    z = s * (i * k - w * j), s * (j * k + w * i), 1 - s * (i * i + j * j)
    return (
        x[0], x[1], x[2], b[0] * share - _dot(x, a),
        y[0], y[1], y[2], b[1] * share - _dot(y, a),
        z[0], z[1], z[2], b[2] * share - _dot(z, a),
    )  # fmt: skip


@_inline
def point(points: NDArray, k: int) -> Any:
    return points[np.uint64(k), 0], points[np.uint64(k), 1], points[np.uint64(k), 2]


@_inline
def registers(rows: NDArray, at: int) -> Any:
    return load_register(rows, at), load_register(rows, at + 1), load_register(rows, at + 2)


@_inline
def motion_in(rows: NDArray) -> Any:
    return registers(rows, 0) + registers(rows, 3) + registers(rows, 6) + registers(rows, 9)


@_inline
def put(rows: NDArray, at: int, lane: int, p: Any) -> None:
    """Write a point to one lane of three registers."""
    for axis in range(3):
        rows[np.uint64(at + axis), np.uint64(lane)] = p[axis]


@_inline
def _gather(points: NDArray, job: NDArray, partners: NDArray, lane: int, paired: NDArray) -> int:
    """Put a job's pairs in one lane of `paired`, as a's coordinates and b's, and count them."""
    first, length, other, start, count = job[0], job[1], job[2], job[4], 0
    for i in range(length):
        partner = partners[np.uint64(start + i)] if start >= 0 else i + 1
        put(paired, 6 * count, lane, point(points, first + i))
        put(paired, 6 * count + 3, lane, point(points, other + max(partner - 1, 0)))
        count += partner > 0
    return count


@_inline
def _measure(paired: NDArray, longest: int, counts: Any, motion: Any, square: Any) -> Any:
    """Return the sum of the terms, and the moments weighted by their squares.

    A fit to those moments never lowers the sum, since a term is convex in d².
    """
    zero = place = total = filled(counts, 0)
    moments = no_moments(zero)
    for k in range(longest):
        a, b = registers(paired, 6 * k), registers(paired, 6 * k + 3)
        term = if_above(counts, place, tm_term(move(motion, a), b, square), zero)
        total, place = total + term, place + 1
        moments = with_pair(moments, term * term, a, b)
    return total, moments


@_inline
def _window(paired: NDArray, low: Any, high: Any, bounds: tuple[int, int]) -> Any:
    """Return the moments of the pairs whose places lie between `low` and `high`."""
    zero, one = filled(low, 0), filled(low, 1)
    moments = no_moments(zero)
    for k in range(bounds[0], bounds[1]):
        place = filled(low, k)
        weight = if_above(place, low, if_above(high, place, one, zero), zero)
        a, b = registers(paired, 6 * k), registers(paired, 6 * k + 3)
        moments = with_pair(moments, weight, a, b)
    return moments


@kernel
def fit_jobs(
    points: NDArray,
    jobs: NDArray,
    partners: NDArray,
    squares: NDArray,
    windows: NDArray,
    fits: int,
    motions: NDArray,
    sums: NDArray,
    paired: NDArray,
    held: NDArray,
) -> None:
    """Do `fit`, a register of jobs at a time. `held` has their motions, sums, counts and d0²."""
    lanes = held.shape[1]
    for begin in range(0, len(jobs), lanes):
        size, shortest, longest = min(lanes, len(jobs) - begin), len(paired), 0
        for lane in range(size):
            count = _gather(points, jobs[begin + lane], partners, lane, paired)
            shortest, longest = min(shortest, count), max(longest, count)
            for k in range(12):
                held[k, lane] = motions[begin + lane, k]
            held[12, lane], held[13, lane], held[14, lane] = -1, count, squares[begin + lane]
        counts, square = load_register(held, 13), load_register(held, 14)
        for window in range(max(len(windows), 1)):
            if len(windows):
                low, high = windows[window, 0], windows[window, 1]
                bounds = int(low * shortest), min(int(high * longest) + 1, longest)
                edges = (
                    counts * low - 0.95,
                    counts * high - 0.05,
                )  # No rounding moves a pair across.
                motion = best_motion(_window(paired, edges[0], edges[1], bounds))
            else:
                motion = motion_in(held)
            for turn in range(fits + 1):
                total, moments = _measure(paired, longest, counts, motion, square)
                if turn < fits:
                    motion = best_motion(moments)
            best = load_register(held, 12)
            for k in range(12):
                store(held, k, if_above(total, best, motion[k], load_register(held, k)))
            store(held, 12, if_above(total, best, total, best))
        for lane in range(size):
            sums[begin + lane] = held[12, lane]
            for k in range(12):
                motions[begin + lane, k] = held[k, lane]
