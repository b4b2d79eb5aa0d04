import os
import shutil
import subprocess

import numpy as np
import pytest

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io import foldseek
from gpu_cmsearch.io.structures import read_structures
from tests.support.packing import write_files, write_foldseek
from tests.support.proteins import make_families, pdb_text, sequences, write_fasta

PROTEINS = make_families(2, 3, lengths=(50, 90))


def assert_read(paths, expected=PROTEINS):
    found = read_structures(paths)
    assert sequences(found) == sequences(expected)
    for name, chain in expected.items():
        np.testing.assert_allclose(found[name].xyz, chain.xyz, atol=6e-4)
        assert found[name].plddt is None


@pytest.mark.parametrize("differences", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("parts", [1, 3])
def test_layouts(tmp_path, caplog, differences, compressed, parts):
    layout = {"differences": differences, "compressed": compressed, "parts": parts}
    prefix = write_foldseek(tmp_path / "db", PROTEINS, **layout)
    for ending in (".lookup", ".source", "_mapping", "_taxonomy"):
        (tmp_path / f"db{ending}").write_text("0\tx\n")
    with caplog.at_level("INFO"):
        for paths in ([prefix], [tmp_path], sorted(tmp_path.iterdir())):
            assert_read(paths)
    assert not caplog.messages


def test_a_folder_with_cluster_members_and_a_file(tmp_path):
    few = dict(list(PROTEINS.items())[:2])
    write_foldseek(tmp_path / "pdb", few)
    members = write_foldseek(tmp_path / "pdb_seq", PROTEINS, parts=2)
    (tmp_path / "pdb.pdb").write_text(pdb_text(PROTEINS["f1_m0"]))
    assert_read([tmp_path], few | {"pdb": PROTEINS["f1_m0"]})
    assert_read([members])


@pytest.mark.skipif(not shutil.which("mmseqs"), reason="needs MMseqs2")
@pytest.mark.parametrize("compressed", "01")
def test_tables_that_mmseqs_wrote(tmp_path, compressed):
    prefix = write_foldseek(tmp_path / "db", PROTEINS)
    fasta = write_fasta(tmp_path / "in.fasta", sequences(PROTEINS))

    def mmseqs(*arguments):
        subprocess.run(["mmseqs", *arguments], check=True, capture_output=True)

    mmseqs("createdb", fasta, prefix, "--shuffle", "0", "--compressed", compressed)
    if compressed == "1":
        mmseqs("mvdb", f"{prefix}_ca", tmp_path / "plain")
        (tmp_path / "plain.dbtype").write_bytes(b"\x0c\0\0\0")  # MMseqs2 knows no C-alphas.
        mmseqs("compress", tmp_path / "plain", f"{prefix}_ca", "--threads", "2")
        (tmp_path / "db_ca.dbtype").write_bytes(b"\x65\0\0\x80")
    assert_read([prefix])


@pytest.mark.parametrize("part", ["db", "db_h", "db_ca", "db_h.index", "db_ca.index"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_or_missing_part(tmp_path, part, compressed):
    prefix = write_foldseek(tmp_path / "db", PROTEINS, compressed=compressed)
    os.truncate(tmp_path / part, (tmp_path / part).stat().st_size - 3)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_structures([prefix])
    (tmp_path / part).unlink()
    with pytest.raises(InputError, match=f"Cannot read .*{part}, a part of"):
        read_structures([tmp_path])


def test_what_is_refused_by_name(tmp_path, monkeypatch):
    folder = tmp_path / "folder"
    prefix = write_foldseek(folder / "db", PROTEINS)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="Foldseek database: unpack"):
        read_structures([write_files(tmp_path / "db.tar.gz", files)])
    with monkeypatch.context() as patch:
        patch.setattr(foldseek, "MAX_PROTEINS", 5)
        with pytest.raises(LimitError, match="more than 5"):
            read_structures([prefix])
    (folder / "db.dbtype").write_bytes(b"\0\0\x08\0")
    with pytest.raises(InputError, match="padded for a GPU"):
        read_structures([prefix])
    for path in folder.glob("db_ca*"):
        path.unlink()
    for path in (prefix, folder):
        with pytest.raises(InputError, match="no coordinates: db_ca is missing"):
            read_structures([path])


def test_coordinates_of_another_database(tmp_path):
    prefix = write_foldseek(tmp_path / "db", PROTEINS)
    write_foldseek(tmp_path / "other" / "db", make_families(2, 3, lengths=(20, 30)))
    for path in (tmp_path / "other").glob("db_ca*"):
        shutil.copy(path, tmp_path)
    with pytest.raises(InputError, match="are not those of its"):
        read_structures([prefix])
