"""Each protein's place in SCOP, CATH or ECOD, and the one rule for what that makes a homolog."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

ECOD = "ecod:"
"""What an ECOD code starts with, since its numbers alone look like CATH's."""

# How many fields of a code name its class, fold, superfamily and family. CATH has no family, and
# ECOD's X.H.T.F no class.
_SCOP_FIELDS = (1, 2, 3, 4)
_CATH_FIELDS = (1, 3, 4, None)
_ECOD_FIELDS = (None, 1, 2, 4)


def class_of(code: str) -> str:
    """Return the structural class that a code names, or "" if it names none."""
    return "" if code.startswith(ECOD) else code.partition(".")[0]


def superfamily_of(code: str) -> str:
    """Return the code of the superfamily, or "" if the code is too short to name one."""
    fields, size = code.split("."), _level_sizes(code)[2] or 0
    return ".".join(fields[:size]) if size <= len(fields) else ""


def _level_sizes(code: str) -> tuple[int | None, ...]:
    if code.startswith(ECOD):
        return _ECOD_FIELDS
    return _CATH_FIELDS if code[:1].isdigit() else _SCOP_FIELDS


class Relation(IntEnum):
    """How two proteins stand. From `SIMILAR` up they are homologs; only `DISSIMILAR` is false."""

    DISSIMILAR = 0  # Of two folds.
    UNKNOWN = 1
    SAME_FOLD = 2  # Of two superfamilies, so they may or may not share an ancestor.
    SIMILAR = 3  # Of one superfamily, or homologs by other evidence than labels.
    SAME_FAMILY = 4


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry a protein at each level: the number of its group, or -1 where unknown."""

    klass: NDArray[np.int32]
    fold: NDArray[np.int32]
    superfamily: NDArray[np.int32]
    family: NDArray[np.int32]

    @classmethod
    def from_codes(cls, codes: Sequence[str]) -> "Labels":
        """Number the groups of SCOP (`a.1.1.2`), CATH (`1.10.490.10`) or ECOD (`ecod:101.1.1.2`).

        "" is unlabelled, and a short code leaves the lower levels unknown. The numbers do not
        depend on the order of the proteins.
        """
        distinct = {code: i for i, code in enumerate(sorted(set(codes)))}
        groups: list[dict[tuple[str, ...], int]] = [{}, {}, {}, {}]
        table = np.full((4, len(distinct)), -1, np.int32)
        for code, i in distinct.items():
            fields = tuple(code.split(".")) if code else ()
            for level, size in enumerate(_level_sizes(code)):
                if size is not None and size <= len(fields):
                    table[level, i] = groups[level].setdefault(fields[:size], len(groups[level]))
        index = np.fromiter((distinct[code] for code in codes), np.intp, len(codes))
        return cls(*(level[index] for level in table))

    def __len__(self) -> int:
        return len(self.klass)

    def relations(self, first: NDArray, second: NDArray) -> NDArray[np.int8]:
        """Return the `Relation` of each pair of protein numbers. The two arrays are broadcast."""
        ours, theirs = self.fold.take(first), self.fold.take(second)
        unlabelled = (ours < 0) | (theirs < 0)
        relation = unlabelled.view(np.int8)  # `UNKNOWN`, or else `DISSIMILAR`.
        # Few pairs share a fold, and only those need the lower levels.
        near = np.flatnonzero((ours == theirs) & ~unlabelled)
        a, b = (side.flat[near] for side in np.broadcast_arrays(first, second))
        ours, theirs = self.superfamily.take(a), self.superfamily.take(b)
        family = self.family.take(a)
        same_family = (family == self.family.take(b)) & (family >= 0)
        closeness = np.int8(Relation.SAME_FOLD) + (ours == theirs) + same_family
        closeness[(ours < 0) | (theirs < 0)] = Relation.UNKNOWN
        relation.put(near, closeness)
        return relation


@dataclass(frozen=True)
class Classification:
    """What label files say.

    Attributes:
        codes: Each protein's, by its id.
        names: The name of each group, by its code: `a.1.1` is `Globin-like`.
        aliases: Other names of the proteins, such as the numbers that ECOD's files have, and ids.
    """

    codes: dict[str, str]
    names: dict[str, str]
    aliases: dict[str, str]
