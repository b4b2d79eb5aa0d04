"""Reads the sequences, C-alphas and 3Di letters of a Foldseek database.

`db` holds sequences, `db_h` headers, `db_ca` coordinates and `db_ss` 3Di letters. Each of these
tables is MMseqs2's: a data file of entries that end in a zero byte, an `.index` of key, offset and
length, and a `.dbtype`. A database that ProstT5 made from sequences has no `db_ca`.
"""

import os
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import accumulate, count, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_PROTEINS
from gpu_cmsearch.io.coordinates import Trace
from gpu_cmsearch.io.faults import DamagedError
from gpu_cmsearch.runtime.progress import Progress

_ENDINGS = (
    r"(?:_(?:h|ss|ca|clu|aln|mapping|taxonomy))*"
    r"(?:\.(?:idx|index|dbtype|lookup|source|version|\d+))*"
)
_PART = re.compile(rf"(?s)(.+?){_ENDINGS}")
# A `.dbtype` is one 32-bit number: the type in its low half, and flags in its high half.
_AMINO_ACIDS, _C_ALPHAS = 0, 101
_COMPRESSED, _PADDED = 1 << 31, 8 << 16
_MAX_ENTRY_BYTES = 1 << 24  # The coordinates of a million residues.


def database_of(path: Path) -> Path | None:
    """Return the prefix of the Foldseek or MMseqs2 database that `path` is, or is a part of."""
    if not (match := _PART.fullmatch(path.name)):
        return None
    for prefix in dict.fromkeys([path.with_name(match[1]), path.with_name(path.stem), path]):
        if any(os.path.exists(f"{prefix}{part}.index") for part in ("_h", "_ca")):
            return prefix
    return None


def is_part(path: Path, prefix: Path) -> bool:
    """Tell a database's own files, such as `db_ss.index`, from others, such as `db.fasta`."""
    return re.fullmatch(re.escape(prefix.name) + _ENDINGS, path.name) is not None


def has_structures(prefix: Path) -> bool:
    """Tell Foldseek's databases from those of MMseqs2, which hold only sequences."""
    return any(os.path.exists(f"{prefix}{part}.index") for part in ("_ss", "_ca"))


