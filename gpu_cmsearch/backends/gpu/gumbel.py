"""Gumbel fits on a CUDA device. `backends.gumbel` gives the method."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import LifoQueue
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.backends.gpu.kernel import Kernel
from gpu_cmsearch.backends.gumbel import MAX_STEPS, TOLERANCE, Samples, Status

FIT = Kernel(
    "gumbel.cu",
    "fit_gumbel",
    "T* bool* float64* float64* float64* float64* int64 int64 float64 int32",
)
_THREADS = 256  # As in the kernel.
# One core copies into pinned memory far more slowly than the bus empties it, so many chunks must
# be under way at once.
_STREAMS = 12


@cache
def _streams(device: int) -> LifoQueue:
    """The idle streams of a device. They are kept because CuPy pools memory stream by stream."""
    idle: LifoQueue = LifoQueue()
    for _ in range(_STREAMS):
        idle.put(cupy.cuda.Stream(non_blocking=True))
    return idle


class CudaGumbel:
    """`GumbelKernels` on the device that is current when it is made."""

    chunk_bytes = 16 << 20

    def __init__(self) -> None:
        self._device = cupy.cuda.Device().id  # A new thread would start on device 0.
        self._idle = _streams(self._device)

    def is_resident(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray)

    @contextmanager
    def loaded(self, samples: Samples) -> Iterator[Samples]:
        stream = self._idle.get()
        try:
            with cupy.cuda.Device(self._device), stream:
                # The pinned buffers must outlive their copies.
                pinned = [None if array is None else _pin(array) for array in samples]
                yield Samples(
                    *(None if array is None else _send(array, stream) for array in pinned)
                )
        finally:
            self._idle.put(stream)

    def fit(self, samples: Samples, min_scores: int) -> cupy.ndarray:
        rows, columns = samples.scores.shape
        fits = cupy.empty((rows, 3), np.float64)
        launch = FIT[samples.scores.dtype]
        launch(rows, _THREADS, *samples, fits, columns, min_scores, TOLERANCE, MAX_STEPS)
        fits[:, :2] = cupy.where(fits[:, 2:] == Status.OK.value, fits[:, :2], np.nan)
        return fits


def _pin(array: NDArray) -> NDArray:
    pinned = cupyx.empty_pinned(array.shape, array.dtype)
    np.copyto(pinned, array)
    return pinned


def _send(pinned: NDArray, stream: Any) -> cupy.ndarray:
    array = cupy.empty(pinned.shape, pinned.dtype)
    array.set(pinned, stream)
    return array
