"""Structures as classifications, predictors and simulation programs write them."""

import logging
from pathlib import Path

import numpy as np
import pytest

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.io.structures import read_structures
from tests.support.packing import write_files
from tests.support.proteins import LETTERS, atom_lines, pdb_text, random_chain, random_trace

RNG = np.random.default_rng(0)
A = Chain(LETTERS + "HHKKDDEECR", random_trace(RNG, 30))
B = random_chain(RNG, 20)
PLDDT = np.linspace(30, 88, 30)
BEST, WORSE = pdb_text(A), pdb_text(B)


def sequences(path):
    return {name: chain.sequence for name, chain in read_structures([path]).items()}


def one(folder, name, text):
    [chain] = read_structures([write_files(folder / "in", {name: text})]).values()
    return chain


def renamed(names, chain, segment=""):
    """Give A's residues other names, by name or by position, and an N before each C-alpha."""
    lines = []
    for i, line in enumerate(atom_lines(A)):
        name = names.get(i) or names.get(line[17:20], line[17:20])
        for atom in (" N  ", " CA "):
            label = f"{name:<4}{chain}" if len(chain) == 1 else name + chain
            lines.append(f"{line[:12]}{atom} {label}{line[22:72]}{segment}\n")
    return "".join(lines)


@pytest.mark.parametrize("chain", ["A", " "])
@pytest.mark.parametrize(
    "names",
    [
        {0: "NALA", 29: "CARG", "HIS": "HIE", "CYS": "CYX", "LYS": "LYN"},
        {"ASP": "ASPP", "GLU": "GLUP", "HIS": "HSD", "LYS": "LSN"},
        {"HIS": "HISH", "LYS": "LYSH", "ASP": "ASPH", "GLU": "GLUH", "CYS": "CYS2", "ARG": "ARGN"},
        {"SER": "SERP", "THR": "THRP", "TYR": "TYRO"},
    ],
    ids=["AMBER", "CHARMM", "GROMACS", "unlisted"],
)
def test_force_field_names(tmp_path, names, chain):
    assert one(tmp_path, "x.pdb", renamed(names, chain)).sequence == A.sequence


def test_segments_and_two_character_chains_stay_apart(tmp_path):
    files = {
        "x.pdb": "".join(renamed({"ASP": "ASPP"}, " ", name) for name in ("PROA", "PROB")),
        "y.pdb": "".join(renamed({}, name) for name in ("A", "HA", "EA", "PB")),
    }
    names = ["x_1", "x_2", "y_A", "y_HA", "y_EA", "y_PB"]
    assert sequences(write_files(tmp_path, files)) == dict.fromkeys(names, A.sequence)


@pytest.mark.parametrize("where", ["folder", "x.tar.gz"])
def test_a_domain_of_several_chains_is_one_protein(tmp_path, where):
    two = "".join([*atom_lines(A, "L"), "TER\n", *atom_lines(B, "H"), "END\n"])
    files = {
        "pdbstyle-2.08/aa/d9aaa.1.ent": two,
        "e9aaa.2.pdb": two,
        "data/ecod/domain_data/00000/000000001/000000001.pdbnum.pdb": two,
        "dompdb/9aaaA01": two,
        "mine.pdb": "REMARK  99 ASTRAL SCOPe-sid: d9aaa.1\n" + two,
        "9aab.pdb": two,
    }
    domains = dict.fromkeys(
        ["d9aaa.1", "e9aaa.2", "000000001", "9aaaA01", "mine"], A.sequence + B.sequence
    )
    chains = {"9aab_L": A.sequence, "9aab_H": B.sequence}
    assert sequences(write_files(tmp_path / where, files)) == domains | chains


COLAB = "job_{}relaxed_rank_00{}_alphafold2_ptm_model_3_seed_000"
JOBS = {
    COLAB.format("", 1): {
        COLAB.format("un", 1) + ".pdb": WORSE,
        COLAB.format("un", 2) + ".pdb": WORSE,
        COLAB.format("", 1) + ".pdb": BEST,
        "job_env/templates_101/1abc.cif": "data_cut\nloop_",
        "job.a3m": ">job",
        "log.txt": "",
    },
    "job_unrelaxed_rank_2_model_5": {
        "job_unrelaxed_rank_10_model_1.pdb": WORSE,
        "job_unrelaxed_rank_2_model_5.pdb": BEST,
    },
    "two": {
        "two/ranked_1.pdb": WORSE,
        "two/ranked_0.cif": WORSE,
        "two/ranked_0.pdb": BEST,
        "two/unrelaxed_model_1_pred_0.pdb": WORSE,
        "two/msas/bfd.a3m": "",
    },
    "three": {
        "three/seed-1_sample-0/model.cif": WORSE,
        "three/seed-1_sample-1/three_seed-1_sample-1_model.cif": WORSE,
        "three/three_model.cif": BEST,
    },
    "bare": {"bare/model.cif": BEST, "bare/scores.json": "{}"},
    "fold_job_model_0": {
        "fold_job_model_1.cif": WORSE,
        "fold_job_model_0.cif": BEST,
        "templates/fold_job_template_hit_0_chains_a.cif": WORSE,
    },
}


