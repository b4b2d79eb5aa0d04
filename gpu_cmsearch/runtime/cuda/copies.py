"""Copies between the host and the device.

The driver moves ordinary memory through one core, at an eighth of the bus's rate. So all threads
take pieces of a large array through pinned buffers.
"""

from collections.abc import Callable

import cupy
import cupyx
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpu_cmsearch.runtime.threads import thread_map

PIECE_BYTES = 12 << 20


def upload(values: ArrayLike, dtype: DTypeLike | None = None) -> cupy.ndarray:
    """Return a contiguous device copy of host values."""
    host = np.ascontiguousarray(values, dtype)
    if host.nbytes <= 2 * PIECE_BYTES:
        return cupy.asarray(host)
    array, stream = cupy.empty(host.shape, host.dtype), cupy.cuda.get_current_stream()

    def move(here: NDArray, pinned: NDArray, there: cupy.ndarray) -> None:
        np.copyto(pinned, here)
        there.set(pinned, stream)
        stream.record().synchronize()

    _in_pieces(move, host, array)
    return array


def download(array: cupy.ndarray, out: NDArray | cupy.ndarray) -> None:
    """Copy a device array into one of its shape and type, on either side. Both are contiguous."""
    stream = cupy.cuda.get_current_stream()

    def move(here: NDArray, pinned: NDArray, there: cupy.ndarray) -> None:
        there.get(stream, out=pinned, blocking=False)
        stream.record().synchronize()
        np.copyto(here, pinned)

    if isinstance(out, cupy.ndarray):
        out[:] = array
    elif out.nbytes <= 2 * PIECE_BYTES:
        array.get(out=out)
    else:
        _in_pieces(move, out, array)


def _in_pieces(move: Callable[..., None], host: NDArray, array: cupy.ndarray) -> None:
    here, there, device = host.reshape(-1), array.reshape(-1), cupy.cuda.Device().id
    cupy.cuda.get_current_stream().synchronize()  # The default stream may differ by thread.
    size = PIECE_BYTES // host.itemsize

    def work(first: int) -> None:
        piece = slice(first, first + size)
        with cupy.cuda.Device(device):  # A new thread starts on device 0.
            pinned = cupyx.empty_pinned(size, host.dtype)
            move(here[piece], pinned[: len(here[piece])], there[piece])

    for _ in thread_map(work, range(0, len(here), size)):
        pass
