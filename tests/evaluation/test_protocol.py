import pickle
from dataclasses import replace

import numpy as np
import pytest

from gpu_cmsearch import InputError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.evaluation import evaluate, fold
from gpu_cmsearch.evaluation.baselines import direct
from gpu_cmsearch.evaluation.truth import label_truth
from gpu_cmsearch.evaluation.validation import Plan, View, deal, tune
from gpu_cmsearch.runtime.progress import silent

PAPER = Options.of("paper")


def quick(sources, options=PAPER, **settings):
    return evaluate(sources, options, **{"raw": True, "folds": 4, "backend": "numpy", **settings})


def test_the_direct_search_is_scored_as_a_plain_loop_would(sources, universe):
    parts, hits, codes = deal(sources, 4, 0), universe.sequence_hits, universe.labels
    group = [[code.split(".")[:size] for code in codes] for size in (2, 3)]
    precisions = []
    for query in range(len(codes)):
        present = parts != parts[query]
        mates = [t for t in np.flatnonzero(present) if group[1][t] == group[1][query]]
        own = hits.select((hits.query == query) & present[hits.target])
        ranked = own.target[np.argsort(own.value)]
        true = np.array(
            [t in mates for t in ranked if t in mates or group[0][t] != group[0][query]]
        )
        if mates:
            precisions.append(
                (true * true.cumsum() / np.arange(1, len(true) + 1)).sum() / len(mates)
            )
    report = quick(sources).reports[1]
    assert (report.truth, report.with_homolog) == ("labels", len(precisions))
    assert report.methods["direct search"]["auprc"].value == pytest.approx(np.mean(precisions))
    assert report.methods["direct search"]["auprc_difference"].high < 0


def test_results_follow_the_seed_and_not_the_mapper(sources):
    def elsewhere(work, items):
        return map(pickle.loads(pickle.dumps(work)), items)

    result = quick(sources, baselines=True, folds=2)
    assert len(result.reports[0].methods) == 8
    assert quick(sources, baselines=True, folds=2, mapper=elsewhere) == result
    assert quick(sources, seed=1).reports != quick(sources).reports


def test_back_ends_agree(sources, backend):
    small = sources.split(np.arange(len(sources)) % 4 > 0)[0]
    found, expected = (
        quick(small, folds=2, top=20, backend=name).reports[0].methods["CMsearch raw"]["auprc"]
        for name in (backend, "numpy")
    )
    assert found.value == pytest.approx(expected.value, abs=0.01)  # Rounding may break ties.


def test_subsets_add_up_to_the_whole(sources):
    subsets = {"a": sources.ids[:150], "b": [*sources.ids[150:], "stranger"]}
    whole, *parts = quick(sources, subsets=subsets, tm_thresholds=[]).reports
    sums = [r.with_homolog * r.methods["CMsearch raw"]["auprc"].value for r in (whole, *parts)]
    assert [report.queries for report in parts] == [150, 250]
    assert sums[0] == pytest.approx(sums[1] + sums[2])


def test_another_tools_table_is_scored_like_the_direct_search(sources, universe):
    tables = {"same": [universe.sequence_hits]}
    tm = universe.structure_hits
    both = np.r_[tm.query, tm.target], np.r_[tm.target, tm.query], np.r_[tm.value, tm.value]
    tables["oracle"] = [Hits.from_codes(Kind.SCORE, tm.ids, *both)]
    methods = quick(sources, tables=tables).reports[0].methods
    assert methods["same"] == methods["direct search"]
    assert methods["oracle"]["auprc"].value == pytest.approx(1)


def test_given_labels_never_reach_the_fit(sources, universe, monkeypatch):
    seen, derive = [], fold.derive
    monkeypatch.setattr(fold, "derive", lambda s, *rest: seen.append(s) or derive(s, *rest))
    unlabelled = replace(sources, labels=[""] * len(sources))
    labels = dict(zip(universe.ids, universe.labels, strict=True))
    report = quick(unlabelled, Options.of(), raw=False, folds=2, labels=labels).reports[1]
    assert [(len(rest), any(rest.labels)) for rest in seen] == [(200, False)] * 2
    assert report.methods["CMsearch"]["auprc"].low > report.methods["direct search"]["auprc"].high


def test_whole_folds_leave_only_false_hits(sources):
    groups = Labels.from_codes(sources.labels).fold
    parts = deal(sources, 4, 0, groups)
    assert len(set(zip(groups, parts, strict=True))) == len(set(groups))
    report = quick(sources, Options.of(), raw=False, folds=2, whole_folds=True).reports[1]
    found = report.methods["CMsearch"]
    assert (report.queries, report.with_homolog) == (400, 0)
    assert np.isnan(found["auprc"].value)
    assert found["false@E=0.01"].value < found["false@E=10"].value


def test_each_fold_gets_the_setting_that_did_best_on_others(sources):
    parts, truth = deal(sources, 4, 0), label_truth(sources, None)

    def good_on(parity):
        def method(fold):
            hits = direct(fold)
            return hits.select(np.full(len(hits.score), parts[fold.held[0]] % 2 == parity))

        return method

    plan = Plan(sources, PAPER, "numpy", 100, parts, [View(truth, "all", truth.known)], {})
    chosen = tune(plan, {"method": {"even": good_on(0), "odd": good_on(1)}}, map, silent)
    assert chosen == {"method": ("odd", "even")}


def test_a_database_with_no_hits_scores_nothing(sources):
    result = quick(replace(sources, sequence_pairs=()), baselines=True, folds=2)
    assert {found["auprc"].value for found in result.reports[0].methods.values()} == {0}


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        ({"structure_pairs": (), "labels": [""] * 400}, {}, "no TM-scores or labels"),
        ({"structure_pairs": ()}, {"tm_thresholds": [0.5]}, "no TM-scores to judge"),
        ({"has_sequence": np.arange(400) < 1}, {}, "at least two proteins"),
        ({}, {"tm_thresholds": [60]}, "between 0 and 1"),
        ({}, {"folds": 1}, "at least 2 folds"),
        ({}, {"top": 0}, "top must be"),
        ({}, {"whole_folds": True}, "not --raw"),
        ({}, {"labels": {"x": "a.1.1.1"}}, "No id in the labels"),
        ({}, {"subsets": {"list": []}}, "No id in list"),
    ],
)
def test_errors_name_the_cause(sources, change, settings, cause):
    with pytest.raises(InputError, match=cause):
        quick(replace(sources, **change), **settings)
