import os
import re
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax
from scipy.stats import CensoredData, gumbel_r

from bench import gumbel as benchmark
from gpu_cmsearch import InputError, fit_gumbel
from gpu_cmsearch.runtime.arrays import primitives
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.statistics.gumbel import GumbelFit
from gpu_cmsearch.statistics.gumbel.method import Status


def sample(shape, seed=0):
    return np.random.default_rng(seed).gumbel(20, 3, shape)


def assert_fit(fit, row, mu, scale, tolerance=1e-5):
    """μ is judged in units of the scale, which is stricter than relative error far from 0."""
    assert abs(fit.mu[row] - mu) <= tolerance * scale + np.spacing(abs(mu))
    assert fit.lam[row] * scale == pytest.approx(1, abs=tolerance)


def assert_same(fit, other, rtol=1e-6):
    assert fit.ok.all()
    np.testing.assert_allclose([fit.mu, fit.lam], [other.mu, other.lam], rtol=rtol)


# Either side of a CUDA block, a float32 summation block, and the shared-memory cache.
@pytest.mark.parametrize("columns", [3, 31, 257, 1025, 11_265, 13_000])
@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_agrees_with_scipy(backend, columns, dtype):
    scores = sample((2, columns)).astype(dtype)
    fit = fit_gumbel(scores, backend=backend)
    for row, x in enumerate(scores):
        assert_fit(fit, row, *gumbel_r.fit(x.astype(float)))


@pytest.mark.parametrize(
    ("place", "spread"), [(1e4, 1), (1e4, 1e-6), (-1e4, 1e-3), (0, 1e-30), (1e12, 1e9)]
)
def test_scores_of_any_size_and_spread(backend, place, spread):
    scores = place + spread * sample(500)
    mu, scale = gumbel_r.fit((scores - place) / spread)
    assert_fit(fit_gumbel(scores, backend=backend), 0, place + spread * mu, spread * scale)


def exact_fit(x):
    """The likelihood equation by bisection in float64."""
    y = x - x.min()
    scale = brentq(lambda b: b - y.mean() + softmax(-y / b) @ y, 1e-9, 2 * y.mean(), rtol=1e-13)
    return x.min() - scale * (logsumexp(-y / scale) - np.log(len(x))), scale


@given(st.lists(st.integers(-(10**6), 10**6), min_size=3, max_size=40).filter(np.ptp))
def test_any_sample_solves_the_likelihood_equation(values):
    x = np.array(values, float)
    assert_fit(fit_gumbel(x, backend="numpy"), 0, *exact_fit(x))


@pytest.mark.parametrize("outlier", [-1e7, -50, 1e7])
def test_an_outlier_does_not_stop_convergence(backend, outlier):
    x = np.append(sample(3000), outlier)
    assert_fit(fit_gumbel(x, backend=backend), 0, *exact_fit(x))


def test_masked_scores_are_not_read(backend):
    scores, mask = sample((3, 400)), np.random.default_rng(1).random((3, 400)) < 0.7
    holed = np.where(mask, scores, np.nan)
    fit = fit_gumbel(holed, mask, backend=backend)
    for row in range(3):
        assert_fit(fit, row, *gumbel_r.fit(scores[row, mask[row]]))
    assert_same(fit_gumbel(np.ma.masked_invalid(holed), backend=backend), fit)
    assert_same(
        fit_gumbel(scores, mask[0], backend=backend),
        fit_gumbel(scores[:, mask[0]], backend=backend),
    )


@pytest.mark.parametrize("threshold", [None, 22.0])
def test_a_weight_is_a_number_of_repeats(backend, threshold):
    scores, weights = sample(300), np.random.default_rng(2).integers(0, 4, 300)
    options = {"threshold": threshold, "backend": backend}
    repeated = fit_gumbel(np.repeat(scores, weights), **options)
    assert_same(fit_gumbel(scores, weights=weights, **options), repeated)
    assert_same(fit_gumbel(scores, weights=weights * 1e-60, **options), repeated)


