"""The files of alignments and sequences in a folder, or in a tar or zip archive."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path, PurePath

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.archives import Member, tar_members, zip_members
from gpu_cmsearch.io.compression import COMPRESSED_SUFFIX, Binary, Stream, decompressed
from gpu_cmsearch.io.faults import DamagedError, UnusableError
from gpu_cmsearch.io.structure_names import is_domain, is_hidden, split_name
from gpu_cmsearch.io.text import Text

_ENDINGS = "a3m a2m sto stk sth stockholm aln clw clustal afa afasta msa hmm fasta fas faa fa mfa"
_NAME = re.compile(rf"(?is).+\.(?:{_ENDINGS.replace(' ', '|')})(?:{COMPRESSED_SUFFIX})?")


def holds_sequence_files(path: Path) -> bool:
    """Tell by their names whether a folder or an archive has such files, and no structures."""
    found = False
    with suppress(DamagedError, UnusableError, OSError):  # Its reader will say why.
        for member in _members(path):
            name = PurePath(member.name).name
            if split_name(name).kind in ("pdb", "cif", "archive") or is_domain(name):
                return False
            found = found or bool(_NAME.fullmatch(name))
    return found


def texts_in(path: Path) -> Iterator[Text]:
    """Yield each such file, which can be read until the next is asked for."""
    count = 0
    try:
        for member in _members(path):
            if _NAME.fullmatch(PurePath(member.name).name):
                count += 1
                yield Text(path / member.name.lstrip("/"), member.open)
    except (DamagedError, UnusableError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if not count:
        endings = ", ".join(f".{ending}" for ending in _ENDINGS.split())
        raise InputError(f"{path} holds no alignment: no file there ends in {endings}.")


def _members(path: Path) -> Iterator[Member]:
    return (m for m in _all_members(path) if not any(map(is_hidden, PurePath(m.name).parts)))


def _all_members(path: Path) -> Iterator[Member]:
    if path.is_dir():
        for file in filter(Path.is_file, sorted(path.rglob("*"))):
            yield Member(str(file.relative_to(path)), 0, partial(FileIO, file))
        return
    with path.open("rb") as raw:
        stream = decompressed(Stream(raw, "archived"))
        if stream.binary() is Binary.ZIP:
            yield from zip_members(raw)
        else:
            yield from tar_members(stream)
