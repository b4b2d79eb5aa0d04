import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.evaluation import metrics, summary
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.evaluation.metrics import CUTOFFS, score_listing
from gpu_cmsearch.evaluation.truth import LabelTruth, TmTruth
from gpu_cmsearch.statistics.roc import roc_n

# Protein 0 is the query.
SCOP = ["a.1.1.1"] * 3 + ["a.1.1.2"] * 2 + ["a.1.2.1"] * 2 + ["b.1.1.1"] * 2 + ["", "a.1"]


def judge(scores, similar):
    """Judge dense scores of queries against as many other proteins; a zero is not listed."""
    queries, targets = scores.shape
    matrix = np.zeros((queries + targets,) * 2, bool)
    matrix[:queries, queries:] = similar
    listing = Listing.of_matrix(csr_array(scores), targets).to_proteins(
        queries + np.arange(targets)
    )
    truth = TmTruth("tm", np.ones(len(matrix), bool), csr_array(matrix))
    numbers = np.arange(len(matrix))
    return score_listing(
        listing, truth, numbers[:queries], numbers[queries:], np.ones(queries, bool)
    )


def judge_labels(codes, hits, evalues=None):
    targets, scores = map(np.array, zip(*hits, strict=True))
    listing = Listing(np.zeros(len(hits), int), targets, scores, evalues)
    truth, others = LabelTruth(Labels.from_codes(codes)), np.arange(1, len(codes))
    scored = score_listing(listing, truth, np.array([0]), others, np.array([True]))
    return {name: values[0] for name, values in scored.values.items()}


