import numpy as np
import pytest
from scipy.sparse import csr_array

import gpu_cmsearch as cm
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.search.candidates import Finder
from gpu_cmsearch.search.regions import cut
from gpu_cmsearch.search.via import Tracer
from tests.support import graphs
from tests.support.databases import evalues, hits_only, tm_scores


def dense_graph(ids, rows, weight, k, threshold):
    """Eq. 3, written out."""
    similar = np.zeros((len(ids), len(ids)))
    for a, b, value in rows:
        i, j = ids.index(a), ids.index(b)
        similar[i, j] = similar[j, i] = max(similar[i, j], weight(value) * (i != j))
    near = np.zeros(similar.shape, bool)
    np.put_along_axis(near, np.argsort(-similar, kind="stable")[:, :k], True, 1)
    return similar * (near | near.T | (similar >= threshold))


def assert_scores(found, queries, targets, expected):
    cells = [
        [order.index(x) for x in found[end].to_pylist()]
        for end, order in (("query", queries), ("target", targets))
    ]
    np.testing.assert_allclose(found["score"], expected[*cells], rtol=0, atol=2e-6)
    expected[*cells] = 0
    last = found.to_pandas().groupby("query").score.min()
    assert (expected[[queries.index(q) for q in last.index]].max(axis=1) <= last + 2e-6).all()


@pytest.mark.parametrize("solver", ["two-step", "exact"])
def test_a_joint_search_is_the_papers_method(world, tmp_path, backend, solver):
    db = cm.Database.build(
        tmp_path / "db", **world.inputs(), preset="paper", solver=solver, backend="numpy"
    )
    asked = [
        row for row in world.asked + world.among if row[0] < "sim512" and not row[1] >= "sim512"
    ]
    found = hits_only(db.search(evalues(asked), top=20, max_evalue=np.inf, backend=backend))
    ids = world.ids[:512]
    gamma = dense_graph(ids, world.sequence + asked, lambda e: 1 - e, 10, 0.9)
    delta = dense_graph(ids[:500], world.structure, float, 10, 0.6)
    operators = (graphs.normalised(csr_array(graph)) for graph in (gamma, delta))
    assert_scores(found, ids, ids, graphs.solution(*operators, np.eye(512, 500), 0.5, 0.9, solver))


def test_a_lone_query_starts_from_its_normalised_edges(world, tmp_path):
    db = cm.Database.build(tmp_path / "db", **world.inputs(), preset="paper", joint=False)
    ids, edges = world.ids[:500], {"sim003": 0.2, "sim140": 1e-9}
    found = db.search(evalues([("q", *edge) for edge in edges.items()]), max_evalue=np.inf)
    gamma = dense_graph(ids, world.sequence, lambda e: 1 - e, 10, 0.9)
    delta = dense_graph(ids, world.structure, float, 10, 0.6)
    w = np.array([1 - edges.get(name, 1) for name in ids])
    start = w / np.sqrt(w.sum() * (gamma.sum(axis=1) + w).clip(1e-9))
    operators = (graphs.normalised(csr_array(graph)) for graph in (gamma, delta))
    rows = graphs.solution(*operators, np.eye(500), 0.5, 0.9, "two-step")
    assert_scores(found, ["q"], ids, 0.5 * start[None] @ rows)


def test_one_score_gives_rank_and_evalue(db, world):
    table = hits_only(db.search(evalues(world.asked), top=30)).to_pandas()
    assert list(table)[:7] == ["query", "target", "rank", "score", "evalue", "direct_evalue", "via"]
    ordered = table.sort_values(["query", "score", "target"], ascending=[True, False, True])
    assert ordered.index.tolist() == table.index.tolist()
    assert (table["rank"] == table.groupby("query").cumcount() + 1).all()
    assert table["rank"].max() == 30
    np.testing.assert_allclose(np.log10(table.evalue), -table.score, rtol=1e-6)
    strict = hits_only(db.search(evalues(world.asked), top=30, max_evalue=0.5)).to_pandas()
    assert strict.equals(table[table.evalue <= 0.5].reset_index(drop=True))
    direct = {row[:2]: row[2] for row in world.asked}
    expected = [direct.get(pair, np.nan) for pair in zip(table["query"], table.target, strict=True)]
    np.testing.assert_allclose(table.direct_evalue, expected, rtol=1e-12)
    assert all((q, v) in direct for q, v in table.dropna(subset="via")[["query", "via"]].values)
    assert table[table.direct_evalue.isna()].via.notna().all()


