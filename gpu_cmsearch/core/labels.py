"""Each protein's place in SCOP or CATH, as integers that are equal where the groups are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# How many fields of a code name its class, fold, superfamily and family. CATH has no family.
_SCOP_FIELDS = (1, 2, 3, 4)
_CATH_FIELDS = (1, 3, 4, None)


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry a protein at each level: the number of its group, or -1 where unknown."""

    klass: NDArray[np.int32]
    fold: NDArray[np.int32]
    superfamily: NDArray[np.int32]
    family: NDArray[np.int32]

    @classmethod
    def from_codes(cls, codes: Sequence[str]) -> "Labels":
        """Number the groups of SCOP (`a.1.1.2`) or CATH (`1.10.490.10`) codes; "" is unlabelled.

        A short code leaves the lower levels unknown. The numbers do not depend on the order of
        the proteins.
        """
        distinct = {code: i for i, code in enumerate(sorted(set(codes)))}
        groups: list[dict[tuple[str, ...], int]] = [{}, {}, {}, {}]
        table = np.full((4, len(distinct)), -1, np.int32)
        for code, i in distinct.items():
            fields = tuple(code.split(".")) if code else ()
            for level, size in enumerate(_CATH_FIELDS if code[:1].isdigit() else _SCOP_FIELDS):
                if size is not None and size <= len(fields):
                    table[level, i] = groups[level].setdefault(fields[:size], len(groups[level]))
        index = np.fromiter((distinct[code] for code in codes), np.intp, len(codes))
        return cls(*(level[index] for level in table))

    def __len__(self) -> int:
        return len(self.klass)

    def select(self, index: ArrayLike) -> "Labels":
        """Keep the proteins that a mask or an index array picks."""
        at = np.asarray(index)
        at = at if at.dtype == bool else at.astype(np.intp, copy=False)
        return Labels(self.klass[at], self.fold[at], self.superfamily[at], self.family[at])
