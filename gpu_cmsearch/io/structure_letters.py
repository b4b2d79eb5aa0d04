"""Foldseek's 3Di letters, one for each residue, from FASTA or from a Foldseek database."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_PROTEINS, brief
from gpu_cmsearch.io import foldseek
from gpu_cmsearch.io.fasta import described_records
from gpu_cmsearch.io.faults import DamagedError
from gpu_cmsearch.io.skipped import Skipped
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime.progress import Progress, silent


def read_letters(paths: Sequence[Path], progress: Progress = silent) -> dict[str, str]:
    """Return each protein's 3Di letters in upper case, by id. `X` is unknown.

    A path is a FASTA file, a database's prefix or any of its parts, or a folder of databases.

    Raises:
        InputError: If a path is none of these, is damaged or has no letters, or if two paths
            give one id different letters.
    """
    sources = {path: _databases(path) for path in map(Path, paths)}
    files = [path for path, prefixes in sources.items() if not prefixes]
    letters = {name: found for name, found, _ in described_records(files)}
    for prefix in dict.fromkeys(prefix for prefixes in sources.values() for prefix in prefixes):
        for name, found in _read_database(prefix, progress).items():
            if letters.setdefault(name, found) != found:
                raise InputError(
                    f"{prefix} and another input have different 3Di letters for {brief(name)}: "
                    "give only one of them."
                )
        if len(letters) > MAX_PROTEINS:
            raise LimitError(f"The 3Di letters are of more than {MAX_PROTEINS:,} proteins.")
    return letters


def _databases(path: Path) -> list[Path]:
    """Return the databases that a path names. `db_ss.fasta` beside `db` names none."""
    if not path.is_dir():
        return list(_owners([path]))
    found = {prefix for prefix in _owners(path.glob("*.index")) if foldseek.has_structures(prefix)}
    if not found:
        raise InputError(
            f"The folder {path} holds no Foldseek database: give 3Di FASTA files by their names."
        )
    return sorted(found - {Path(f"{prefix}_seq") for prefix in found})  # Members of clusters.


def _owners(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if (prefix := foldseek.database_of(path)) and foldseek.is_part(path, prefix):
            yield prefix


def _read_database(prefix: Path, progress: Progress) -> dict[str, str]:
    letters: dict[str, str] = {}
    skipped = Skipped()
    try:
        for name, found in foldseek.read_3di(prefix, progress):
            what = f"{brief(name)} in {prefix}"
            if fault := id_fault(name):
                skipped.add(what, fault.rstrip("."))
            elif not found:
                skipped.add(what, "it has no 3Di letters")
            elif letters.setdefault(name, found) != found:
                skipped.add(what, "an earlier entry has that name")
    except DamagedError as error:
        raise InputError(
            f"The Foldseek database {prefix} is truncated or damaged: {error}. "
            "Download or make it again."
        ) from None
    skipped.summarise()
    if not letters:
        raise InputError(f"The Foldseek database {prefix} has no entry with 3Di letters.")
    return letters
