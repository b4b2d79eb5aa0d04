"""Taking a few entries from each row of a dense device array."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.arrays import DeviceCsr
from gpu_cmsearch.runtime.cuda.kernel import Kernel

SELECT_TOP = Kernel("select.cu", "select_top", "T* int32 int32 T int32* T*")
PICK_ENTRIES = Kernel("select.cu", "pick_entries", "T* int32 int32* int32* T*")


def select_top(scores: cupy.ndarray, k: int, floor: float) -> tuple[cupy.ndarray, cupy.ndarray]:
    """Return the `columns` and `values` of `Top` for the rows of `scores`, on the device."""
    rows, m = scores.shape
    columns = cupy.empty((rows, k), np.int32)
    values = cupy.empty((rows, k), scores.dtype)
    threads = 32 * min(1 + m // 1024, 32)
    SELECT_TOP[scores.dtype](rows, threads, scores, m, k, floor, columns, values)
    return columns, values


def pick_entries(scores: cupy.ndarray, pattern: DeviceCsr) -> cupy.ndarray:
    """Return `scores` at each stored entry of `pattern`, which has its shape."""
    rows, m = scores.shape
    values = cupy.empty(pattern.nnz, scores.dtype)
    PICK_ENTRIES[scores.dtype](rows, 64, scores, m, pattern.indptr, pattern.indices, values)
    return values
