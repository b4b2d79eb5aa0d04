"""Runs a program on the device, in batches that fit its memory."""

from collections.abc import Callable

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.runtime.arrays import Csr, to_device
from gpu_cmsearch.runtime.cuda.copies import download
from gpu_cmsearch.runtime.cuda.device import free_bytes
from gpu_cmsearch.runtime.sparse import some_rows
from gpu_cmsearch.solvers.cuda.panels import PAIR_BYTES, DeviceProgram
from gpu_cmsearch.solvers.cuda.selection import pick_entries, select_top
from gpu_cmsearch.solvers.program import Program, Top

SUBSTITUTES = False
# Their strips fit in an H100's L2. Ordering them would save 3 ms in 8,000 queries, and cost 16 ms
# and the loading of Numba.
CACHED_NODES = 1 << 15

BATCH_BYTES = 2 << 30  # On an H100, a quarter of it is 4% slower.
MOST_ROWS = 1 << 16
MEMORY_SHARE = 0.8  # Of free memory.

TOO_LARGE = "The GPU has too little memory free for these networks. Use the back end numpy."


class CudaRunner:
    """A `Runner`."""

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._m = len(program.result_rows)
        try:
            self._program = DeviceProgram(program, dtype)
        except cupy.cuda.memory.OutOfMemoryError:
            raise LimitError(TOO_LARGE) from None
        self._device = cupy.cuda.Device().id  # Another thread's current device may differ.

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        out = np.empty((starts.shape[0], self._m), self._dtype)
        self._run(starts, 0, lambda rows, scores: download(scores, out[rows]))
        return out

    def top(self, starts: Csr, k: int, floor: float, pinned: Csr | None = None) -> Top:
        top = Top.empty(starts, k, self._dtype, pinned)

        def collect(rows: slice, scores: cupy.ndarray) -> None:
            for found, out in zip(
                select_top(scores, k, floor), (top.columns, top.values), strict=True
            ):
                download(found, out[rows])
            if pinned is not None and pinned.nnz:
                entries = slice(int(pinned.indptr[rows.start]), int(pinned.indptr[rows.stop]))
                marked = to_device(some_rows(pinned, rows), cupy)
                download(pick_entries(scores, marked), top.pinned[entries])

        self._run(starts, k * (4 + self._dtype.itemsize), collect)
        return top

    def _run(
        self, starts: Csr, extra_bytes: int, collect: Callable[[slice, cupy.ndarray], None]
    ) -> None:
        """Give `collect`, which takes `extra_bytes` a row, each batch of the solution."""
        total, done = starts.shape[0], 0
        if not total or not self._m:
            return
        size = self._dtype.itemsize
        row_bytes, line = (self._program.rows + self._m) * size + extra_bytes, PAIR_BYTES // size
        with cupy.cuda.Device(self._device):
            wanted = min(max(BATCH_BYTES // row_bytes, line), MOST_ROWS)
            batch = min(wanted, int(MEMORY_SHARE * free_bytes()) // row_bytes)
            while done < total:
                batch = batch - batch % line or 1 << max(batch.bit_length() - 1, 0)
                rows = slice(done, min(done + batch, total))
                try:
                    collect(rows, self._program.solve(to_device(some_rows(starts, rows), cupy)))
                    done = rows.stop
                except cupy.cuda.memory.OutOfMemoryError:
                    if not (batch := (rows.stop - rows.start) // 2):
                        raise LimitError(TOO_LARGE) from None


load = CudaRunner


def eigh(matrix: cupy.ndarray) -> tuple[cupy.ndarray, cupy.ndarray]:
    with cupyx.errstate(linalg="raise"):  # Otherwise a failure is silent.
        return cupy.linalg.eigh(matrix)
