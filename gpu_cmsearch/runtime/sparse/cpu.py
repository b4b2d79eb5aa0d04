"""The sparse primitives on the CPU."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.jit import kernel


def mark_largest(matrix: csr_array, k: int) -> NDArray[np.bool_]:
    marked = np.zeros(matrix.nnz, bool)
    _mark_largest(matrix.indptr, matrix.data, np.empty(k + 1, np.int64), marked)
    return marked


def row_sums(matrix: csr_array) -> NDArray[np.float64]:
    return matrix.sum(axis=1)


def cells(matrix: csr_array, columns: NDArray[np.int32]) -> NDArray[np.float64]:
    out, row = np.empty(columns.shape), np.zeros(matrix.shape[1] + 1)
    _look_up(matrix.indptr, matrix.indices, matrix.data, columns, row, out)
    return out


@kernel
def _mark_largest(starts: NDArray, weights: NDArray, best: NDArray, marked: NDArray) -> None:
    """Mark each row's `len(best) - 1` largest weights, by insertion into the sorted `best`."""
    for row in range(len(starts) - 1):
        count = 0
        for at in range(starts[row], starts[row + 1]):
            place = count
            while place and weights[best[place - 1]] < weights[at]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = at
            count = min(count + 1, len(best) - 1)
        for place in range(count):
            marked[best[place]] = True


@kernel
def _look_up(
    starts: NDArray, indices: NDArray, data: NDArray, columns: NDArray, row: NDArray, out: NDArray
) -> None:
    for i in range(len(columns)):
        for at in range(starts[i], starts[i + 1]):
            row[indices[at]] = data[at]
        for j in range(columns.shape[1]):
            out[i, j] = row[columns[i, j]]
        for at in range(starts[i], starts[i + 1]):
            row[indices[at]] = 0
