"""Compressed files, archives and Foldseek databases, made in memory or in a folder."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa

CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def packed(name, content):
    """Return text as bytes, compressed if its name says so. Bytes stay as they are."""
    if isinstance(content, bytes):
        return content
    return CODECS.get(name.rpartition(".")[2], bytes)(content.encode())


def tar_bytes(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            header, data = tarfile.TarInfo(name), packed(name, content)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue()


def zip_bytes(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, packed(name, content))
    return buffer.getvalue()


def write_files(path, files):
    """Write files by name as a folder, or as the archive that `path` names. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        path.write_bytes(zip_bytes(files))
    elif ".tar" in path.suffixes:
        path.write_bytes(CODECS.get(path.suffix[1:], bytes)(tar_bytes(files)))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(packed(name, content))
    return path


def foldseek_coordinates(xyz, *, differences=True):
    if not differences:
        return xyz.T.astype("<f4").tobytes()
    axes = np.rint(xyz.T.astype(float) * 1000).astype(int)
    rows = (struct.pack(f"<i{len(axis) - 1}h", axis[0], *np.diff(axis)) for axis in axes)
    return b"".join(rows) + b"\0"


def write_table(path, kind, entries, *, compressed=False, parts=1):
    """Write one of MMseqs2's tables, with the data in the reverse order of the keys."""
    stored, index, offset = [], {}, 0
    for key, entry in reversed(list(enumerate(entries))):
        data = entry + b"\0"
        if compressed:
            body, end = (CODECS["zst"](entry), b"\0") if len(entry) > 60 else (entry, b"\xff")
            data = struct.pack("<I", len(body)) + body + end
        index[key] = f"{key}\t{offset}\t{len(entry) + 1}\n"
        stored.append(data)
        offset += len(data)
    for i, rows in enumerate(np.array_split(range(len(stored)), parts)):
        Path(f"{path}.{i}" if parts > 1 else path).write_bytes(b"".join(stored[r] for r in rows))
    Path(f"{path}.index").write_text("".join(index[key] for key in sorted(index)))
    Path(f"{path}.dbtype").write_bytes(struct.pack("<I", kind | compressed << 31))


def write_foldseek(prefix, proteins, *, differences=True, **layout):
    """Write a Foldseek database of chains by id, and return its prefix."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    chains = proteins.values()
    for part, kind, entries in [
        ("", 0, [f"{c.sequence[:4].lower()}{c.sequence[4:]}\n".encode() for c in chains]),
        ("_h", 12, [f"{name} A TITLE\n".encode() for name in proteins]),
        ("_ss", 0, [b"D" * len(c) + b"\n" for c in chains]),
        ("_ca", 101, [foldseek_coordinates(c.xyz, differences=differences) for c in chains]),
    ]:
        write_table(f"{prefix}{part}", kind, entries, **layout)
    return prefix
