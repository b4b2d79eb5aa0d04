"""Where queries come from, and what is said of those that cannot be searched."""

import gzip
import subprocess
import sys

import pytest

import gpu_cmsearch as cm
from tests.support.databases import World, evalues, tm_scores, write_table
from tests.support.proteins import make_families, sequences, write_fasta

PROTEINS = make_families(2, 3)
RECORDS = sequences(PROTEINS)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return cm.Database.build(tmp_path_factory.mktemp("small") / "db.h5", structures=PROTEINS)


def piped(data, *arguments):
    command = [sys.executable, "-m", "gpu_cmsearch", *map(str, arguments)]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout.decode()


def test_several_files_and_standard_input_equal_one_file(cli, small, tmp_path):
    first, *rest = RECORDS.items()
    whole, one, others = (
        write_fasta(tmp_path / f"{i}.fasta", dict(part))
        for i, part in enumerate((RECORDS, [first], rest))
    )
    expected = cli("search", small.path, whole).stdout
    assert cli("search", small.path, one, others).stdout == expected
    assert piped(whole.read_bytes(), "search", small.path, "-") == expected
    assert piped(gzip.compress(others.read_bytes()), "search", small.path, one, "-") == expected
    assert small.search([one, others]).equals(small.search(whole))


def test_a_table_comes_from_standard_input(cli, small, tmp_path):
    table = write_table(tmp_path / "q.tsv", "evalue", [("q", "f0_m0", 1e-9)])
    expected = cli("search", small.path, table).stdout
    assert piped(table.read_bytes(), "search", small.path, "-") == expected
    with pytest.raises(cm.InputError, match="holds sequences, but not all"):
        small.search([table, write_fasta(tmp_path / "q.fasta", RECORDS)])


def test_one_id_for_two_files_sequences_is_refused(small, tmp_path):
    files = [write_fasta(tmp_path / name, {"f0_m0": RECORDS[name]}) for name in ("f0_m0", "f1_m0")]
    with pytest.raises(cm.InputError, match="f0_m0"):
        small.search(files)


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ({1: "ACDEFGHIK"}, "An id must be text, not 1"),
        ({"a": None}, "The sequence of a must be text, not NoneType"),
        ({"a": b"ACDEFGHIK"}, "must be text, not bytes"),
        (5, "must be paths or Hits, not int"),
    ],
)
def test_wrong_types_are_named(small, queries, message):
    with pytest.raises(cm.InputError, match=message):
        small.search(queries)


def test_a_table_with_no_hits_is_said_to_name_no_protein(small, tmp_path, caplog):
    (empty := tmp_path / "empty.m8").touch()
    said = "holds no hits, and so names no protein"
    with pytest.raises(cm.InputError, match=said):
        cm.Database.build(tmp_path / "db", sequences=RECORDS, structure_hits=empty)
    with pytest.raises(cm.InputError, match=said):
        small.explain(empty, "q", "f0_m0")
    caplog.clear()
    assert len(small.search(empty)) == 0
    assert said in caplog.text


def test_explain_ranks_as_far_as_search_lists(tmp_path):
    names = [f"p{i:03}" for i in range(400)]
    db = cm.Database.build(
        tmp_path / "db",
        sequence_hits=evalues([(name, name, 0) for name in names]),
        structure_hits=tm_scores([(name, name, 1) for name in names]),
    )
    queries = evalues([("q", name, 10 ** (i / 20 - 30)) for i, name in enumerate(names)])
    row = db.search(queries, top=1000, max_evalue=float("inf")).to_pylist()[350]
    found = db.explain(queries, "q", row["target"])
    assert (found.rank, found.evalue) == (351, row["evalue"])


def test_build_refuses_a_component_that_search_could_not_solve(tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_cmsearch.solvers.direct.MAX_COMPONENT", 5)
    with pytest.raises(cm.LimitError, match="connected components of up to 5"):
        cm.Database.build(tmp_path / "db", **World(120, 100).inputs(), solver="bartels-stewart")
    assert not (tmp_path / "db").exists()
