"""Every back end's runner against a plain reading of random programs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.arrays import to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.solvers.program import Program
from tests.support.programs import interpret, random_program, random_sparse, solver_primitives

DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]
seeds = st.integers(0, 2**32)


def assert_close(found, expected, dtype):
    # Rounding grows with the number of terms, and with the largest value on the way.
    bound = 200 * np.finfo(dtype).eps * max(np.abs(expected).max(initial=0), 1)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=bound)


def assert_top(top, dense, k, floor):
    columns = np.argsort(-dense, axis=1, kind="stable")[:, :k]
    values = np.take_along_axis(dense, columns, axis=1)
    kept = values > dense.dtype.type(floor)
    np.testing.assert_array_equal(top.columns, np.where(kept, columns, -1))
    np.testing.assert_array_equal(top.values, np.where(kept, values, 0))


def copier(m):
    """A program whose solution is its starts."""
    order = np.arange(m, dtype=np.int32)[::-1]
    return Program((), (m,), (), (), 0, order.copy(), order.copy())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(seed=seeds, n=st.integers(1, 90), m=st.integers(1, 90), rows=st.integers(1, 70))
def test_dense_follows_the_program(backend, dtype, seed, n, m, rows):
    rng = np.random.default_rng(seed)
    program, starts = random_program(rng, n, m), random_sparse(rng, rows, n)
    found = solver_primitives(backend).load(program, dtype).dense(starts)
    assert_close(found, interpret(program, starts), dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_rows_of_every_length_and_many_terms(backend, dtype):
    rng = np.random.default_rng(1)
    program, starts = random_program(rng, 1100, 2100, panels=22), random_sparse(rng, 5, 1100)
    found = solver_primitives(backend).load(program, dtype).dense(starts)
    assert_close(found, interpret(program, starts), dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_row_has_the_same_bits_in_any_batch(backend, dtype):
    rng = np.random.default_rng(2)
    runner = solver_primitives(backend).load(random_program(rng, 150, 200), dtype)
    starts = random_sparse(rng, 301, 150)
    whole = runner.dense(starts)
    assert whole.any()
    for size in (1, 2, 5, 16, 33, 130):
        rows = rng.permutation(301)[:size]
        assert runner.dense(starts[rows]).tobytes() == whole[rows].tobytes()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@given(seed=seeds, m=st.integers(1, 120), floor=st.sampled_from([0, 1e-3, 0.1]))
def test_top_and_pinned_are_entries_of_dense(backend, dtype, seed, m, floor):
    rng = np.random.default_rng(seed)
    runner = solver_primitives(backend).load(random_program(rng, 30, m), dtype)
    starts, pinned = random_sparse(rng, 37, 30), random_sparse(rng, 37, m)
    k = int(rng.integers(1, m + 1))
    dense, top = runner.dense(starts), runner.top(starts, k, floor, pinned)
    assert_top(top, dense, k, floor)
    rows = np.repeat(np.arange(37), np.diff(pinned.indptr))
    np.testing.assert_array_equal(top.pinned, dense[rows, pinned.indices])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("m", "k"), [(1, 1), (300, 300), (2500, 100), (2500, 2049), (70_000, 513)])
def test_ties_go_to_the_first_column(backend, dtype, m, k):
    rng = np.random.default_rng(m)
    scores = np.array(
        [
            np.ones(m),
            np.zeros(m),
            np.full(m, 0.1),  # The floor itself, once both are rounded.
            rng.integers(-2, 4, m),
            1 + np.finfo(dtype).eps * rng.integers(0, 300, m),
            10 ** rng.uniform(-30, 30, m),
            np.arange(m) >= m - k // 2 - 1,
        ]
    )
    top = solver_primitives(backend).load(copier(m), dtype).top(csr_array(scores), k, 0.1)
    assert_top(top, scores.astype(dtype), k, 0.1)


def test_no_rows(backend):
    runner = solver_primitives(backend).load(copier(5), DTYPES[0])
    assert runner.dense(csr_array((0, 5))).shape == (0, 5)
    top = runner.top(csr_array((0, 5)), 2, 0, csr_array((0, 5)))
    assert (top.columns.shape, top.values.shape, top.pinned.shape) == ((0, 2), (0, 2), (0,))


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_empty_rows_and_a_pattern_that_is_not_canonical(backend, index):
    runner = solver_primitives(backend).load(copier(4), DTYPES[0])
    indptr = np.array([0, 0, 3, 3], index)
    starts = csr_array(([1.0, 3.0, 2.0], np.array([3, 0, 1], index), indptr), (3, 4))
    pinned = csr_array(([True, False, True], np.array([3, 1, 3], index), indptr), (3, 4))
    top = runner.top(starts, 2, 0, pinned)
    assert top.columns.tolist() == [[-1, -1], [0, 1], [-1, -1]]
    assert top.pinned.tolist() == [1, 2, 1]
    assert runner.top(csr_array((3, 4)), 1, 1.0, pinned).pinned.tolist() == [0, 0, 0]


def test_dense_algebra(backend):
    chosen = get_backend(backend)
    matrix = np.random.default_rng(3).normal(size=(9, 9))
    matrix += matrix.T
    values, vectors = solver_primitives(backend).eigh(chosen.xp.asarray(matrix))
    np.testing.assert_allclose(to_host((vectors * values) @ vectors.T), matrix, atol=1e-12)
    assert chosen.free_bytes() > 0
