import numpy as np
import pytest
from scipy.stats import spearmanr

from gpu_cmsearch.core.options import Options
from gpu_cmsearch.evaluation import compare, measurement
from gpu_cmsearch.evaluation.fold import Fold
from gpu_cmsearch.evaluation.validation import deal
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.solvers import direct
from tests.support import graphs


def quick(sources, options=None, **settings):
    sweep = {"alphas": [0.6], "betas": [0.8], "sample": 30, "backend": "numpy"}
    return compare(sources, options or Options.of("paper"), **sweep | settings)


@pytest.mark.parametrize("joint", [True, False])
def test_only_the_solvers_of_eq_8_leave_no_residual(sources, joint):
    runs = {run.name: run for run in quick(sources, Options.of("paper", joint=joint)).runs}
    assert len(runs) == 6
    for name in ("exact", "bartels-stewart"):
        assert runs[name].error < 1e-6 < 1e-3 < runs["two-step"].error
        assert runs[name].residual < 1e-5 < 1e-2 < runs["two-step"].residual
        assert min(runs[name].overlap, runs[name].correlation) > 0.98
    assert runs["iterate"].error == pytest.approx(runs["two-step"].error, abs=2e-6)
    assert runs["bartels-stewart"].peak_bytes > 8 * 380**2


def test_error_and_residual_are_those_of_dense_solutions(sources):
    options = Options.of("paper")
    fold = Fold(sources, deal(sources, 32, 0) == 0, options, get_backend("numpy"), 1)
    problem, starts = fold.attached
    left, right, links = (m.toarray() for m in (problem.sequence, problem.structure, problem.links))
    exact = graphs.solution(left, right, links, 0.6, 0.8, "exact")
    # C is 1.5 and 4, and matched it is 0.75 and 2.
    weights = (0.6, 0.8), (0.75 / 1.75, 2 / 3)
    for run, (alpha, beta) in zip(quick(sources, solvers=["two-step"]).runs, weights, strict=True):
        x = graphs.solution(left, right, links, alpha, beta, "two-step")
        residual = 2 * x + 1.5 * (x - left @ x) + 4 * (x - x @ right) - 2 * links
        assert run.error == pytest.approx(np.abs(starts @ (x - exact)).max(), abs=2e-6)
        assert run.residual == pytest.approx(np.abs(starts @ residual).max(), abs=2e-5)


def test_overlap_and_correlation():
    exact, found = np.array([[9.0, 8, 7, 6, 0, 0]]), np.array([[5.0, 9, 1, 8, 0, 0]])
    expected = 2 / 3, spearmanr(exact[0, :4], found[0, :4]).statistic
    assert measurement.agreement(found, exact, 3, 1e-6) == pytest.approx(expected)
    assert np.isnan(measurement.agreement(found, exact, 3, 10.0)).all()


def test_homologs_are_counted_on_a_sample_or_on_all(sources):
    [sampled], [whole] = (quick(sources, solvers=["exact"], sample=n).homologs for n in (30, None))
    assert (sampled.reports[0].queries, whole.reports[0].queries) == (39, 400)
    methods = whole.reports[0].methods
    difference = methods["two-step"]["auprc"].value - methods["exact"]["auprc"].value
    assert methods["two-step"]["auprc_difference"].value == pytest.approx(difference)


def test_a_solver_that_is_slow_or_does_not_fit_is_skipped(sources, monkeypatch):
    monkeypatch.setattr(measurement, "QUICK_DIRECT", 10)
    assert "Ask for it with --solver" in quick(sources).skipped[0]
    assert not quick(sources, solvers=["bartels-stewart"]).skipped
    monkeypatch.setattr(direct, "MAX_COMPONENT", 10)
    result = quick(sources, solvers=["bartels-stewart", "exact"])
    assert [run.name for run in result.runs] == ["exact"]
    assert "Use the solver exact" in result.skipped[0]


def test_runs_on_each_back_end(sources, backend):
    small = sources.split(np.arange(len(sources)) % 4 > 0)[0]
    result = quick(small, solvers=["exact", "bartels-stewart"], sample=4, backend=backend)
    assert [run.error < 1e-6 for run in result.runs] == [True, True]
