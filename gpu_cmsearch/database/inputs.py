"""What `build` and `add` are given, read from files or taken as it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import unify
from gpu_cmsearch.core.sequences import check_sequences
from gpu_cmsearch.io.fasta import fasta_records, is_fasta
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.io.hits.columns import Side
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime.progress import Progress

File = str | PathLike[str]
Tables = File | Hits | Sequence[File | Hits]
Link = tuple[str, str, float]

_ROLES = (
    "sequence_hits",
    "structure_hits",
    "sequences",
    "structures",
    "labels",
    "links",
    "id_map",
    "embeddings",
)


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Files, or the same content from Python. docs/formats.md describes the files.

    Attributes:
        sequence_hits: All-against-all hits. Likewise `structure_hits`.
        sequences: FASTA. Those that no table names are compared here.
        structures: PDB or mmCIF files, or folders. Those that no table names are compared by
            TM-align. They supply the sequences too, if `sequences` is not given.
        labels: SCOP or CATH codes.
        links: (sequence, structure, weight), in place of a sequence's link to its own id.
        id_map: Other names of proteins.
        embeddings: A vector for each sequence, from a language model.
        sequence_columns, structure_columns: The columns of tables that have no header.
        sequence_score, structure_score: Which column to use, or what it means.
    """

    sequence_hits: Tables = ()
    structure_hits: Tables = ()
    sequences: File | Mapping[str, str] | None = None
    structures: File | Sequence[File] | Mapping[str, Chain] = ()
    labels: File | Mapping[str, str] | None = None
    links: File | Sequence[Link] | None = None
    id_map: File | Mapping[str, str] | None = None
    embeddings: File | Mapping[str, Any] | None = None
    sequence_columns: str | None = None
    structure_columns: str | None = None
    sequence_score: str | None = None
    structure_score: str | None = None

    def files(self) -> Iterator[tuple[str, Path]]:
        """Yield the role and the path of each file or folder."""
        for role in _ROLES:
            yield from ((role.replace("_", " "), path) for path in paths_in(getattr(self, role)))

    def read_hits(self, side: Side) -> list[Hits]:
        given, columns, score = (getattr(self, f"{side}_{x}") for x in ("hits", "columns", "score"))
        return load_hits(given, side, columns, score)

    def read_sequences(self) -> dict[str, str]:
        return {} if self.sequences is None else load_sequences(self.sequences)

    def read_structures(self, progress: Progress) -> dict[str, Chain]:
        if isinstance(self.structures, Mapping):
            return dict(self.structures)
        from gpu_cmsearch.io.structures import read_structures

        paths = paths_in(self.structures)
        return read_structures(paths, progress=progress) if paths else {}

    def read_labels(self) -> Mapping[str, str]:
        from gpu_cmsearch.io.labels import read_labels

        return (
            read_labels(Path(self.labels))
            if isinstance(self.labels, str | PathLike)
            else self.labels or {}
        )

    def read_links(self) -> Sequence[Link]:
        from gpu_cmsearch.io.links import read_links

        if isinstance(self.links, str | PathLike):
            return read_links(Path(self.links))
        if not all(0 <= weight < float("inf") for *_, weight in self.links or ()):
            raise InputError("The weight of a link must be a number from 0 up.")
        return self.links or ()


def paths_in(given: Any) -> list[Path]:
    """Return the paths among one thing or a list of things."""
    return [Path(item) for item in _listed(given) if isinstance(item, str | PathLike)]


def load_hits(given: Tables, side: Side, columns: str | None, score: str | None) -> list[Hits]:
    """Read tables, and pass on those that are already `Hits`."""
    tables = [item for item in _listed(given) if isinstance(item, Hits)]
    for table in tables:
        table.check()
        check_ids(table.ids)
    paths = paths_in(given)
    if len(tables) + len(paths) < len(_listed(given)):
        raise InputError(f"The {side} hits must be paths or Hits, not {type(given).__name__}.")
    if paths:
        tables += read_hits(paths, side=side, columns=columns, score=score)
    return [unify(table) for table in tables]


def load_sequences(given: File | Mapping[str, str]) -> dict[str, str]:
    """Read FASTA, or check sequences that come from Python."""
    return dict(sequence_records(given))


def sequence_records(given: File | Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield what `load_sequences` returns, a record at a time."""
    if not isinstance(given, Mapping):
        return fasta_records(Path(given))
    check_ids(given)
    check_sequences(given)
    return ((name, sequence.upper()) for name, sequence in given.items())


def as_sequences(given: Any) -> File | Mapping[str, str] | None:
    """Return the sequences or the FASTA file that queries are, or None if they are hits."""
    if isinstance(given, Mapping):
        return given
    paths = paths_in(given)
    return paths[0] if len(paths) == 1 and is_fasta(paths[0]) else None


def load_id_map(given: File | Mapping[str, str] | None) -> Mapping[str, str]:
    if isinstance(given, str | PathLike):
        from gpu_cmsearch.io.links import read_id_map

        return read_id_map(Path(given))
    return given or {}


def check_ids(names: Iterable[str]) -> None:
    """Refuse an id that could not stand in a cell of a table."""
    for name in names:
        if not (name and name.isprintable()) and (fault := id_fault(name)):
            raise InputError(fault[0].upper() + fault[1:])


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]
