"""From the rows of an alignment to the shares and depths of its columns."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.sequences import UNKNOWN
from gpu_cmsearch.runtime.jit import allocating_kernel

_LEAST_DEPTH = 1.1  # Of an alignment whose rows differ at all.


def count(rows: NDArray[np.uint8]) -> tuple[NDArray, NDArray]:
    """Return the shares and depths of (rows, columns) codes, where a gap is `UNKNOWN`.

    Rows have the position-based weights of Henikoff and Henikoff (1994), so that near-copies share
    one. A column's depth is the alignment's, less in proportion to the weight that has a gap there.
    """
    counts = _weighted(rows)
    present = counts.sum(axis=1)
    shares = counts / present.clip(1e-300)[:, None]
    covered = present / present.max(initial=1e-300)
    return shares, 1 + (diversity(shares, covered) - 1) * covered


def diversity(shares: NDArray, weights: NDArray) -> float:
    """Return how many amino acids a column has in effect: e to the power of the mean entropy."""
    entropies = -(shares * np.log(shares.clip(1e-30))).sum(axis=1)
    entropy = (entropies * weights).sum() / max(weights.sum(), 1e-30)
    return max(float(np.exp(entropy)), _LEAST_DEPTH) if entropy > 1e-9 else 1.0


@allocating_kernel
def _weighted(rows: NDArray) -> NDArray:
    width = rows.shape[1]
    parts, counts = np.zeros((width, UNKNOWN + 1)), np.zeros((width, UNKNOWN + 1))
    for row in rows:
        for column in range(width):
            parts[column, row[column]] += 1
    for part in parts:
        part[UNKNOWN] = 0
        kinds = np.count_nonzero(part)
        for code in range(UNKNOWN):
            part[code] = 1 / (kinds * part[code]) if part[code] else 0
    for row in rows:
        weight, residues = 0.0, 0
        for column in range(width):
            weight += parts[column, row[column]]
            residues += row[column] != UNKNOWN
        # A fragment weighs what a whole row of its kind would, unless it is tiny.
        weight /= max(residues, min(width, 30))
        for column in range(width):
            counts[column, row[column]] += weight
    return counts[:, :UNKNOWN]
