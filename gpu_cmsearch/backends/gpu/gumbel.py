"""Gumbel fits on a CUDA device. `backends.gumbel` gives the method."""

from typing import Any

import cupy
import numpy as np

from gpu_cmsearch.backends.gpu.copies import upload
from gpu_cmsearch.backends.gpu.kernel import Kernel
from gpu_cmsearch.backends.gumbel import MAX_STEPS, TOLERANCE, Samples

FIT = Kernel(
    "gumbel.cu",
    "fit_gumbel",
    "T* bool* float64* float64* float64* float64* int64 int64 float64 int32",
)
_THREADS = 256  # As in the kernel.


class CudaGumbel:
    """`GumbelKernels` on the current device."""

    chunk_bytes = 256 << 20

    def is_resident(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray)

    def loaded(self, samples: Samples) -> Samples:
        return Samples(*(None if array is None else upload(array) for array in samples))

    def fit(self, samples: Samples, min_scores: int) -> cupy.ndarray:
        rows, columns = samples.scores.shape
        fits = cupy.empty((rows, 3), np.float64)
        launch = FIT[samples.scores.dtype]
        launch(rows, _THREADS, *samples, fits, columns, min_scores, TOLERANCE, MAX_STEPS)
        return fits
