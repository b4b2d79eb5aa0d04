from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.hits import Hits
from tests.support.databases import hits_only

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


def test_a_query_with_both_domains_finds_both_families_and_the_fusion_once(tmp_path):
    db = build(tmp_path / "db", "ab", ranged=True)
    found = hits_only(db.search(table("evalue", [("q", "fusion", 1e-50, (1, 220, 1, 220))])))
    assert sorted(found["target"].to_pylist()) == [*FAMILIES["a"], *FAMILIES["b"], "fusion"]
    assert found["rank"].to_pylist() == list(range(1, 18))
    assert found["via"].to_pylist() == [None] + ["fusion"] * 16
