"""Where output may go, and what it may not replace."""

import os
import shutil
import stat
import sys

import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.cli.app import make_app
from gpu_cmsearch.runtime.atomic import atomic_path, check_output

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and /dev/stdout")

COMMANDS = [
    "search {db} {queries} -o {db}",
    "search {db} {queries} -o {queries}",
    "search {db} {queries} --id-map {one} -o {one}",
    "search {db} {folder} -o {queries}",
    "explain {db} {queries} a b --plot {queries}",
    "evaluate {db} --json {db}",
    "evaluate {db} --table {folder} --json {sequence}",
    "compare {db} --labels {one} --json {one}",
    "calibrate {sequence} --labels {one} -o {sequence}",
    "bench {db} --json {db}",
    "build {sequence} --sequence-hits {sequence} --structure-hits {structure}",
    "build {structure} --structure-hits {folder}",
    "add {db} --embeddings {db}",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_no_command_overwrites_its_input(files, command):
    before = files.contents()
    with pytest.raises(cm.InputError, match=r"also an input|exists and is not a database"):
        make_app()(
            [word.format_map(vars(files)) for word in command.split()], standalone_mode=False
        )
    assert files.contents() == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_an_input_is_that_input(files, tmp_path, link):
    (tmp_path / "links").mkdir()
    link(files.queries, other := tmp_path / "links" / "other")
    cases = [(other, files.queries), (other, files.folder), (files.queries, other.parent)]
    for output, source in [*cases, (files.queries, other)]:
        with pytest.raises(cm.InputError, match="also an input"):
            check_output(output, [None, source])
    check_output(files.folder / "new.tsv", [files.folder])


def test_a_write_keeps_a_link_and_the_mode_and_shows_nothing_early(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic_path(link) as partial:
        partial.write_text("new")
        assert (target.read_text(), stat.S_IMODE(partial.stat().st_mode)) == ("old", 0o600)
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_a_read_only_file_or_a_missing_folder_is_refused_at_once(files, monkeypatch):
    with pytest.raises(cm.InputError, match="there is no folder"):
        check_output(files.folder / "missing" / "hits.tsv")
    monkeypatch.setattr(os, "access", lambda path, _: path != files.db)  # Root may write anything.
    with cm.Database.open(files.db) as db, pytest.raises(cm.InputError, match="is read-only"):
        db.add(structure_hits=files.one)


def test_build_removes_only_its_own_checkpoints(files):
    folder = files.folder / "db.h5.resume"
    (folder / ("a" * 32)).mkdir(parents=True)
    mine = shutil.copy(files.structure, folder)
    cm.Database.build(files.db, sequence_hits=files.sequence, structure_hits=mine).close()
    assert os.listdir(folder) == ["structure.tsv"]


def test_dev_stdout_is_standard_output_even_when_that_extends_a_file(files, cli, start):
    expected = cli(*files.search).stdout
    assert cli(*files.search, "-o", "/dev/stdout").stdout == expected
    files.one.write_text("kept\n")
    with files.one.open("a") as log:
        assert start(*files.search, "-o", "/dev/stdout", stdout=log).wait() == 0
    assert files.one.read_text() == "kept\n" + expected


def test_a_stream_is_sent_a_file_only_when_it_is_whole(tmp_path):
    def write(path, text):
        with atomic_path(path) as partial:
            partial.write_text("begun")
            partial.write_text(text)

    with (tmp_path / "log").open("w") as log:
        print("first", file=log, flush=True)
        stream = tmp_path / f"/dev/fd/{log.fileno()}"
        with pytest.raises(TypeError):
            write(stream, None)
        write(stream, "second\n")
        print("third", file=log)
    assert (tmp_path / "log").read_text() == "first\nsecond\nthird\n"
