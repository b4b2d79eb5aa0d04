"""The structure aligner's primitives, on each back end, against plain references."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from gpu_cmsearch.align.structure import candidates
from gpu_cmsearch.align.structure.candidates import Motions, fit, whole_jobs, windows
from gpu_cmsearch.align.structure.traces import Traces
from gpu_cmsearch.runtime.arrays import offsets, primitives, to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from tests.support.proteins import moved, random_trace

STILL = np.eye(3, 4, dtype=np.float32).ravel()


@pytest.fixture
def xp(backend):
    return get_backend(backend).xp


def in_pairs(chains, xp):
    """Return the points, the jobs of chains 0 and 1, 2 and 3 and so on, and room for partners."""
    starts = offsets(np.array([len(chain) for chain in chains]))
    traces = to_device(Traces(np.concatenate(chains, dtype=np.float32), starts), xp)
    first = xp.arange(0, len(chains), 2)
    return traces.points, *whole_jobs(traces, first, first + 1)


def gapless_fit(chains, xp, start, fits, square=16):
    points, jobs, partners = in_pairs(chains, xp)
    jobs[:, 4] = -1
    squares = xp.full(len(jobs), square, np.float32)
    motions, sums = to_host(fit(points, jobs, partners, squares, start, fits))
    return motions.reshape(-1, 3, 4), sums


def terms(a, b, square):
    return 1 / (1 + ((a - b) ** 2).sum(axis=-1) / square)


def test_the_fit_of_a_window_is_scipys(xp):
    rng, chains = np.random.default_rng(0), []
    for length in rng.integers(12, 70, 37):
        a = random_trace(rng, length)
        a -= a.mean(axis=0)
        chains += [a, moved(rng, a) + rng.normal(0, 2, a.shape)]
    motions, sums = gapless_fit(chains, xp, np.array([[0.25, 0.75]], np.float32), 0)
    for a, b, motion, total in zip(chains[::2], chains[1::2], motions, sums, strict=True):
        part = slice(len(a) // 4, -(-3 * len(a) // 4))
        centres = a[part].mean(axis=0), b[part].mean(axis=0)
        turn = Rotation.align_vectors(b[part] - centres[1], a[part] - centres[0])[0]
        expected = turn.apply(a - centres[0]) + centres[1]
        np.testing.assert_allclose(a @ motion[:, :3].T + motion[:, 3], expected, atol=5e-3)
        assert total == pytest.approx(terms(expected, b, 16).sum(), rel=1e-3)


def test_fits_reach_the_maximum_of_the_sum(xp):
    rng = np.random.default_rng(1)
    a = random_trace(rng, 60)
    b = a + rng.normal(0, 1, a.shape)
    b[40:] = moved(rng, b[40:])  # Least squares would be drawn away by these.
    best = minimize(
        lambda x: -terms(Rotation.from_rotvec(x[:3]).apply(a) + x[3:], b, 16).sum(), np.zeros(6)
    )
    total = gapless_fit([a, moved(rng, b)], xp, windows(1, 2), 8)[1]
    assert total == pytest.approx([-best.fun], rel=1e-3)


def test_a_line_a_point_and_a_mirror_image_get_true_rotations(xp):
    line, trace = np.arange(9.0)[:, None] * [3, 2, 1], random_trace(np.random.default_rng(0), 30)
    chains = [line, -line, line * 0, line * 0 + 1, line[:1], line[1:2], trace, -trace]
    motions, sums = gapless_fit(chains, xp, windows(1), 2)
    np.testing.assert_allclose(np.linalg.det(motions[:, :, :3]), 1, atol=1e-4)
    np.testing.assert_allclose(sums[:3], [9, 9, 1], atol=1e-3)
    assert sums[3] < 25


def best_sum(table):
    cells = np.zeros(np.add(table.shape, 1))
    for i, row in enumerate(table):
        cells[i + 1, 1:] = np.maximum.accumulate(np.maximum(cells[i, :-1] + row, cells[i, 1:]))
    return cells[-1, -1]


def check_paths(xp, lengths):
    rng = np.random.default_rng(2)
    chains = [random_trace(rng, max(length, 3))[:length] for length in lengths]
    points, jobs, partners = in_pairs(chains, xp)
    turns = Rotation.random(len(jobs), rng).as_matrix()
    motions = np.dstack([turns, rng.normal(0, 3, (len(jobs), 3))]).astype(np.float32)
    squares = rng.uniform(4, 30, len(jobs)).astype(np.float32)
    given = to_device((motions.reshape(-1, 12), squares), xp)
    primitives(candidates.__package__, xp).pair_up(points, jobs, *given, partners)
    found = np.split(to_host(partners), to_host(jobs)[1:, 4])
    for a, b, motion, square, own in zip(
        chains[::2], chains[1::2], motions, squares, found, strict=True
    ):
        table = 1 / (1 + cdist(a @ motion[:, :3].T + motion[:, 3], b, "sqeuclidean") / square)
        rows = np.flatnonzero(own)
        assert (np.diff(own[rows], prepend=0) > 0).all()
        assert table[rows, own[rows] - 1].sum() == pytest.approx(best_sum(table), rel=1e-4)


def test_paths_are_the_best_at_every_length(xp):
    sizes = [1, 2, 3, 7, 8, 9, 63, 64, 65, 129]
    check_paths(xp, [n for a in sizes for b in (1, 9, 70) for n in (a, b)] + [5, 200, 200, 5])


def test_paths_with_room_for_one_job_at_a_time(cupy, monkeypatch):
    monkeypatch.setattr("gpu_cmsearch.runtime.cuda.device.scratch_bytes", lambda: 4)
    check_paths(cupy, [70, 20, 30, 40, 66, 66])


def test_trimming_drops_far_pairs_and_finds_the_best_stretch(xp):
    rng = np.random.default_rng(3)
    chains, own = [], []
    for _ in range(20):
        a = random_trace(rng, 50)
        own.append(np.arange(1, 51) * (rng.random(50) < 0.8))
        chains += [a, a + rng.normal(0, 1, (50, 3)) * np.repeat(rng.uniform(0, 5, 5), 10)[:, None]]
    points, jobs, _ = in_pairs(chains, xp)
    partners = xp.asarray(np.concatenate(own, dtype=np.int32))
    motions, squares, least = (
        xp.asarray(np.full((20, *np.shape(v)), v, "f4")) for v in (STILL, 9, 0.1)
    )
    kernels = primitives(candidates.__package__, xp)
    found, stretches = to_host(kernels.trim(points, jobs, motions, squares, least, 0.2, partners))
    for k, (a, b) in enumerate(zip(chains[::2], chains[1::2], strict=True)):
        expected = terms(a, b, 9) * (own[k] > 0) * (terms(a, b, 9) >= 0.1)
        np.testing.assert_allclose(found[50 * k : 50 * k + 50], expected, atol=1e-5)
        assert (
            to_host(partners)[50 * k : 50 * k + 50].tolist() == (own[k] * (expected > 0)).tolist()
        )
        spans = [(i, j) for i in range(50) for j in range(i, 50)]
        i, j = max(spans, key=lambda s: expected[s[0] : s[1] + 1].sum() - 0.4 * (s[1] - s[0]))
        assert stretches[k].tolist() == [i + 1, j + 1, i + 1, j + 1]


@pytest.mark.parametrize("count", [1, 3, 40])
def test_the_best_candidates_of_each_pair(xp, count):
    rng = np.random.default_rng(4)
    pair, sums = rng.integers(6, size=30), rng.integers(8, size=30).astype(np.float32)
    found = to_host(to_device(Motions(pair, np.arange(30), sums), xp).best(count))
    ranked = sorted(range(30), key=lambda i: (pair[i], -sums[i]))
    expected = [i for p in range(6) for i in [i for i in ranked if pair[i] == p][:count]]
    assert found.motions.tolist() == expected
