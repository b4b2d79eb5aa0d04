"""Runs a program on the device, in batches that fit its memory."""

from collections.abc import Callable
from threading import Lock

import cupy
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.backends.base import Top
from gpu_cmsearch.backends.gpu.copies import download
from gpu_cmsearch.backends.gpu.device import free_bytes
from gpu_cmsearch.backends.gpu.panels import PACK_BYTES, DeviceProgram, Panels, whole_packs
from gpu_cmsearch.backends.gpu.selection import pick_entries, select_top
from gpu_cmsearch.backends.program import Program
from gpu_cmsearch.errors import LimitError
from gpu_cmsearch.runtime.arrays import Csr, namespace, to_device
from gpu_cmsearch.runtime.sparse import some_rows

SHEET_BYTES = 1 << 30
MEMORY_SHARE = 0.8  # Of free memory.

TOO_LARGE = "The GPU has too little memory free for these networks. Use the back end numpy."


class CudaRunner:
    """A `base.Runner`.

    Panels are narrow, to stay in L2. Their results gather in a sheet of many rows x m, so that the
    host waits, and the selection starts, once a sheet and not once a panel.
    """

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self._dtype = dtype
        self._m = len(program.result_rows)
        try:
            self._program = DeviceProgram(program, dtype)
        except cupy.cuda.memory.OutOfMemoryError:
            raise LimitError(TOO_LARGE) from None
        self._panels: Panels | None = None
        self._device = cupy.cuda.Device()  # Another thread's current device may differ.
        self._lock = Lock()  # Calls share the panels.

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        out = np.empty((starts.shape[0], self._m), self._dtype)
        self._run(starts, 0, lambda rows, scores: download(scores, out[rows]))
        return out

    def top(self, starts: Csr, k: int, floor: float, pinned: Csr | None = None) -> Top:
        top, xp = Top.empty(starts, k, self._dtype, pinned), namespace(starts.data)

        def collect(rows: slice, scores: cupy.ndarray) -> None:
            top.columns[rows], top.values[rows] = to_device(select_top(scores, k, floor), xp)
            if pinned is not None and pinned.nnz:
                entries = slice(int(pinned.indptr[rows.start]), int(pinned.indptr[rows.stop]))
                marked = to_device(some_rows(pinned, rows), cupy)
                top.pinned[entries] = to_device(pick_entries(scores, marked), xp)

        self._run(starts, k * (4 + self._dtype.itemsize), collect)
        return top

    def _run(
        self, starts: Csr, extra_bytes: int, collect: Callable[[slice, cupy.ndarray], None]
    ) -> None:
        """Give `collect`, which takes `extra_bytes` a row, each sheet of the solution."""
        total, done = starts.shape[0], 0
        if not total or not self._m:
            return
        per_pack = PACK_BYTES // self._dtype.itemsize
        with self._lock, self._device:
            packs, sheet = self._plan(total, self._m * self._dtype.itemsize + extra_bytes)
            while done < total:
                rows = slice(done, min(done + sheet, total))
                try:
                    part = to_device(some_rows(starts, rows), cupy)
                    collect(rows, self._panels_of(packs).solve(part))
                    done = rows.stop
                except cupy.cuda.memory.OutOfMemoryError:
                    if sheet == 1 and packs == 1:
                        raise LimitError(TOO_LARGE) from None
                    sheet = max((rows.stop - rows.start) // 2, 1)
                    while packs > 1 and packs * per_pack > sheet:
                        packs = _narrower(packs)

    def _plan(self, rows: int, row_bytes: int) -> tuple[int, int]:
        """Return the panels' width in packs, and the rows in a sheet."""
        per_pack = PACK_BYTES // self._dtype.itemsize
        pack_bytes = self._program.rows * PACK_BYTES
        held = self._panels.packs if self._panels else 0
        room = int(MEMORY_SHARE * (free_bytes() + held * pack_bytes))
        packs = min(self._program.best_packs(), whole_packs(-(-rows // per_pack)))
        while packs > 1 and packs * (pack_bytes + per_pack * row_bytes) > room:
            packs = _narrower(packs)
        width = packs * per_pack
        sheet = min(room - packs * pack_bytes, SHEET_BYTES) // row_bytes
        return packs, max(sheet // width, 1) * width

    def _panels_of(self, packs: int) -> Panels:
        if self._panels is None or self._panels.packs != packs:
            self._panels = None  # Freed first, to make room.
            self._panels = Panels(self._program, packs)
        return self._panels


def _narrower(packs: int) -> int:
    return whole_packs(packs // 2)
