import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.runtime.atomic import atomic_path

fcntl = pytest.importorskip("fcntl")


def test_two_adds_take_turns_while_searches_run(files, paused, start):
    names = files.contents().keys()
    with cm.Database.open(files.db) as db:
        expected = db.search(files.queries)
    first = paused(*files.add)
    second = start("add", files.db, "--structure-hits", files.two)
    assert "Waiting for another process" in second.stderr.readline()
    with cm.Database.open(files.db) as during, cm.Database.open(files.db) as unread:
        assert during.search(files.queries) == expected
        assert "1 are new" in first.communicate()[1]
        assert "202 proteins: 1 are new" in second.communicate()[1]
        assert unread.search(files.queries) == expected
    with cm.Database.open(files.db) as db:
        assert {"one", "two"} <= set(db.ids)
        assert [given.name for given in db.record.inputs[2:]] == ["one.tsv", "two.tsv"]
    assert files.contents().keys() == names


def test_a_stream_keeps_its_names_across_an_add(files):
    with cm.Database.open(files.db) as db:
        expected, stream = db.search(files.queries), db.stream(files.queries)
        assert db.add(structure_hits=files.one) == 1
        assert pa.Table.from_batches(stream) == expected


def test_add_extends_the_file_that_was_opened_from_any_folder(files, monkeypatch, tmp_path):
    monkeypatch.chdir(files.folder)
    with cm.Database.open("db.h5") as db:
        monkeypatch.chdir(tmp_path)
        db.add(structure_hits=files.one)
    with cm.Database.open(files.db) as db:
        assert "one" in db.ids


def test_without_locks_an_overtaken_add_says_so(files, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def overtake(*_):
        os.replace(shutil.copy(files.db, files.folder / "other"), files.db)

    monkeypatch.setattr(fcntl, "flock", no_locks)
    before = files.contents()
    with cm.Database.open(files.db) as db:
        with pytest.raises(cm.InputError, match="replaced by another process"):
            db.add(structure_hits=files.one, progress=overtake)
        assert files.contents() == before
        assert db.add(structure_hits=files.one) == 1


def test_many_writers_lose_no_update(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def count(_):
        with atomic_path(path) as partial:
            partial.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(120)))
    assert path.read_text() == "120"
    assert list(tmp_path.iterdir()) == [path]
