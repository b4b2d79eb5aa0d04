"""How close a model is to the native structure: TM-score, GDT-HA and RMSD.

The first two are maxima over superpositions, searched as Zhang and Skolnick (2004) describe: fit
each fragment, then fit again and again the residues that the last fit left close together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.superposition import closeness, move, superpose, tm_distance
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.modelling.posterior import same_residues
from gpu_cmsearch.runtime.jit import fast_math_kernel

_LEAST_RESIDUES = 3
_SHORTEST_FRAGMENT = 4
_FRAGMENT_SIZES = 6
_ROUNDS = 20


class Scores(NamedTuple):
    """TM-score and GDT-HA are shares of the native length. RMSD (Å) is over common residues."""

    tmscore: float
    gdt_ha: float
    rmsd: float


def score_model(model: Chain, native: Chain, *, stride: int = 1) -> Scores | None:
    """Compare the residues that both have, or return None if they are not the same protein.

    Args:
        stride: Start from every so many fragments only, for a quicker lower bound.
    """
    pairs = same_residues(model.sequence, native.sequence)
    if np.count_nonzero(pairs >= 0) < _LEAST_RESIDUES:
        return None
    a, b = _centred(model.xyz[pairs >= 0]), _centred(native.xyz[pairs[pairs >= 0]])
    tmscore, gdt_ha, _ = _search(a, b, len(native), stride)
    return Scores(tmscore, gdt_ha, _rmsd(a.astype(np.float64), b.astype(np.float64)))


def residue_scores(model: NDArray, native: NDArray, stride: int = 1) -> NDArray[np.float32]:
    """Return each residue's term of the TM-score, 1 / (1 + (d / d0)²), for two (L, 3) traces."""
    a, b = _centred(model), _centred(native)
    motion = _search(a, b, len(native), stride)[2]
    return closeness(a, b, motion, np.float32(tm_distance(len(native)) ** -2))


def _centred(xyz: NDArray) -> NDArray[np.float32]:
    return np.ascontiguousarray((xyz - xyz.mean(axis=0, dtype=np.float64)).T, np.float32)


def _rmsd(a: NDArray, b: NDArray) -> float:
    """Kabsch's least RMSD of centred (3, L) points, with no mirror image."""
    covariance = a @ b.T
    values = np.linalg.svd(covariance, compute_uv=False)
    values[-1] *= np.sign(np.linalg.det(covariance))
    return float(np.sqrt(max((a * a).sum() + (b * b).sum() - 2 * values.sum(), 0) / a.shape[1]))


@fast_math_kernel
def _search(a: NDArray, b: NDArray, length: int, stride: int) -> tuple[float, float, NDArray]:
    """Return the TM-score, GDT-HA, and the motion of the former."""
    count, d0 = a.shape[1], tm_distance(length)
    reach, scale = min(max(d0, 4.5), 8.0), np.float32(1 / d0**2)
    weights, squares = np.empty(count, np.float32), np.empty(count, np.float32)
    best, best_motion, within = -1.0, np.zeros((3, 4), np.float32), np.zeros(4, np.int32)
    # Most starts soon reach a set of residues that an earlier one did, and need go no further.
    keys, seen = _keys(count), {np.uint64(0)}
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
def _keys(count: int) -> NDArray:
    """Return a well-mixed number for each residue, so that a sum of them names a set."""
    keys, state = np.empty(count, np.uint64), np.uint64(0x9E3779B97F4A7C15)
    for k in range(count):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + np.uint64(1)
        keys[k] = state
    return keys


@fast_math_kernel
def _measure(
    a: NDArray, b: NDArray, motion: NDArray, scale: float, squares: NDArray, within: NDArray
) -> float:
    """Fill in the squared distances, raise the counts within 0.5 to 4 Å, and sum the terms."""
    score = np.float32(0)
    for k in range(len(squares)):
        x, y, z = move(motion, a, k)
        squares[k] = (x - b[0, k]) ** 2 + (y - b[1, k]) ** 2 + (z - b[2, k]) ** 2
        score += np.float32(1) / (np.float32(1) + scale * squares[k])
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
        if close >= min(_LEAST_RESIDUES, len(squares)):
            return key
        reach += 0.5
