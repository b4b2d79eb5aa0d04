"""Writes pairs' scores on a CUDA device. The kernel is `columns.cu`."""

import cupy
import numpy as np

from gpu_cmsearch.align.columns import Columns
from gpu_cmsearch.runtime.cuda.kernel import Kernel

_THREADS = 128

WRITE = Kernel(
    "columns.cu", "write_scores", "int8* int32* int8* int32* int64* int32 int8* int64", (_THREADS,)
)


def write(
    queries: Columns, subjects: Columns, jobs: cupy.ndarray, motif: int, shape: tuple[int, int]
) -> cupy.ndarray:
    """Return (subjects' columns, query's columns)."""
    sheet = cupy.empty(shape, np.int8)
    sides = queries.features, queries.places, subjects.features, subjects.places
    WRITE[_THREADS](len(jobs), _THREADS, *sides, jobs, motif, sheet, shape[1])
    return sheet
