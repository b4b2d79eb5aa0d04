"""The solvers `iterate`, `two-step` and `exact`, as programs that any back end can run.

Each takes a panel of start vectors through the sequence network, across the links, and through
the structure network.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.solvers.factor import Factor, cheap_factor
from gpu_cmsearch.solvers.ordering import inverse, local_order, predictable, reordered
from gpu_cmsearch.solvers.problem import Problem
from gpu_cmsearch.solvers.program import Product, Program, Substitution, Term
from gpu_cmsearch.solvers.series import separate, term_count

_SEQUENCE, _LINKS, _STRUCTURE = range(3)
_FLUSH_SHARE = 0.2  # Of the error allowed, the share spent on treating tiny values as zero.
_MAX_ITERATIONS = 100_000


def compile_program(
    problem: Problem, settings: SolverSettings, *, substitutes: bool, cached_nodes: int = 0
) -> Program:
    """Return steps whose result is within `settings.tol` of the solution, rounding aside.

    The bound holds for every start vector of Euclidean length at most 1. A graph of up to
    `cached_nodes` is only sorted by degree, which changes no bit of the result.
    """
    norm = problem.link_norm()
    allowed = max(settings.tol / max(norm, settings.tol), float(np.finfo(settings.dtype).eps) / 4)
    budget = (1 - _FLUSH_SHARE) * allowed
    may_factor = substitutes and settings.solver == Solver.TWO_STEP

    def arrange(side: tuple[csr_array, float]) -> tuple[Factor | None, NDArray, NDArray]:
        graph, weight = side
        factor = cheap_factor(graph, weight, term_count(weight, budget)) if may_factor else None
        if not factor and graph.shape[0] > cached_nodes:
            return None, *local_order(graph)
        order = factor.order if factor else np.argsort(np.diff(graph.indptr), kind="stable")
        return factor, order, np.ones(graph.shape[0], bool)

    sides = ((problem.sequence, settings.alpha), (problem.structure, settings.beta))
    (sequence_factor, rows, main), (structure_factor, columns, _) = thread_map(arrange, sides)
    if not sequence_factor:
        rows = predictable(rows, problem.sequence, main)
    if not structure_factor:
        columns = predictable(columns, problem.structure, main @ problem.links > 0)
    writer = _Writer(len(rows), len(columns))
    if settings.solver == Solver.ITERATE:
        result = _iterate(writer, settings, budget)
    else:
        result = _recur(writer, settings, budget, sequence_factor, structure_factor)
    matrices = (
        reordered(problem.sequence, rows, rows),
        reordered(problem.links.T.tocsr(), columns, rows),
        reordered(problem.structure, columns, columns),
    )
    heights, cleared, steps = tuple(writer.heights), tuple(writer.cleared), tuple(writer.steps)
    # Zeroing values below θ moves a panel's column by at most θ sqrt(rows). Later steps magnify
    # that by at most 1 / (1 - α) among sequences, and not at all among structures.
    gain = max(len(steps), 1) * np.sqrt(max(heights)) / (1 - settings.alpha)
    negligible = float(_FLUSH_SHARE * allowed * min(norm, 1) / gain)
    places = inverse(rows), inverse(columns)
    return Program(matrices, heights, cleared, steps, result, *places, negligible)


@dataclass
class _Writer:
    """Collects steps, and reuses panels so that a batch stays in the cache."""

    sequences: int
    structures: int
    heights: list[int] = field(default_factory=list)
    cleared: list[int] = field(default_factory=list)
    steps: list[Product | Substitution] = field(default_factory=list)
    free: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.heights.append(self.sequences)

    def panel(self, height: int, *, cleared: bool = False) -> int:
        """Return a panel that is not in use."""
        for panel in reversed(self.free):
            if self.heights[panel] == height and not cleared:
                self.free.remove(panel)
                return panel
        if cleared:
            self.cleared.append(len(self.heights))
        self.heights.append(height)
        return len(self.heights) - 1

    def cross(self, panel: int, scale: float = 1.0) -> int:
        """Take a panel across the links, and free it."""
        out = self.panel(self.structures)
        self.steps.append(Product(out, _LINKS, panel, scale))
        self.free.append(panel)
        return out


def _iterate(writer: _Writer, settings: SolverSettings, budget: float) -> int:
    """Eq. 11 and 14. After t iterations the error is at most α^t, and each side gets half."""

    def converge(matrix: int, start: int, weight: float) -> int:
        count = int(np.ceil(np.log(budget / 2) / np.log(weight))) if weight else 0
        if count > _MAX_ITERATIONS:
            raise LimitError(f"A weight of {weight} takes {count:,} iterations: use two-step.")
        if count == 0:
            return start
        height = writer.heights[start]
        panels, current = (writer.panel(height), writer.panel(height)), start
        for turn in range(count):
            out = panels[turn % 2]
            writer.steps.append(Product(out, matrix, current, weight, ((start, 1 - weight),)))
            current = out
        writer.free += [start, panels[count % 2]]
        return current

    spread = converge(_SEQUENCE, 0, settings.alpha)
    crossed = writer.cross(spread, settings.alpha if settings.external else 1.0)
    return converge(_STRUCTURE, crossed, settings.beta)


def _recur(
    writer: _Writer,
    settings: SolverSettings,
    budget: float,
    sequence: Factor | None,
    structure: Factor | None,
) -> int:
    """X = Σ_k p_k(S_Γ) X' q_k(S_Δ). A side that has a factor is solved by it instead."""
    alpha, beta = 0.0 if sequence else settings.alpha, 0.0 if structure else settings.beta
    # On a factored side the series is evaluated at the eigenvalue 1, where that side's gain is 1.
    p, q = separate(
        lambda x, y: settings.response(x if alpha else x * 0 + 1, y if beta else y * 0 + 1),
        alpha,
        beta,
        budget,
    )
    if not p.size:
        return writer.panel(writer.structures, cleared=True)
    if sequence:
        writer.steps.append(Substitution(0, sequence.lower, (1 - settings.alpha) * sequence.gain))
    if p.size == 1 and q.size == 1:
        result = writer.cross(0, float(p[0, 0] * q[0, 0]))
    else:
        result = _clenshaw(writer, [writer.cross(panel) for panel in _expand(writer, p)], q)
    if structure:
        gain = (1 - settings.beta) * structure.gain
        writer.steps.append(Substitution(result, structure.lower, gain))
    return result


