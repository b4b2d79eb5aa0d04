"""What a database or a search is given, read from files or taken as it is."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.families import Family
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.ids import examples, unify
from gpu_cmsearch.core.labels import Classification, Relation
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.core.sequences import check_sequences
from gpu_cmsearch.io.fasta import described_records, is_fasta, read_alignments
from gpu_cmsearch.io.query_kinds import holds_structures
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime.progress import Progress

if TYPE_CHECKING:
    from gpu_cmsearch.calibration.relations import PairRelations

logger = logging.getLogger(__name__)

File = str | PathLike[str]
Tables = File | Hits | Sequence[File | Hits]
Link = tuple[str, str, float]

Vectors = File | Mapping[str, ArrayLike]
Named = File | Mapping[str, str]
Several = Named | Sequence[File]
Structures = File | Sequence[File] | Mapping[str, Chain]


@dataclass(frozen=True)
class Inputs:
    """The inputs of `Database.build`, with each side's own columns and score."""

    sequence_hits: Tables | None
    structure_hits: Tables | None
    sequences: Several | None
    structures: Structures | None
    structure_letters: Several | None
    alignments: Several | None
    labels: Several | None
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
        check_ids(given)
        for name, chain in given.items():
            if not isinstance(chain, Chain):
                raise InputError(
                    f"The structure of {name} must be a Chain, not {type(chain).__name__}."
                )
        return dict(given)
    from gpu_cmsearch.io.structures import read_structures

    return read_structures(paths, progress=progress) if (paths := paths_in(given)) else {}


def load_letters(given: Several | None, progress: Progress) -> dict[str, str]:
    if given is None or isinstance(given, Mapping):
        _check_text(given or {}, "3Di string")
        check_sequences(given or {})
        return {name: letters.upper() for name, letters in (given or {}).items()}
    from gpu_cmsearch.io.structure_letters import read_letters

    return read_letters(paths_in(given), progress)


def load_alignments(given: Several | None) -> dict[str, str]:
    if isinstance(given, Mapping) or not paths_in(given):
        return load_sequences(given or {})
    return read_alignments(*paths_in(given))


def load_labels(given: Several | None) -> Classification:
    if given is None or isinstance(given, Mapping):
        _check_text(given or {}, "code")
        return Classification(dict(given or {}), {}, {})
    from gpu_cmsearch.io.labels import read_classification

    return read_classification(paths_in(given))


def load_relations(
    given: "File | PairRelations | None", unlisted: str = "unknown"
) -> "PairRelations | None":
    if not isinstance(given, str | PathLike):
        return given
    from gpu_cmsearch.io.relations import read_relations

    return read_relations(Path(given), Relation[unlisted.upper()])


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
    """Return the paths among one thing or a list of things. `-` is standard input."""
    paths = (Path(item) for item in _listed(given) if isinstance(item, str | PathLike))
    return [Path("/dev/stdin") if path == Path("-") else path for path in paths]


def load_hits(
    given: Tables | None,
    side: Literal["sequence", "structure"],
    columns: str | None,
    score: str | None,
    *,
    evalues: bool = True,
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

        tables += read_hits(paths, side=side, columns=columns, score=score, evalues=evalues)
        if not any(table.ids for table in tables):
            logger.warning("%s holds no hits, and so names no protein.", examples(map(str, paths)))
    return [unify(table) for table in tables]


def load_sequences(given: Several) -> dict[str, str]:
    """Read sequence files, or check sequences that come from Python."""
    return dict(record[:2] for record in described_sequences(given))


def described_sequences(given: Several | None) -> Iterator[tuple[str, str, str]]:
    """Yield each id, sequence and description."""
    if not isinstance(given, Mapping):
        if len(paths := paths_in(given)) < len(_listed(given)):
            raise InputError("Sequences must be files, or a dictionary of residues by id.")
        return described_records(paths) if paths else iter(())
    _check_text(given, "sequence")
    check_sequences(given)
    return (
        (name, sequence if isinstance(sequence, Family) else sequence.upper(), "")
        for name, sequence in given.items()
    )


def as_structures(given: Any) -> Structures | None:
    """Return the chains or the structure files that queries are, or None if they are not."""
    if isinstance(given, Mapping):
        return given if any(isinstance(value, Chain) for value in given.values()) else None
    return _files_of("structures", holds_structures, given)


def as_sequences(given: Any) -> Several | None:
    """Return the sequences or the sequence files that queries are, or None if they are hits."""
    if isinstance(given, Mapping):
        return given
    return _files_of("sequences", is_fasta, given)


def _files_of(what: str, holds: Callable[[Path], bool], given: Any) -> list[Path] | None:
    paths = paths_in(given)
    kinds = {holds(path): path for path in paths}
    if True in kinds and (False in kinds or len(paths) < len(_listed(given))):
        raise InputError(
            f"{kinds[True]} holds {what}, but not all the queries are: search the others apart."
        )
    return paths if True in kinds else None


def load_id_map(given: Named | None) -> Mapping[str, str]:
    if isinstance(given, str | PathLike):
        from gpu_cmsearch.io.links import read_id_map

        return read_id_map(Path(given))
    return given or {}


def check_ids(names: Iterable[str]) -> None:
    """Refuse an id that could not stand in a cell of a table."""
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"An id must be text, not {brief(repr(name))}.")
        if fault := id_fault(name):
            raise InputError(fault[0].upper() + fault[1:])


def _check_text(given: Mapping[Any, Any], what: str) -> None:
    check_ids(given)
    for name, value in given.items():
        if not isinstance(value, str):
            raise InputError(f"The {what} of {name} must be text, not {type(value).__name__}.")


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [] if given is None else [given]
