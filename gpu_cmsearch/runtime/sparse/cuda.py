"""The sparse primitives on a CUDA device."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.arrays import DeviceCsr, run_of_each
from gpu_cmsearch.runtime.cuda.kernel import Kernel

SUM_ROWS = Kernel("sparse.cu", "sum_rows", "int32* T* int32 T*", [np.float64])
LOOK_UP = Kernel("sparse.cu", "look_up", "int32* int32* T* int32* int32 T*", [np.float64])
_THREADS = 128


def mark_largest(matrix: DeviceCsr, k: int) -> cupy.ndarray:
    rows, marked = run_of_each(matrix.indptr), cupy.zeros(matrix.nnz, bool)
    if matrix.nnz:
        order = cupy.argsort(-matrix.data, kind="stable")
        order = order[cupy.argsort(rows[order], kind="stable")]
        marked[order] = cupy.arange(matrix.nnz) - matrix.indptr[rows] < k
    return marked


def row_sums(matrix: DeviceCsr) -> cupy.ndarray:
    rows = matrix.shape[0]
    sums = cupy.empty(rows, np.float64)
    SUM_ROWS[np.float64](-(-rows // _THREADS), _THREADS, matrix.indptr, matrix.data, rows, sums)
    return sums


def cells(matrix: DeviceCsr, columns: cupy.ndarray) -> cupy.ndarray:
    out, (rows, width) = cupy.empty(columns.shape, np.float64), columns.shape
    parts = matrix.indptr, matrix.indices, matrix.data
    LOOK_UP[np.float64](rows, _THREADS, *parts, columns, width, out)
    return out
