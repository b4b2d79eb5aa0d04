"""The TM-score and GDT-HA of two traces whose residues are paired already.

Both are maxima over superpositions, searched as Zhang and Skolnick (2004) describe: fit each
fragment, then fit again and again the residues that the last fit left close together.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.superposition import (
    move,
    squared_distance,
    superpose,
    tm_distance,
    tm_scale,
    tm_term,
)
from gpu_cmsearch.runtime.jit import fast_math_kernel

LEAST_RESIDUES = 3
"""The fewest points that fix a superposition."""

# These follow the `TMscore` program, which `bench.models` checks the scores against.
_SHORTEST_FRAGMENT = 4
_FRAGMENT_SIZES = 6
_ROUNDS = 20
_SHORTEST_REACH, _LONGEST_REACH = 4.5, 8.0  # Å. Bounds on d0, as the distance that counts as close.


def best_scores(a: NDArray, b: NDArray, length: int, stride: int) -> tuple[float, float, NDArray]:
    """Return the TM-score and GDT-HA as shares of `length`, and the motion of the former.

    Only every so many fragments are tried if `stride` is above 1, for a quicker lower bound.
    """
    # A random number for each residue, so that a sum of them names a set.
    return _search(a, b, length, stride, np.random.PCG64(0).random_raw(a.shape[1]))


@fast_math_kernel
def _search(a: NDArray, b: NDArray, length: int, stride: int, keys: NDArray) -> tuple:
    count, scale = a.shape[1], tm_scale(length)
    reach = min(max(tm_distance(length), _SHORTEST_REACH), _LONGEST_REACH)
    weights, squares = np.empty(count, np.float32), np.empty(count, np.float32)
    best, best_motion, within = -1.0, np.zeros((3, 4), np.float32), np.zeros(4, np.int32)
    # Most starts soon reach a set of residues that an earlier one did, and need go no further.
    seen = {np.uint64(0)}
    for level in range(_FRAGMENT_SIZES):
        shortest = min(_SHORTEST_FRAGMENT, count)
        size = shortest if level == _FRAGMENT_SIZES - 1 else max(count >> level, shortest)
        for first in range(0, count - size + 1, stride):
            weights[:] = 0
            weights[first : first + size] = 1
            for turn in range(_ROUNDS + 1):
                motion = superpose(a, b, weights)
                score = _measure(a, b, motion, scale, squares, within)
                if score > best:
                    best, best_motion = score, motion
                key = _select(squares, reach + (1 if turn else -1), keys, weights)
                if key in seen:
                    break
                seen.add(key)
        if size == shortest:
            break
    return best / length, within.sum() / 4 / length, best_motion


@fast_math_kernel
def _measure(
    a: NDArray, b: NDArray, motion: NDArray, scale: float, squares: NDArray, within: NDArray
) -> float:
    """Fill in the squared distances, raise the counts within 0.5 to 4 Å, and sum the terms."""
    score = np.float32(0)
    for k in range(len(squares)):
        squares[k] = squared_distance(move(motion, a, k), b, k)
        score += tm_term(squares[k], scale)
    for level in range(4):
        limit, close = np.float32(0.25 * 4**level), 0
        for k in range(len(squares)):
            close += squares[k] <= limit
        within[level] = max(within[level], close)
    return float(score)


@fast_math_kernel
def _select(squares: NDArray, reach: float, keys: NDArray, weights: NDArray) -> np.uint64:
    """Give weight 1 to the pairs within `reach`, widened until a fit is possible. Name the set."""
    while True:
        limit, key, close = np.float32(reach * reach), np.uint64(0), 0
        for k in range(len(squares)):
            inside = squares[k] < limit
            weights[k] = inside
            close += inside
            key += keys[k] if inside else np.uint64(0)
        if close >= min(LEAST_RESIDUES, len(squares)):
            return key
        reach += 0.5
