import gzip
import os

import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.structure_letters import read_letters
from gpu_cmsearch.io.structures import read_structures
from tests.support.packing import write_table

LETTERS = {"a": "DVVLVVCVVPPD" * 9, "b.1": "D" + "C" * 150, "c": "DPXXQ", "d": "V" * 120}


def fasta(letters):
    return "".join(f">{name} a title\n{states}\n" for name, states in letters.items())


def predicted(prefix, entries=None, **layout):
    """Write a database as ProstT5 does: without coordinates."""
    entries = list(LETTERS.items()) if entries is None else entries
    prefix.parent.mkdir(exist_ok=True)
    for part, kind, lines in [
        ("", 0, ["M" * len(states) for _, states in entries]),
        ("_h", 12, [f"{name} a title" for name, _ in entries]),
        ("_ss", 0, [states[:3].lower() + states[3:] for _, states in entries]),
    ]:
        write_table(f"{prefix}{part}", kind, [f"{line}\n".encode() for line in lines], **layout)
    return prefix


def test_fasta(write):
    lower = {name: states.lower().replace("x", "X") for name, states in LETTERS.items()}
    assert read_letters([write(fasta(LETTERS))]) == LETTERS
    assert read_letters([write(gzip.compress(fasta(lower).encode()), "3di.fa.gz")]) == LETTERS


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("parts", [1, 3])
def test_a_database_by_any_of_its_names(tmp_path, caplog, compressed, parts):
    prefix = predicted(tmp_path / "db", compressed=compressed, parts=parts)
    files = sorted(tmp_path.iterdir())
    for paths in ([prefix], [tmp_path], files, *([file] for file in files)):
        assert read_letters(paths) == LETTERS
    assert not caplog.messages
    calls = []
    read_letters(files, lambda *call: calls.append(call))
    assert calls == [("Reading db", 4, 4)]


def test_fasta_named_after_a_database(tmp_path, write):
    prefix = predicted(tmp_path / "db")
    write_table(tmp_path / "db_ss_h", 12, [b"a\n"])  # As `foldseek lndb` leaves for convert2fasta.
    for name in ("db.fasta", "db_ss.fasta"):
        path = write(fasta({"c": "DPXXQ", "e": "DDV"}), name)
        assert read_letters([path]) == {"c": "DPXXQ", "e": "DDV"}
        assert read_letters([prefix, path]) == LETTERS | {"e": "DDV"}


def test_repeated_and_empty_entries(tmp_path, write, caplog):
    prefix = predicted(tmp_path / "db", [("a", "DVV"), ("a", "DPP"), ("b", ""), ("c\x01", "DD")])
    assert read_letters([prefix]) == {"a": "DVV"}
    assert len(caplog.messages) == 3
    with pytest.raises(InputError, match="different 3Di letters for a"):
        read_letters([prefix, write(">a\nDPP\n")])
    with pytest.raises(InputError, match="used twice"):
        read_letters([write(">a\nDPP\n>a\nDVV\n")])


@pytest.mark.parametrize("part", ["db_ss", "db_h", "db_ss.index"])
def test_a_cut_or_missing_part(tmp_path, part):
    prefix = predicted(tmp_path / "db")
    os.truncate(tmp_path / part, (tmp_path / part).stat().st_size - 3)
    with pytest.raises(InputError, match="truncated or damaged"):
        read_letters([prefix])
    (tmp_path / part).unlink()
    with pytest.raises(InputError, match=f"Cannot read .*{part}, a part of"):
        read_letters([prefix])


def test_what_holds_no_letters(tmp_path, write):
    plain = predicted(tmp_path / "mmseqs" / "db")
    for path in plain.parent.glob("db_ss*"):
        path.unlink()
    for path, message in [
        (plain, "no 3Di letters: db_ss is missing"),
        (plain.parent, "holds no Foldseek database"),
        (predicted(tmp_path / "empty" / "db", []), "no entry with 3Di letters"),
        (tmp_path / "absent", "Cannot read"),
        (write("a\tb\t1e-5\n"), "is not FASTA"),
    ]:
        with pytest.raises(InputError, match=message):
            read_letters([path])


def test_given_as_structures(tmp_path):
    with pytest.raises(InputError, match=r"no coordinates.*--structure-letters"):
        read_structures([predicted(tmp_path / "db")])


def test_real_letters(shared, write, caplog):
    path = shared / "data" / "scop40" / "3di.fasta.gz"
    records = [r.split("\n") for r in gzip.decompress(path.read_bytes()).decode().split(">")[1:]]
    expected = {name: "".join(lines) for name, *lines in records}
    assert len(expected) == 11_206
    assert read_letters([path]) == expected
    assert read_letters([write(fasta({n: s.lower() for n, s in expected.items()}))]) == expected
    assert not caplog.messages
