import csv
import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import gemmi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.database.modelling import predict
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.models import file_name, write_models
from gpu_cmsearch.io.quoting import unguarded
from tests.support.proteins import random_chain, write_fasta, write_pdbs

SAMPLES = Path(__file__).parents[1] / "io" / "samples"
FILES = ["alignment.fasta", "alignment.pir", "model.pdb", "run_modeller.py", "template.pdb"]


def read_table(folder):
    with (folder / "models.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_pdb(path):
    [[chain]] = gemmi.read_structure(str(path))
    letters = "".join(gemmi.find_tabulated_residue(r.name).one_letter_code for r in chain)
    atoms = [residue["CA"][0] for residue in chain]
    return letters, np.array([a.pos.tolist() for a in atoms]), np.array([a.b_iso for a in atoms])


def read_pir(path):
    entries = [entry.split() for entry in path.read_text().split(">P1;")[1:]]
    return {code: (fields.split(":"), "".join(lines)) for code, fields, *lines in entries}


def test_the_command_writes_models_that_load(cli, database, proteins, tmp_path):
    native = proteins["f0_m0"]
    queries = {"lost": "MKW", "q": native.sequence, "odd": "XUB" + proteins["f1_m0"].sequence}
    fasta, out = write_fasta(tmp_path / "q.fasta", queries), tmp_path / "new" / "models"
    natives = write_pdbs(tmp_path / "natives", {"q": native})
    result = cli("model", database.path, fasta, "-o", out, "--top", 2, "--natives", natives)
    assert "Models: 4. Queries: 3, 1 of them with none" in result.stderr
    assert sorted(path.name for path in out.iterdir()) == ["models.tsv", "odd", "q"]
    lost, *rows = read_table(out)
    assert (lost["query"], lost["template"], lost["folder"]) == ("lost", "none", "")
    assert [bool(row["tmscore"]) for row in rows] == [True, True, False, False]
    for row in rows:
        folder, sequence = out / row["folder"], queries[row["query"]]
        assert sorted(path.name for path in folder.iterdir()) == FILES
        letters, xyz, confidence = read_pdb(folder / "model.pdb")
        assert letters == sequence
        assert (np.abs(np.linalg.norm(np.diff(xyz, axis=0), axis=1) - 3.8) <= 0.3).all()
        assert confidence.mean() / 100 == pytest.approx(float(row["estimated_tmscore"]), abs=1e-3)
        template = proteins[row["template"]].sequence
        assert read_fasta(folder / "alignment.fasta") == {
            row["query"]: sequence,
            row["template"]: template,
        }
    again = cli("model", database.path, fasta, "-o", out, status=1)
    assert "is not empty" in again.stderr


def test_the_script_the_pir_and_the_template_fit_together(
    database, proteins, tmp_path, monkeypatch
):
    write_models(tmp_path, predict(database, {"q": "U" + proteins["f0_m0"].sequence}, top=1))
    folder, modeller = tmp_path / read_table(tmp_path)[0]["folder"], MagicMock()
    monkeypatch.setitem(sys.modules, "modeller", modeller)
    monkeypatch.setitem(sys.modules, "modeller.automodel", modeller)
    runpy.run_path(folder / "run_modeller.py")
    modeller.AutoModel.return_value.make.assert_called_once()
    named = modeller.AutoModel.call_args.kwargs
    entries = read_pir(folder / named["alnfile"])
    (known, theirs), (target, ours) = entries[named["knowns"]], entries[named["sequence"]]
    assert (known[0], len(known), target[0], len(target)) == ("structure", 10, "sequence", 10)
    assert len(ours) == len(theirs)
    assert known[2:6] == ["1", "A", str(sum(map(str.isalpha, theirs))), "A"]
    assert ours.replace("-", "") == "C" + proteins["f0_m0"].sequence + "*"
    assert theirs.replace("-", "") == read_pdb(folder / known[1])[0] + "*"


def test_odd_ids_stay_text_and_inside_the_folder(build, proteins, tmp_path):
    odd = [
        "../up",
        "a/b",
        "a_b",
        "A_B",
        "..",
        "models.tsv",
        "it's\"x",
        "é" * 300,
        "nul",
        ".partial",
    ]
    chains = {f"f0_../'{name}": proteins[name] for name in ("f0_m1", "f0_m2")}
    chains |= {name: chain for name, chain in proteins.items() if name[:2] != "f0"}
    out = tmp_path / "deep" / "out"
    with build(tmp_path / "db.h5", chains) as database:
        queries = dict.fromkeys(odd, proteins["f0_m0"].sequence)
        write_models(out, predict(database, queries, top=1))
    rows = read_table(out)
    assert [unguarded(row["query"]) for row in rows] == odd
    assert len({row["folder"].split("/")[0].lower() for row in rows}) == len(odd)
    expected = {out / row["folder"] / file for row in rows for file in FILES}
    found = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert found == expected | {out / "models.tsv", tmp_path / "db.h5"}
    for file in ("run_modeller.py", "alignment.pir"):
        assert len({(out / row["folder"] / file).read_text() for row in rows}) == 1
    for row in rows:
        assert read_pdb(out / row["folder"] / "model.pdb")[0] == proteins["f0_m0"].sequence


@given(st.text(st.sampled_from("./\\-:a\n\0é~ "), max_size=200))
def test_any_id_gives_one_plain_name(name):
    plain = file_name(name)
    assert Path(plain).parts == (plain,)
    assert plain[0] not in ".-"
    assert set(plain) <= set("a_.-")


def test_far_coordinates_still_fit_their_columns(build, proteins, tmp_path):
    chains = {name: Chain(c.sequence, c.xyz - 5000) for name, c in proteins.items()}
    with build(tmp_path / "db.h5", chains) as database:
        [prediction] = predict(database, {"q": proteins["f0_m0"].sequence}, top=1)
    write_models(tmp_path / "out", [prediction])
    xyz = read_pdb(tmp_path / "out" / "q" / "01_f0_m0" / "model.pdb")[1]
    assert np.ptp(xyz - prediction.models[0].model.chain.xyz, axis=0).max() < 0.01


def test_an_interrupted_run_keeps_whole_queries_and_has_no_table(database, proteins, tmp_path):
    def interrupted():
        yield from predict(database, {"q": proteins["f0_m0"].sequence}, top=1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_models(tmp_path, interrupted())
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["q"]
    with pytest.raises(InputError, match="is a file"):
        write_models(next(tmp_path.rglob("model.pdb")), [])


def test_the_users_alignment_is_the_one_written(build, proteins, tmp_path):
    sequence = read_fasta(SAMPLES / "db.fasta")["f0_m1"]
    trace = random_chain(np.random.default_rng(0), len(sequence)).xyz
    chains = {name: chain for name, chain in proteins.items() if name[:2] != "f0"}
    with build(tmp_path / "db.h5", chains | {"f0_m1": Chain(sequence, trace)}) as database:
        query = {"f0_m0": read_fasta(SAMPLES / "queries.fasta")["f0_m0"]}
        found = predict(database, query, hhr=SAMPLES / "hhalign.hhr", aligner="hhr", top=1)
        write_models(tmp_path / "out", found)
    text = (tmp_path / "out" / "f0_m0" / "01_f0_m1" / "alignment.fasta").read_text()
    assert "KIVIVFFRLQKFPD-QISEISILNYYR" in text
    assert "CNILEE--VAQKFPGYPISEISKLLVYR" in text
