import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_matrix, csr_array, eye_array

import gpu_cmsearch as cm
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import Problem
from gpu_cmsearch.solvers.program import Substitution
from gpu_cmsearch.solvers.recurrences import compile_program
from tests.support import graphs

SOLVERS = ["iterate", "two-step", "exact"]
shapes = st.sampled_from(graphs.SHAPES)
weights = st.sampled_from([0, 1e-9, 0.1, 0.5, 0.9, 0.99])


def check(gamma, delta, links, rows, alpha, beta, solver, tol, dtype, backend):
    found = cm.propagate(gamma, delta, links, rows, alpha, beta, solver, tol, dtype, backend)
    operators = graphs.normalised(gamma), graphs.normalised(delta)
    expected = graphs.solution(*operators, links.toarray(), alpha, beta, solver)
    rounding = 8 * np.finfo(dtype).eps * max(1, expected.max()) / (1 - max(alpha, beta))
    assert found.dtype == dtype
    wanted = expected if rows is None else expected[rows]
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tol + rounding)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@settings(max_examples=20)
@given(
    kinds=st.tuples(shapes, shapes),
    sizes=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    alpha=weights,
    beta=weights,
    tol=st.sampled_from([1e-2, 1e-6, 1e-11]),
    seed=st.integers(0, 1000),
)
def test_agrees_with_a_dense_solution(backend, solver, dtype, kinds, sizes, alpha, beta, tol, seed):
    rng = np.random.default_rng(seed)
    gamma, delta = (graphs.graph(kind, size, rng) for kind, size in zip(kinds, sizes, strict=True))
    rows = rng.integers(sizes[0], size=rng.integers(1, 6))
    check(gamma, delta, graphs.links(*sizes, rng), rows, alpha, beta, solver, tol, dtype, backend)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [1, 15, 16, 17, 31, 32, 33, 129])
def test_all_rows_across_panel_edges(backend, solver, size):
    rng = np.random.default_rng(size)
    gamma, delta = graphs.graph("hub", size, rng), graphs.graph("cliques", 40, rng)
    for dtype in ("float32", "float64"):
        check(
            gamma, delta, graphs.links(size, 40, rng), None, 0.5, 0.9, solver, 1e-6, dtype, backend
        )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("scale", "tol"), [(1e6, 1e-6), (1e-20, 1e-29), (1e-9, 1e-6)])
def test_tol_is_absolute_whatever_the_links(solver, scale, tol):
    rng = np.random.default_rng(0)
    gamma, delta = graphs.graph("bipartite", 30, rng), graphs.graph("path", 50, rng)
    links = graphs.links(30, 50, rng) * scale
    found = cm.propagate(gamma, delta, links, solver=solver, tol=tol, dtype="float64")
    operators = graphs.normalised(gamma), graphs.normalised(delta)
    expected = graphs.solution(*operators, links.toarray(), 0.5, 0.9, solver)
    assert np.abs(found - expected).max() <= tol


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("alpha", [0, 0.6])
def test_an_external_query_solves_the_system_whose_edges_run_one_way(backend, solver, alpha):
    rng = np.random.default_rng(1)
    gamma, delta = graphs.graph("cliques", 30, rng), graphs.graph("hub", 25, rng)
    links, edges = graphs.links(30, 25, rng), rng.random((2, 30)) * (rng.random((2, 30)) < 0.1)
    one_way = np.block([[graphs.normalised(gamma), np.zeros((30, 2))], [edges, np.zeros((2, 2))]])
    start = np.vstack([links.toarray(), np.zeros((2, 25))])
    expected = graphs.solution(one_way, graphs.normalised(delta), start, alpha, 0.8, solver)[30:]
    setup = SolverSettings.checked(solver, alpha, 0.8, 1e-10, "float64", external=True)
    runner = load(Problem.checked(gamma, delta, links), setup, get_backend(backend))
    np.testing.assert_allclose(runner.dense(csr_array(edges)), expected, rtol=0, atol=2e-10)


