"""A file of each released format must go on opening, whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import gpu_cmsearch as cm
from tests.support.databases import evalues

STORED = Path(__file__).parent / "stored"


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


def test_version_1_takes_fasta_and_add_stores_its_backgrounds(tmp_path, caplog):
    path = Path(shutil.copy(STORED / "version1.h5", tmp_path))
    before, asked = path.read_bytes(), {"queries": {"q": "MKVLAAGIW"}, "embeddings": {"q": [1, 0]}}
    with cm.Database.open(path) as db, caplog.at_level("INFO"):
        found = db.search(**asked)
        assert found["target"][0].as_py() == "a"
        assert found["direct_evalue"][0].as_py() < 1e-3
        assert path.read_bytes() == before
        assert db.add(sequences={"a": "MKVLAAGIW"}) == 0
        assert db.search(**asked)["direct_evalue"][0] == found["direct_evalue"][0]
    assert caplog.text.count("Fitting the sequences' backgrounds") == 1