def with_parts(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield the paths, and all the files of those that are a database's prefix."""
    for path in paths:
        yield path
        for file in path.parent.iterdir() if has_structures(path) else ():
            if (match := _PART.fullmatch(file.name)) and match[1] == path.name:
                yield file


def read_database(prefix: Path, progress: Progress) -> Iterator[Trace]:
    """Yield each entry, named by the first word of its header.

    Raises:
        InputError: If a part is missing, or of a kind that is not read.
        DamagedError: If a part is cut, or the parts do not agree.
    """
    if not _has_table(prefix, "_ca"):
        raise InputError(
            f"The database {prefix} has no coordinates: {prefix.name}_ca is missing, as when "
            "MMseqs2, or Foldseek with ProstT5, makes one from sequences. Give the structure "
            "files, or a table of Foldseek's hits. Beside a table of its hits, a database that "
            "ProstT5 made can be given as --structure-letters."
        )
    with ExitStack() as files:
        sequences = _Table(prefix, "", _AMINO_ACIDS, files)
        headers = _Table(prefix, "_h", None, files)
        coordinates = _Table(prefix, "_ca", _C_ALPHAS, files)
        for key, name, letters in _entries(prefix, sequences, headers, progress):
            yield Trace(name, letters, _xyz(coordinates[key], len(letters), name))


def read_3di(prefix: Path, progress: Progress) -> Iterator[tuple[str, str]]:
    """Yield each entry's name and 3Di letters. It raises as `read_database` does."""
    if not _has_table(prefix, "_ss"):
        raise InputError(
            f"The database {prefix} has no 3Di letters: {prefix.name}_ss is missing, as when "
            "MMseqs2 makes one. Make it with `foldseek createdb`."
        )
    with ExitStack() as files:
        states = _Table(prefix, "_ss", _AMINO_ACIDS, files)
        headers = _Table(prefix, "_h", None, files)
        for _, name, letters in _entries(prefix, states, headers, progress):
            yield name, letters


def _has_table(prefix: Path, part: str) -> bool:
    return any(os.path.exists(f"{prefix}{part}{end}") for end in ("", ".0", ".index"))


def _entries(
    prefix: Path, sequences: "_Table", headers: "_Table", progress: Progress
) -> Iterator[tuple[int, str, str]]:
    """Yield each key, the first word of its header, and its letters in upper case."""
    keys = sequences.keys
    for done, key in enumerate(keys, 1):
        # Lower case marks residues that Foldseek leaves out of its own prefilter.
        letters = sequences[key].removesuffix(b"\n").upper()
        words = headers[key].decode(errors="replace").split(maxsplit=1)
        if not words or (letters and not letters.isalpha()):
            raise DamagedError(f"entry {key} has no name, or a sequence that is not letters")
        yield key, words[0], letters.decode()
        if done % 1000 == 0 or done == len(keys):
            progress(f"Reading {prefix.name}", done, len(keys))


def _xyz(entry: bytes, length: int, name: str) -> NDArray[np.float32]:
    """Decode all x, then all y, then all z.

    They are floats or, in thousandths of an Å, a 32-bit start and 16-bit steps from it.
    """
    if len(entry) == 12 * length:
        return np.frombuffer(entry, "<f4").reshape(3, length).T.copy()
    if not length or len(entry) - 6 * (length + 1) not in (0, 1):  # One byte may be spare.
        raise DamagedError(
            f"the coordinates of {name} are not those of its {length:,} residues, as floats or "
            "16-bit differences"
        )
    words = np.frombuffer(entry, "<i2", 3 * (length + 1)).reshape(3, length + 1)
    steps = np.hstack([words[:, :2].copy().view("<i4"), words[:, 2:]])
    return (steps.cumsum(axis=1).T / 1000).astype(np.float32)


class _Table:
    """Entries by key, read from the disk as they are asked for."""

    def __init__(self, prefix: Path, part: str, kind: int | None, files: ExitStack) -> None:
        path = Path(f"{prefix}{part}")
        self._name = path.name
        # Data that several threads wrote may stay in `db.0`, `db.1`, ..., with offsets running on.
        split = list(takewhile(Path.exists, (Path(f"{path}.{i}") for i in count())))
        try:
            flags = int.from_bytes(Path(f"{path}.dbtype").read_bytes()[:4], "little")
            self._files = [files.enter_context(data.open("rb")) for data in split or [path]]
            self._index = _read_index(Path(f"{path}.index"))
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}, a part of the Foldseek database {prefix}: "
                f"{error.strerror}."
            ) from None
        if kind is not None and flags & 0xFFFF != kind:
            raise InputError(f"{path} is not of the type that a Foldseek database of proteins has.")
        if flags & _PADDED:
            raise InputError(
                f"{path} is padded for a GPU: give the database that makepaddedseqdb made it from."
            )
        self._compressed = bool(flags & _COMPRESSED)
        self._starts = [0, *accumulate(os.fstat(f.fileno()).st_size for f in self._files)][:-1]
        self.keys = self._index[:, 0].copy()

    def __getitem__(self, key: int) -> bytes:
        row = self.keys.searchsorted(key)
        if row == len(self.keys) or self.keys[row] != key:
            raise DamagedError(f"{self._name}.index lacks entry {key}")
        _, offset, length = self._index[row].tolist()  # The length counts the zero byte.
        part = bisect_right(self._starts, offset) - 1
        file = self._files[part]
        file.seek(offset - self._starts[part])
        size = int.from_bytes(file.read(4), "little") + 1 if self._compressed else length
        entry = file.read(min(size, _MAX_ENTRY_BYTES))
        if len(entry) == size:
            # In a compressed table, an entry that ends in 0xFF was too short to compress.
            if size == length and entry[-1] == (0xFF if self._compressed else 0):
                return entry[:-1]
            if self._compressed and entry[-1] == 0 and (whole := _unzstd(entry[:-1], length - 1)):
                return whole
        raise DamagedError(f"{self._name} is cut, or does not match its index, at entry {key}")


def _unzstd(data: bytes, size: int) -> bytes | None:
    import pyarrow as pa

    try:
        return pa.decompress(data, size, "zstd", asbytes=True)
    except (OSError, ValueError):
        return None


def _read_index(path: Path) -> NDArray[np.int64]:
    """Return the rows of key, offset and length, in order of key."""
    lines, last = 0, b"\n"
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            last = block[-1:]
            if lines > MAX_PROTEINS:
                raise LimitError(
                    f"{path} lists more than {MAX_PROTEINS:,} entries, the limit for a database: "
                    "take a part with `foldseek createsubdb`."
                )
    try:
        with warnings.catch_warnings(action="ignore"):  # Of an empty file.
            rows = np.loadtxt(path, np.int64, ndmin=2, usecols=(0, 1, 2)).reshape(-1, 3)
    except ValueError:
        raise DamagedError(f"{path.name} is not a table of keys, offsets and lengths") from None
    if last != b"\n" or (rows < (0, 0, 1)).any() or (rows[:, 2] > _MAX_ENTRY_BYTES).any():
        raise DamagedError(f"{path.name} is cut, or lists an impossible entry")
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    if not np.diff(rows[:, 0]).all():
        raise DamagedError(f"{path.name} lists a key twice")
    return rows
