"""Reads the structure files in folders and archives."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.io import foldseek, predictors
from gpu_cmsearch.io.archives import Member, tar_members, zip_members
from gpu_cmsearch.io.compression import Binary, Stream, decompressed
from gpu_cmsearch.io.coordinates import FirstModel, read_first_model
from gpu_cmsearch.io.faults import DamagedError, FormatError, TooLargeError, UnusableError
from gpu_cmsearch.io.skipped import Skipped
from gpu_cmsearch.io.structure_names import is_hidden, is_packed, split_name
from gpu_cmsearch.runtime.progress import Progress

log = logging.getLogger(__name__)

MAX_PLAIN_BYTES = 1 << 30
"""The size of an uncompressed structure file, which is known before it is read."""

MAX_FILE_BYTES = 1 << 28
"""The size of any other once unpacked: room for three million atoms."""

MAX_SLOW_BYTES = 1 << 26
"""The same in bzip2 or xz, which take about a second to unpack this much: room for a ribosome."""

_SLOW_CODECS = ("bzip2", "xz")
_LONG_TAR_BYTES = 1 << 24
_CHUNK_BYTES = 1 << 20
_MAX_DEPTH = 3  # Of archives within archives.
_UNPACK = "unpack it first"
_ADVICE = {
    Binary.MMTF: "download the mmCIF file (.cif) in its place",
    Binary.FOLDCOMP: "turn it into PDB files with `foldcomp decompress`",
}
_OTHER_EXTENSION = "its extension is not that of a PDB or mmCIF file"

Outcome = FirstModel | UnusableError | DamagedError
Read = tuple[PurePath, Outcome]
"""A file, which may be inside an archive, and what came of reading it."""


class Found(NamedTuple):
    """A file or a Foldseek database to read, and whether the user gave its name."""

    path: Path
    named: bool
    is_database: bool = False


class StructureFiles:
    """Finds and reads the files of one call to `read_structures`."""

    def __init__(self, skipped: Skipped, progress: Progress) -> None:
        self._skipped, self._progress = skipped, progress
        self._seen: set[tuple[str, str]] = set()
        self._published: set[PurePath] = set()
        self._jobs = self._passed_over = 0

    def find(self, paths: Sequence[Path]) -> list[Found]:
        """Return each file once, in a fixed order."""
        found: dict[Path, Found] = {}
        named = {path for path in map(Path, paths) if not path.is_dir()}
        for path in map(Path, paths):
            if path.is_dir():
                listed = list(self._walk(path))
                # A job may be named by its folder, which "." does not show.
                passed_over = self._choose(_absolute(item.path) for item in listed)
                items = [i for i in listed if _absolute(i.path) not in passed_over]
            elif _may_be_a_part(path) and (prefix := foldseek.database_of(path)):
                items = [Found(prefix, named=True, is_database=True)]
            elif path.exists():
                items = [Found(path, named=True)]
            else:
                raise InputError(f"There is no file or folder {path}.")
            for item in items:
                is_named = item.named or item.path in named
                if not is_named and (reason := _reason_to_skip(item)):
                    self._skipped.add(str(item.path), reason)
                elif self._is_new(item.path, item.path.name):
                    found[item.path] = item._replace(named=is_named)
        return list(found.values())

    def read(self, found: Found) -> Iterable[Read]:
        """Read a file, or all the files of an archive."""
        path = found.path
        size = path.stat().st_size
        return self._read(path, size, lambda: path.open("rb"), 0, named=found.named)

    def summarise(self) -> None:
        """Log what was passed over in predictors' results."""
        if self._passed_over:
            log.info(
                "Read the best-ranked model of %s, and passed over their other files (%s). "
                "To read one of those, give its name.",
                "a predictor's job" if self._jobs == 1 else f"{self._jobs:,} predictors' jobs",
                f"{self._passed_over:,}",
            )

    def _is_new(self, path: Path, name: str) -> bool:
        """Links may lead round in a circle. A link to a file under a new name is a new protein."""
        key = os.path.realpath(path), name
        if key in self._seen:
            return False
        self._seen.add(key)
        return True

    def _walk(self, folder: Path) -> Iterator[Found]:
        if not self._is_new(folder, ""):
            return
        try:
            children = sorted(folder.iterdir())
        except OSError as error:
            raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
        indexes = (child for child in children if child.name.endswith(".index"))
        databases = {prefix for index in indexes if (prefix := foldseek.database_of(index))}
        for prefix in sorted(databases):
            if prefix.name.endswith("_seq") and Path(str(prefix)[: -len("_seq")]) in databases:
                reason = "it adds the members of the clusters; to read them, give its name"
                self._skipped.add(str(prefix), reason, logging.INFO)
            elif not foldseek.has_structures(prefix):
                self._skipped.add(str(prefix), "it is an MMseqs2 database, with no coordinates")
            else:
                yield Found(prefix, named=False, is_database=True)
        for child in children:
            if is_hidden(child.name):
                self._skipped.add(str(child), "it is hidden")
            elif child.is_dir():
                yield from self._walk(child)
            elif not (databases and _may_be_a_part(child) and foldseek.database_of(child)):
                yield Found(child, named=False)

    def _choose(self, paths: Iterable[PurePath]) -> set[PurePath]:
        jobs, passed_over = predictors.choose(paths)
        self._jobs += jobs
        self._passed_over += len(passed_over)
        return passed_over

    def _read(
        self,
        path: PurePath,
        size: int,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        depth: int,
        *,
        named: bool = False,
    ) -> list[Read]:
        stem, kind = split_name(path.name)
        model = path.parent / stem if predictors.is_published_twice(stem) else None
        if model in self._published and not named:
            return []
        fault: UnusableError | DamagedError
        try:
            with opener() as file:
                stored = Stream(file, "archived")
                stream = decompressed(stored)
                binary = stream.binary()
                if binary in (Binary.TAR, Binary.ZIP) and depth >= _MAX_DEPTH:
                    raise FormatError(f"it is too deep within archives: {_UNPACK}")
                if binary is Binary.TAR:
                    return self._read_tar(path, stream, depth, lambda: (stored.position, size))
                if binary is Binary.ZIP:
                    in_place = not depth and stream is stored and file.seekable()
                    whole = file if in_place else io.BytesIO(_whole(stream, size, MAX_FILE_BYTES))
                    return self._read_zip(path, whole, depth)
                if binary is None:
                    _check_text(path, stream)
                elif binary is not Binary.BINARY_CIF:
                    raise _unread(binary)
                plain = not depth and stream is stored and size
                data = _whole(stream, size, MAX_PLAIN_BYTES if plain else MAX_FILE_BYTES)
            if binary:
                from gpu_cmsearch.io.binary_cif import as_mmcif

                data = as_mmcif(data)
            contents = read_first_model(data, predictors.is_prediction(_absolute(path)))
            if model:
                self._published.add(model)
            return [(path, contents)]
        except (UnusableError, DamagedError) as error:
            fault = type(error)(str(error))  # The traceback would keep the file in memory.
            if kind == "unread" and type(error) is UnusableError:
                fault = FormatError(f"files ending in {path.suffix} are not read: give mmCIF")
        except OSError as error:
            problem = DamagedError if depth or is_packed(path.name) else UnusableError
            fault = problem(f"it cannot be read ({error.strerror})")
        return [(path, fault)]

    def _read_tar(
        self, path: PurePath, stream: Stream, depth: int, done: Callable[[], tuple[int, int]]
    ) -> list[Read]:
        """A job's models may come in any order, so all are read and the choice is made after."""
        read: dict[PurePath, list[Read]] = {}
        for member in tar_members(stream):
            is_archive = split_name(member.name).kind == "archive"
            if member.size > MAX_FILE_BYTES and _is_candidate(member) and not is_archive:
                raise TooLargeError(  # Even to skip it would take long.
                    f"its {member.name} is past {_limit(MAX_FILE_BYTES)}: unpack the archive"
                )
            inner = _inside(path, member)
            read[inner] = read.get(inner, []) + self._read_member(path, member, depth)
            position, size = done()
            if not depth and size >= _LONG_TAR_BYTES:
                self._progress(f"Reading {path.name} (MiB)", position >> 20, size >> 20)
        return self._chosen(path, read, self._choose(read))

    def _read_zip(self, path: PurePath, file: IO[bytes], depth: int) -> list[Read]:
        members = [(_inside(path, member), member) for member in zip_members(file)]
        passed_over = self._choose(inner for inner, _ in members)
        read: dict[PurePath, list[Read]] = {}
        for done, (inner, member) in enumerate(members, 1):
            if inner not in passed_over:
                read[inner] = read.get(inner, []) + self._read_member(path, member, depth)
            if not depth and len(members) >= 1000:
                self._progress(f"Reading {path.name}", done, len(members))
        return self._chosen(path, read, passed_over)

    def _read_member(self, archive: PurePath, member: Member, depth: int) -> list[Read]:
        path = _inside(archive, member)
        if member.name.endswith("_ca.dbtype"):
            raise FormatError(f"it holds a Foldseek database: {_UNPACK}")
        if not _is_candidate(member):
            return [(path, UnusableError(_OTHER_EXTENSION))]
        return self._read(path, member.size, member.open, depth + 1)

    def _chosen(
        self, archive: PurePath, read: dict[PurePath, list[Read]], passed_over: set[PurePath]
    ) -> list[Read]:
        """Drop what is passed over, and sum up the members that never were structures."""
        kept, others = [], []
        for member in sorted(read.keys() - passed_over):
            for path, outcome in read[member]:
                is_other = type(outcome) is UnusableError and (
                    str(outcome) == _OTHER_EXTENSION or path.name.upper() in ("README", "LICENSE")
                )
                if is_other:
                    others.append(path.name)
                else:
                    kept.append((path, outcome))
        if others:
            what = f"{len(others):,} of the files in {archive} ({examples(others)})"
            self._skipped.add(what, "their names are not those of structures", logging.INFO)
        return kept


