"""Times a solver, and checks its answer."""

from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.benchmark.hardware import Device
from gpu_cmsearch.benchmark.timing import Timing, first_use, transfer_time
from gpu_cmsearch.benchmark.workloads import Workload, generated
from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.runtime.arrays import primitives, to_host
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.threads import thread_count
from gpu_cmsearch.runtime.timing import best_time, timed
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import Problem, unit_starts
from gpu_cmsearch.solvers.program import Product, Program, Runner
from gpu_cmsearch.solvers.recurrences import compile_program

TOP = 100
"""The hits that are selected for each query, as in a search."""

_CHECKED_ROWS = 16
_PANEL_ROWS = 32  # A call starts with one panel a thread.
_SMALL = 128  # Proteins, of the problem that kernels are compiled on.


class Propagation:
    """One workload, and its reference solutions."""

    def __init__(self, job: Workload) -> None:
        self.job, self.problem = job, Problem.checked(job.gamma, job.delta, job.links)
        self._starts = unit_starts(job.rows, job.links.shape[0])
        self._top = min(TOP, job.links.shape[1])
        self._reference = cache(self._solve_closely)

    def time(
        self, solver: str, precision: str, backend: Backend, device: Device, seconds: float
    ) -> Timing:
        """Time the top hits of as many queries as take about `seconds`, or of all."""
        job = self.job
        settings = SolverSettings.checked(solver, job.alpha, job.beta, job.tol, precision)
        compiling = first_use(partial(_small()._run_once, settings, backend))
        setup, (runner, program) = timed(partial(self._load, settings, backend))

        starts = self._starts[: _PANEL_ROWS * (thread_count() if backend.xp is np else 1)]
        while True:
            spent, top = timed(partial(runner.top, starts, self._top, 0.0))
            if spent > seconds / 3 or starts.shape == self._starts.shape:
                break
            starts = self._starts[: starts.shape[0] * min(int(seconds / spent), 16)]
        wall = best_time(partial(runner.top, starts, self._top, 0.0), seconds)
        sent = starts.indptr, starts.indices, starts.data
        transfer = transfer_time(backend, sent, (top.columns, top.values))
        compute = wall - min(transfer, 0.99 * wall)

        reference, rows = self._reference(settings.sylvester), starts.shape[0]
        dense = runner.dense(starts[: len(reference)])
        error = difference(dense, top.columns, top.values, reference)
        moved = rows * settings.dtype.itemsize * values_moved(program) if program else None
        return Timing(
            task=str(solver),
            size=job.links.shape[1],
            backend=backend.name,
            precision=str(precision),
            items=rows,
            rate=rows / wall,
            compile=compiling,
            setup=setup,
            transfer=transfer,
            compute=compute,
            bytes_moved=moved,
            bandwidth_share=None if moved is None else moved / compute / device.bandwidth,
            error=error,
            agrees=agrees(job, error, precision),
        )

    def _load(self, settings: SolverSettings, backend: Backend) -> tuple[Runner, Program | None]:
        if settings.solver == Solver.BARTELS_STEWART:
            runner, program = load(self.problem, settings, backend), None
        else:
            kernels = primitives("gpu_cmsearch.solvers", backend.xp)
            program = compile_program(self.problem, settings, substitutes=kernels.SUBSTITUTES)
            runner = kernels.load(program, settings.dtype)
        to_host(backend.xp.zeros(1))  # Waits for the device.
        return runner, program

    def _run_once(self, settings: SolverSettings, backend: Backend) -> None:
        runner, _ = self._load(settings, backend)
        runner.top(self._starts[:1], self._top, 0.0)

    def _solve_closely(self, sylvester: bool) -> NDArray:
        """Solve the first rows on the CPU in float64, to a thousandth of the tolerance."""
        job, solver = self.job, Solver.EXACT if sylvester else Solver.TWO_STEP
        settings = SolverSettings.checked(solver, job.alpha, job.beta, job.tol / 1000, "float64")
        runner = load(self.problem, settings, get_backend("numpy"), factor=False)
        return runner.dense(self._starts[:_CHECKED_ROWS])


@cache
def _small() -> Propagation:
    return Propagation(generated(_SMALL))


def values_moved(program: Program) -> int:
    """Return the panel values that a program reads or writes for a query, each once a step.

    The matrices are left out, since the queries of a panel share them.
    """
    heights, total = program.heights, 0
    for step in program.steps:
        if isinstance(step, Product):
            total += heights[step.source] * (step.matrix is not None)
            total += heights[step.out] * (1 + len(step.add) + 2 * len(step.spread))
        else:  # Two sweeps in place.
            total += 4 * heights[step.out]
    return total


def difference(dense: NDArray, columns: NDArray, values: NDArray, reference: NDArray) -> float:
    """Return how far a dense solution and a top list lie from a reference's first rows."""
    rows = len(reference)
    columns, values = columns[:rows], values[:rows]
    best = np.maximum(-np.sort(-reference)[:, : columns.shape[1]], 0)
    listed = np.where(columns >= 0, np.take_along_axis(reference, columns, axis=1), 0)
    gaps = (dense[:rows] - reference, values - best, values - listed)
    return float(np.max([np.abs(gap).max() for gap in gaps]))


def agrees(job: Workload, error: float, dtype: str = "float32") -> bool:
    """Each side is within `tol`, and has rounding of a few eps / (1 - max(α, β))."""
    rounding = 20 * float(np.finfo(dtype).eps) / (1 - max(job.alpha, job.beta))
    return error <= 2 * job.tol + rounding
