"""The TM-score, GDT-HA and RMSD of two traces whose residues are paired already.

The first two are maxima over superpositions, searched as Zhang and Skolnick (2004) describe: fit
each fragment, then fit again and again the residues that the last fit left close together. That
search defines the published GDT-HA, so it takes the place of the aligner's weighted fits here.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.candidates import tm_distance
from gpu_cmsearch.align.structure.superposition import best_motion, move, no_moments, with_pair
from gpu_cmsearch.runtime.jit import fast_math_kernel, helper

LEAST_RESIDUES = 3
"""The fewest points that fix a superposition."""

# These follow the `TMscore` program, which `bench.models` checks the scores against.
_SHORTEST_FRAGMENT = 4
_FRAGMENT_SIZES = 6
_ROUNDS = 20
_SHORTEST_REACH, _LONGEST_REACH = 4.5, 8.0  # Å. Bounds on d0, as the distance that counts as close.

_inline = helper(fastmath=True, error_model="numpy")


class PairedScores(NamedTuple):
    """The scores as shares of a length, the RMSD in Å, and each pair's term of the TM-score."""

    tmscore: float
    gdt_ha: float
    rmsd: float
    terms: NDArray[np.float32]


def best_scores(first: NDArray, second: NDArray, length: int, stride: int) -> PairedScores:
    """Score two (pairs, 3) traces.

    Only every so many fragments are tried if `stride` is above 1, for a quicker lower bound.
    """
    a, b = (np.ascontiguousarray((xyz - xyz.mean(axis=0)).T, np.float32) for xyz in (first, second))
    distance = tm_distance(np.float64(length))
    reach = np.clip(distance, _SHORTEST_REACH, _LONGEST_REACH)
    keys = np.random.PCG64(0).random_raw(len(first))  # So that a sum of them names a set.
    squares, within, rmsd = _search(a, b, np.float32(distance**2), reach, stride, keys)
    terms = 1 / (1 + squares / np.float32(distance**2))
    return PairedScores(float(terms.sum()) / length, float(within.mean()) / length, rmsd, terms)


@fast_math_kernel
def _search(a: NDArray, b: NDArray, square: float, reach: float, stride: int, keys: NDArray) -> Any:
    """Return the squared distances of the best TM-score, the counts of GDT-HA, and the RMSD."""
    count = a.shape[1]
    weights, squares = np.empty(count, np.float32), np.empty(count, np.float32)
    best, best_squares, within, rmsd = -1.0, squares.copy(), np.zeros(4, np.int32), 0.0
    # Most starts soon reach a set of residues that an earlier one did, and need go no further.
    seen = {np.uint64(0)}
    for level in range(_FRAGMENT_SIZES):
        shortest = min(_SHORTEST_FRAGMENT, count)
        size = shortest if level == _FRAGMENT_SIZES - 1 else max(count >> level, shortest)
        for first in range(0, count - size + 1, stride):
            weights[:] = 0
            weights[first : first + size] = 1
            for turn in range(_ROUNDS + 1):
                score = _measure(a, b, weights, square, squares, within)
                if level == turn == 0:
                    rmsd = np.sqrt(squares.mean())
                if score > best:
                    best, best_squares[:] = score, squares
                key = _select(squares, reach + (1 if turn else -1), keys, weights)
                if key in seen:
                    break
                seen.add(key)
        if size == shortest:
            break
    return best_squares, within, rmsd


@_inline
def _measure(
    a: NDArray, b: NDArray, weights: NDArray, square: float, squares: NDArray, within: NDArray
) -> float:
    """Superpose, fill in the squared distances, raise the counts within 0.5 to 4 Å, and score."""
    moments = no_moments(np.float32(0))
    for k in range(len(weights)):
        pair = (a[0, k], a[1, k], a[2, k]), (b[0, k], b[1, k], b[2, k])
        moments = with_pair(moments, weights[k], pair[0], pair[1])
    motion, score = best_motion(moments), np.float32(0)
    for k in range(len(squares)):
        x, y, z = move(motion, (a[0, k], a[1, k], a[2, k]))
        squares[k] = (x - b[0, k]) ** 2 + (y - b[1, k]) ** 2 + (z - b[2, k]) ** 2
        score += square / (square + squares[k])
    for level in range(4):
        limit, close = np.float32(0.25 * 4**level), 0
        for k in range(len(squares)):
            close += squares[k] <= limit
        within[level] = max(within[level], close)
    return float(score)


@_inline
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
