"""Runs a program on the CPU. Each thread takes a panel of queries through every step."""

from collections.abc import Callable
from queue import Empty, SimpleQueue

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.arrays import expand
from gpu_cmsearch.runtime.lanes import lane_count, new_panel
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.solvers.cpu import steps
from gpu_cmsearch.solvers.cpu.results import best_in_panel, write_rows
from gpu_cmsearch.solvers.program import Product, Program, Substitution, Term, Top

SUBSTITUTES = True
CACHED_NODES = 0  # Order always pays here, since it lets a step skip rows.

Rows = NDArray[np.intp]


class CpuRunner:
    """A `Runner` on Numba kernels."""

    def __init__(self, program: Program, dtype: np.dtype) -> None:
        self._program = program
        self._dtype = dtype
        # Some processors are a hundred times slower on subnormal numbers.
        self._subnormal = float(np.finfo(dtype).tiny) * 2.0**24
        # Padded so that the same row of different panels falls in different cache sets.
        self._offsets = np.cumsum([0, *(h + (3 - h) % 32 for h in program.heights)]).tolist()
        self._matrices = [self._unpack(matrix) for matrix in program.matrices]
        self._steps = [self._bind(step) for step in program.steps]
        self._result_rows = program.result_rows.astype(np.uint32)
        self._idle: SimpleQueue[tuple[NDArray, NDArray]] = SimpleQueue()

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        out = np.empty((starts.shape[0], len(self._result_rows)), self._dtype)
        self._solve(starts, lambda rows, panel, _: write_rows(panel, self._result_rows, out, rows))
        return out

    def top(self, starts: csr_array, k: int, floor: float, pinned: csr_array | None = None) -> Top:
        top = Top.empty(starts, k, self._dtype, pinned)

        def read(rows: Rows, panel: NDArray, live: NDArray) -> None:
            columns, values = best_in_panel(panel, live, self._result_rows, k, floor)
            top.columns[rows], top.values[rows] = columns[: len(rows)], values[: len(rows)]
            if pinned is not None:
                lanes, entries = expand(pinned.indptr, rows)
                top.pinned[entries] = panel[self._result_rows[pinned.indices[entries]], lanes]

        self._solve(starts, read)
        return top

    def _solve(self, starts: csr_array, read: Callable[[Rows, NDArray, NDArray], None]) -> None:
        """Call `read` with the rows of each batch, its finished panel, and that panel's flags."""
        nodes = self._program.start_rows[starts.indices]

        def task(rows: Rows) -> None:
            try:
                work, live = self._idle.get_nowait()
            except Empty:
                work = new_panel(self._offsets[-1], self._dtype)
                live = np.zeros(len(work), bool)
            for panel in (0, *self._program.cleared):
                steps.clear(work[self._span(panel)], live[self._span(panel)])
            lanes, entries = expand(starts.indptr, rows)
            work[nodes[entries], lanes] = starts.data[entries]
            live[nodes[entries]] = True
            for step in self._steps:
                step(work, live)
            result = self._span(self._program.result)
            read(rows, work[result], live[result])
            self._idle.put((work, live))

        # Queries that start close together share a panel, which then has fewer live rows.
        last = np.zeros(starts.shape[0], np.int32)
        np.maximum.at(last, np.repeat(np.arange(len(last)), np.diff(starts.indptr)), nodes)
        order, lanes = np.argsort(last), lane_count(self._dtype)
        for _ in thread_map(task, (order[at : at + lanes] for at in range(0, len(order), lanes))):
            pass

    def _span(self, panel: int) -> slice:
        return slice(self._offsets[panel], self._offsets[panel] + self._program.heights[panel])

    def _unpack(self, matrix: csr_array) -> steps.Csr:
        starts, columns = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        return starts, columns, matrix.data.astype(self._dtype)

    def _terms(self, terms: tuple[Term, ...]) -> steps.Terms:
        offsets = np.array([self._offsets[panel] for panel, _ in terms], np.uint64)
        return offsets, np.array([weight for _, weight in terms], self._dtype)

    def _bind(self, step: Product | Substitution) -> Callable[[NDArray, NDArray], None]:
        """Return a function of `work` and `live` that runs the step."""
        if isinstance(step, Substitution):
            lower, upper = self._unpack(step.lower), self._unpack(step.lower.T.tocsr())
            span, factor = self._span(step.out), (lower, upper, step.gain.astype(self._dtype))
            return lambda work, live: steps.substitute(
                work[span], live[span], *factor, self._subnormal
            )
        if step.matrix is None:
            matrix = self._unpack(csr_array((self._program.heights[step.out], 1)))
        else:
            matrix = self._matrices[step.matrix]
        arguments = (
            self._offsets[step.out],
            matrix,
            self._offsets[step.source],
            float(step.scale),
            self._terms(step.add),
            self._terms(step.spread),
            max(self._program.negligible, self._subnormal),
        )
        return lambda work, live: steps.product(work, live, *arguments)


load = CpuRunner


def select_top(scores: NDArray, k: int, floor: float) -> tuple[NDArray, NDArray]:
    best = np.argsort(-scores, kind="stable")[:, :k].astype(np.int32)
    values = np.take_along_axis(scores, best, 1)
    above = values > scores.dtype.type(floor)
    return np.where(above, best, -1), np.where(above, values, 0)


def eigh(matrix: NDArray) -> tuple[NDArray, NDArray]:
    import scipy.linalg  # NumPy's takes float32 up to float64.

    return scipy.linalg.eigh(matrix.T, driver="evd", check_finite=False)