def test_hits_do_not_depend_on_the_batch_the_threads_or_the_row_order(
    db, world, backend, monkeypatch
):
    asked = [row for row in world.asked if row[0] < "sim540"]
    together = db.search(evalues(asked), backend=backend).to_pandas()
    monkeypatch.setattr("gpu_cmsearch.runtime.threads.thread_count", lambda: 3)
    monkeypatch.setattr(Backend, "block_cells", property(lambda _: 1000, lambda *_: None), False)
    for names in ({asked[0][0]}, {row[0] for row in asked[::4]}):
        part = db.search(evalues([row for row in asked[::-1] if row[0] in names]), backend=backend)
        assert (
            part.to_pandas().values.astype(str).tolist()
            == together[together["query"].isin(names)].values.astype(str).tolist()
        )


def test_the_back_ends_agree(db, world, cupy):
    queries = evalues(world.asked[:60])
    cpu, gpu = (
        hits_only(db.search(queries, backend=name, max_evalue=2)).sort_by(
            [("query", "ascending"), ("target", "ascending")]
        )
        for name in ("numpy", "cupy")
    )
    assert cpu["target"] == gpu["target"]
    np.testing.assert_allclose(cpu["score"], gpu["score"], atol=0.01)


def test_a_query_with_no_hit_has_one_row_of_rank_0(db):
    table = db.search(
        evalues([("lost", "lost", 0), ("next", "sim001", 1e-30), ("zero", "zero", 0)]), top=1
    )
    rows = [(row["query"], row["target"], row["rank"]) for row in table.to_pylist()]
    assert rows == [("lost", None, 0), ("next", "sim001", 1), ("zero", None, 0)]


def test_a_query_in_the_database_finds_itself_and_then_its_fold(db, world):
    table = hits_only(db.search(evalues(world.sequence), top=3)).to_pandas()
    first = table[table["rank"] == 1]
    assert (first["query"] == first.target).mean() > 0.98  # A mate can have a better E-value.
    assert (
        world.same_fold(hits_only(db.search(evalues(world.sequence), max_evalue=0.1))).mean() > 0.98
    )


def test_equal_scores_are_listed_by_target(tmp_path):
    names = ["NA", "1e10", "007", "b", "=1+1"]
    star = tm_scores([("hub", name, 0.8) for name in names])
    db = cm.Database.build(tmp_path / "db", structure_hits=star)
    assert db.search(evalues([("q", "hub", 1e-20)]))["target"].to_pylist() == [
        "hub",
        *sorted(names),
    ]


def test_another_solver_is_calibrated_afresh(db, world, tmp_path):
    queries = evalues(world.asked)
    for settings in ({"solver": "two-step"}, {"joint": True}):
        built = cm.Database.build(tmp_path / "db", **world.inputs(), **settings)
        assert db.search(queries, **settings) == built.search(queries)


@pytest.mark.parametrize(
    ("queries", "settings", "cause"),
    [
        (evalues([("q", "nobody", 1e-9)]), {}, "No hit matches the database.*nobody"),
        (evalues([("q", "sim001", -1)]), {}, "-1.0 is no evalue"),
        (evalues([("q\tr", "sim001", 1)]), {}, "unprintable"),
        (
            cm.Hits.from_rows("score", [("q", "sim001", 50)]),
            {},
            "scale this database does not know",
        ),
        ({"q": "MKV"}, {}, "holds no sequences"),
        (evalues([]), {"top": 0}, "top must be"),
        (evalues([]), {"max_evalue": np.nan}, "max_evalue must be"),
    ],
)
def test_errors_name_the_cause(db, queries, settings, cause):
    with pytest.raises(cm.InputError, match=cause):
        db.search(queries, **settings)


def test_a_query_is_not_taken_for_a_protein_of_like_name(tmp_path):
    db = cm.Database.build(
        tmp_path / "db", structure_hits=tm_scores([("1abc", "1abc", 1), ("2xyz", "2xyz", 1)])
    )
    found = db.search(evalues([("1abc_B", "1abc_B", 0), ("1abc_B", "2xyz", 1e-9)]))
    assert found["target"].to_pylist() == ["2xyz"]


def test_via_is_the_same_on_a_device(db, world, cupy):
    networks = db.index.networks
    [found] = Finder(networks, db.options, get_backend("numpy")).find(
        cut(db.read_queries(evalues(world.asked[:200])), networks)
    )
    cpu, gpu = (
        to_host(Tracer(networks, db.options, xp).trace(to_device(found, xp))) for xp in (np, cupy)
    )
    assert len(np.unique(cpu)) > len(cpu)
    np.testing.assert_array_equal(gpu[found.columns >= 0], cpu[found.columns >= 0])
