"""Gumbel fits on a CUDA device. `method` gives the method."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.cuda.kernel import Kernel
from gpu_cmsearch.statistics.gumbel.method import MAX_STEPS, TOLERANCE, Samples

FIT = Kernel(
    "gumbel.cu",
    "fit_gumbel",
    "T* bool* float64* float64* float64* float64* int64 int64 float64 int32",
)
_THREADS = 256  # As in the kernel.
CHUNK_BYTES = 256 << 20


def fit(samples: Samples, min_scores: int) -> cupy.ndarray:
    rows, columns = samples.scores.shape
    fits = cupy.empty((rows, 3), np.float64)
    FIT[samples.scores.dtype](
        rows, _THREADS, *samples, fits, columns, min_scores, TOLERANCE, MAX_STEPS
    )
    return fits
