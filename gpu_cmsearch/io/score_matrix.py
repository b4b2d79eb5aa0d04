"""Raw scores of every pair, from HDF5 or from a hit table, and the proteins' lengths."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
from numpy.typing import NDArray

from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import unify
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import number, read_table
from gpu_cmsearch.io.fasta import is_fasta, read_fasta
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime import transpose


@contextmanager
def open_scores(
    path: Path, *, columns: str | None = None, score: str | None = None
) -> Iterator[ScoreMatrix]:
    """Open a complete hit table, or an HDF5 file, which is read as needed while it is open.

    The HDF5 file has `scores` (queries x subjects), the subjects' `ids` and, optionally, their
    `lengths`. Where the rows are other proteins, it has `query_ids` and `query_lengths` too.

    Args:
        columns, score: For a table, as in `read_hits`. By default its score or bits are taken.
    """
    path = Path(path)
    if not (path.is_file() and h5py.is_hdf5(path)):
        hits = _read_table(path, columns, score)
        with _naming(path):
            matrix = ScoreMatrix.from_hits(hits)
        yield matrix
        return
    with open_hdf5(path) as file:
        with _naming(path):
            matrix = _from_hdf5(file)
        yield matrix


def holds_alignments(path: Path) -> bool:
    """Tell whether what was given for scores is alignments or sequences, to be scored here."""
    return not (path.is_file() and h5py.is_hdf5(path)) and is_fasta(path)


def open_hdf5(path: Path) -> h5py.File:
    """Open an HDF5 file to read."""
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno:
            raise OSError(error.errno, None, str(path)) from error
        raise InputError(f"{path} is damaged, or is not an HDF5 file.") from error


def read_lengths(path: Path) -> dict[str, float]:
    """Return each protein's length, from FASTA or from a table of ids and lengths."""
    if is_fasta(path):
        return {name: len(residues) for name, residues in read_fasta(path).items()}
    names = {"id": ("name", "domain", "protein", "sid"), "length": ("len", "residues", "size")}
    lengths: dict[str, float] = {}
    for line, (name, cell) in read_table(path, names, is_data=lambda c: number(c[1]) is not None):
        length = number(cell)
        if length is None or not length >= 1 or not length.is_integer():
            raise InputError(f"{path}, line {line}: {brief(cell)!r} is not a number of residues.")
        if lengths.setdefault(name, length) != length:
            raise InputError(f"{path}, line {line}: {brief(name)} already has another length.")
    return lengths


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_table(path: Path, columns: str | None, score: str | None) -> Hits:
    from gpu_cmsearch.io.hits import read_hits  # PyArrow is slow to import.

    hits, *others = read_hits(
        [path], side="sequence", columns=columns, score=score or "score", evalues=False
    )
    if others:
        raise InputError(f"The files in {path} hold different kinds of score.")
    return unify(hits)


def _from_hdf5(file: h5py.File) -> ScoreMatrix:
    found = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
    for name, dimensions in ("scores", 2), ("ids", 1):
        if name not in found or found[name].ndim != dimensions:
            raise InputError(
                f"A score matrix has a {dimensions}-dimensional dataset called {name}; this file "
                f"has {', '.join(f'{key} {item.shape}' for key, item in found.items()) or 'none'}."
            )

    def lengths(name: str) -> NDArray | None:
        return found[name][...] if name in found else None

    values, subjects = found["scores"], _ids(found["ids"])
    if "query_ids" in found:
        queries, query_lengths = _ids(found["query_ids"]), lengths("query_lengths")
    elif values.shape[0] == values.shape[1]:
        queries, query_lengths = subjects, lengths("lengths")
    else:
        raise InputError("The matrix is not square, so its rows need a dataset called query_ids.")
    if values.nbytes <= transpose.IN_MEMORY_BYTES:  # Decompress it once.
        values = values[:]
    return ScoreMatrix(values, queries, subjects, query_lengths, lengths("lengths"))


def _ids(dataset: h5py.Dataset) -> list[str]:
    if dataset.ndim != 1 or not h5py.check_string_dtype(dataset.dtype):
        raise InputError(f"{dataset.name[1:]} must be a list of strings.")
    ids = [name.strip() for name in dataset.asstr("utf-8", "replace")[:]]
    for fault in filter(None, map(id_fault, ids)):
        raise InputError(f"In {dataset.name[1:]}, {fault}")
    return ids
