import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.chebyshev import chebval

from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.solvers.series import separate


@given(
    solver=st.sampled_from(["two-step", "exact"]),
    alpha=st.floats(0, 0.995),
    beta=st.floats(0, 0.995),
    digits=st.integers(1, 12),
    external=st.booleans(),
)
def test_series_is_within_its_budget_everywhere(solver, alpha, beta, digits, external):
    response = SolverSettings.checked(solver, alpha, beta, 1, "float64", external).response
    p, q = separate(response, alpha, beta, 10.0**-digits)
    x = np.cos(np.linspace(0, np.pi, 201))
    error = chebval(x, p).T @ chebval(x, q) - response(x[:, None], x)
    assert np.abs(error).max() <= 10.0**-digits + 1e-13


def test_the_exact_solution_takes_fewer_terms_than_the_approximation():
    exact, two_step = (
        separate(SolverSettings.checked(solver, 0.9, 0.9, 1, "float64").response, 0.9, 0.9, 1e-6)
        for solver in ("exact", "two-step")
    )
    assert two_step[0].shape[1] == 1
    assert len(exact[1]) < len(two_step[1]) <= 32
