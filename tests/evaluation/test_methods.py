from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.evaluation import baselines, walk
from gpu_cmsearch.evaluation.fold import Fold, propagated, ranked, structure_only
from gpu_cmsearch.evaluation.validation import deal
from gpu_cmsearch.runtime.backends import get_backend
from tests.support import graphs

METHODS = {"raw": propagated, "ranked": ranked, "direct": baselines.direct}
METHODS |= {name: next(iter(grid.values())) for name, grid in baselines.grids().items()}


def first_fold(sources, preset="paper", **changes):
    held = deal(sources, 8, 0) == 0
    return Fold(sources, held, Options.of(preset, **changes), get_backend("numpy"), 1000)


def dense(listing, fold):
    scores = np.zeros((len(fold.held), len(fold.rest)))
    scores[listing.query, listing.target] = listing.score
    return scores


def scrambled(sources, held):
    """Give the held-out proteins other proteins' labels, and random structure hits."""
    rng, [table] = np.random.default_rng(0), sources.structure_pairs
    kept = table.select(~np.isin(table.query, held) & ~np.isin(table.target, held))
    ours, theirs = rng.choice(held, 900), rng.integers(len(sources), size=900)
    query, target = np.r_[kept.query, ours, theirs], np.r_[kept.target, theirs, ours]
    values = np.r_[kept.value, rng.uniform(0.3, 1, 1800)]
    pairs = Pairs.of(Hits.from_codes(Kind.TMSCORE, sources.ids, query, target, values))
    labels = np.array(sources.labels)
    labels[held] = rng.choice(labels, len(held))
    return replace(sources, structure_pairs=(pairs,), labels=labels.tolist())


@pytest.mark.parametrize("preset", ["paper", "sensitive"])
@pytest.mark.parametrize("name", METHODS)
def test_held_out_structures_and_labels_change_no_score(sources, name, preset):
    fold = first_fold(sources, preset)
    before = METHODS[name](fold)
    after = METHODS[name](first_fold(scrambled(sources, fold.held), preset))
    assert len(before.score) > len(fold.held)
    np.testing.assert_equal(vars(after), vars(before))


@pytest.mark.parametrize("name", ["raw", "ranked"])
def test_the_same_scramble_of_other_proteins_does_change_scores(sources, name):
    fold = first_fold(sources, "sensitive")
    other = first_fold(scrambled(sources, fold.kept[:50]), "sensitive")
    assert not np.allclose(dense(METHODS[name](fold), fold), dense(METHODS[name](other), other))


def test_raw_scores_solve_eq_16_with_the_queries_in_the_sequence_network(sources):
    fold = first_fold(sources)
    problem, starts = fold.attached
    matrices = (matrix.toarray() for matrix in (problem.sequence, problem.structure, problem.links))
    expected = starts @ graphs.solution(*matrices, 0.5, 0.9, "two-step")
    np.testing.assert_allclose(dense(propagated(fold), fold), expected, atol=3e-6)


def test_each_network_alone_ignores_the_other(sources):
    fold = first_fold(sources, joint=False)
    no_structure = first_fold(replace(sources, structure_pairs=()), joint=False)
    alone = dense(propagated(fold, beta=0.0), fold)
    np.testing.assert_allclose(alone, dense(propagated(no_structure, beta=0.0), fold), atol=3e-6)
    starts, spread = fold.attached[1], graphs.normalised(fold.networks.delta)
    expected = 0.5 * 0.5 * 0.3 * starts @ np.linalg.inv(np.eye(len(spread)) - 0.7 * spread)
    np.testing.assert_allclose(dense(structure_only(fold, 0.7), fold), expected, atol=3e-6)


def test_the_best_hit_comes_first_and_then_its_neighbours_by_tm_score(sources):
    fold = first_fold(sources)
    [hits], found = fold.queries.pairs, baselines.best_hit_and_neighbours(fold)
    assert set(found.query) == set(hits.query)
    for query in set(hits.query):
        own = hits.select(hits.query == query)
        best = own.target[own.value.argmin()]
        closeness = fold.tm_scores[[best]].toarray()[0]
        expected = np.argsort(-closeness, kind="stable")[: np.count_nonzero(closeness)]
        assert found.target[found.query == query].tolist() == [best, *expected]


def test_the_random_walk_is_the_limit_of_its_steps(sources, monkeypatch):
    monkeypatch.setattr(walk, "_ENTRIES_AT_ONCE", 7 * len(sources))
    fold = first_fold(sources)
    graph, edges = (
        fold.tm_scores.toarray(),
        fold.networks.edges(fold.queries).toarray(),
    )
    graph[graph <= 0.4] = 0
    step, start = (w / np.maximum(w.sum(axis=1, keepdims=True), 1e-300) for w in (graph, edges))
    visits = start
    for _ in range(80):
        visits = 0.2 * start + 0.8 * visits @ step
    np.testing.assert_allclose(dense(walk.random_walk(fold, 0.8), fold), visits, atol=1e-5)


def test_enrichment_is_the_z_score_among_all_sets_of_that_size():
    scores = np.array([[0.5, 0.1, 0.2, 0.0, 0.0]])
    means = [(scores[0, i] + scores[0, j]) / 2 for i in range(5) for j in range(i)]
    pair, single = (0.3 - np.mean(means)) / np.std(means), (0.2 - scores.mean()) / scores.std()
    found = walk.enrichment(scores, np.array([0, 0, 1, 2, 2]))
    assert found[0].tolist() == pytest.approx([pair, pair, single, -np.inf, -np.inf])


def test_clusters_do_not_chain():
    weights = np.diag([0.9, 0.9, 0.9, 0.9, 0.5], 1)
    assert walk.clusters(csr_array(weights + weights.T), 0.6).tolist() == [0, 0, 0, 1, 1, 2]
