"""A protein chain, as the structure readers give it and the structure comparer takes it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError

MIN_CHAIN_LENGTH = 6
"""A shorter chain has no shape to compare."""

MAX_CHAIN_LENGTH = 10_000
"""The structure aligner takes 4 bytes for each pair of residues: 400 MB a thread at this length."""


@dataclass(frozen=True, eq=False)
class Chain:
    """The observed residues of one chain.

    Attributes:
        sequence: One upper-case letter a residue.
        xyz: (L, 3) C-alpha coordinates in Å, all finite.
        plddt: (L,) a predictor's confidence from 0 to 100, or None for an experimental structure.
        file, name: The id of the file that it was just read from, and its name there, or "".
    """

    sequence: str
    xyz: NDArray[np.float32]
    plddt: NDArray[np.float32] | None = None
    file: str = ""
    name: str = ""

    def __post_init__(self) -> None:
        xyz = np.ascontiguousarray(self.xyz, np.float32)
        if xyz.shape != (len(self), 3):
            raise InputError(f"{len(self)} residues need {len(self)} x 3 numbers, not {xyz.shape}.")
        if not np.isfinite(xyz).all():
            raise InputError("Some coordinates are not numbers.")
        object.__setattr__(self, "xyz", xyz)
        if self.plddt is not None:
            plddt = np.ascontiguousarray(self.plddt, np.float32)
            if plddt.shape != (len(self),) or not ((plddt >= 0) & (plddt <= 100)).all():
                raise InputError(f"{len(self)} residues need as many pLDDT values, from 0 to 100.")
            object.__setattr__(self, "plddt", plddt)

    def __len__(self) -> int:
        return len(self.sequence)

    def part(self, residues: NDArray[np.integer]) -> "Chain":
        """Keep some residues, counted from 0."""
        sequence = "".join(self.sequence[place] for place in residues.tolist())
        return Chain(
            sequence, self.xyz[residues], None if self.plddt is None else self.plddt[residues]
        )
