"""A program on the device, and the panels that it runs on."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import cupy
import numpy as np
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.arrays import DeviceCsr
from gpu_cmsearch.runtime.cuda.copies import upload
from gpu_cmsearch.runtime.cuda.kernel import FLOATS, Kernel
from gpu_cmsearch.solvers.cuda.matrix import SLOTS, DeviceMatrix, upload_list
from gpu_cmsearch.solvers.program import Product, Program

STEP = Kernel(
    "propagate.cu",
    "step",
    "int32* int32 int32* T* T T* T* int32 int32 int32* T* int32 int32 int32",
    product(FLOATS, (1, 2)),
)
SCATTER = Kernel("propagate.cu", "scatter_starts", "int32* int32* T* int32* T* int32")
TRANSPOSE = Kernel("propagate.cu", "transpose_result", "T* int32 int32* int32 int32 T*")

PACK_BYTES = 16  # What one thread loads of a panel's row.
MAX_LANES = 8  # Packs in a cache line, as in kernels/propagate.cu.
PAIR_BYTES = 2 * MAX_LANES * PACK_BYTES  # A wide panel has whole pairs of lines.


@dataclass(frozen=True)
class _Step:
    """A `Product`. `terms` says where its adds start, its spreads start and they end."""

    matrix: DeviceMatrix
    scale: float
    source: int
    out: int
    terms: tuple[int, int, int]


class DeviceProgram:
    """A program on the device. Its panels are stacked in one array, as wide as a batch.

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
        self.term_rows = upload_list([self.first_rows[panel] for panel, _ in terms], np.int32)
        self.term_weights = upload_list([weight for _, weight in terms], self.dtype)

    def solve(self, starts: DeviceCsr) -> cupy.ndarray:
        """Queue the solution for each row of `starts`, and return it: (rows, m), on the device."""
        rows, m, dtype = starts.shape[0], len(self.result_rows), self.dtype
        packs = whole_packs(-(-rows * dtype.itemsize // PACK_BYTES))
        width, lanes, lines = (
            packs * PACK_BYTES // dtype.itemsize,
            min(packs, MAX_LANES),
            1 + (packs > MAX_LANES),
        )
        scores, stack = cupy.empty((rows, m), dtype), cupy.empty((self.rows, width), dtype)
        stack[: self.cleared_rows].fill(0)
        entries = starts.indptr, starts.indices, starts.data.astype(dtype)
        SCATTER[dtype](rows, 64, *entries, self.start_rows, stack, width)
        launch = STEP[dtype, lines]
        for step in self.steps:
            matrix = step.matrix
            launch(
                (matrix.blocks, packs // lanes // lines),
                (lanes, SLOTS),
                *(matrix.slots, matrix.split_blocks, matrix.columns, matrix.weights, step.scale),
                *(stack[step.source :], stack, packs * PACK_BYTES, step.out),
                *(self.term_rows, self.term_weights, *step.terms),
            )
        tiles, result = (-(-m // 32), -(-rows // 32)), stack[self.result :]
        TRANSPOSE[dtype](tiles, (32, 4), result, width, self.result_rows, m, rows, scores)
        return scores


def whole_packs(packs: int) -> int:
    """Round a width up to 1, 2, 4 or 8 packs, or to pairs of cache lines."""
    pair = 2 * MAX_LANES
    return 1 << (packs - 1).bit_length() if packs < pair else packs + -packs % pair
