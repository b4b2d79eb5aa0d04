"""What a database or a search is given, read from files or taken as it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import unify
from gpu_cmsearch.core.sequences import check_sequences
from gpu_cmsearch.io.fasta import fasta_records, is_fasta
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime.progress import Progress

File = str | PathLike[str]
Tables = File | Hits | Sequence[File | Hits]
Link = tuple[str, str, float]

Vectors = File | Mapping[str, ArrayLike]
Named = File | Mapping[str, str]
Structures = File | Sequence[File] | Mapping[str, Chain]


@dataclass(frozen=True)
class Inputs:
    """The inputs of `Database.build`, with each side's own columns and score."""

    sequence_hits: Tables | None
    structure_hits: Tables | None
    sequences: Named | None
    structures: Structures | None
    labels: Named | None
    links: File | Sequence[Link] | None
    id_map: Named | None
    embeddings: Vectors | None
    columns: tuple[str | None, str | None]
    score: tuple[str | None, str | None]

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Inputs":
        """Take them from the keywords of `build` or `add`."""
        sides: dict[str, Any] = {
            name: tuple(
                keywords[f"{side}_{name}"] or keywords[name] for side in ("sequence", "structure")
            )
            for name in ("columns", "score")
        }
        return cls(**{field.name: keywords[field.name] for field in fields(cls)} | sides)

    def files(self) -> Iterator[tuple[str, Path]]:
        """Yield the role and the path of each file or folder."""
        for role, given in vars(self).items():
            if role not in ("columns", "score"):
                yield from ((role.replace("_", " "), path) for path in paths_in(given))


def load_structures(given: Structures | None, progress: Progress) -> dict[str, Chain]:
    if isinstance(given, Mapping):
        return dict(given)
    from gpu_cmsearch.io.structures import read_structures

    return read_structures(paths, progress=progress) if (paths := paths_in(given)) else {}


def load_labels(given: Named | None) -> Mapping[str, str]:
    from gpu_cmsearch.io.labels import read_labels

    return read_labels(Path(given)) if isinstance(given, str | PathLike) else given or {}


def load_links(given: File | Sequence[Link] | None) -> Sequence[Link]:
    from gpu_cmsearch.io.links import read_links

    if isinstance(given, str | PathLike):
        return read_links(Path(given))
    if not all(0 <= weight < float("inf") for *_, weight in given or ()):
        raise InputError("The weight of a link must be a number from 0 up.")
    return given or ()


def load_embeddings(given: Vectors | None) -> dict[str, NDArray[np.float16]]:
    """Return one checked vector a protein. A matrix has a row a residue, and is averaged."""
    if isinstance(given, str | PathLike):
        from gpu_cmsearch.io.embeddings import read_embeddings

        given = read_embeddings(Path(given))
    vectors = {}
    for name, values in (given or {}).items():
        array = np.asarray(values, np.float32)
        if array.ndim not in (1, 2) or not array.size or not (np.abs(array) < 6e4).all():
            raise InputError(
                f"The embedding of {name} must be numbers within ±60,000, in 1 or 2 dimensions."
            )
        vectors[name] = np.atleast_2d(array).mean(axis=0).astype(np.float16)
    return vectors


def paths_in(given: Any) -> list[Path]:
    """Return the paths among one thing or a list of things."""
    return [Path(item) for item in _listed(given) if isinstance(item, str | PathLike)]


def load_hits(
    given: Tables | None,
    side: Literal["sequence", "structure"],
    columns: str | None,
    score: str | None,
) -> list[Hits]:
    """Read tables, and pass on those that are already `Hits`."""
    tables = [item for item in _listed(given) if isinstance(item, Hits)]
    for table in tables:
        table.check()
        check_ids(table.ids)
    paths = paths_in(given)
    if len(tables) + len(paths) < len(_listed(given)):
        raise InputError(f"The {side} hits must be paths or Hits, not {type(given).__name__}.")
    if paths:
        from gpu_cmsearch.io.hits import read_hits

        tables += read_hits(paths, side=side, columns=columns, score=score)
    return [unify(table) for table in tables]


def load_sequences(given: Named) -> dict[str, str]:
    """Read FASTA, or check sequences that come from Python."""
    return dict(sequence_records(given))


def sequence_records(given: Named) -> Iterator[tuple[str, str]]:
    """Yield what `load_sequences` returns, a record at a time."""
    if not isinstance(given, Mapping):
        return fasta_records(Path(given))
    check_ids(given)
    check_sequences(given)
    return ((name, sequence.upper()) for name, sequence in given.items())


def as_sequences(given: Any) -> Named | None:
    """Return the sequences or the FASTA file that queries are, or None if they are hits."""
    if isinstance(given, Mapping):
        return given
    paths = paths_in(given)
    return paths[0] if len(paths) == 1 and is_fasta(paths[0]) else None


def load_id_map(given: Named | None) -> Mapping[str, str]:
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
    return given if isinstance(given, list | tuple) else [] if given is None else [given]
