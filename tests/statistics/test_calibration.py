from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.stats import gumbel_r

from gpu_cmsearch import InputError
from gpu_cmsearch.calibration.assess import RAW, assess, paper_schemes
from gpu_cmsearch.calibration.fit import calibrate
from gpu_cmsearch.calibration.relations import LabelRelations, PairRelations
from gpu_cmsearch.calibration.schemes import Fitting, Scheme, Settings
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.io.calibration import read_calibration, write_calibration
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.io.score_matrix import open_scores
from gpu_cmsearch.statistics.roc import roc_n
from tests.support.score_matrices import all_log_evalues, make_database, submatrix

MATRIX, CODES = make_database()
LABELS = LabelRelations(CODES)
NEW = np.arange(0, 180, 7)
OLD = np.setdiff1d(np.arange(180), NEW)
DATABASE, QUERIES = submatrix(MATRIX, OLD, OLD), submatrix(MATRIX, NEW, OLD)
DECOYS = replace(DATABASE, values=np.random.default_rng(5).gumbel(48, 4, (154, 154)))
each_scheme = pytest.mark.parametrize("scheme", paper_schemes(Fitting()), ids=lambda s: s.name)


def groups(ids, fields, codes=CODES):
    return np.array([".".join(codes[name].split(".")[:fields]) for name in ids])


def fitted(settings, matrix=DATABASE, relations=LABELS, decoys=DECOYS, **options):
    decoys = decoys if settings.scheme == Scheme.DECOY else None
    return calibrate(matrix, relations, settings, decoys=decoys, **{"backend": "numpy"} | options)


def by_the_paper(settings, reference, q, a):
    """One pair's ln E from the paper's Methods, with SciPy's fit."""
    s, query, n = DATABASE.values, QUERIES.values[q], DATABASE.subject_lengths
    m, fold = QUERIES.query_lengths[q], groups(DATABASE.subjects, 2)
    apart, apart_q = fold[:, None] != fold, fold != groups(QUERIES.queries, 2)[q]
    as_subject, as_query = s.mean(axis=0, where=apart), s.mean(axis=1, where=apart)
    overall = s.mean(axis=0, where=~np.eye(len(s), dtype=bool))
    apart_c = reference[apart[reference, a]]
    query_set = (query - overall)[reference], m * n[reference]
    query_all = (query - as_subject)[apart_q], m * n[apart_q]
    subject_set = (s[:, a] - as_query)[apart_c], n[a] * n[apart_c]
    subject_all = (s[:, a] - as_query)[apart[:, a]], n[a] * n[apart[:, a]]
    decoy = DECOYS.values[:, a] - DECOYS.values.mean(axis=1), n[a] * n
    qc, qa, sa, w = (
        query[reference].mean(),
        query[apart_q].mean(),
        as_subject[a],
        int(settings.weight),
    )
    parts, mean = {
        "query": ([query_set], sa),
        "subject-calibration": ([subject_set], qc),
        "subject": ([subject_all], qc),
        "mixed-calibration": ([query_set] * w + [subject_set], (qc + sa) / 2),
        "mixed": ([query_set] * w + [subject_all], (qc + sa) / 2),
        "query-all": ([query_all], sa),
        "both-all": ([query_all, subject_all], (qa + sa) / 2),
        "decoy": ([query_set, decoy], (qc + sa) / 2),
    }[settings.scheme]
    sample, areas = np.hstack(parts)
    mu, scale = gumbel_r.fit(sample)
    k = np.exp(mu / scale) / areas.mean()
    return np.log(len(s) * k * m * n[a]) - (query[a] - mean) / scale


@each_scheme
def test_each_scheme_follows_the_paper(scheme):
    settings = replace(scheme, fitting=Fitting.preset("paper"))
    calibration = fitted(settings)
    assert sorted(groups(DATABASE.subjects, 2)[calibration.reference]) == sorted(
        set(groups(CODES, 2))
    )
    found = all_log_evalues(calibration, QUERIES, relations=LABELS)
    for q, a in (0, 0), (0, 1), (9, 100), (25, 153):
        expected = by_the_paper(settings, calibration.reference, q, a)
        assert found[q, a] == pytest.approx(expected, abs=1e-4)


