"""Windows on a CUDA device."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.cuda.kernel import Kernel

SUMS = Kernel(
    "windows.cu", "window_sums", "T* int64 int32 int32 T*", (np.bool_, np.uint8, np.int32)
)
_THREADS = 256


def window_sums(values: cupy.ndarray, first: int, width: int) -> cupy.ndarray:
    sums, count = cupy.empty_like(values), len(values)
    SUMS[values.dtype](-(-count // _THREADS), _THREADS, values, count, first, width, sums)
    return sums
