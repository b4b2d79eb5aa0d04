import gzip
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io import structure_files
from gpu_cmsearch.io.structures import read_structures
from tests.support.proteins import (
    THREE_LETTERS,
    atom_lines,
    pdb_text,
    random_chain,
    random_trace,
    write_text,
)

RNG = np.random.default_rng(0)
A = Chain("MVLSEGEWQCVLHVWAKVEADVAGHGQDIM", random_trace(RNG, 30))
B = random_chain(RNG, 20)
LINES = atom_lines(A)
FAR = "  90.000  90.000  90.000"


def put(line, column, text):
    """Overwrite part of a PDB line. Columns count from 1."""
    return line[: column - 1] + text + line[column - 1 + len(text) :]


def ligand(name, number=201):
    return put(put(put(LINES[0], 1, "HETATM"), 18, f"{name:>3} A{number:4}"), 31, FAR)


def with_tenth(*lines):
    return [*LINES[:9], *lines, *LINES[10:]]


def cif_text(chain, *, without=(), header="", extra=""):
    rows = [
        {
            "group_PDB": "ATOM",
            "id": i,
            "type_symbol": "C",
            "label_atom_id": "CA",
            "label_alt_id": ".",
            "label_comp_id": THREE_LETTERS[letter],
            "label_asym_id": "A",
            "label_entity_id": 1,
            "label_seq_id": i,
            **{f"Cartn_{axis}": f"{value:.3f}" for axis, value in zip("xyz", xyz, strict=True)},
            "occupancy": 1,
            "B_iso_or_equiv": 20,
            "auth_seq_id": i,
            "auth_asym_id": "AAA",
            "pdbx_PDB_model_num": 1,
        }
        for i, (letter, xyz) in enumerate(zip(chain.sequence, chain.xyz, strict=True), 1)
    ]
    columns = [column for column in rows[0] if column not in without]
    tags = "".join(f"_atom_site.{column}\n" for column in columns)
    body = "".join(" ".join(str(row[column]) for column in columns) + "\n" for row in rows)
    return f"data_x\n#\n{header}loop_\n{tags}{body}{extra}#\n"


def assert_chains(found, expected):
    assert list(found) == list(expected)
    for name, chain in expected.items():
        assert found[name].sequence == chain.sequence
        assert found[name].xyz.dtype == np.float32
        np.testing.assert_allclose(found[name].xyz, chain.xyz, atol=6e-4)  # Three decimals.


def read(folder, text, name="x.pdb"):
    return read_structures([write_text(folder / name, "".join(text))])


SAME_CHAIN = {
    "plain": LINES,
    "crlf": [line.replace("\n", "\r\n") for line in LINES],
    "cr": [line.replace("\n", "\r") for line in LINES],
    "byte order mark": ["\ufeff", *LINES],
    "remark": ["REMARK 2.0 Å\n\n", *LINES],
    "no last newline": [*LINES[:-1], LINES[-1].rstrip()],
    "short lines": [put(line, 22, " ")[:54] + "\n" for line in LINES],
    "old columns": [put(line, 73, f"1NAZ{i + 100:4}") for i, line in enumerate(LINES)],
    "left justified": [put(line, 13, "CA  ")[:66] + "\n" for line in LINES],
    "two models": [
        *["MODEL        1\n", *LINES, "ENDMDL\n"],
        *["MODEL        2\n", *atom_lines(B), "ENDMDL\n"],
    ],
    "two conformers": with_tenth(put(LINES[9], 17, "A"), put(put(LINES[9], 17, "B"), 31, FAR)),
    "only conformer B": with_tenth(put(LINES[9], 17, "B")),
    "two residue types": with_tenth(put(LINES[9], 17, "A"), put(LINES[9], 17, "BSER")),
    "insertion code": with_tenth(put(LINES[9], 23, "   9A")),
    "numbers out of order": with_tenth(put(LINES[9], 23, "1001")),
    "negative numbers": atom_lines(A, first=-5),
    "selenomethionine": [put(put(LINES[0], 1, "HETATM"), 18, "MSE"), *LINES[1:]],
    "all HETATM": [put(line, 1, "HETATM") for line in LINES],
    "force field names": [line.replace("HIS", "HIE").replace("CYS", "CYX") for line in LINES],
    "calcium": [*LINES, ligand("CA")],
    "calcium as ATOM": [*LINES, put(ligand("CA"), 1, "ATOM  ")],
    "free amino acid": [*LINES, ligand("GLU")],
    "free amino acid after TER": [*LINES, "TER\n", ligand("GLU"), "END\n"],
    "ligand with an atom CA": [*LINES, ligand("SAM"), ligand("Q9Z", 202)],
    "bound peptide": [*LINES, "TER\n", *[put(x, 1, "HETATM") for x in atom_lines(B, "A", 301)]],
    "TER at a gap": [*LINES[:10], "TER\n", *LINES[10:]],
    "DNA": [*LINES, "TER\n", put(put(LINES[0], 13, " P  "), 18, " DA B")],
}  # fmt: skip