def random_case(seed, queries, targets, distinct):
    rng = np.random.default_rng(seed)
    similar = rng.random((queries, targets)) < 0.2
    similar[:, 0] = True
    return rng.integers(1, distinct + 1, similar.shape) + similar * (distinct // 3) * 1.0, similar


@given(seed=st.integers(0, 1000), distinct=st.sampled_from([1, 3, 20, 10**9]))
def test_average_precision_is_scikit_learns_ties_included(seed, distinct):
    learn = pytest.importorskip("sklearn.metrics")
    scores, similar = random_case(seed, 4, 120, distinct)
    expected = [learn.average_precision_score(*row) for row in zip(similar, scores, strict=True)]
    np.testing.assert_allclose(judge(scores, similar).values["auprc"], expected)


@given(seed=st.integers(0, 1000), distinct=st.sampled_from([1, 3, 10**9]))
def test_precision_and_recall_are_scikit_learns_with_ties_against_the_method(seed, distinct):
    learn = pytest.importorskip("sklearn.metrics")
    scores, similar = random_case(seed, 1, 120, distinct)
    values, place = judge(scores, similar).values, np.lexsort((similar[0], -scores[0])).argsort()
    for k in CUTOFFS:
        expected = learn.precision_recall_fscore_support(similar[0], place < k, average="binary")
        assert (values[f"precision@{k}"][0], values[f"recall@{k}"][0]) == pytest.approx(
            expected[:2]
        )


def test_a_query_with_no_hit_scores_nothing_and_one_with_no_homolog_is_left_out():
    scores = np.array([[3.0, 2, 1, 0], [0, 0, 0, 0], [1, 2, 3, 4]])
    similar = np.array([[1, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]], bool)
    report = summary.summarise("tm", "all", {"ours": [judge(scores, similar)]}, seed=0)
    found = {name: estimate.value for name, estimate in report.methods["ours"].items()}
    assert (report.queries, report.with_homolog) == (3, 2)
    assert found["auprc"] == pytest.approx((1 + 2 / 3) / 3 / 2)
    assert found["precision@10"] == pytest.approx(2 / 10 / 2)
    assert found["recall@3"] == pytest.approx(2 / 3 / 2)
    assert found["top_hit"] == 0.5
    assert found["roc1"] == pytest.approx((1 + 2) / (2 * 4))


def test_sensitivity_ends_at_the_first_other_fold_and_a_tie_with_it_is_lost():
    hits = [(9, 9.0), (5, 8.0), (1, 7.0), (10, 6.0), (2, 5.0), (3, 4.0), (7, 4.0), (4, 3.0)]
    found = judge_labels(SCOP, hits, evalues=np.array([0, 0, 0, 0, 0, 0.5, 0.5, 2]))
    assert (found["family"], found["superfamily"], found["fold"]) == (1, 0, 0.5)
    # Unlabelled proteins and fold mates are passed over.
    assert (found["top_hit"], found["precision@1"]) == (1, 1)
    assert found["auprc"] == pytest.approx((1 + 1 + 3 / 4 + 4 / 5) / 4)
    assert (found["false@E=0.1"], found["false@E=1"]) == (0, 1)
    assert judge_labels(SCOP, [(1, 2.0), (7, 2.0)])["top_hit"] == 0


def test_sensitivity_needs_every_level_that_the_classification_has():
    assert np.isnan(judge_labels(SCOP[:5], [(1, 1.0)])["family"])
    cath = ["1.10.8.10", "1.10.8.10", "1.10.8.10", "1.10.8.20", "1.10.9.10"]
    found = judge_labels(cath, [(1, 3.0), (3, 2.0), (4, 1.0)])
    assert (found["superfamily"], found["fold"], "family" in found) == (0.5, 1, False)


def test_totals_count_the_relations():
    truth = LabelTruth(Labels.from_codes([*SCOP, "a.1.1"]))
    everyone = np.arange(len(truth.known))
    for query in everyone[truth.known]:
        others = everyone[everyone != query]
        relations = truth.relations(np.full(len(others), query), others)
        counts = np.bincount(relations, minlength=len(Relation))
        assert truth.totals(np.array([query]), others)[0, 2:].tolist() == counts[2:].tolist()


def test_intervals_are_those_of_resampling_the_queries():
    scores, similar = random_case(0, 30, 90, 40)
    folds = [judge(scores[part], similar[part]) for part in (slice(12), slice(12, None))]
    found = summary.summarise("tm", "all", {"ours": folds}, seed=5).methods["ours"]
    draws = [np.repeat(np.arange(30), times) for times in summary._resample(30, 5).T]
    each = judge(scores, similar).values["auprc"]
    for name, figure in {
        "auprc": lambda drawn: each[drawn].mean(),
        "roc1": lambda drawn: roc_n(scores[drawn], similar[drawn], 30).value,
        "roc50": lambda drawn: roc_n(scores[drawn], similar[drawn], 1500).value,
    }.items():
        expected = figure(np.arange(30)), *np.quantile([figure(d) for d in draws], [0.025, 0.975])
        assert (found[name].value, found[name].low, found[name].high) == pytest.approx(
            expected, 1e-5
        )


def test_cutting_each_folds_pooled_list_leaves_roc50_as_it_was(monkeypatch):
    monkeypatch.setattr(metrics, "_FALSE_KEPT", 0)
    scores, similar = random_case(1, 20, 600, 10**6)
    folds = [judge(scores[part], similar[part]) for part in (slice(10), slice(10, None))]
    assert all(np.isfinite(fold.cut) for fold in folds)
    found = summary.summarise("tm", "all", {"ours": folds}, seed=0).methods["ours"]["roc50"]
    assert found.value == roc_n(scores, similar, 1000).value


def test_a_protein_with_several_columns_keeps_its_best():
    listing = Listing.of_matrix(csr_array([[1.0, 3, 2], [0, 0, 5]]), 3)
    found = listing.to_proteins(np.array([4, 4, 7]))
    assert list(zip(found.query, found.target, found.score, strict=True)) == [
        (0, 4, 3),
        (0, 7, 2),
        (1, 7, 5),
    ]


@given(seed=st.integers(0, 1000), distinct=st.sampled_from([2, 30, 10**9]))
def test_named_is_the_most_that_any_cut_with_so_few_false_best_hits_gives(seed, distinct):
    rng = np.random.default_rng(seed)
    similar = rng.random((150, 4)) < 0.5
    scores = rng.integers(distinct + 1, size=similar.shape) + similar * (distinct * 0.5)
    scores[:5] = 0
    best = scores.max(axis=1)
    right = (best > 0) & ~((scores == best[:, None]) & ~similar).any(axis=1)
    found = summary.summarise("", "", {"m": [judge(scores, similar)]}, 0).methods["m"]
    for share in metrics.WRONG_SHARES:
        accepted = (right[best >= cut] for cut in best[best > 0])
        most = max((a.sum() for a in accepted if (~a).sum() <= share * len(a)), default=0)
        assert found[f"named@{share}"].value == pytest.approx(most / similar.any(axis=1).sum())
