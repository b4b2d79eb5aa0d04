"""Batches fit the device's memory, and shrink rather than fail."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.runtime.backends import get_backend
from tests.support.programs import random_program, random_sparse, solver_primitives

FLOAT32 = np.dtype(np.float32)
ROWS, N, M = 150, 100, 120


@pytest.fixture
def job():
    rng = np.random.default_rng(0)
    return random_program(rng, N, M), random_sparse(rng, ROWS, N), random_sparse(rng, ROWS, M)


def answers(runner, starts, pinned):
    top = runner.top(starts, 7, 0.0, pinned)
    return [a.tobytes() for a in (runner.dense(starts), top.columns, top.values, top.pinned)]


@pytest.mark.parametrize("room", [22_000, 45_000, 100_000, 200_000])
@pytest.mark.parametrize("reported", [True, False], ids=["planned", "unforeseen"])
def test_little_memory_gives_the_same_bits(emulated, job, room, reported):
    program, *batch = job
    expected = answers(solver_primitives("cupy").load(program, FLOAT32), *batch)
    runner = solver_primitives("cupy").load(program, FLOAT32)
    assert emulated.peak > emulated.used + room
    if reported:
        emulated.budget = emulated.used + room
    else:
        emulated.hidden = emulated.budget - emulated.used - room
    assert answers(runner, *batch) == expected


@pytest.mark.parametrize("rows", [1, 16, 64, 128])
def test_the_batch_sets_the_width_but_not_the_result(cupy, job, rows, monkeypatch):
    program, *batch = job
    expected = answers(solver_primitives("cupy").load(program, FLOAT32), *batch)
    monkeypatch.setattr("gpu_cmsearch.solvers.cuda.MOST_ROWS", rows)
    assert answers(solver_primitives("cupy").load(program, FLOAT32), *batch) == expected


def test_large_arrays_are_copied_whole_in_pieces(cupy, monkeypatch):
    from gpu_cmsearch.runtime.cuda import copies

    monkeypatch.setattr(copies, "PIECE_BYTES", 96)
    host = np.random.default_rng(0).random((37, 11))
    there, back = copies.upload(host), np.zeros_like(host)
    copies.download(there * 2, back)
    assert (there.get() == host).all()
    assert (back == 2 * host).all()


def test_too_little_memory_names_the_way_out(emulated, job):
    program, starts, _ = job
    runner = solver_primitives("cupy").load(program, FLOAT32)
    emulated.budget = emulated.used + 1000
    with pytest.raises(LimitError, match="numpy"):
        solver_primitives("cupy").load(program, FLOAT32)
    with pytest.raises(LimitError, match="numpy"):
        runner.dense(starts)
    emulated.budget += 1 << 20
    assert runner.dense(starts).any()


def test_threads_may_share_a_runner(backend, job):
    program, starts, _ = job
    runner = solver_primitives(backend).load(program, FLOAT32)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(runner.dense, [starts[:3], starts[3:90], starts[90:]]))
    assert np.concatenate(parts).tobytes() == runner.dense(starts).tobytes()


@pytest.mark.gpu
def test_a_limited_pool_on_a_device(device, job):
    import cupy

    program, *batch = job
    expected = answers(solver_primitives("cupy").load(program, FLOAT32), *batch)
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        runner = solver_primitives("cupy").load(program, FLOAT32)
        pool.set_limit(pool.total_bytes() + 100_000)
        assert answers(runner, *batch) == expected


@pytest.mark.gpu
def test_offsets_past_32_bits(device):
    from scipy.sparse import csr_array

    from gpu_cmsearch.solvers.program import Product, Program

    n, last = 1_000_000, 140  # At 32 queries a row, the last panel starts past 2^32 values.
    backend = get_backend("cupy")
    if backend.free_bytes() < 30 << 30:
        pytest.skip("this needs 30 GiB of device memory")
    order = np.arange(n, dtype=np.int32)
    steps = tuple(Product(p + 1, add=((p, -1.0),)) for p in range(last))
    program = Program((), (n,) * (last + 1), (), steps, last, order, order)
    columns = n - 1 - np.arange(32)
    starts = csr_array((np.ones(32), columns, np.arange(33)), (32, n))
    top = solver_primitives("cupy").load(program, FLOAT32).top(starts, 2, 0.0)
    assert top.columns.tolist() == [[column, -1] for column in columns]