@pytest.mark.parametrize("case", SAME_CHAIN)
def test_a_pdb_file_as_programs_write_it(tmp_path, case):
    assert_chains(read(tmp_path, SAME_CHAIN[case]), {"x": A})


@pytest.mark.parametrize(
    "column",
    [
        "none",
        "group_PDB",
        "id",
        "type_symbol",
        "label_alt_id",
        "label_asym_id",
        "label_entity_id",
        "label_seq_id",
        "occupancy",
        "B_iso_or_equiv",
        "auth_seq_id",
        "auth_asym_id",
        "pdbx_PDB_model_num",
    ],
)
def test_mmcif_without_a_column(tmp_path, column):
    assert_chains(read(tmp_path, cif_text(A, without=[column]), "x.cif"), {"x": A})


def test_mmcif_with_a_ligand_and_another_block(tmp_path):
    free = "HETATM 31 C CA . GLU B 2 . 90 90 90 1 20 201 AAA 1\n"
    text = "# A comment\n\ndata_ligand\n_chem_comp.id GLU\n" + cif_text(A, extra=free)
    assert_chains(read(tmp_path, text, "x.cif"), {"x": A})


def test_an_unknown_residue_in_the_chain_is_x(tmp_path):
    lines = with_tenth(put(put(LINES[9], 1, "HETATM"), 18, "Q9Z"))
    assert read(tmp_path, lines)["x"].sequence == A.sequence[:9] + "X" + A.sequence[10:]


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        ([pdb_text(A, B)], ["x_A", "x_B"]),
        ([*LINES, *atom_lines(B, "a")], ["x_A", "x_a"]),
        ([*LINES, "TER\n", *atom_lines(B)], ["x_A", "x_A-2"]),
        ([*atom_lines(A, " "), "TER\n", *atom_lines(B, " ", 31)], ["x_1", "x_2"]),
        (
            [put(x, 73, s) for c, s in ((A, "PROA"), (B, "PROB")) for x in atom_lines(c, " ")],
            ["x_1", "x_2"],
        ),
    ],
    ids=["plain", "no TER", "one name", "no names", "segments"],
)
def test_chains_are_never_joined(tmp_path, lines, names):
    assert_chains(read(tmp_path, lines), dict(zip(names, (A, B), strict=True)))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("x.pdb.gz", "x"),
        ("X.PDB", "X"),
        ("pdb1abc.ent.gz", "pdb1abc"),
        ("1abc.pdb1", "1abc"),
        ("d1naza_", "d1naza_"),
        ("d1qd6.1", "d1qd6.1"),
        ("d1qd6.1.pdb", "d1qd6.1"),
        ("misnamed.cif", "misnamed"),
        ("my protéine.pdb", "my_protéine"),
    ],
)
def test_names(tmp_path, file, name):
    write_text(tmp_path / "deep" / "down" / file, pdb_text(A))
    assert_chains(read_structures([tmp_path]), {name: A})


