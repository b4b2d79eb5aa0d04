import json
import math
from dataclasses import replace

import h5py
import numpy as np
import pytest

from gpu_cmsearch import InputError
from gpu_cmsearch.calibration.fit import calibrate
from gpu_cmsearch.calibration.relations import LabelRelations
from gpu_cmsearch.calibration.schemes import Fitting, Settings
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.io.calibration import evalue_lines, read_calibration, write_calibration
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.io.relations import read_relations
from gpu_cmsearch.io.score_matrix import open_scores, read_lengths
from gpu_cmsearch.report.backgrounds import FILE_STEMS
from gpu_cmsearch.runtime import transpose
from tests.support.score_matrices import make_database, submatrix, table_lines, write_hdf5

MATRIX, CODES = make_database(folds=20)
LABELS = LabelRelations(CODES)
NEW = np.arange(0, 120, 7)
OLD = np.setdiff1d(np.arange(120), NEW)
DATABASE, QUERIES = submatrix(MATRIX, OLD, OLD), submatrix(MATRIX, NEW, OLD)


def write(path, lines, end="\n"):
    path.write_bytes("".join(line + end for line in lines).encode())
    return path


def read_matrix(path):
    with open_scores(path) as matrix:
        return matrix


@pytest.fixture
def files(tmp_path):
    write_hdf5(tmp_path / "db.h5", DATABASE)
    write(tmp_path / "labels.tsv", map("\t".join, CODES.items()))
    write(tmp_path / "new.tsv", table_lines(QUERIES))
    return tmp_path


def test_hdf5_and_tables_give_the_same_matrix(tmp_path):
    header, *rows = table_lines(QUERIES, ";")
    saved = ["\ufeffMy scores;;", ";;", header.upper(), *(r.replace(".", ",") for r in rows[::-1])]
    for path in (
        write_hdf5(tmp_path / "a.h5", QUERIES),
        write(tmp_path / "a.tsv", table_lines(QUERIES)),
        write(tmp_path / "a.csv", saved, "\r\n"),
    ):
        matrix = read_matrix(path)
        assert (matrix.queries, matrix.subjects) == (QUERIES.queries, QUERIES.subjects)
        np.testing.assert_array_equal(matrix.values, QUERIES.values)


def test_a_table_of_unordered_pairs_is_mirrored(tmp_path):
    lines = ["query\ttarget\tevalue\tbits", "a\tb\t1\t5", "c\ta\t1\t6", "b\tc\t1\t7"]
    values = read_matrix(write(tmp_path / "a.tsv", lines)).values
    np.testing.assert_array_equal(values, [[np.nan, 5, 6], [5, np.nan, 7], [6, 7, np.nan]])


def test_a_list_cut_at_a_threshold_is_refused(tmp_path):
    header, *rows = table_lines(DATABASE)
    kept = [row for row in rows if float(row.split()[2]) > 45]
    with pytest.raises(InputError, match=f"a.tsv: The table lacks {len(rows) - len(kept):,} of"):
        read_matrix(write(tmp_path / "a.tsv", [header, *kept]))


def test_a_matrix_too_large_to_hold_gives_the_same_fits(files, monkeypatch):
    expected = calibrate(DATABASE, LABELS, backend="numpy").background.fit
    monkeypatch.setattr(transpose, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(transpose, "_BLOCK_BYTES", 10_000)
    with open_scores(files / "db.h5") as matrix:
        assert isinstance(matrix.values, h5py.Dataset)
        fit = calibrate(matrix, LABELS, backend="numpy").background.fit
    np.testing.assert_array_equal([fit.mu, fit.lam], [expected.mu, expected.lam])


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"values": np.eye(2)}, r"dataset called scores; this file has values \(2, 2\)"),
        ({"scores": np.eye(2), "ids": [1, 2]}, "list of strings"),
        ({"scores": np.eye(2), "ids": ["a", "b\tc"]}, "unprintable"),
        ({"scores": np.ones((1, 2)), "ids": ["a", "b"]}, "query_ids"),
        ({"scores": np.eye(2), "ids": ["a", "b"], "lengths": [5]}, "one for each id"),
    ],
)
def test_bad_hdf5(tmp_path, datasets, message):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(datasets)
    with pytest.raises(InputError, match=message):
        read_matrix(tmp_path / "a.h5")