def _expand(writer: _Writer, p: NDArray) -> list[int]:
    """Return the panels Σ_i p_ik T_i(S_Γ) start, by T_i = 2 S T_(i-1) - T_(i-2)."""
    sums = [writer.panel(writer.sequences, cleared=True) for _ in p.T]
    pair = (0, writer.panel(writer.sequences))
    writer.steps.append(Product(0, add=((0, 1.0),), spread=_terms(sums, p[0])))
    for i in range(1, len(p)):
        out = pair[i % 2]
        step = Product(out, _SEQUENCE, pair[1 - i % 2], spread=_terms(sums, p[i]))
        writer.steps.append(step if i == 1 else replace(step, scale=2.0, add=((out, -1.0),)))
    writer.free += pair
    return sums


def _clenshaw(writer: _Writer, panels: list[int], q: NDArray) -> int:
    """Return Σ_j T_j(S_Δ) a_j, with a_j = Σ_k q_jk panel_k: b_j = a_j + 2 S b_(j+1) - b_(j+2)."""
    pair = (writer.panel(writer.structures), writer.panel(writer.structures))
    for j in reversed(range(len(q))):
        out = pair[j % 2]
        add = _terms(panels, q[j]) + (((out, -1.0),) if j + 2 < len(q) else ())
        matrix = _STRUCTURE if j + 1 < len(q) else None
        writer.steps.append(Product(out, matrix, pair[1 - j % 2], 2.0 if j else 1.0, add))
    return pair[0]


def _terms(panels: list[int], weights: Iterable[float]) -> tuple[Term, ...]:
    return tuple((p, float(w)) for p, w in zip(panels, weights, strict=True) if w)
