import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import block_diag, csr_array, diags_array, eye_array

import gpu_cmsearch as cm
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.solvers import direct, load
from gpu_cmsearch.solvers.problem import Problem, unit_starts
from tests.support import graphs
from tests.support.programs import solver_primitives

DIRECT = "bartels-stewart"
shapes = st.sampled_from(graphs.SHAPES)
weights = st.sampled_from([0, 0.1, 0.5, 0.9, 0.999])


def sylvester(gamma, delta, links, alpha, beta):
    operators = graphs.normalised(gamma), graphs.normalised(delta)
    return graphs.solution(*operators, links.toarray(), alpha, beta, DIRECT)


def islands(sizes, rng):
    """Return a graph with components of the given sizes, in a random order of nodes."""
    order = rng.permutation(sum(sizes))
    whole = csr_array(block_diag([graphs.graph("path", size, rng) for size in sizes]))
    return whole[order][:, order]


def path(size):
    return diags_array([np.ones(size - 1)] * 2, offsets=[1, -1])


@given(
    kinds=st.tuples(shapes, shapes),
    sizes=st.tuples(st.integers(1, 140), st.integers(1, 140)),
    alpha=weights,
    beta=weights,
    seed=st.integers(0, 1000),
)
def test_matches_scipy(backend, kinds, sizes, alpha, beta, seed):
    rng = np.random.default_rng(seed)
    gamma, delta = (graphs.graph(kind, size, rng) for kind, size in zip(kinds, sizes, strict=True))
    links, rows = graphs.links(*sizes, rng), rng.integers(sizes[0], size=7)
    found = cm.propagate(gamma, delta, links, rows, alpha, beta, DIRECT, 1e-6, "float64", backend)
    expected = sylvester(gamma, delta, links, alpha, beta)[rows]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_all_rows_of_many_components_across_block_edges(backend):
    rng = np.random.default_rng(0)
    gamma, delta = islands([513, 64, 63, 5, 2, 1], rng), islands([65, 40, 30] + [1, 3] * 20, rng)
    links = graphs.links(gamma.shape[0], delta.shape[0], rng)
    found = cm.propagate(gamma, delta, links, solver=DIRECT, backend=backend)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, sylvester(gamma, delta, links, 0.5, 0.9), 1e-7, 1e-12)


def test_one_factorisation_serves_every_alpha_and_beta(backend, monkeypatch):
    rng = np.random.default_rng(1)
    job = islands([70, 9, 1], rng), islands([50, 30], rng), graphs.links(80, 80, rng)
    device = get_backend(backend)
    factors = direct.Factorisation(Problem.checked(*job), device)
    monkeypatch.setattr(solver_primitives(backend), "eigh", None)
    for alpha, beta in ((0.2, 0.99), (0.9, 0.3)):
        runner = factors.load(SolverSettings.checked(DIRECT, alpha, beta, 1e-6, "float64"))
        found = runner.dense(unit_starts(None, 80))
        np.testing.assert_allclose(found, sylvester(*job, alpha, beta), rtol=0, atol=1e-10)


def test_top_hits_of_lone_queries_are_those_of_exact(backend):
    rng = np.random.default_rng(2)
    job = islands([70, 9, 1], rng), islands([8, 8, 70], rng), graphs.links(80, 86, rng)
    starts = csr_array(rng.random((20, 80)) * (rng.random((20, 80)) < 0.02))
    pinned = csr_array(rng.random((20, 86)) < 0.1)

    def top(solver):
        settings = SolverSettings.checked(solver, 0.5, 0.9, 1e-13, "float64", external=True)
        runner = load(Problem.checked(*job), settings, get_backend(backend))
        return runner.top(starts, 30, 1e-4, pinned)

    found, expected = top(DIRECT), top("exact")
    assert 0 < np.count_nonzero(found.columns < 0) < found.columns.size
    np.testing.assert_array_equal(found.columns, expected.columns)
    np.testing.assert_allclose(found.values, expected.values, rtol=0, atol=1e-12)
    np.testing.assert_allclose(found.pinned, expected.pinned, rtol=0, atol=1e-12)


def test_a_problem_too_large_is_refused_with_the_estimate(backend):
    graph = path(300_000)
    with pytest.raises(cm.LimitError, match=r"needs about 3,352\.8 GiB.*Use the solver exact"):
        cm.propagate(graph, graph, eye_array(300_000), [0], solver=DIRECT, backend=backend)


def test_a_component_too_large_for_eigh_is_refused(monkeypatch):
    monkeypatch.setattr(direct, "MAX_COMPONENT", 99)
    with pytest.raises(cm.LimitError, match=r"one has 100 .*Use the solver exact"):
        cm.propagate(path(100), path(100), eye_array(100), solver=DIRECT)


def test_the_estimate_covers_the_memory_used():
    problem, device = Problem.checked(path(700), path(700), eye_array(700)), get_backend("numpy")
    settings = SolverSettings.checked(DIRECT, 0.5, 0.9, 1e-6, "float64")
    load(Problem.checked(path(2), path(2), eye_array(2)), settings, device)  # Imports.
    tracemalloc.start()
    load(problem, settings, device).top(unit_starts(None, 700), 5, 0.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    device = replace(device, free_bytes=lambda: peak)
    with pytest.raises(cm.LimitError):
        load(problem, settings, device)
