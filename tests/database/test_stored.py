"""A file of each released format must go on opening, whole.

The files named version1 were written by release 0.1.0, and version1.json has what it made of them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.core.version import CACHE_VERSIONS
from gpu_cmsearch.database import upgrade
from gpu_cmsearch.io.calibration import read_calibration
from gpu_cmsearch.io.store.group import Group
from tests.support.databases import evalues

STORED = Path(__file__).parent / "stored"
RELEASED = json.loads((STORED / "version1.json").read_text())
[(NEW, _chain)] = RELEASED["held_out"].items()
NEW_CHAIN = Chain(_chain["sequence"], np.reshape(_chain["xyz"], (-1, 3)))


def copied(name, folder):
    return Path(shutil.copy(STORED / name, folder))


def arrays(path, group):
    found = {}
    with h5py.File(path) as file:
        file[group].visititems(
            lambda name, item: found.update({name: item[()]} if hasattr(item, "shape") else {})
        )
    return found


def about(rows):
    return [
        {k: pytest.approx(v, rel=1e-4, abs=0) if type(v) is float else v for k, v in row.items()}
        for row in rows
    ]


def table_search(db):
    return (
        db.search(evalues([("q", db.ids[0], 1e-9), ("r", db.ids[5], 1e-3)]))
        .select(range(7))
        .to_pylist()
    )


def test_version_1_opens_searches_and_grows(tmp_path):
    db = cm.Database.open(shutil.copy(STORED / "version1.h5", tmp_path))
    sources = db.sources
    assert db.ids == ["a", "b", "c", "d"]
    assert sources.labels == ["a.1.1.1", "a.1.1.2", "", ""]
    assert sources.sequences == ["MKVLAAGIW", "MKVLSAGIW", "", "MRVLSAGLW"]
    assert sources.chains[2].xyz[:, 0].tolist() == [0, 4, 8, 12, 16, 20]
    assert sources.sequence_pairs[0].ranges.tolist() == [[1, 9, 1, 9], [2, 9, 2, 9]]
    assert sources.structure_pairs[0].value.tolist() == [0.9, 0.8]
    assert (sources.links.query.tolist(), sources.links.value.tolist()) == ([3], [0.5])
    assert sources.embeddings.tolist() == [[1, 0], [1, 1], [0, 0], [0, 1]]
    assert [given.role for given in db.record.inputs] == ["labels"]

    found = db.search(evalues([("q", "a", 1e-9)]), embeddings={"q": [1, 0]}, max_evalue=np.inf)
    assert found["target"].to_pylist() == ["a", "b", "c"]
    assert found["direct_evalue"][0].as_py() == pytest.approx(1e-9)
    assert db.add(sequence_hits=evalues([("e", "a", 1e-9)])) == 1


def test_version_1_takes_fasta_and_add_stores_its_profiles(tmp_path, caplog):
    path = Path(shutil.copy(STORED / "version1.h5", tmp_path))
    before, asked = path.read_bytes(), {"queries": {"q": "MKVLAAGIW"}, "embeddings": {"q": [1, 0]}}
    with cm.Database.open(path) as db, caplog.at_level("INFO"):
        found = db.search(**asked)
        assert found["target"][0].as_py() == "a"
        assert found["direct_evalue"][0].as_py() < 1e-3
        assert path.read_bytes() == before
        assert db.add(sequences={"a": "MKVLAAGIW"}) == 0
        assert db.search(**asked)["direct_evalue"][0] == found["direct_evalue"][0]
    assert caplog.text.count("Making the profiles") == 1


@pytest.mark.parametrize("upgraded", [False, True])
def test_version_1_gives_the_releases_hits_and_is_modelled_from_and_added_to(
    tmp_path, cli, upgraded
):
    path = copied("version1_structures.h5", tmp_path)
    if upgraded:
        assert "Upgraded" in cli("upgrade", path).stderr
    before = path.read_bytes()
    with cm.Database.open(path) as db:
        assert db.describe()["Database"]["format version"] == 1 + upgraded
        # The E-values of inferred hits are fitted again, by today's method.
        ours, theirs = (sorted(rows, key=str) for rows in (table_search(db), RELEASED["hits"]))
        for row, old in zip(ours, theirs, strict=True):
            assert row | {k: old[k] for k in ("rank", "score", "evalue")} == about([old])[0]
            assert row["evalue"] == pytest.approx(
                old["evalue"], rel=0.5 if row["rank"] > 1 else 0.3
            )
        [found] = db.model({NEW: NEW_CHAIN.sequence}, natives={NEW: NEW_CHAIN})
        assert found.models[0].model.template[:2] == NEW[:2]
        assert found.models[0].scores.tmscore > 0.6
        assert path.read_bytes() == before
        assert db.add(structures={NEW: NEW_CHAIN}) == 1
        for [table] in db.sources.sequence_pairs, db.sources.structure_pairs:
            assert {db.ids[i][:2] for i in table.target[table.query == db.ids.index(NEW)]} >= {
                NEW[:2]
            }
        [table] = db.sources.sequence_pairs
        assert (table.query[table.target == db.ids.index(NEW)] != db.ids.index(NEW)).any()


def test_an_upgrade_keeps_every_array_and_is_done_once(tmp_path, cli):
    path = copied("version1.h5", tmp_path)
    cli("upgrade", path)
    old, new = arrays(STORED / "version1.h5", "sources"), arrays(path, "record")
    for name, values in old.items():
        moved = (
            name.replace("_pairs", "_hits")
            if "_pairs" in name or "links" in name
            else f"proteins/{name}"
        )
        np.testing.assert_array_equal(new[moved], values)
    with cm.Database.open(STORED / "version1.h5") as first, cm.Database.open(path) as second:
        assert (first.options, first.record.inputs) == (second.options, second.record.inputs)
    before = path.read_bytes()
    assert "up to date" in cli("upgrade", path).stderr
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_an_upgrade_refuses_what_is_damaged_or_foreign(tmp_path, cli):
    path, text = copied("version1.h5", tmp_path), tmp_path / "notes.txt"
    path.write_bytes(before := path.read_bytes()[:20_000])
    text.write_text("notes")
    for wrong, message in (path, "damaged"), (text, "not"), (tmp_path / "absent", "absent"):
        assert message in cli("upgrade", wrong, status=1).stderr
    assert (path.read_bytes(), text.read_text()) == (before, "notes")


def test_a_version_1_calibration_gives_the_releases_evalues(tmp_path, cli):
    path = copied("version1_calibration.h5", tmp_path)
    assert "up to date" in cli("upgrade", path).stderr
    calibration = read_calibration(path)
    scores = ScoreMatrix(np.array([RELEASED["scores"]]), ["new"], calibration.subjects)
    [(_, found)] = calibration.log_evalues(scores)
    np.testing.assert_allclose(found[0], RELEASED["log_evalues"], rtol=1e-4, atol=1e-4)


def test_a_cache_that_keeps_its_version_is_what_would_be_made_today(tmp_path, cli):
    """If this fails, raise the cache's entry in `CACHE_VERSIONS`."""
    path = copied("version2.h5", tmp_path)
    with h5py.File(path, "a") as file:
        del file["cache"]
    cli("upgrade", path)
    for name in ("copies", "backgrounds", "sequence_hits", "structure_hits", "index", "profiles"):
        old, new = (arrays(file, f"cache/{name}") for file in (STORED / "version2.h5", path))
        if old["version"].tobytes() == new["version"].tobytes():
            assert old.keys() == new.keys()
            for key in old:
                if name != "profiles":
                    np.testing.assert_allclose(new[key], old[key], 1e-2, 1e-6, err_msg=key)
                elif key == "scores":  # Another BLAS may round a few the other way.
                    assert np.mean(new[key] != old[key]) < 1e-3