def test_censored_fit_agrees_with_scipy(backend):
    x, threshold = sample(2000), 26.0
    data = CensoredData.left_censored(np.maximum(x, threshold), x <= threshold)
    # SciPy's simplex search stops at about 1e-4.
    assert_fit(fit_gumbel(x, threshold=threshold, backend=backend), 0, *gumbel_r.fit(data), 2e-4)


def test_the_three_forms_of_censoring_agree(backend):
    scores = sample((3, 1000))
    ordered = np.sort(scores)
    cut = ordered[:, -51:-49].mean(axis=1)
    fit = fit_gumbel(scores, threshold=cut, backend=backend)
    assert_same(fit_gumbel(scores, tail=0.05, backend=backend), fit)
    assert_same(fit_gumbel(ordered[:, -60:], threshold=cut, censored=940, backend=backend), fit)
    lost = np.where(scores > cut[:, None], scores, -np.inf)
    assert_same(fit_gumbel(lost, threshold=cut, backend=backend), fit)


def test_a_tail_share_counts_used_scores_and_can_differ_by_row(backend):
    scores, mask = sample((3, 600)), np.arange(600) % 3 > 0
    fit = fit_gumbel(scores, mask, tail=[0.1, 0.5, 1], backend=backend)
    for row, tail in enumerate([0.1, 0.5, None]):
        assert_same(fit.select([row]), fit_gumbel(scores[row, mask], tail=tail, backend="numpy"))


def test_tails_of_rounded_scores_recover_the_planted_law():
    fit = fit_gumbel(np.rint(sample((40, 20_000))), tail=0.05, backend="numpy")
    # Three standard errors. A cut at the tied value itself would put λ far too low.
    assert fit.lam.mean() == pytest.approx(1 / 3, rel=0.016)
    assert fit.log_sf(32).mean() == pytest.approx(gumbel_r.logsf(32, 20, 3), abs=0.03)


@pytest.mark.parametrize("tail", [None, 0.5])
def test_rows_that_cannot_be_fitted_say_why(backend, tail):
    scores, mask = sample((6, 50)), np.ones((6, 50), bool)
    scores[1] = np.repeat([7.0, 7.0 if tail is None else 9.0], 25)
    scores[2, 9], scores[3, 0] = np.nan, np.inf
    mask[4, 2:] = mask[5] = False
    fit = fit_gumbel(scores, mask, tail=tail, backend=backend)
    assert [Status(s).name for s in fit.status] == [
        *("OK", "CONSTANT", "NOT_FINITE", "NOT_FINITE", "TOO_FEW", "TOO_FEW")
    ]
    assert np.isnan([fit.mu[1:], fit.lam[1:], fit.log_sf(30)[1:]]).all()
    assert (fit.reason(0), fit.reason(4)) == ("fitted", "too few scores")


def test_empty_matrices(backend):
    assert fit_gumbel(np.empty((0, 5)), backend=backend).mu.shape == (0,)
    assert fit_gumbel(np.empty((2, 0)), tail=0.5, backend=backend).reason(1) == "too few scores"


def test_the_kernel_has_the_same_statuses():
    source = (Path(__file__).parents[2] / "kernels" / "gumbel.cu").read_text()
    declared = re.findall(r"(\w+) = (\d+)", re.search(r"enum Status \{(.*)\}", source)[1])
    assert declared == [(status.name, str(status.value)) for status in Status]


def test_chunks_of_a_dataset_give_the_same_bits(backend, tmp_path, monkeypatch):
    scores = sample((29, 90)).astype(np.float32)
    whole = fit_gumbel(scores, scores < 35, tail=0.5, backend=backend)
    monkeypatch.setattr(
        primitives("gpu_cmsearch.statistics.gumbel", get_backend(backend).xp), "CHUNK_BYTES", 700
    )
    done = []
    with h5py.File(tmp_path / "scores.h5", "w") as file:
        stored = file.create_dataset("scores", data=scores, chunks=(4, 45), compression="gzip")
        mask = file.create_dataset("mask", data=scores < 35)
        fit = fit_gumbel(
            stored, mask, tail=0.5, backend=backend, progress=lambda _, n, __: done.append(n)
        )
    assert_same(fit, whole, rtol=0)
    assert done == [4, 8, 12, 16, 20, 24, 28, 29]


