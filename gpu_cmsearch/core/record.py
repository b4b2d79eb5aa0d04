"""What the user gave a database. Everything else in it can be made again from this."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Sources


@dataclass(frozen=True)
class InputFile:
    """A file or folder that went into a database. A pipe has no checksum."""

    role: str
    name: str
    sha256: str | None


@dataclass(frozen=True, eq=False)
class Record:
    """The inputs of `build` and of every `add`, read and joined.

    Attributes:
        given: With none of the hits or embeddings that are made here.
        compare_sequence: The proteins whose sequences came in no table, and so are compared here.
            Likewise `compare_structure`.
        descriptions: The rest of each protein's FASTA header, or "".
        group_names: The name of a class, fold, superfamily or family, by its code.
        aliases: Ids, by the essence of other names that the inputs gave them.
    """

    options: Options
    inputs: tuple[InputFile, ...]
    given: Sources
    compare_sequence: NDArray[np.bool_]
    compare_structure: NDArray[np.bool_]
    descriptions: list[str]
    group_names: dict[str, str]
    aliases: dict[str, str]

    @classmethod
    def empty(cls, options: Options) -> "Record":
        nobody, links = np.zeros(0, bool), Pairs.of(Hits.from_rows(Kind.SCORE, ()))
        return cls(
            options,
            (),
            Sources([], nobody, nobody, (), (), links, [], [], [], []),
            nobody,
            nobody,
            [],
            {},
            {},
        )
