"""A sequence that came as an alignment or an HMM, with what that says of each of its residues."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.sequences import UNKNOWN

HELIX, STRAND, COIL = range(3)
STATES = 3

_DEPTH, _FIRST_STATE = UNKNOWN, UNKNOWN + 1
WIDTH = _FIRST_STATE + STATES
_WHOLE, _STEPS = 255, 12  # A share of 1, and a depth of one more sequence.


class Family(str):
    """It serves wherever a sequence does. Anything made from it, such as a slice, is plain text.

    Attributes:
        columns: (residues, `WIDTH`) uint8, as docs/store.md gives them.
    """

    columns: NDArray[np.uint8]

    @classmethod
    def packed(cls, sequence: str, columns: NDArray[np.uint8]) -> Self:
        family = cls(sequence)
        family.columns = columns
        return family

    @classmethod
    def of(cls, sequence: str, shares: NDArray, depths: NDArray, states: NDArray) -> Self:
        """Take what `unpack` returns."""
        parts = _WHOLE * shares, _STEPS * (depths[:, None] - 1), _WHOLE * states
        return cls.packed(sequence, np.rint(np.hstack(parts)).clip(0, _WHOLE).astype(np.uint8))


def unpack(columns: NDArray[np.uint8]) -> tuple[NDArray, NDArray, NDArray]:
    """Return what is known of each column.

    Returns:
        The weighted share of each amino acid; the depth, which is how many independent sequences
        that is worth; and the chance of each state of secondary structure, or zeros.
    """
    shares, states = (columns[:, at] / np.float32(_WHOLE) for at in np.s_[:_DEPTH, _FIRST_STATE:])
    return shares, 1 + columns[:, _DEPTH] / np.float32(_STEPS), states


def has_relatives(sequence: str) -> bool:
    """Tell whether it comes with other sequences than itself."""
    return isinstance(sequence, Family) and bool(sequence.columns[:, _DEPTH].any())


def any_family(sequences: Sequence[str]) -> bool:
    return any(isinstance(sequence, Family) for sequence in sequences)


def columns_of(sequences: Sequence[str]) -> NDArray[np.uint8]:
    """Return the columns of all residues in a row. Those of a plain sequence are zeros."""
    parts = (
        s.columns if isinstance(s, Family) else np.zeros((len(s), WIDTH), np.uint8)
        for s in sequences
    )
    return np.concatenate([np.zeros((0, WIDTH), np.uint8), *parts])