def test_whatever_is_skipped_is_named_with_its_reason(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    files = {
        "empty.pdb": ("", "no atoms"),
        "page.cif": ("<html>404</html>", "no atoms"),
        "factors.cif": ("data_r\n_cell.length_a 1\n", "no atoms"),
        "water.pdb": (ligand("HOH"), "no protein"),
        "notes.txt": (pdb_text(B), "extension"),
        "._good.pdb": ("\0\5", "hidden"),
        "blast.pdb": ("\0\5", "not UTF-8 text"),
        "peptide.pdb": ("".join(LINES[:5]), "fewer than 6"),
        "stars.pdb": ("".join(with_tenth(put(LINES[9], 31, "********"))), "coordinates"),
        "unknown.cif": (
            cif_text(A, extra="ATOM 31 C CA . ALA A 1 31 ? ? ? 1 1 31 AAA 1\n"),
            "missing",
        ),
        "point.pdb": ("".join(put(line, 31, FAR) for line in LINES), "0.0 Å apart"),
        "twice.pdb": ("".join(LINES + atom_lines(B)), "numbers twice"),
        "good.pdb": ("".join(SAME_CHAIN["DNA"]), "not a protein"),
    }
    for name, (text, _) in files.items():
        write_text(tmp_path / name, text)
    assert_chains(read_structures([tmp_path]), {"good": A})
    for name, (_, reason) in files.items():
        assert any(f"/{name}: " in line and reason in line for line in caplog.messages), name


def test_a_short_chain_still_counts_in_the_names(tmp_path):
    assert list(read(tmp_path, [*LINES, *atom_lines(B, "B")[:3]])) == ["x_A"]


def test_nothing_usable_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no protein chain"):
        read_structures([tmp_path])
    with pytest.raises(InputError, match="no file or folder"):
        read_structures([tmp_path / "absent"])


def test_each_file_is_found_once(tmp_path, caplog):
    path = write_text(tmp_path / "a" / "x.pdb", pdb_text(A))
    (tmp_path / "a" / "circle").symlink_to(tmp_path)
    (tmp_path / "broken.pdb").symlink_to("absent")
    named = write_text(tmp_path / "model.txt", pdb_text(B))
    with caplog.at_level("INFO"):
        assert list(read_structures([tmp_path, path, named])) == ["x", "model.txt"]
    assert "a copy" not in caplog.text


@pytest.mark.parametrize("other", ["b/x_A.pdb", "x_A.cif", "b/x.pdb"])
def test_two_structures_with_one_id_are_an_error(tmp_path, other):
    write_text(tmp_path / "x.pdb", pdb_text(A, B))
    bent = Chain(A.sequence, A.xyz * 1.1)
    write_text(tmp_path / other, pdb_text(bent, B) if other == "b/x.pdb" else pdb_text(bent))
    with pytest.raises(InputError, match="both be called x_A"):
        read_structures([tmp_path])


def test_one_structure_in_two_formats_is_one_protein(tmp_path):
    write_text(tmp_path / "x.pdb", pdb_text(A))
    write_text(tmp_path / "x.cif.gz", cif_text(A))
    assert_chains(read_structures([tmp_path]), {"x": A})


SEQUENCE_TABLE = "loop_\n_entity_poly_seq.num\n_entity_poly_seq.mon_id\n1 MET\n#\n"
WHOLE = {
    "x.pdb.gz": gzip.compress(pdb_text(A).encode()),
    "seqres.pdb": ("SEQRES   1 A   30  MET\n" + pdb_text(A)).encode(),
    "model.pdb": ("MODEL        1\n" + pdb_text(A)).encode(),
    "x.cif": cif_text(A, header=SEQUENCE_TABLE).encode(),
}


@pytest.mark.parametrize("name", WHOLE)
@given(share=st.floats(0.4, 0.97), at_line_end=st.booleans())
def test_a_truncated_file_is_an_error(tmp_path, name, share, at_line_end):
    write_text(tmp_path / "good.pdb", pdb_text(B))
    data = WHOLE[name][: int(share * len(WHOLE[name]))]
    if at_line_end and not name.endswith(".gz"):
        data = data[: data.rindex(b"\n") + 1]
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=rf"(?s)truncated.*{name}"):
        read_structures([tmp_path])


@pytest.mark.parametrize("columns", range(1, 78))
def test_bare_atom_records_cut_within_a_line(tmp_path, columns):
    with pytest.raises(InputError, match="middle of an atom"):
        read(tmp_path, [*LINES[:20], LINES[20][:columns]])


@pytest.mark.parametrize("name", ["seqres.pdb", "x.cif"])
@given(edits=st.lists(st.tuples(st.floats(0, 0.99), st.integers(0, 255)), max_size=30))
def test_corrupt_bytes_give_a_result_or_a_clear_error(tmp_path, name, edits):
    data = bytearray(WHOLE[name])
    for share, byte in edits:
        data[int(share * len(data))] = byte
    (tmp_path / name).write_bytes(data)
    try:
        chains = read_structures([tmp_path / name])
    except InputError:
        return
    assert sum(map(len, chains.values())) <= len(A)


def test_a_huge_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(structure_files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(LimitError):
        read(tmp_path, LINES, "x.pdb.gz")


def test_real_traps(shared):
    chains = read_structures([shared / "formats/traps/structures"])
    assert len(chains) == 21
    for name, chain in chains.items():
        length = 20 if name in ("two_chains_B", "two_chains_no_ter_B") else 30
        assert chain.sequence == chains["plain"].sequence[:length], name
        assert len(chain) == length


def test_real_domains_give_their_sequences(shared):
    records = (shared / "formats/domains.fasta").read_text().split(">")[1:]
    expected = {record.split()[0]: "".join(record.split()[2:]) for record in records}
    chains = read_structures([shared / "formats/structures"])
    assert {name: chain.sequence for name, chain in chains.items()} == expected
