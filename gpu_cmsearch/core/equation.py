"""The equation that a propagation solves."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gpu_cmsearch.core.choices import Precision, Solver, choose
from gpu_cmsearch.core.errors import InputError


@dataclass(frozen=True)
class SolverSettings:
    """Which equation to solve, and how closely.

    Attributes:
        external: The start vectors are the edges of queries that are not nodes. An edge runs
            from the query to the network only, so queries do not affect each other.
    """

    solver: Solver
    alpha: float
    beta: float
    tol: float
    dtype: np.dtype
    external: bool = False

    @classmethod
    def checked(
        cls, solver: str, alpha: float, beta: float, tol: float, dtype: Any, external: bool = False
    ) -> "SolverSettings":
        """Make settings from a caller's values, or raise an error that names the wrong one."""
        for name, value in (("alpha", alpha), ("beta", beta)):
            if not (isinstance(value, Real) and 0 <= value < 1):
                raise InputError(f"{name} must be at least 0 and less than 1, not {value!r}.")
        if not (isinstance(tol, Real) and 0 < tol < np.inf):
            raise InputError(f"tol must be positive and finite, not {tol!r}.")
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        dtype = np.dtype(choose(Precision, name, "dtype").value)
        solver = choose(Solver, solver, "solver")
        return cls(solver, float(alpha), float(beta), float(tol), dtype, external)

    @property
    def sylvester(self) -> bool:
        """Whether the solver solves eq. 8, rather than its approximation, eq. 16."""
        return self.solver in (Solver.EXACT, Solver.BARTELS_STEWART)

    def response(self, x: Any, y: Any) -> Any:
        """Return f(x, y), the solution's gain at eigenvalues x of S_Γ and y of S_Δ."""
        alpha, beta = self.alpha, self.beta
        if not self.sylvester:
            gain = (1 - alpha) * (1 - beta) * (alpha if self.external else 1)
            return gain / ((1 - alpha * x) * (1 - beta * y))
        c_gamma, c_delta = alpha / (1 - alpha), beta / (1 - beta)
        structure = 2 + c_delta * (1 - y)
        gain = 2 * c_gamma / (structure + c_gamma) if self.external else 2
        return gain / (structure + c_gamma * (1 - x))