def _absolute(path: PurePath) -> PurePath:
    return PurePath(os.path.abspath(path))


def _inside(archive: PurePath, member: Member) -> PurePath:
    return archive / member.name.lstrip("/")


def _is_candidate(member: Member) -> bool:
    path = PurePath(member.name)
    return split_name(path.name).kind != "other" and not any(map(is_hidden, path.parts))


def _may_be_a_part(path: Path) -> bool:
    return split_name(path.name).kind in ("bare", "other") or os.path.exists(f"{path}.dbtype")


def _reason_to_skip(found: Found) -> str | None:
    """Judge, by its name and type alone, something that was found in a folder."""
    if found.is_database:
        return None
    if not found.path.is_file():
        return "it is a broken link, or not a regular file"
    return _OTHER_EXTENSION if split_name(found.path.name).kind == "other" else None


def _unread(binary: Binary) -> FormatError:
    return FormatError(f"it is {binary.value}, which is not read: {_ADVICE.get(binary, _UNPACK)}")


def _check_text(path: PurePath, stream: Stream) -> None:
    """A packed file that is not what its name says is broken.

    Another is just no text: BLAST's databases and Windows' debugging symbols also end in `.pdb`.
    """
    if split_name(path.name).kind == "archive":
        raise DamagedError("it is named as an archive, but is not one")
    if b"\0" in stream.head[:64]:
        raise (DamagedError if is_packed(path.name) else UnusableError)("it is not UTF-8 text")


def _limit(limit: int) -> str:
    kind = "packed " if limit == MAX_FILE_BYTES else ""
    return f"the limit of {limit >> 20:,} MiB for a {kind}structure file"


def _whole(stream: Stream, stored_size: int, limit: int) -> bytes:
    """Read all of a stream, but never much more than the limit."""
    chunks = []
    while stored_size <= limit and stream.position <= limit:
        if stream.position > MAX_SLOW_BYTES and stream.packing in _SLOW_CODECS:
            raise TooLargeError(
                f"it is past the limit of {MAX_SLOW_BYTES >> 20} MiB for a structure file in "
                f"{stream.packing}: decompress it, or use gzip or zstd"
            )
        chunks.append(stream.read(_CHUNK_BYTES))
        if not chunks[-1]:
            return b"".join(chunks)
    advice = "unpack it" if limit == MAX_FILE_BYTES else "keep one model, or only the C-alphas"
    raise TooLargeError(f"it is past {_limit(limit)}: {advice}")