def test_memory_does_not_follow_the_size_of_a_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    fit_gumbel(sample(10).astype(np.float32), backend="numpy")
    with h5py.File(tmp_path / "scores.h5", "w") as file:
        stored = file.create_dataset("scores", (5000, 10_000), np.float32)  # 200 MB, unwritten.
        tracemalloc.start()
        fit = fit_gumbel(stored, backend="numpy")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (fit.status == Status.CONSTANT).all()
    assert peak < 30e6


@pytest.mark.parametrize("tail", [None, 0.2])
def test_resident_arrays(cupy, tail):
    scores, mask, weights = sample((4, 300)), sample((4, 300), 1) > 18, sample(300, 2)
    resident = cupy.asarray(scores), cupy.asarray(mask)
    assert_same(
        fit_gumbel(*resident, weights=weights, tail=tail, backend="cupy"),
        fit_gumbel(scores, mask, weights=weights, tail=tail, backend="numpy"),
    )


def test_the_gpu_benchmark_runs(cupy, capsys):
    benchmark.on_gpu(benchmark.gumbel_scores(2, 100))
    assert capsys.readouterr().out.count("difference from SciPy") == 2


def test_tail_probabilities_keep_their_order_past_the_smallest_float():
    fit = GumbelFit(np.array([10.0, 0.0]), np.array([0.5, 2.0]), np.zeros(2, np.uint8))
    scores = np.linspace(0, 3000, 30_001)
    log_p = fit.log_sf(scores, rows=0)
    assert (np.diff(log_p) < 0).all()
    assert log_p[-1] == pytest.approx(-1495)  # 1e-649
    np.testing.assert_allclose(log_p[:13_000], gumbel_r.logsf(scores[:13_000], 10, 2), atol=1e-15)
    np.testing.assert_array_equal(fit.log_sf([[5, 6], [7, 8]])[1], fit.log_sf([7, 8], rows=[1, 1]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": np.zeros((2, 2, 2))}, "matrix of real numbers"),
        ({"scores": [["a", "b"]]}, "matrix of real numbers"),
        ({"scores": [[1, 2], [3]]}, "differ in length"),
        ({"scores": csr_array(np.eye(3))}, "sparse"),
        ({"mask": np.ones((3, 5), bool)}, "mask cannot be"),
        ({"weights": -np.ones(5)}, "not negative"),
        ({"weights": np.full(5, np.nan)}, "finite"),
        ({"tail": 5}, "at most 1"),
        ({"tail": 0.1, "threshold": 1}, "not both"),
        ({"censored": 3}, "needs the threshold"),
        ({"censored": -3, "threshold": 1}, "not negative"),
        ({"threshold": [1, 2, 3]}, "one threshold value or 2"),
        ({"threshold": np.nan}, "NaN"),
        ({"min_scores": 1}, "at least 2"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        fit_gumbel(**{"scores": sample((2, 5)), "backend": "numpy"} | options)


def test_the_run_that_compiles_the_kernel_gives_the_bits_of_later_ones(tmp_path):
    script = """
import numpy as np, gpu_cmsearch as cm
scores = np.random.default_rng(0).gumbel(25, 3.5, (50, 864)).astype(np.float32)
print(cm.fit_gumbel(scores, backend="numpy").mu.tolist())
"""
    run = partial(subprocess.check_output, [sys.executable, "-c", script])
    place = {
        "cwd": Path(__file__).parents[2],
        "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
    }
    assert run(**place) == run(**place)


def test_chunks_fit_a_small_device(emulated):
    scores = np.random.default_rng(0).gumbel(size=(40, 100))
    expected = fit_gumbel(scores, backend="cupy").mu
    emulated.budget = scores.nbytes
    np.testing.assert_array_equal(fit_gumbel(scores, backend="cupy").mu, expected)
