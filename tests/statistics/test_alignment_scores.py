"""`calibrate` from alignments."""

import json

import numpy as np
import pytest

from gpu_cmsearch.calibration import alignments
from gpu_cmsearch.calibration.alignments import CONTROLS, ColumnComparer
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io.fasta import read_alignments
from gpu_cmsearch.io.hits import read_hits
from tests.support.databases import rows
from tests.support.families import write_families
from tests.support.proteins import write_fasta


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alignments")
    write_families(folder / "in", folder / "labels.tsv")
    return folder


def test_half_the_pairs_give_all_the_scores(folder, backend, monkeypatch):
    families = dict(list(read_alignments(folder / "in").items())[:6])
    expected = ColumnComparer(families, backend="numpy").against(families).values
    monkeypatch.setattr(alignments, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(alignments, "_BLOCK_PAIRS", 1)
    found = ColumnComparer(families, backend=backend).among()
    assert isinstance(found.values, np.memmap)
    np.testing.assert_array_equal(found.values, expected)
    assert found.query_lengths.tolist() == list(map(len, families.values()))


def test_the_controls_keep_composition_and_lose_homology(folder):
    families = read_alignments(folder / "in")
    comparer, apart = ColumnComparer(families), np.kron(1 - np.eye(16), np.ones((3, 3))) > 0
    real, (kept, coil) = comparer.among().values, (comparer.control(c).values for c in CONTROLS)
    assert (kept != coil).mean() > 0.5
    for shuffled in kept, coil:
        assert shuffled.diagonal().max() < real.diagonal().min() / 2
        assert shuffled.mean() == pytest.approx(real[apart].mean(), rel=0.15)


def test_structure_letters_change_the_scores_and_limits_hold(folder):
    families = dict(list(read_alignments(folder / "in").items())[:4])
    letters = {name: "V" * len(family) for name, family in families.items()}
    plain, helical = (ColumnComparer(families, letters=own).among().values for own in ({}, letters))
    assert (plain != helical).any()
    with pytest.raises(InputError, match="has the id of an alignment"):
        ColumnComparer(families, letters={"other": "VVV"})
    with pytest.raises(LimitError, match="10,001 columns"):
        ColumnComparer({"long": "A" * 10_001})


def test_the_commands(folder, tmp_path, cli):
    given, report = (folder / "in", "--labels", folder / "labels.tsv"), tmp_path / "all.json"
    cli("calibrate", *given, "--assess", "--json", report, "-o", tmp_path / "fit.h5")
    schemes = json.loads(report.read_text())["schemes"]
    assert {f"decoy {name}" for name in CONTROLS} < schemes.keys()
    assert min(scheme["roc1"]["value"] for scheme in schemes.values()) > 0.7

    using = "--using", tmp_path / "fit.h5", "-o", tmp_path / "e.tsv"
    cli("calibrate", folder / "in/f3_m0.a3m", "--against", folder / "in", *using)
    found = sorted(rows(read_hits([tmp_path / "e.tsv"], side="sequence")[0]), key=lambda r: r[2])
    assert {target for _, target, _ in found[:3]} == {"f3_m0", "f3_m1", "f3_m2"}
    assert "--against" in cli("calibrate", folder / "in/f3_m0.a3m", *using, status=1).stderr
    letters = {name: "V" * len(text) for name, text in read_alignments(folder / "in").items()}
    letters = "--structure-letters", write_fasta(tmp_path / "3di.fasta", letters)
    assert "Give the same" in cli("calibrate", folder / "in", *using, *letters, status=1).stderr
