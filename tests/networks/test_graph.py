import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_cmsearch as cm
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.networks.graph import neighbour_graph
from gpu_cmsearch.runtime.sparse import from_entries
from tests.support.databases import evalues, tm_scores


@given(
    entries=st.lists(
        st.tuples(st.integers(0, 11), st.integers(0, 11), st.integers(-1, 9)), max_size=90
    ),
    k=st.integers(0, 4),
    threshold=st.integers(1, 10),
)
def test_neighbour_graph_is_equation_3(entries, k, threshold):
    entries = [(i, j, w) for i, j, w in entries if i != j]
    similarity = np.zeros((12, 12))
    for i, j, weight in entries:
        similarity[i, j] = similarity[j, i] = max(similarity[i, j], weight)
    near = np.zeros((12, 12), bool)
    for i in range(12):
        near[i, sorted(range(12), key=lambda j: (-similarity[i, j], j))[:k]] = True
    expected = similarity * (near | near.T | (similarity >= threshold))

    i, j, weights = np.array(entries, int).reshape(-1, 3).T
    graph = neighbour_graph(from_entries(i, j, weights.astype(float), (12, 12)), k, threshold)
    assert np.array_equal(graph.toarray(), expected)


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("evalue", [0, 0.5, 0.25, 0.4, 3], [0.75, 0.6, 0]),
        ("prob", [1, 0.5, 0.25, 0.4, 0.1], [0.5, 0.4, 0.1]),
        ("score", [200, 50, 20, 40, 80], [0.25, 0.2, 1]),
    ],
)
def test_the_papers_weights(tmp_path, kind, values, expected):
    pairs = ["aa", "ab", "ba", "ac", "bc"]
    hits = Hits.from_rows(kind, [(*pair, v) for pair, v in zip(pairs, values, strict=True)])
    structures = tm_scores([("a", "b", 0.7), ("c", "c", 1), ("b", "a", 0.5)])
    db = cm.Database.build(
        tmp_path / "db", sequence_hits=hits, structure_hits=structures, preset="paper"
    )
    ab, ac, bc = expected
    assert db.index.networks.gamma.toarray().tolist() == [[0, ab, ac], [ab, 0, bc], [ac, bc, 0]]
    assert db.index.networks.delta.toarray().tolist() == [[0, 0.7, 0], [0.7, 0, 0], [0, 0, 0]]


def test_default_weights_keep_rising_with_significance(tmp_path):
    strengths = [5, 0.1, 1e-3, 1e-10, 1e-100, 0]
    hits = evalues([("a", f"b{i}", evalue) for i, evalue in enumerate(strengths)])
    db = cm.Database.build(
        tmp_path / "db", sequence_hits=hits, structure_hits=tm_scores([("a", "b0", 0.5)])
    )
    weights = db.index.networks.gamma.toarray()[0, 1:]
    assert np.isfinite(weights).all()
    assert (np.diff(weights, prepend=0) > 0).all()
