"""The time, memory and error of each solver on some rows of one problem."""

import logging
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.direct import Blocks, Factorisation
from gpu_cmsearch.solvers.problem import Problem
from gpu_cmsearch.solvers.program import Runner

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_REFERENCE_TOL = 1e-13
QUICK_DIRECT = 3_000
"""Past so many nodes, the direct solver takes longer than all else together."""


@dataclass(frozen=True)
class Run:
    """One solver on the sampled rows, against eq. 8 at `alpha` and `beta`.

    Attributes:
        matched: The solver ran at half of each C, where eq. 16 agrees with eq. 8 to first order.
        seconds: Set-up and solution, with the direct solver's factorisation.
        peak_bytes: The most that arrays took at once on the host, plus what is held on a GPU.
        residual: The largest entry of the left side of eq. 8 less the right.
        error: The largest entry of the difference from the exact solution.
        relative_error: That difference's Frobenius norm, over the solution's.
        overlap: The mean share of a row's exact top hits that are among the solver's.
        correlation: The mean Spearman correlation, over the top hits of either.
    """

    solver: Solver
    alpha: float
    beta: float
    tol: float
    matched: bool
    seconds: float
    peak_bytes: int
    residual: float
    error: float
    relative_error: float
    overlap: float
    correlation: float

    @property
    def name(self) -> str:
        return self.solver + ", matched" * self.matched


def halved(weight: float) -> float:
    """Return the weight whose C = w / (1 - w) is half that of `weight`."""
    return weight / (2 - weight)


def residual(problem: Problem, settings: SolverSettings, rows: NDArray, around: NDArray) -> NDArray:
    """Return eq. 8's residual in rows x that have no link, given their rows of S_Γ X."""
    c_gamma, c_delta = (weight / (1 - weight) for weight in (settings.alpha, settings.beta))
    rows = rows.astype(np.float64)
    return 2 * rows + c_gamma * (rows - around) + c_delta * (rows - rows @ problem.structure)


def agreement(found: NDArray, exact: NDArray, top: int, floor: float) -> tuple[float, float]:
    """Return the `overlap` and `correlation` of `Run`. `floor` is the least score that counts."""
    from scipy.stats import rankdata

    def best(row: NDArray) -> NDArray:
        hits = np.flatnonzero(row > floor)
        return hits if len(hits) <= top else hits[np.argpartition(-row[hits], top)[:top]]

    overlaps, correlations = [], []
    for ours, theirs in zip(found, exact, strict=True):
        mine, wanted = best(ours), best(theirs)
        if len(wanted):
            # Either of two tied proteins may take the last place.
            overlaps.append(
                min(np.sum(theirs[mine] >= theirs[wanted].min() * (1 - 1e-9)) / len(wanted), 1)
            )
        either = np.union1d(mine, wanted)
        # Rounding error would otherwise order proteins that tie.
        ranks = rankdata(np.rint(np.array([ours[either], theirs[either]]) / floor), axis=1)
        if len(either) and np.ptp(ranks, axis=1).all():
            correlations.append(np.corrcoef(ranks)[0, 1])
    return float(np.mean(overlaps or np.nan)), float(np.mean(correlations or np.nan))


