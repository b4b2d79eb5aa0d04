import hashlib
import logging
import random

import numpy as np
import pytest

import gpu_cmsearch as cm
from tests.support import proteins
from tests.support.databases import evalues, hits_only, tm_scores, write_table

PAIR = tm_scores([("a", "b", 0.8)])


def targets(db, *hit):
    return hits_only(db.search(evalues([("q", *hit)]), max_evalue=np.inf))["target"].to_pylist()


def test_row_order_and_weaker_repeats_change_nothing(db, world, tmp_path):
    sequence = world.sequence + [(q, t, 10 * e + 1) for q, t, e in world.sequence[::3]]
    structure = world.structure + [(q, t, score / 2) for q, t, score in world.structure[::3]]
    for rows in (sequence, structure):
        random.Random(0).shuffle(rows)
    again = cm.Database.build(
        tmp_path / "db",
        sequence_hits=evalues(sequence),
        structure_hits=tm_scores(structure),
        backend="numpy",
    )
    assert again.search(evalues(world.asked)) == db.search(evalues(world.asked))


def test_add_from_tables_equals_a_fresh_build(db, world, tmp_path):
    def part(rows, old):
        return [row for row in rows if (max(row[:2]) < "sim400") == old]

    def inputs(old):
        return {
            "sequence_hits": evalues(part(world.sequence, old)),
            "structure_hits": tm_scores(part(world.structure, old)),
            "backend": "numpy",
        }

    grown = cm.Database.build(tmp_path / "db", **inputs(True))
    assert len(grown) == 400
    grown.add(**inputs(False))
    assert grown.search(evalues(world.asked)) == db.search(evalues(world.asked))


def test_a_sequence_alone_is_a_bridge_and_a_structure_alone_is_a_hit(tmp_path):
    sequence = evalues([("bridge", "a", 1e-20)])
    db = cm.Database.build(tmp_path / "db", sequence_hits=sequence, structure_hits=PAIR)
    assert targets(db, "bridge", 1e-20) == ["a", "b"]
    assert db.search(evalues([("q", "bridge", 1e-20)]))["via"].to_pylist() == ["bridge"] * 2


def test_links_join_other_ids_many_to_many(tmp_path):
    (tmp_path / "links.csv").write_text("sequence,structure,weight\ns1,a,1\ns1,c,0.1\ns2,c,1\n")
    db = cm.Database.build(
        tmp_path / "db",
        sequence_hits=evalues([("s1", "s1", 0), ("s2", "s2", 0)]),
        structure_hits=tm_scores([("a", "a", 1), ("c", "c", 1)]),
        links=tmp_path / "links.csv",
    )
    assert targets(db, "s1", 0.01) == ["a", "c"]
    assert targets(db, "s2", 1e-9) == ["c"]


def test_ids_are_joined_across_files_and_reported(tmp_path, caplog):
    sequence = evalues(
        [("d1cg5a_", "sp|P12345|X", 1e-9), ("odd", "d1cg5a_", 1e-9), ("lone", "lone", 0)]
    )
    structure = tm_scores([("pdb/d1cg5a_.pdb", "P12345", 0.8), ("P12345", "model7", 0.8)])
    with caplog.at_level(logging.INFO):
        db = cm.Database.build(
            tmp_path / "db",
            sequence_hits=sequence,
            structure_hits=structure,
            id_map={"model7": "odd"},
        )
    assert db.ids == ["d1cg5a_", "lone", "odd", "sp|P12345|X"]
    assert "3 sequences match 3 structures" in caplog.text
    assert "lone" in caplog.text
    assert targets(db, "P12345", 1e-30)[0] == "sp|P12345|X"


def test_the_record_has_checksums_and_settings(tmp_path):
    table = write_table(tmp_path / "tm.tsv", "tmscore", [("a", "b", 0.8)])
    cm.Database.build(tmp_path / "db", structure_hits=table, beta=0.7).close()
    with cm.Database.open(tmp_path / "db") as db:
        assert db.record.inputs[0].sha256 == hashlib.sha256(table.read_bytes()).hexdigest()
        assert db.options.beta == 0.7


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"structure_hits": ()}, "needs structures"),
        ({"sequence_hits": evalues([("x", "y", 1e-9)])}, "barely meet.*x, y.*a, b.*--id-map"),
        ({"labels": {"x": "a.1.1.1"}}, "No label matches"),
        ({"links": [("a", "b", -1)]}, "weight of a link"),
        ({"alpha": 1}, "alpha must be"),
        ({"neighbours": -1}, "neighbours must be"),
        ({"preset": "fast"}, "Unknown preset"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(tmp_path, settings, cause):
    with pytest.raises(cm.InputError, match=cause):
        cm.Database.build(tmp_path / "db", **{"structure_hits": PAIR, **settings})
    assert not list(tmp_path.iterdir())


def test_add_from_raw_files_compares_only_new_pairs_and_equals_a_fresh_build(tmp_path, monkeypatch):
    from gpu_cmsearch.similarity import comparisons

    chains = proteins.make_families(3, 4, seed=0)
    queries = {name: chains.pop(name).sequence for name in list(chains) if name.endswith("m3")}
    fresh = cm.Database.build(tmp_path / "fresh", structures=chains, mapper=map)
    new = {name: chains.pop(name) for name in list(chains) if name.endswith("m2")}
    grown = cm.Database.build(tmp_path / "grown", structures=chains, mapper=map)
    compared, compare = [], comparisons.among
    monkeypatch.setattr(
        comparisons,
        "among",
        lambda *a, **k: compared.append(compare(*a, **k)) or compared[-1],
    )
    grown.add(structures=chains | new, mapper=map)
    assert [len(hits) for hits in compared] == [3 * 6 + 3]
    found = grown.search(queries, top=3)
    assert found == fresh.search(queries, top=3)
    assert [proteins.family(name) for name in found["target"].to_pylist()] == [
        proteins.family(name) for name in found["query"].to_pylist()
    ]
    with pytest.raises(cm.InputError, match="another structure under the id f0_m0"):
        grown.add(structures={"f0_m0": chains["f1_m0"]})


def test_each_held_out_globin_ranks_the_other_nine_first(shared, tmp_path):
    from gpu_cmsearch.io.labels import read_labels

    whole = cm.Database.build(tmp_path / "all", structures=shared / "formats/structures").sources
    labels = read_labels(shared / "formats/labels.tsv")
    globins = {name for name, code in labels.items() if code.startswith("a.1.1.")}
    for globin in sorted(globins):
        rest, query, _ = whole.split(np.array(whole.ids) == globin)
        db = cm.Database.build(
            tmp_path / "db",
            sequences=dict(zip(rest.ids, rest.sequences, strict=True)),
            structure_hits=cm.Hits.from_codes(
                (t := rest.structure_pairs[0]).kind, rest.ids, t.query, t.target, t.value
            ),
        )
        found = hits_only(db.search({globin: query.sequences[0]})).to_pandas()
        if globin == "d1or4a_":
            assert globins.issuperset(found[found.evalue < 1].target)
        else:
            assert set(found.target[:9]) == globins - {globin}
