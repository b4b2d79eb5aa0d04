"""Many sequences as one array of numbers, on the host or on a device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UNKNOWN = len(AMINO_ACIDS)
"""The code of X, of an ambiguous residue, and of a masked one."""

SHARES = (
    np.array([82, 14, 58, 70, 41, 72, 23, 59, 60, 95, 21, 42, 45, 38, 52, 59, 55, 71, 14, 35])
    / 1006
)
"""How common each amino acid is among proteins of known structure."""

_SAME_AS = {"U": "C", "O": "K"}
_CODES = bytes(
    (AMINO_ACIDS + letter).index(_SAME_AS.get(letter, letter))
    for letter in (chr(byte).upper()[0] for byte in range(256))
)


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is `codes[starts[i] : starts[i + 1]]`."""

    codes: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Sequences":
        """Number the residues by their place in `AMINO_ACIDS`."""
        codes = np.frombuffer(bytearray("".join(texts), "ascii").translate(_CODES), np.uint8)
        return cls(codes, np.cumsum([0, *map(len, texts)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.starts[1:] - self.starts[:-1]

    def select(self, rows: NDArray[np.integer]) -> "Sequences":
        """Keep some sequences that are on the host, in this order."""
        lengths = self.lengths[rows]
        starts = np.append(0, np.cumsum(lengths))
        at = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return Sequences(self.codes[at], starts)

    def digests(self) -> NDArray[np.int64]:
        """Return a number for each sequence on the host, which only an identical one shares."""
        codes, bounds = self.codes.tobytes(), pairwise(self.starts.tolist())
        digests = (blake2b(codes[a:b], digest_size=8).digest() for a, b in bounds)
        return np.frombuffer(bytearray().join(digests), "<i8")

    def texts(self) -> list[str]:
        """Spell out sequences that are on the host."""
        text = np.frombuffer(f"{AMINO_ACIDS}X".encode(), np.uint8)[self.codes].tobytes().decode()
        return [text[a:b] for a, b in pairwise(self.starts.tolist())]


def check_sequences(sequences: Mapping[str, str]) -> None:
    """Refuse a sequence that is empty, too long, or not made of letters."""
    for name, sequence in sequences.items():
        if not sequence:
            raise InputError(f"The sequence of {name} is empty.")
        if len(sequence) > MAX_SEQUENCE_LENGTH:
            raise LimitError(
                f"{name} has {len(sequence):,} residues; the limit is {MAX_SEQUENCE_LENGTH:,}."
            )
        if not (sequence.isascii() and sequence.isalpha()):
            other = next(c for c in sequence if not (c.isascii() and c.isalpha()))
            raise InputError(f"The sequence of {name} holds {other!r}, which is no amino acid.")