@pytest.mark.parametrize("where", ["out", "out.zip", "out.tar.gz"])
@pytest.mark.parametrize("name", JOBS)
def test_only_the_best_model_of_a_job_is_read(tmp_path, caplog, name, where):
    own = {"mine_model_0.pdb": WORSE, "mine_model_1.pdb": WORSE}
    with caplog.at_level(logging.INFO):
        found = sequences(write_files(tmp_path / where, JOBS[name] | own))
    assert found == {name: A.sequence, "mine_model_0": B.sequence, "mine_model_1": B.sequence}
    [note] = caplog.messages
    assert "best-ranked" in note


def test_a_named_model_is_read_and_a_job_is_named_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, JOBS["two"]) / "two")
    assert list(read_structures([Path(), Path("ranked_1.pdb")])) == ["two", "ranked_1"]
    assert list(sequences(write_files(tmp_path / "job.zip", {"ranked_0.pdb": BEST}))) == ["job"]


def pdb(values, header=""):
    lines = zip(atom_lines(A), values, strict=True)
    return header + "".join(f"{line[:60]}{value:6.2f}{line[66:]}" for line, value in lines)


def cif(header):
    columns = "label_atom_id label_comp_id label_seq_id Cartn_x Cartn_y Cartn_z B_iso_or_equiv"
    tags = "".join(f"_atom_site.{column}\n" for column in columns.split())
    rows = (f"CA {x[17:20]} {x[22:54]} {x[60:66]}\n" for x in pdb(PLDDT).splitlines())
    return f"data_x\n{header}\nloop_\n{tags}{''.join(rows)}"


PREDICTIONS = {
    "AF-P12345-F1-model_v4.pdb": pdb(PLDDT),
    COLAB.format("un", 1) + ".pdb": pdb(PLDDT),
    "job/ranked_0.pdb": pdb(PLDDT),
    "fold_job_model_0.cif": cif(""),
    "renamed.pdb": pdb(PLDDT, "TITLE     ALPHAFOLD MONOMER V2.0 PREDICTION FOR X (P12345)\n"),
    "atlas.pdb": pdb(PLDDT / 100, "TITLE     ESMFOLD V1 PREDICTION FOR INPUT\n"),
    "esmfold.pdb": pdb(PLDDT, "PARENT N/A\n"),
    "modelcif.cif": cif("_ma_qa_metric.type pLDDT\n_exptl.method 'THEORETICAL MODEL'"),
}
OTHERS = {
    "plain.pdb": pdb(PLDDT),
    "plain.cif": cif(""),
    "solved.pdb": pdb(PLDDT, "TITLE     SOLVED FROM AN ALPHAFOLD PREDICTION\nEXPDTA    X-RAY\n"),
    "fold_job_model_0.cif": cif("_exptl.method 'X-RAY DIFFRACTION'"),
    "swiss.cif": cif("_ma_qa_metric.name QMEANDisCo"),
    "AF-P12345-F1-model_v4_processed.pdb": pdb(PLDDT),
    "blank/ranked_0.pdb": pdb(0 * PLDDT),
    "converted/ranked_0.pdb": pdb(2 * PLDDT),
}


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_prediction_has_its_plddt(tmp_path, name):
    np.testing.assert_allclose(one(tmp_path, name, PREDICTIONS[name]).plddt, PLDDT, atol=0.01)


@pytest.mark.parametrize("name", OTHERS)
def test_other_b_factors_are_no_plddt(tmp_path, name):
    assert one(tmp_path, name, OTHERS[name]).plddt is None


def test_a_mirror_outlives_its_unusable_entries(tmp_path, caplog):
    length = 10_001
    atoms = (f"CA ALA {i + 1} {3.8 * i:.1f} 0 0 20\n" for i in range(length))
    files = {f"aa/pdb{i}aaa.ent.gz": "HEADER    DNA\n" for i in range(40)}
    files |= {"ab/long.cif": cif("").split("CA ")[0] + "".join(atoms), "ab/pdb9abc.ent.gz": BEST}
    assert sequences(write_files(tmp_path, files)) == {"pdb9abc": A.sequence}
    assert "long.cif: it has 10,001 residues" in caplog.text
    assert "Skipped 30 more" in caplog.text
    assert len(caplog.messages) == 12


def test_real_samples(shared):
    folder = shared / "formats/downloads"
    sequence = "".join((folder / "force_fields/query.fasta").read_text().splitlines()[1:])
    expected = dict.fromkeys(["amber", "charmm", "gromacs"], sequence)
    assert sequences(folder / "force_fields") == expected
    assert list(sequences(folder / "chains/pdb")) == ["9aab_A", "9aab_B", "d1cg5a_", "d9aaa.1"]
    assert list(sequences(folder / "names/alphafold")) == ["haemoglobin", "myoglobin", "ruva"]


def test_ordinary_files_are_not_taken_for_a_job_or_a_domain(tmp_path):
    files = {f"design_model_{i}.cif": cif("") for i in range(2)} | {"2400117.pdb": pdb_text(A, B)}
    found = read_structures([write_files(tmp_path / "mine", files)])
    assert sorted(found) == ["2400117_A", "2400117_B", "design_model_0", "design_model_1"]
