"""A program on the device, and the panels that it runs on."""

from collections import defaultdict
from dataclasses import dataclass

import cupy
import numpy as np
from scipy.sparse import csr_array

from gpu_cmsearch.backends.gpu.copies import upload
from gpu_cmsearch.backends.gpu.device import properties
from gpu_cmsearch.backends.gpu.kernel import Kernel
from gpu_cmsearch.backends.gpu.matrix import SLOTS, DeviceMatrix, upload_list
from gpu_cmsearch.backends.program import Product, Program
from gpu_cmsearch.runtime.arrays import DeviceCsr

STEP = Kernel(
    "propagate.cu", "step", "int32* int32 int32* T* T T* T* int32 int32 int32* T* int32 int32 int32"
)
SCATTER = Kernel("propagate.cu", "scatter_starts", "int32* int32* T* int32* T* int32")
TRANSPOSE = Kernel("propagate.cu", "transpose_result", "T* int32 int32* int32 int32 T*")

PACK_BYTES = 16  # What one thread loads of a panel's row.
MAX_LANES = 8  # Packs in a cache line, as in kernels/propagate.cu.
MAX_LINES = 64  # In a panel's row. Small graphs gain nothing from more.
RESIDENT_THREADS = 1024  # Of the step kernel, on one multiprocessor.
CACHE_SHARE = 0.7  # Of L2, for the panels that a step touches.


@dataclass(frozen=True)
class _Step:
    """A `Product`. `terms` says where its adds start, its spreads start and they end."""

    matrix: DeviceMatrix
    scale: float
    source: int
    out: int
    terms: tuple[int, int, int]


class DeviceProgram:
    """The part of a program that does not depend on the panels' width.

    Attributes:
        first_rows: Where each panel starts in the stack of all panels.
        cleared_rows: How many rows, from the top of the stack, start a batch at zero.
    """

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self.dtype = dtype
        heights = program.heights
        cleared = {0, *program.cleared}
        self.first_rows, self.rows = [0] * len(heights), 0
        for panel in sorted(range(len(heights)), key=lambda panel: panel not in cleared):
            self.first_rows[panel] = self.rows
            self.rows += heights[panel]
        self.cleared_rows = sum(heights[panel] for panel in cleared)
        self.result = self.first_rows[program.result]
        self.start_rows = upload(program.start_rows, np.int32)
        self.result_rows = upload(program.result_rows, np.int32)
        self._load_steps(program)

    def _load_steps(self, program: Program) -> None:
        matrices: dict[tuple[int | None, int], DeviceMatrix] = {}
        terms: list[tuple[int, float]] = []
        self.steps: list[_Step] = []
        touched = []
        for step in program.steps:
            assert isinstance(step, Product), "The GPU does no substitutions."
            height = program.heights[step.out]
            if (key := (step.matrix, height)) not in matrices:
                matrix = (
                    csr_array((height, 1)) if step.matrix is None else program.matrices[step.matrix]
                )
                matrices[key] = DeviceMatrix(matrix, self.dtype)
            spread: dict[int, float] = defaultdict(float)  # The kernel needs distinct panels.
            for panel, weight in step.spread:
                spread[panel] += weight
            source, out = self.first_rows[step.source], self.first_rows[step.out]
            first = len(terms)
            terms += [*step.add, *spread.items()]
            bounds = (first, first + len(step.add), len(terms))
            self.steps.append(_Step(matrices[key], step.scale, source, out, bounds))
            touched.append(height * len({step.source, step.out, *dict(step.add), *spread}))
        self.term_rows = upload_list([self.first_rows[panel] for panel, _ in terms], np.int32)
        self.term_weights = upload_list([weight for _, weight in terms], self.dtype)
        self._touched_rows = max(float(np.median(touched or [0])), 1)

    def best_packs(self) -> int:
        """Return the width that keeps a typical step in L2, or else that fills the device."""
        device = properties()
        cached = CACHE_SHARE * device.cache_bytes / (self._touched_rows * MAX_LANES * PACK_BYTES)
        blocks = max([step.matrix.blocks for step in self.steps] + [1])
        filling = device.processors * RESIDENT_THREADS / (blocks * SLOTS * MAX_LANES)
        return MAX_LANES * min(max(int(cached), round(filling), 1), MAX_LINES)


def whole_packs(packs: int) -> int:
    """Round a width up to 1, 2 or 4 packs, or to whole cache lines."""
    return 1 << (packs - 1).bit_length() if packs < MAX_LANES else packs + -packs % MAX_LANES


class Panels:
    """All of a program's panels, `packs` x 16 bytes wide, and its steps on them as a CUDA graph."""

    def __init__(self, program: DeviceProgram, packs: int) -> None:
        self.packs = packs
        self.width = packs * PACK_BYTES // program.dtype.itemsize
        self._program = program
        self._stack = cupy.empty((program.rows, self.width), program.dtype)
        self._graph = self._capture()

    def _capture(self) -> cupy.cuda.Graph:
        program, stack = self._program, self._stack
        lanes = min(self.packs, MAX_LANES)
        launch = STEP[program.dtype]  # Compiled and loaded before the capture begins.
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for step in program.steps:
                    matrix = step.matrix
                    launch(
                        (matrix.blocks, self.packs // lanes),
                        (lanes, SLOTS),
                        matrix.slots,
                        matrix.split_blocks,
                        matrix.columns,
                        matrix.weights,
                        step.scale,
                        stack[step.source :],
                        stack,
                        self.packs * PACK_BYTES,
                        step.out,
                        program.term_rows,
                        program.term_weights,
                        *step.terms,
                    )
            finally:
                graph = stream.end_capture()
        return graph

    def solve(self, starts: DeviceCsr) -> cupy.ndarray:
        """Queue the solution for each row of `starts`, and return it: (rows, m), on the device."""
        program, stack, width = self._program, self._stack, self.width
        rows, m = starts.shape[0], len(program.result_rows)
        scores = cupy.empty((rows, m), program.dtype)
        indptr, nodes, values = starts.indptr, starts.indices, starts.data.astype(program.dtype)
        scatter, transpose = SCATTER[program.dtype], TRANSPOSE[program.dtype]
        cleared, result = stack[: program.cleared_rows], stack[program.result :]
        for first in range(0, rows, width):
            count = min(width, rows - first)
            cleared.fill(0)
            scatter(count, 64, indptr[first:], nodes, values, program.start_rows, stack, width)
            self._graph.launch()
            tiles = (-(-m // 32), -(-count // 32))
            transpose(tiles, (32, 4), result, width, program.result_rows, m, count, scores[first:])
        return scores
