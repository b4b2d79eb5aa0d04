import bz2
import gzip
import logging
import os
import tarfile
import threading

import numpy as np
import pytest

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io import structure_files
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.io.text import open_text
from tests.support.packing import CODECS, tar_bytes, write_files, zip_bytes
from tests.support.proteins import pdb_text, random_chain

RNG = np.random.default_rng(0)
A, B, C = (random_chain(RNG, length) for length in (30, 20, 25))
TEXT = pdb_text(A).encode()
FILES = {"top/a.pdb": pdb_text(A), "top/b.ent.gz": pdb_text(B), "./c.pdb.zst": pdb_text(C)}
EXPECTED = {"a": A.sequence, "b": B.sequence, "c": C.sequence}
ARCHIVES = ["x.tar", *(f"x.tar.{codec}" for codec in CODECS), "x.zip"]


def sequences(*paths):
    return {name: chain.sequence for name, chain in read_structures(paths).items()}


def text_of(path):
    return b"".join(block.data for block in open_text(path).blocks)


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_text_and_structures(write, codec):
    data = CODECS[codec](TEXT[:1000]) + CODECS[codec](TEXT[1000:])
    assert text_of(write(data)) == TEXT
    assert sequences(write(data, f"x.pdb.{codec}").parent) == {"x": A.sequence}


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_or_damaged_stream_is_never_a_shorter_file(write, codec):
    whole = CODECS[codec](TEXT)
    cut = [whole[:end] for end in (4, 9, len(whole) // 2, len(whole) - 1)]
    for data in [*cut, whole + whole[:-5], whole + b"?" + whole[1:]]:
        with pytest.raises(InputError, match="cut or damaged"):
            text_of(write(data))
        with pytest.raises(InputError, match="cut or damaged"):
            sequences(write(data, f"x.pdb.{codec}"))


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_named_or_found(tmp_path, name):
    assert sequences(write_files(tmp_path / name, FILES)) == EXPECTED
    assert sequences(tmp_path) == EXPECTED
    with pytest.raises(InputError, match=r"is a (tar|zip) archive, not text: unpack"):
        open_text(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("pack", [tar_bytes, zip_bytes])
def test_an_archive_through_a_pipe(tmp_path, pack):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(pack(FILES),), daemon=True).start()
    assert sequences(pipe) == EXPECTED


def test_archives_within_archives_and_end_to_end(write):
    inner = {"a.zip": zip_bytes({"a.pdb": pdb_text(A)}), "b.tar": tar_bytes({"b": pdb_text(B)})}
    data = tar_bytes(inner) + tar_bytes({"c.pdb": pdb_text(C)})
    assert sequences(write(data, "x.tar")) == EXPECTED


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_cut_archive_is_an_error(tmp_path, name):
    path = write_files(tmp_path / name, FILES)
    whole = path.read_bytes()
    end = len(whole.rstrip(b"\0"))
    for size in {*range(0, end, 512 if name == "x.tar" else 97), 700, end - 1}:
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="truncated or damaged"):
            sequences(path)


def test_a_damaged_header_or_an_unfilled_download_is_an_error(write):
    first = tar_bytes({"a.pdb": pdb_text(A)}).rstrip(b"\0")
    first += bytes(-len(first) % 512)
    for rest in (b"?" + tar_bytes(FILES)[1:], bytes(5 << 20)):
        with pytest.raises(InputError, match="truncated or damaged"):
            sequences(write(first + rest, "x.tar"))


@pytest.mark.parametrize("name", ["x.tar", "x.zip"])
def test_other_members_are_summed_up(tmp_path, caplog, name):
    others = {f"{i}.json": "{}" for i in range(500)} | {"README": "Hi", "__MACOSX/._a.pdb": b"\0"}
    with caplog.at_level(logging.INFO):
        assert sequences(write_files(tmp_path / name, FILES | others)) == EXPECTED
    [note] = caplog.messages
    assert "Skipped 502 of the files" in note


def test_a_proteome_is_parsed_once(tmp_path, monkeypatch):
    parsed, parse = [], structure_files.read_first_model
    monkeypatch.setattr(
        structure_files, "read_first_model", lambda *a: parsed.append(1) or parse(*a)
    )
    files = {f"AF-P12345-F1-model_v4.{kind}.gz": pdb_text(A) for kind in ("cif", "pdb")}
    assert list(sequences(write_files(tmp_path / "x.tar", files))) == ["AF-P12345-F1-model_v4"]
    assert len(parsed) == 1


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("x.mmtf.gz", gzip.compress(b"\xde\0\x20\xabmmtfVersion"), "MMTF.*mmCIF"),
        ("x.fcz", b"FCMP\x40\0", "Foldcomp.*decompress"),
        ("x.7z", b"7z\xbc\xaf\x27\x1c\0\4", "7z.*unpack"),
        ("x.ent.Z", b"\x1f\x9d\x90", "compress.*unpack"),
    ],
)
def test_other_formats_are_named(write, caplog, name, content, format):
    path = write(content, name)
    for given in (path, path.parent):
        with pytest.raises(InputError, match=format):
            sequences(given)
    write(TEXT, "a.pdb")
    assert list(sequences(path.parent)) == ["a"]
    assert name in caplog.text


def test_sizes_past_the_limits(write, caplog):
    header = tarfile.TarInfo("huge.pdb")
    header.size = 1 << 31
    with pytest.raises(LimitError, match="256 MiB"):
        sequences(write(header.tobuf(), "x.tar"))
    with pytest.raises(LimitError, match=r"64 MiB .* bzip2"):
        sequences(write(bz2.compress(b"REMARK\n" * 100_000) * 2000, "x.pdb.bz2"))
    os.truncate(huge := write(TEXT, "huge.pdb"), (1 << 30) + 1)
    with pytest.raises(LimitError, match="1,024 MiB"):
        sequences(huge)
    write(TEXT, "a.pdb")
    assert list(sequences(huge.parent)) == ["a"]
    assert "huge.pdb: it is past the limit" in caplog.text


def test_real_packings(shared):
    folder = shared / "formats/downloads/packed"
    for name, count in {
        "proteome_v4.tar": 3,
        "structures.zip": 3,
        "d1mbaa_.pdb.bz2": 1,
        "d1mbaa_.pdb.zst": 1,
    }.items():
        assert len(sequences(folder / name)) == count
    assert text_of(folder / "query.fasta.bz2") == text_of(folder / "query.fasta.zst")
    assert sequences(folder / "d1mbaa_.bcif") == sequences(folder / "d1mbaa_.pdb.zst")
