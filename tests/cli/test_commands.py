import csv
import gzip
import io
import subprocess
import sys

import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.runtime.backends import describe_backends
from tests.support.databases import World


@pytest.fixture(scope="module")
def files(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    sequence, structure, queries = World().write(folder)
    packed = folder / "structure.tsv.gz"
    packed.write_bytes(gzip.compress(structure.read_bytes()))
    queries.write_text(queries.read_text() + "lost\tlost\t0\n")
    result = cli("build", folder / "db.h5", "--sequence-hits", sequence, "--structure-hits", packed)
    assert result.stdout == ""
    assert "500 sequences match 500 structures" in result.stderr
    return folder / "db.h5", queries


def test_search_prints_what_python_returns(cli, files, tmp_path):
    result = cli("search", *files, "--top", 5)
    assert "No hit for 1 of the queries: lost" in result.stderr
    assert f"with {describe_backends()['auto']} on" in result.stderr
    printed = list(csv.DictReader(io.StringIO(result.stdout), delimiter="\t"))
    returned = cm.Database.open(files[0]).search(files[1], top=5).to_pylist()
    for text, row in zip(printed, returned, strict=True):
        for column, value in row.items():
            if isinstance(value, float):
                assert float(text[column]) == pytest.approx(
                    value, rel=1e-6 if column == "score" else 5e-3, abs=0
                )
            else:
                assert text[column] == ("" if value is None else str(value))
    cli("search", *files, "--top", 5, "-o", tmp_path / "hits.tsv", env={"NUMBA_NUM_THREADS": "1"})
    assert (tmp_path / "hits.tsv").read_text() == result.stdout


def test_info_describes_the_database_and_the_devices(cli, files):
    words = " ".join(cli("info", files[0]).stdout.split())
    for fact in ("format version 2", "proteins 500", "solver exact", "sha256", "numpy CPU"):
        assert fact in words


def test_explain_prints_and_draws(cli, files, tmp_path):
    rows = cm.Database.open(files[0]).search(files[1]).to_pylist()
    row = next(row for row in rows if row["via"])
    result = cli("explain", *files, row["query"], row["target"], "--plot", tmp_path / "paths.svg")
    assert f"is hit {row['rank']} of {row['query']}" in result.stdout
    assert f"]-> {row['via']}" in result.stdout
    assert row["target"] in (tmp_path / "paths.svg").read_text()


def test_demo_says_that_it_is_simulated_and_gains(cli):
    text = cli("demo", "--proteins", 1500, "--queries", 300).stdout
    assert "simulated" in text
    assert float(text.split("That is ")[1].split()[0]) > 2


def test_cupy_without_a_gpu_says_what_to_install(cli, files):
    if describe_backends()["auto"] == "cupy":
        pytest.skip("a GPU is present")
    assert ".[cuda13]" in cli("search", *files, "--backend", "cupy", status=1).stderr


def test_bad_input_is_one_message(cli, files, tmp_path):
    assert "missing.tsv" in cli("search", files[0], tmp_path / "missing.tsv", status=1).stderr
    (tmp_path / "bad.tsv").write_text("query\ttarget\tevalue\nq\tsim001\tsmall\n")
    result = cli("search", files[0], tmp_path / "bad.tsv", status=1)
    assert "line 2" in result.stderr
    assert result.stdout == ""


def test_help_imports_nothing_heavy():
    code = "import sys, gpu_cmsearch.cli.app; print({'numpy', 'rich', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