class Bench:
    """Measures solvers on some rows of one problem."""

    def __init__(self, problem: Problem, starts: csr_array, backend: Backend, top: int) -> None:
        self.problem, self.starts, self.backend, self.top = problem, starts, backend, top
        self.skipped: list[str] = []
        self._factors: Factorisation | None = None
        self._factor_seconds, self._factor_peak, self._factor_held = 0.0, 0, 0

    def skip(self, what: str, reason: object) -> None:
        if (text := f"Skipped {what}: {reason}") not in self.skipped:
            self.skipped.append(text)
            logger.info("%s", text)

    def factorise(self, asked: bool) -> bool:
        """Prepare the direct solver once for the whole sweep, or note why not."""
        largest = max(Blocks(g).largest for g in (self.problem.sequence, self.problem.structure))
        if largest > QUICK_DIRECT and not asked:
            reason = f"a component of {largest:,} nodes makes it slow. Ask for it with --solver."
            self.skip(Solver.BARTELS_STEWART, reason)
            return False
        factorise = partial(self._traced, partial(Factorisation, self.problem, self.backend))
        try:
            self._factor_seconds, traced = timed(factorise)
        except LimitError as error:
            self.skip(Solver.BARTELS_STEWART, error)
            return False
        self._factors, self._factor_held, self._factor_peak = traced
        return True

    def measure(
        self, point: Options, solvers: Sequence[Solver], tols: Sequence[float]
    ) -> Iterator[Run]:
        """Yield each solver's run at each tolerance, and those of eq. 16 at matched C too."""
        wanted = replace(point.settings("float64"), solver=Solver.EXACT, tol=_REFERENCE_TOL)
        where = f"at alpha {point.alpha}, beta {point.beta}"
        try:
            reference = replace(wanted, solver=Solver.BARTELS_STEWART) if self._factors else wanted
            exact = self._load(reference).dense(self.starts)
        except LimitError as error:
            self.skip(f"all solvers {where}", error)
            return
        for solver in solvers:
            approximate = solver in (Solver.ITERATE, Solver.TWO_STEP)
            tried = tols[-1:] if solver == Solver.BARTELS_STEWART else tols
            for matched, tol in product((False, True)[: 1 + approximate], tried):
                settings = replace(point.settings(), solver=solver, tol=tol)
                if matched:
                    settings = replace(settings, alpha=halved(point.alpha), beta=halved(point.beta))
                try:
                    yield self._run(settings, wanted, exact, point.tol)
                except LimitError as error:
                    self.skip(f"{solver} {where}", error)

    def _run(
        self, settings: SolverSettings, wanted: SolverSettings, exact: NDArray, floor: float
    ) -> Run:
        def solve() -> tuple[NDArray, Runner]:
            runner = self._load(settings)
            return runner.dense(self.starts), runner

        # The solution is linear in the start vector, so S_Γ X takes one more solve. Going first,
        # it also warms the solver up. Tracing memory is slow, and so is apart from the timing.
        neighbours = self.starts if settings.external else self.starts @ self.problem.sequence
        around = self._load(replace(settings, external=False)).dense(neighbours)
        peak = self._traced(solve)[2]
        seconds, (found, _) = timed(solve)
        if settings.solver == Solver.BARTELS_STEWART:
            seconds += self._factor_seconds
            peak = max(self._factor_peak, self._factor_held + peak)
        difference = found - exact
        return Run(
            settings.solver,
            wanted.alpha,
            wanted.beta,
            settings.tol,
            (settings.alpha, settings.beta) != (wanted.alpha, wanted.beta),
            seconds,
            peak,
            float(np.abs(residual(self.problem, wanted, found, around)).max(initial=0)),
            float(np.abs(difference).max(initial=0)),
            float(np.linalg.norm(difference) / (np.linalg.norm(exact) or 1)),
            *agreement(found, exact, self.top, floor),
        )

    def _load(self, settings: SolverSettings) -> Runner:
        if self._factors and settings.solver == Solver.BARTELS_STEWART:
            return self._factors.load(settings)
        return load(self.problem, settings, self.backend)

    def _traced(self, work: Callable[[], Result]) -> tuple[Result, int, int]:
        """Return the result, the bytes that it holds, and the most that were held on the way."""
        free, tracing = self.backend.free_bytes(), tracemalloc.is_tracing()
        tracemalloc.start()
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        try:
            result = work()
            held, peak = (size - before for size in tracemalloc.get_traced_memory())
        finally:
            if not tracing:
                tracemalloc.stop()
        on_device = 0 if self.backend.xp is np else max(free - self.backend.free_bytes(), 0)
        return result, held + on_device, peak + on_device
