"""The files of alignments and sequences in a folder, or in a tar or zip archive."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path, PurePath

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.io.archives import Member, tar_members, zip_members
from gpu_cmsearch.io.compression import COMPRESSED_SUFFIX, Binary, Stream, decompressed
from gpu_cmsearch.io.faults import DamagedError, UnusableError
from gpu_cmsearch.io.structure_names import is_domain, is_hidden, split_name
from gpu_cmsearch.io.text import Text

logger = logging.getLogger(__name__)

_OF_ALIGNMENTS, _OF_FASTA = (
    "a3m a2m sto stk stockholm aln clw afa afasta msa hmm",
    "fasta fas faa fa",
)
_ENDINGS = f"{_OF_ALIGNMENTS} {_OF_FASTA}"
_ALIGNMENT, _NAME = (
    re.compile(rf"(?is).+\.(?:{endings.replace(' ', '|')})(?:{COMPRESSED_SUFFIX})?")
    for endings in (_OF_ALIGNMENTS, _ENDINGS)
)


def holds_sequence_files(path: Path) -> bool:
    """Tell whether a folder or an archive has alignments and no structures, or only FASTA."""
    aligned, kinds = False, set[bool]()
    with suppress(DamagedError, UnusableError, OSError):  # Its reader will say why.
        for member in _members(path):
            name = PurePath(member.name).name
            if split_name(name).kind in ("pdb", "cif", "archive") or is_domain(name):
                return False
            aligned = aligned or bool(_ALIGNMENT.fullmatch(name))
            kinds.add(bool(_NAME.fullmatch(name)))
    return aligned or kinds == {True}


def texts_in(path: Path) -> Iterator[Text]:
    """Yield each such file, which can be read until the next is asked for."""
    count, others = 0, list[str]()
    try:
        for member in _members(path):
            if _NAME.fullmatch(PurePath(member.name).name):
                count += 1
                yield Text(path / member.name.lstrip("/"), member.open)
            else:
                others.append(member.name)
    except (DamagedError, UnusableError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if not count:
        endings = ", ".join(f".{ending}" for ending in _ENDINGS.split())
        raise InputError(f"{path} holds no alignment: no file there ends in {endings}.")
    if others:
        count_of = f"{len(others):,}"
        logger.info("Passed over %s other files in %s: %s.", count_of, path, examples(others))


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
