"""Rankings and E-values from tables that are cut, padded, linked or weighted as users have them."""

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.networks.weights import score_scale
from tests.support.databases import evalues, hits_only, tm_scores

JUNK = 200


@pytest.fixture
def build(world, tmp_path):
    def build(name="db", **changes):
        return cm.Database.build(tmp_path / name, backend="numpy", **world.inputs() | changes)

    return build


def search(db, queries, **settings):
    return hits_only(db.search(queries, backend="numpy", **settings))


def chance_hits(ids):
    """Queries with no homolog: each has E random hits at E-value E."""
    rng = np.random.default_rng(1)
    return evalues(
        (f"junk{i}", str(target), evalue)
        for i in range(JUNK)
        for target, evalue in zip(
            rng.choice(ids, 10, replace=False), rng.exponential(size=10).cumsum(), strict=True
        )
    )


@pytest.mark.parametrize(
    ("preset", "cut"), [("sensitive", 1e-3), ("sensitive", 0), ("paper", 1e-3)]
)
def test_a_table_cut_at_a_strict_threshold_keeps_evalues_honest(world, build, preset, cut):
    strict = [row for row in world.sequence if row[2] <= cut or row[0] == row[1]]
    db = build(sequence_hits=evalues(strict), preset=preset)
    found = search(db, chance_hits(db.ids), top=len(db))["evalue"].to_numpy()
    for level in (1, 10):
        assert (found <= level).sum() / JUNK <= 3 * level


def test_raw_scores_get_the_same_scale_through_links_to_other_ids(world, build):
    scores = Hits.from_rows("score", [(q, t, 20 - np.log(e)) for q, t, e in world.sequence])
    plain = build("plain", sequence_hits=scores)
    linked = build(
        sequence_hits=scores,
        structure_hits=tm_scores((f"x{q}", f"x{t}", value) for q, t, value in world.structure),
        links=[(name, f"x{name}", 1.0) for name in plain.ids],
    )
    assert linked.index.networks.weighting == plain.index.networks.weighting


@pytest.mark.parametrize("lowest_hit", [1, 30])
def test_the_score_that_pads_a_table_is_no_hit(lowest_hit):
    scores = np.append(np.zeros(900), lowest_hit + np.arange(100.0))
    zero, unit = score_scale(scores, scores == 0, queries=30)
    assert zero >= 0
    assert (scores[-1] - zero) / unit > 10


@pytest.mark.parametrize("weight", [0.01, 1e40])
def test_neither_other_ids_nor_the_unit_of_link_weights_change_evalues(world, db, build, weight):
    scaled = build(
        structure_hits=tm_scores((f"x{q}", f"x{t}", value) for q, t, value in world.structure),
        links=[(name, f"x{name}", weight) for name in db.ids],
    )
    ours, theirs = (search(d, evalues(world.asked))["evalue"].to_numpy() for d in (scaled, db))
    assert ours == pytest.approx(theirs, rel=0.05)  # The two are solved by different series.


def test_a_faint_link_does_not_inherit_a_direct_hit(db, build):
    faint, own = db.ids[0], db.ids[-1]
    linked = build(links=[(own, own, 1.0), (own, faint, 0.01)])
    found = search(linked, evalues([("q", own, 1e-50)]), max_evalue=np.inf).to_pylist()
    assert [row["target"] for row in found if row["evalue"] < 1e-6] == [own]


def test_a_long_list_holds_every_strong_direct_hit(build):
    """The weakest 50 of 250 direct hits have lower propagated scores than 100 inferred ones."""
    direct, group = [f"d{i:03}" for i in range(250)], [f"g{i:03}" for i in range(100)]
    structure = [(name, name, 1.0) for name in direct]
    structure += [(a, b, 0.9) for a in direct[:100] for b in group]
    db = build(
        sequence_hits=evalues((name, name, 0.0) for name in direct + group),
        structure_hits=tm_scores(structure),
    )
    asked = [("q", name, 1e-200 if i < 200 else 1e-7) for i, name in enumerate(direct)]
    assert sorted(search(db, evalues(asked), top=250)["target"].to_pylist()) == direct


def test_a_hit_reached_only_through_another_query_names_no_protein_as_via(db):
    asked = evalues([("near", db.ids[0], 1e-30), ("far", "near", 1e-30)])
    found = search(db, asked, joint=True).to_pylist()
    assert {row["via"] for row in found if row["query"] == "far"} == {None}


def test_a_target_that_is_taken_for_another_id_is_reported(db, caplog):
    with caplog.at_level("INFO"):
        search(db, evalues([("q", f"{db.ids[0]}_B", 1e-30)]))
    assert f"{db.ids[0]}_B is {db.ids[0]}" in caplog.text
