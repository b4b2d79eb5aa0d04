"""Many sequences as one array of numbers, on the host or on a device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UNKNOWN = len(AMINO_ACIDS)
"""The code of X, of an ambiguous residue, and of a masked one."""

_SAME_AS = {"U": "C", "O": "K"}
_CODES = bytes(
    (AMINO_ACIDS + letter).index(_SAME_AS.get(letter, letter))
    for letter in (chr(byte).upper()[0] for byte in range(256))
)


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is `codes[starts[i] : starts[i + 1]]`. They are uint8 and int64."""

    codes: Any
    starts: Any

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Sequences":
        """Number the residues by their place in `AMINO_ACIDS`."""
        codes = np.frombuffer(bytearray("".join(texts), "ascii").translate(_CODES), np.uint8)
        return cls(codes, np.cumsum([0, *map(len, texts)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Any:
        return self.starts[1:] - self.starts[:-1]

    def texts(self) -> list[str]:
        """Spell out sequences that are on the host."""
        text = np.frombuffer(f"{AMINO_ACIDS}X".encode(), np.uint8)[self.codes].tobytes().decode()
        return [text[a:b] for a, b in zip(self.starts[:-1], self.starts[1:], strict=True)]
