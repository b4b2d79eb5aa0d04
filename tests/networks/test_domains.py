from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.hits import Hits
from tests.support.proteins import random_sequence

FAMILIES = {name: [f"{name}{i}" for i in range(8)] for name in "abc"}
PLACES = {"a": (1, 100), "b": (104, 220), "c": (221, 300)}


def table(kind, rows, ranged=True):
    hits = Hits.from_rows(kind, [row[:3] for row in rows])
    return replace(hits, ranges=np.array([row[3] for row in rows], np.int32)) if ranged else hits


def build(path, fused, ranged):
    def rows(value):
        within = [
            (*pair, value, (1, 100, 1, 100))
            for f in FAMILIES.values()
            for pair in combinations(f, 2)
        ]
        fusion = [("fusion", m, value, (*PLACES[f], 1, 100)) for f in fused for m in FAMILIES[f]]
        return within + fusion

    return cm.Database.build(
        path,
        sequence_hits=table("evalue", rows(1e-20), ranged),
        structure_hits=table("tmscore", rows(0.7), ranged),
    )


@pytest.mark.parametrize("fused", ["ab", "abc"])
def test_a_fusion_does_not_join_its_families(tmp_path, fused):
    query = [("q", "a0", 1e-20, (1, 100, 1, 100)), ("q", "fusion", 1e-20, (1, 100, 3, 106))]
    db = build(tmp_path / "db", fused, ranged=True)
    assert len(db.index.networks.domains) == len(db) + len(fused) - 1
    found = db.search(table("evalue", query), max_evalue=np.inf)["target"].to_pylist()
    assert sorted(found) == [*FAMILIES["a"], "fusion"]

    blind = build(tmp_path / "blind", fused, ranged=False)
    found = blind.search(table("evalue", query, False), max_evalue=np.inf)["target"].to_pylist()
    assert "b0" in found


def test_a_full_length_hit_lends_its_cut_to_the_query(tmp_path):
    db = build(tmp_path / "db", "ab", ranged=True)
    found = db.search(table("evalue", [("q", "fusion", 1e-50, (11, 230, 1, 220))])).to_pandas()
    assert len(found) == 18
    regions = found.groupby(["query_start", "query_end"])
    assert list(regions.groups) == [(11, 110), (111, 230)]
    for (_, own), name, span in zip(regions, "ab", ([1, 100], [101, 220]), strict=True):
        assert own["target"].tolist() == ["fusion", *FAMILIES[name]]
        assert own["rank"].tolist() == list(range(1, 10))
        assert own["via"].tolist()[1:] == ["fusion"] * 8
        assert own[["target_start", "target_end"]].iloc[0].tolist() == span


def with_fusion(path, rows, labels=None):
    """Build the three families, and give the fusion these (target, ranges) as hits."""

    def hits(kind, value):
        pairs = (pair for family in FAMILIES.values() for pair in combinations(family, 2))
        within = [(*pair, value, (1, 100, 1, 100)) for pair in pairs]
        itself = [("fusion", "fusion", value, (1, 300, 1, 300))]
        return table(kind, within + itself + [("fusion", n, value, ranges) for n, ranges in rows])

    tables = {"sequence_hits": hits("evalue", 1e-20), "structure_hits": hits("tmscore", 0.8)}
    lengths = {name: 100 for family in FAMILIES.values() for name in family} | {"fusion": 300}
    texts = {name: random_sequence(np.random.default_rng(0), n) for name, n in lengths.items()}
    return cm.Database.build(path, **tables, sequences=texts, labels=labels, profiles=False)


def reached(db, ranges):
    found = db.search(table("evalue", [("q", "fusion", 1e-30, ranges)]), max_evalue=np.inf)
    return {name[0] for name in found["target"].to_pylist()}, found["label"][0].as_py()


def test_an_inserted_partner_is_a_domain_of_its_own_and_does_not_take_the_label(tmp_path):
    rows = [(name, (1, 200, 1, 100)) for name in FAMILIES["a"]]
    rows += [(name, (51, 150, 1, 100)) for name in FAMILIES["b"]]
    labels = {n: f"{f}.1.1.1" for f, names in FAMILIES.items() for n in names} | {
        "fusion": "a.1.1.1"
    }
    db = with_fusion(tmp_path / "db", rows, labels)
    assert reached(db, (1, 100, 1, 200)) == ({"a", "f"}, "a.1.1.1")
    assert reached(db, (1, 200, 1, 200)) == ({"a", "f"}, "a.1.1.1")  # A long loop of its own.
    assert reached(db, (1, 100, 51, 150)) == ({"b", "f"}, None)


@pytest.mark.parametrize("span", [100, 60])
def test_a_hit_on_a_domain_that_no_other_protein_has_leads_nowhere(tmp_path, span):
    """Whole partners show a cut. Parts of them only show where the fusion's neighbours lie."""
    db = with_fusion(tmp_path / "db", [(name, (1, span, 1, span)) for name in FAMILIES["b"]])
    assert db.index.networks.domains.any_cut == (span == 100)
    assert reached(db, (1, 190, 111, 300))[0] == {"f"}
    assert reached(db, (1, span, 1, span))[0] == {"b", "f"}


def test_a_thousand_copies_of_the_partner_do_not_hide_the_other_side(tmp_path):
    rows = [(f"b{n}", (1, 100 - n % 3, 1, 100)) for n in range(1000)]
    db = with_fusion(tmp_path / "db", rows + [(name, (151, 210, 1, 60)) for name in FAMILIES["a"]])
    assert reached(db, (1, 60, 151, 210))[0] == {"a", "f"}


def test_a_hit_past_where_a_protein_seemed_to_end_keeps_its_range(tmp_path):
    db = build(tmp_path / "db", "ab", ranged=True)
    for ranges in ((1, 200, 201, 400), (1, 100, 300, 399)):
        row = db.search(table("evalue", [("q", "fusion", 1e-30, ranges)])).to_pylist()[0]
        assert tuple(row.values())[7:11] == ranges