def test_only_a_side_with_little_fill_is_factored():
    rng = np.random.default_rng(2)
    ends = rng.integers(2000, size=(2, 10_000))
    tangle = csr_array((np.ones(10_000), tuple(ends)), (2000, 2000))
    gamma, delta, links = graphs.graph("path", 2000, rng), tangle + tangle.T, eye_array(2000)
    setup = SolverSettings.checked("two-step", 0.5, 0.9, 1e-6, "float32")
    program = compile_program(Problem.checked(gamma, delta, links), setup, substitutes=True)
    assert [step.out for step in program.steps if isinstance(step, Substitution)] == [0]
    check(gamma, delta, links, [3, 1999], 0.5, 0.9, "two-step", 1e-6, "float32", "numpy")
    check(delta, gamma, links, [3, 1999], 0.5, 0.9, "two-step", 1e-6, "float32", "numpy")


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads(backend, solver, monkeypatch):
    rng = np.random.default_rng(3)
    job = (
        graphs.graph("sparse", 90, rng),
        graphs.graph("cliques", 80, rng),
        graphs.links(90, 80, rng),
    )
    together = cm.propagate(*job, solver=solver, backend=backend)
    monkeypatch.setattr("gpu_cmsearch.runtime.threads.thread_count", lambda: 5)
    for rows in ([7], rng.permutation(90)[:50]):
        alone = cm.propagate(*job, rows=rows, solver=solver, backend=backend)
        assert np.array_equal(alone, together[rows])


def test_takes_any_matrix_format_and_leaves_it_alone():
    gamma = coo_matrix(([1, 1, 2, 0], ([0, 0, 1, 2], [1, 1, 0, 2])), shape=(3, 3))
    found = cm.propagate(gamma, np.zeros((3, 3), bool), np.eye(3), solver="two-step", beta=0)
    np.testing.assert_allclose(found, np.array([[4, 2, 0], [2, 4, 0], [0, 0, 3]]) / 6, atol=1e-6)
    assert gamma.data.tolist() == [1, 1, 2, 0]


def test_no_rows_and_no_structures():
    pair = np.array([[0, 1], [1, 0]])
    assert cm.propagate(pair, pair, np.eye(2), rows=[]).shape == (0, 2)
    assert cm.propagate(pair, np.zeros((0, 0)), np.zeros((2, 0))).shape == (2, 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": [[0, 1], [2, 0]]}, r"gamma is not symmetric: gamma\[1, 0\] is 2"),
        ({"delta": [[0, 1e-30], [0, 0]]}, "delta is not symmetric"),
        ({"gamma": [[0, -1], [-1, 0]]}, "gamma has a negative weight"),
        ({"delta": [[0, np.nan], [np.nan, 0]]}, "delta has a non-finite weight"),
        ({"links": [[np.inf, 0], [0, 1]]}, "links has a non-finite weight"),
        ({"links": [[-1, 0], [0, 1]]}, "links has a negative weight"),
        ({"gamma": np.zeros((2, 3))}, "gamma must be square"),
        ({"gamma": "graph"}, "gamma is not a sparse or dense matrix"),
        ({"links": np.eye(3)}, r"links has shape \(3, 3\).*\(2, 2\)"),
        ({"alpha": 1}, "alpha must be at least 0 and less than 1"),
        ({"beta": np.nan}, "beta must be"),
        ({"beta": 1 - 1e-9}, "use the solver bartels-stewart"),
        ({"tol": 0}, "tol must be positive"),
        ({"rows": [2]}, "rows holds 2"),
        ({"rows": [-1]}, "rows holds -1"),
        ({"rows": [0.5]}, "rows must be a list of integers"),
        ({"dtype": "float16"}, "Unknown dtype"),
        ({"solver": "magic"}, "Unknown solver"),
        ({"backend": "tpu"}, "Unknown back end"),
    ],
)
def test_errors_name_the_cause(change, cause):
    pair = np.array([[0, 1], [1, 0]])
    with pytest.raises(cm.InputError, match=cause):
        cm.propagate(**{"gamma": pair, "delta": pair, "links": np.eye(2), **change})