def test_back_ends_agree(backend):
    small = submatrix(MATRIX, np.arange(0, 180, 3), np.arange(0, 180, 3))
    ours, cpu = (fitted(Settings(), small, backend=name) for name in (backend, "numpy"))
    np.testing.assert_allclose(ours.background.fit.lam, cpu.background.fit.lam, rtol=1e-5)


@each_scheme
def test_a_stored_calibration_ignores_order_and_batch(scheme, tmp_path):
    whole = all_log_evalues(fitted(scheme), QUERIES, relations=LABELS)
    rng = np.random.default_rng(0)
    rows, columns, others = (rng.permutation(len(OLD)) for _ in range(3))
    write_calibration(tmp_path / "c.h5", fitted(scheme, submatrix(DATABASE, rows, columns)))
    stored = read_calibration(tmp_path / "c.h5")
    alone = all_log_evalues(stored, submatrix(QUERIES, [3], others), relations=LABELS)
    assert stored.settings == scheme
    np.testing.assert_allclose(alone[0], whole[3, columns], atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("scheme", ["subject", "mixed", "mixed-calibration", "query"])
def test_a_held_out_protein_is_in_no_background_or_mean(scheme):
    held_out = [MATRIX.queries[i] for i in NEW]
    values = MATRIX.values.copy()
    values[NEW] += 100
    values[:, NEW] *= 3
    scrambled = LabelRelations(CODES | dict.fromkeys(held_out, "a.1.1.1"))
    before, after = (
        all_log_evalues(fitted(Settings(scheme), matrix, labels, held_out=held_out), MATRIX)
        for matrix, labels in ((MATRIX, LABELS), (replace(MATRIX, values=values), scrambled))
    )
    np.testing.assert_allclose(after[:, OLD], before[:, OLD], atol=1e-5, equal_nan=False)


def test_only_dissimilar_pairs_enter_a_subjects_background():
    fold = groups(MATRIX.queries, 2)
    changed = replace(MATRIX, values=np.where(fold[:, None] == fold, 1e4, MATRIX.values))
    np.fill_diagonal(changed.values, np.nan)
    before, after = fitted(Settings(), MATRIX), fitted(Settings(), changed)
    assert (before.background.size == 174).all()
    np.testing.assert_array_equal(after.background.fit.mu, before.background.fit.mu)


def test_a_table_of_pairs_does_what_labels_do():
    fold, superfamily = (dict(zip(CODES, groups(CODES, k), strict=True)) for k in (2, 3))
    near = [
        (b, a, Relation.SIMILAR if superfamily[a] == superfamily[b] else Relation.UNKNOWN)
        for a, b in combinations(CODES, 2)
        if fold[a] == fold[b]
    ]
    far = [(a, b, Relation.DISSIMILAR) for a, b in combinations(CODES, 2) if fold[a] != fold[b]]
    expected = fitted(Settings()).background.fit
    for pairs in PairRelations(near + far), PairRelations(near, Relation.DISSIMILAR):
        calibration = fitted(Settings(), relations=pairs)
        np.testing.assert_array_equal(calibration.background.fit.lam, expected.lam)
        picked = [superfamily[calibration.subjects[i]] for i in calibration.reference]
        assert sorted(picked) == sorted(set(superfamily.values()))
    with pytest.raises(InputError, match="--unlisted dissimilar"):
        fitted(Settings(), relations=PairRelations(near))
    with pytest.raises(InputError, match="two relations"):
        PairRelations([("a", "b", Relation.SIMILAR), ("b", "a", Relation.UNKNOWN)])


@pytest.mark.parametrize("scheme", ["subject", "query", "mixed"])
def test_an_unlabelled_subject_is_named_and_gets_no_number(scheme, caplog):
    name = DATABASE.subjects[4]
    calibration = fitted(Settings(scheme), relations=LabelRelations(CODES | {name: ""}))
    assert calibration.unfitted() == {name: "no known non-homolog"}
    assert name in caplog.text
    missing = np.isnan(all_log_evalues(calibration, QUERIES))
    assert (missing == (np.arange(154) == 4)).all()


def test_a_query_that_cannot_be_fitted_is_named(caplog):
    name = QUERIES.queries[2]
    unlabelled = LabelRelations(CODES | {name: ""})
    hits = fitted(Settings("query-all")).hits(QUERIES, relations=unlabelled, backend="numpy")
    assert name in caplog.text
    assert set(QUERIES.queries) - {hits.ids[i] for i in hits.query} == {name}


def test_assessment_agrees_with_one_pooled_list():
    matrix, codes = make_database(folds=60)
    labels = LabelRelations(codes)
    result = assess(matrix, labels, [Settings()], folds=1, backend="numpy").results["subject"]
    log_e = all_log_evalues(fitted(Settings(), matrix, labels), matrix)
    klass, fold, superfamily = (groups(codes, k, codes) for k in (1, 2, 3))
    true = (superfamily[:, None] == superfamily) & ~np.eye(360, dtype=bool)
    false = fold[:, None] != fold
    for roc, per_query, rows in [
        (result.roc50, 50, klass != ""),
        (result.roc1, 1, klass != ""),
        (result.by_class["b"], 50, klass == "b"),
    ]:
        counted = (true | false) & rows[:, None]
        expected = roc_n(-log_e[counted], true[counted], per_query * rows.sum())
        assert (roc.value, roc.error) == (expected.value, expected.error)
    assert result.false_hits_at(1) == (log_e[false] <= 0).sum() / 360


def test_held_out_evalues_are_honest_and_rank_better_than_raw_scores():
    matrix, codes = make_database(folds=150)
    results = assess(matrix, LabelRelations(codes), [Settings()], backend="numpy").results
    assert results["subject"].roc1.value > results[RAW].roc1.value + 0.2
    for evalue in 1, 10:
        assert 0.5 < results["subject"].false_hits_at(evalue) / evalue < 2


def test_recentring_keeps_evalues_honest_when_folds_differ_in_size():
    """Half the database is one fold of high scorers, which the calibration set holds once."""
    rng = np.random.default_rng(0)
    ids = [f"p{i}" for i in range(800)]
    labels = LabelRelations({name: f"a.{max(i, 400)}.1.1" for i, name in enumerate(ids)})
    matrix = ScoreMatrix(rng.gumbel(20.0 * (np.arange(800) < 400), 3, (800, 800)), ids, ids)
    ratios = [
        assess(matrix, labels, [Settings(fitting=Fitting(recentre=recentre))], backend="numpy")
        .results["subject"]
        .false_hits_at(10)
        / 10
        for recentre in (True, False)
    ]
    assert 0.5 < ratios[0] < 2 < ratios[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Settings("best"), "Unknown scheme"),
        (lambda: Settings("subject", 2), "takes no weight"),
        (lambda: Settings("mixed", 0), "positive"),
        (lambda: Fitting(tail=0), "above 0"),
        (lambda: calibrate(DATABASE, LABELS, Settings("decoy")), "shuffled proteins"),
        (lambda: ScoreMatrix(np.ones((2, 2)), ["a", "b"], ["a", "a"]), "the id a 2 times"),
        (lambda: ScoreMatrix(np.ones((2, 3)), ["a", "b"], ["a", "b"]), "as many rows"),
        (lambda: replace(MATRIX, query_lengths=np.zeros(180)), "positive numbers"),
        (lambda: fitted(Settings(), relations=LabelRelations({"x": "a.1.1.1"})), "matrix's ids"),
        (lambda: fitted(Settings(), make_database(folds=8)[0]), "more than 10 folds"),
        (lambda: fitted(Settings(), replace(MATRIX, values=MATRIX.values.clip(70))), "padded"),
        (lambda: fitted(Settings(), replace(MATRIX, values=MATRIX.values * np.nan)), "is nan"),
        (lambda: all_log_evalues(fitted(Settings("both-all")), QUERIES), "queries' labels"),
        (lambda: all_log_evalues(fitted(Settings(), MATRIX), QUERIES), "26 of the 180 subjects"),
        (
            lambda: fitted(
                Settings(fitting=Fitting(length_term=True)), replace(MATRIX, subject_lengths=None)
            ),
            "--lengths",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_default_on_real_scores(shared):
    folder = shared / "data" / "scop40"
    labels = LabelRelations(read_labels(folder / "labels.tsv"))
    with open_scores(folder / "scores4147.h5") as matrix:
        result = assess(matrix, labels, [Settings()], backend="numpy").results["subject"]
    assert result.roc50.value >= 0.65
    for evalue in 1, 10:
        assert 0.5 <= result.false_hits_at(evalue) / evalue <= 2
