"""The files of alignments and sequences in a folder, or in a tar or zip archive."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path, PurePath

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.io.archives import Member, tar_members, zip_members
from gpu_cmsearch.io.bare import stem_id
from gpu_cmsearch.io.compression import COMPRESSED_SUFFIX, Binary, Stream, decompressed
from gpu_cmsearch.io.faults import DamagedError, UnusableError
from gpu_cmsearch.io.sequence_formats import sequence_format
from gpu_cmsearch.io.structure_names import as_id, is_domain, is_hidden, split_name
from gpu_cmsearch.io.text import Text

logger = logging.getLogger(__name__)

_OF_ALIGNMENTS, _OF_FASTA = (
    "a3m a2m sto stk stockholm aln clw afa afasta msa hmm",
    "fasta fas faa fa",
)
_ENDINGS = f"{_OF_ALIGNMENTS} {_OF_FASTA}"
_NOTES = re.compile(r"(?i)(?:readme|licen[cs]e).*|.*\.(?:md|log|json)")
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
            if not (aligned or _NOTES.fullmatch(name)):
                own = bool(_NAME.fullmatch(name))
                if ".aln" in name.lower():  # Tables of hits are often named so too.
                    own = own and sequence_format(Text(path / name, member.open).head) is not None
                aligned = own and bool(_ALIGNMENT.fullmatch(name))
                kinds.add(own)
    return aligned or kinds == {True}


def texts_in(path: Path) -> Iterator[tuple[Text, str]]:
    """Yield each such file and an id for it. It can be read until the next is asked for."""
    try:
        names = [member.name for member in _members(path)]
        if not (ids := _ids([name for name in names if _NAME.fullmatch(PurePath(name).name)])):
            endings = ", ".join(f".{ending}" for ending in _ENDINGS.split())
            raise InputError(f"{path} holds no alignment: no file there ends in {endings}.")
        for member in _members(path):
            if member.name in ids:
                yield Text(path / member.name.lstrip("/"), member.open), ids[member.name]
    except (DamagedError, UnusableError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if others := [name for name in names if name not in ids]:
        count = f"{len(others):,}"
        logger.info("Passed over %s other files in %s: %s.", count, path, examples(others))


def _ids(names: list[str]) -> dict[str, str]:
    """Name files by their stems, or where those repeat, by the folders that tell them apart.

    ColabFold's `JOB_env` and the like hold the parts from which it made `JOB.a3m`.
    """
    by_stem, stems = defaultdict(list), {stem_id(Path(name)) for name in names}
    for name in names:
        job = re.fullmatch(r"(.+)_(?:env|all|pair\w*)", PurePath(name).parent.name)
        if not (job and job[1] in stems):
            by_stem[stem_id(Path(name))].append(name)
    ids: dict[str, str] = {}
    for stem, own in by_stem.items():
        levels = zip(*(reversed(PurePath(name).parts[:-1]) for name in own), strict=False)
        folders = next((level for level in levels if len(set(level)) > 1), [stem] * len(own))
        ids |= dict(zip(own, map(as_id, folders), strict=True))
    return ids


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
