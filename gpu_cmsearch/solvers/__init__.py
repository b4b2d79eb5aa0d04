"""Propagation across a sequence network and a structure network (CMsearch, eq. 8 and 16)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import primitives
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.solvers.problem import Problem, unit_starts
from gpu_cmsearch.solvers.program import Runner
from gpu_cmsearch.solvers.recurrences import compile_program


def propagate(
    gamma: Any,
    delta: Any,
    links: Any,
    rows: ArrayLike | None = None,
    alpha: float = 0.5,
    beta: float = 0.9,
    solver: str = "exact",
    tol: float = 1e-6,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
) -> NDArray[np.floating]:
    """Return rows of X, the correlation of each sequence with each structure.

    With S = D^-1/2 W D^-1/2 for each graph, L = I - S, C_Γ = α / (1 - α) and C_Δ = β / (1 - β):

        exact, bartels-stewart   (I + C_Γ L_Γ) X + X (I + C_Δ L_Δ) = 2 X'               (eq. 8)
        two-step, iterate        X = (1 - α)(1 - β) (I - α S_Γ)^-1 X' (I - β S_Δ)^-1    (eq. 16)

    Args:
        gamma: (n, n) sequence similarities: sparse or dense, symmetric, non-negative.
        delta: (m, m) structure similarities, likewise.
        links: (n, m) X', non-negative.
        rows: The sequences to solve for, in any order. All of them by default.
        alpha: How far scores spread among sequences, from 0 up to but not including 1.
        beta: The same among structures.
        tol: Bounds each entry's absolute error, apart from rounding of a few
            eps / (1 - max(α, β)).
        dtype: float32 or float64.
        backend: auto, cupy or numpy.

    Returns:
        A (len(rows), m) NumPy array, the only thing of that size that is held, except by
        `bartels-stewart`.

    Raises:
        InputError: An argument is wrong. The message names it.
    """
    settings = SolverSettings.checked(solver, alpha, beta, tol, dtype)
    problem = Problem.checked(gamma, delta, links)
    starts = unit_starts(rows, problem.links.shape[0])
    entries, nodes = problem.sequence.nnz + problem.structure.nnz, max(problem.links.shape)
    device = get_backend(backend, costs.propagating(starts.nnz, entries, solver, nodes))
    if not (starts.nnz and problem.links.nnz):
        return np.zeros((starts.shape[0], problem.links.shape[1]), settings.dtype)
    return load(problem, settings, device).dense(starts)


def prepare(
    gamma: Any,
    delta: Any,
    links: Any,
    *,
    alpha: float = 0.5,
    beta: float = 0.9,
    solver: str = "exact",
    tol: float = 1e-6,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
) -> Runner:
    """Do the set-up of `propagate` once, for many batches of `unit_starts`."""
    settings = SolverSettings.checked(solver, alpha, beta, tol, dtype)
    return load(
        Problem.checked(gamma, delta, links), settings, get_backend(backend), long_lived=True
    )


def load(
    problem: Problem,
    settings: SolverSettings,
    backend: Backend,
    *,
    factor: bool = True,
    long_lived: bool = False,
) -> Runner:
    """Return a solver that is ready on the back end's device.

    With `factor` false, `two-step` makes no sparse factor, which a few rows would not repay. Only a
    `long_lived` solver repays ordering a graph that fits in the device's cache.
    """
    if settings.solver == Solver.BARTELS_STEWART:
        from gpu_cmsearch.solvers.direct import Factorisation

        return Factorisation(problem, backend).load(settings)
    device = primitives(__name__, backend.xp)
    substitutes, cached = factor and device.SUBSTITUTES, 0 if long_lived else device.CACHED_NODES
    program = compile_program(problem, settings, substitutes=substitutes, cached_nodes=cached)
    return device.load(program, settings.dtype)