@pytest.mark.parametrize("name", ["sequence_hits", "structure_hits", "index"])
def test_a_stale_cache_is_not_read_and_only_upgrade_stores_it(tmp_path, monkeypatch, name):
    path = copied("version2.h5", tmp_path)
    upgrade(path)
    with cm.Database.open(path) as db:
        expected = table_search(db)
    monkeypatch.setitem(CACHE_VERSIONS, name, 1000)
    before, read = path.read_bytes(), []
    monkeypatch.setattr(
        Group,
        "array",
        lambda group, part, real=Group.array: (
            read.append(f"{group._stored.name}/{part}") or real(group, part)
        ),
    )
    with cm.Database.open(path) as db:
        assert table_search(db) == about(expected)
        assert {at for at in read if at.startswith((f"/cache/{name}", "/cache/index"))} == {
            f"/cache/{name}/version",
            "/cache/index/version",
        }
        assert name in db.describe()["Database"]["stale, until `upgrade`"]
    assert path.read_bytes() == before
    assert [upgrade(path), upgrade(path)] == [True, False]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_h5py_has_open_is_not_damaged(tmp_path, mode):
    path = copied("version2.h5", tmp_path)
    with h5py.File(path, mode), cm.Database.open(path) as db:
        assert db.describe()["Database"]["proteins"] == 12
    with cm.Database.open(path) as db, h5py.File(path, mode):
        assert table_search(db)
    path = copied("version1_calibration.h5", tmp_path)
    with h5py.File(path, mode, locking=False):
        assert len(read_calibration(path).subjects) == 28


def test_a_hits_pieces_are_stored_and_follow_it_through_add(tmp_path):
    pieces = {
        ("c", "a", 0.7): [(1, 10, 5, 12, "4M2I4M"), (31, 40, 5, 15, "5M1D5M")],
        ("c", "a", 0.5): [(2, 3, 2, 3, "2M")],
        ("a", "e", 0.8): [(3, 9, 1, 8, "")],
        ("c", "e", 0.6): [],
    }
    hits = replace(cm.Hits.from_rows("tmscore", pieces), pieces=Pieces.of(list(pieces.values())))
    with cm.Database.build(
        tmp_path / "db", sequence_hits=evalues([("a", "c", 1e-9)]), structure_hits=hits
    ) as db:
        db.add(structure_hits=cm.Hits.from_rows("tmscore", [("b", "a", 0.9)]))
        [table] = db.sources.structure_pairs
        ends = zip(table.query, table.target, table.value, strict=True)
        stored = {
            (db.ids[q], db.ids[t], value): table.pieces[i] for i, (q, t, value) in enumerate(ends)
        }
    del pieces["c", "a", 0.5]
    assert stored == pieces | {("b", "a", 0.9): []}
    with pytest.raises(cm.InputError, match="does not span"):
        Pieces.of([[(1, 10, 1, 10, "9M")]])


def test_the_manual_names_everything_that_is_stored(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "store.md").read_text("utf-8")
    names = {word for name in arrays(STORED / "version2.h5", "/") for word in name.split("/")}
    names |= arrays(STORED / "version1_calibration.h5", "/").keys()
    assert [
        name for name in names if not (name.isdecimal() or re.search(rf"[`/]{name}[`/]", page))
    ] == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_read_an_open_database_together():
    script = """
import os, sys, gpu_cmsearch as cm
db = cm.Database.open(sys.argv[1])
child = os.fork()
for _ in range(30):
    db.describe()
os._exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
"""
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script, STORED / "version2.h5"], cwd=root, check=True)
