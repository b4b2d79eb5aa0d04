"""The probability that two residues are aligned, and the alignment with most expected pairs.

An alignment is an int32 array with one entry a query residue: its template residue, or -1.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.free_gaps import best_path
from gpu_cmsearch.runtime.jit import fast_math_kernel

Alignment = NDArray[np.int32]

# For a query against a template's profile. See `modelling` on how they were set.
_EXTENSION = 0.77  # The weight of each unpaired residue of a gap after the first.
_INNER_END = 0.05  # The weight of an end that is inside both chains, not at a terminus.
_LEAST_PROBABILITY = 0.01

# For two versions of one sequence: a gap is dear to open, but almost free to lengthen.
_SAME_SCORE, _SAME_GAP, _SAME_EXTENSION = 3, 0.02, 0.99
_SAME_PROBABILITY = 0.3
_SAME_IDENTITY = 0.5  # Of the shorter sequence.

_LARGE = 1e100  # Sums are scaled down from here, well short of overflow.


def posterior(
    scores: NDArray, gaps: NDArray, extension: float = _EXTENSION, inner_end: float = _INNER_END
) -> NDArray[np.float32]:
    """Return the (n, m) probability of each pair, over all alignments (forward-backward).

    Args:
        scores: (n, m) log-odds in nats.
        gaps: (m,) the weight of leaving, or of coming back to, each template residue by a gap.
    """
    return _posterior(np.exp(scores, dtype=np.float32), gaps.astype(float), extension, inner_end)


def decode(probabilities: NDArray[np.float32], least: float = _LEAST_PROBABILITY) -> Alignment:
    """Return the alignment with the largest sum of probabilities, each less `least`."""
    return _decode(probabilities, np.float32(least))


def same_residues(first: str, second: str) -> Alignment:
    """Pair two versions of one sequence, which may lack stretches or differ here and there.

    Returns no pair at all if they are not the same protein.
    """
    if (start := second.find(first)) >= 0:
        return np.arange(start, start + len(first), dtype=np.int32)
    a, b = (np.frombuffer(text.encode(), np.uint8) for text in (first, second))
    scores = np.where(a[:, None] == b, np.float32(_SAME_SCORE), np.float32(-_SAME_SCORE))
    probabilities = posterior(scores, np.full(len(b), _SAME_GAP), _SAME_EXTENSION, inner_end=1.0)
    pairs = decode(probabilities, _SAME_PROBABILITY)
    identical = np.count_nonzero((pairs >= 0) & (a == b[pairs]))
    return pairs if identical >= _SAME_IDENTITY * min(len(a), len(b)) else np.full_like(pairs, -1)


@fast_math_kernel
def _posterior(odds: NDArray, gaps: NDArray, extension: float, inner: float) -> NDArray:
    n, m = odds.shape
    # A gap weighs the same in either direction, so the backward sums are the forward ones reversed.
    after, after_scale, _ = _prefixes(odds[::-1, ::-1].copy(), gaps[::-1].copy(), extension, inner)
    before, before_scale, total = _prefixes(odds, gaps, extension, inner)
    out = np.empty((n, m), np.float32)
    for i in range(n):
        factor = np.exp(before_scale[i] + after_scale[n - 1 - i] - total)
        for j in range(m):
            share = before[i, j] * odds[i, j] * after[n - 1 - i, m - 1 - j] * factor
            out[i, j] = share if share > 1e-12 else 0.0  # Subnormal numbers are slow.
    return out


@fast_math_kernel
def _prefixes(
    odds: NDArray, gaps: NDArray, extension: float, inner: float
) -> tuple[NDArray, NDArray, float]:
    """Sum the weights of all that can come before each pair.

    Returns the sums, the logarithm of each row's unit, and that of the weight of all alignments.
    """
    n, m = odds.shape
    sums, scales = np.empty((n, m)), np.empty(n)
    # The row above, from index 1: paths that end in a pair, in an insertion, and in any gap.
    above: NDArray = np.zeros((3, m + 1))
    paired, inserted, gapped = above[0], above[1], above[2]
    unit, scale, total = 1.0, 0.0, 0.0
    for i in range(n):
        row, start = sums[i], unit * (inner if i else 1.0)
        for j in range(m):
            row[j] = start + paired[j] + gaps[j] * gapped[j]
        row[0], scales[i] = unit, scale
        ending = 0.0
        for j in range(m):
            inserted[j + 1] = gaps[j] * paired[j + 1] + extension * inserted[j + 1]
            paired[j + 1] = row[j] * odds[i, j]
            ending += paired[j + 1]
        deleted = 0.0
        for j in range(m):
            gapped[j + 1] = inserted[j + 1] + deleted
            deleted = extension * deleted + (gaps[j] * paired[j + 1] + extension * inserted[j + 1])
        total += ending if i == n - 1 else inner * ending + (1 - inner) * paired[m]
        if total > _LARGE:
            above /= total
            unit, scale, total = unit / total, scale + np.log(total), 1.0
    return sums, scales, scale + np.log(total)


@fast_math_kernel
def _decode(probabilities: NDArray, least: float) -> NDArray:
    """Compiled, because the same steps in NumPy add several percent to the time of a model."""
    n, m = probabilities.shape
    table = np.empty((n + 1, m + 1), np.float32)
    for i in range(n):
        for j in range(m):
            table[i + 1, j + 1] = probabilities[i, j] - least
    alignment, path = np.full(n, -1, np.int32), best_path(table)
    for k in range(path.shape[1]):
        alignment[path[0, k]] = path[1, k]
    return alignment