def test_relations_and_lengths_as_a_spreadsheet_saves_them(tmp_path):
    lines = ["Pairs,,", "Relation,Query,Subject", "Similar,a,b", ",,", "NON-HOMOLOG,c,a"]
    look_up = read_relations(write(tmp_path / "r.csv", lines, "\r\n")).between("ab", "abcz")
    u, s, d = Relation.UNKNOWN, Relation.SIMILAR, Relation.DISSIMILAR
    assert look_up(np.arange(2)).tolist() == [[u, s, d, u], [s, u, u, u]]
    with pytest.raises(InputError, match="line 2: '0' is not"):
        read_relations(write(tmp_path / "r.tsv", ["a\tb\tsimilar", "a\tc\t0"]))
    assert read_lengths(write(tmp_path / "l.csv", ["Length;ID", "12;a"], "\r\n")) == {"a": 12}
    assert read_lengths(write(tmp_path / "l.fa", [">a b", "MKV", "LE"])) == {"a": 5}
    with pytest.raises(InputError, match="line 2"):
        read_lengths(write(tmp_path / "l.tsv", ["a\t5", "b\t-1"]))


def test_a_wrong_or_damaged_calibration_is_named(files):
    path = files / "c.h5"
    write_calibration(path, calibrate(DATABASE, LABELS, backend="numpy"))
    with h5py.File(path, "a") as file:
        del file["mu"]
    for wrong, message in [(path, "damaged"), ("db.h5", "not a calib"), ("new.tsv", "not an HDF5")]:
        with pytest.raises(InputError, match=message):
            read_calibration(files / wrong)
    with h5py.File(path, "a") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match="version 99"):
        read_calibration(path)


def test_tiny_evalues_are_written_in_full_and_read_back(tmp_path):
    logs = np.log(2.5) - math.log(10) * np.array([900, 320, 300, 0])
    text = "".join(evalue_lines([("q", list("abcd"), logs)]))
    assert text.split()[5::3] == ["2.5e-900", "2.5e-320", "2.5e-300", "2.5"]
    (hits,) = read_hits([write(tmp_path / "e.tsv", [text])], side="sequence")
    assert (np.diff(hits.value) > 0).all()


def test_the_command_fits_and_applies_as_the_library_does(cli, files):
    lengths = zip(MATRIX.queries, MATRIX.query_lengths, strict=True)
    write(files / "lengths.tsv", (f"{name}\t{length}" for name, length in lengths))
    options = "--scheme mixed --weight 2 --preset paper --tail 0.5"
    cli(*f"calibrate db.h5 --labels labels.tsv -o c.h5 {options}".split(), cwd=files)
    apply = "calibrate new.tsv --using c.h5 --max-evalue 3"
    assert "--lengths" in cli(*apply.split(), "-o", "hits.tsv", cwd=files, status=1).stderr
    assert not list(files.glob("*hits.tsv*"))
    cli(*apply.split(), "--lengths", "lengths.tsv", "-o", "hits.tsv", cwd=files)

    settings = Settings("mixed", 2, replace(Fitting.preset("paper"), tail=0.5))
    expected = calibrate(DATABASE, LABELS, settings).hits(QUERIES, 3)
    (hits,) = read_hits([files / "hits.tsv"], side="sequence")
    assert (hits.kind, hits.ids) == (Kind.EVALUE, expected.ids)
    np.testing.assert_array_equal([hits.query, hits.target], [expected.query, expected.target])
    np.testing.assert_allclose(hits.value, expected.value, rtol=1e-3)
    assert len(hits) > len(NEW)
    assert hits.value.max() <= 3


def test_the_command_assesses_every_scheme(cli, files):
    noise = np.random.default_rng(0).gumbel(50, 4, DATABASE.values.shape)
    write_hdf5(files / "$coil_$.h5", replace(DATABASE, values=noise))
    options = "--assess --decoys $coil_$.h5 --json a.json --plots figures"
    result = cli(*f"calibrate db.h5 --labels labels.tsv {options}".split(), cwd=files)
    schemes = json.loads((files / "a.json").read_text())["schemes"]
    assert {"raw scores", "mixed x4", "both-all", "decoy $coil_$"} < schemes.keys()
    for name, figures in schemes.items():
        line = next(line for line in result.stdout.splitlines() if line.startswith(f"{name}  "))
        assert f"{figures['roc50']['value']:.4f}" in line
        assert list(figures["roc50_by_class"]) == ["a", "b", "c"]
    assert {path.stem for path in (files / "figures").glob("*.png")} == set(FILE_STEMS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--labels labels.tsv -o db.h5", "also an input"),
        ("--labels labels.tsv", "Give -o"),
        ("-o c.h5", "--labels or --relations"),
        ("--using c.h5 --scheme mixed", "from the calibration"),
        ("--labels labels.tsv -o c.h5 --json a.json", "need --assess"),
        ("--labels labels.tsv --assess -o a --json a", "same name"),
    ],
)
def test_the_command_refuses_what_it_cannot_do(cli, files, options, message):
    before = (files / "db.h5").read_bytes()
    assert message in cli("calibrate", "db.h5", *options.split(), cwd=files, status=1).stderr
    assert (files / "db.h5").read_bytes() == before
