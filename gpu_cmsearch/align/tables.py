"""Subjects as the aligner sees them: a score for each position and each letter of a query."""

from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, namespace

LARGEST = 60
"""Bounds the size of a score, and the cost of a gap of one. Neighbouring cells of an alignment
matrix then differ by under 128, so a cell's lowest byte is enough to trace a path."""

# Henikoff and Henikoff (1992), in half bits, in the order of `AMINO_ACIDS`.
_BLOSUM62 = """
     4  0 -2 -1 -2  0 -2 -1 -1 -1 -1 -2 -1 -1 -1  1  0  0 -3 -2
     0  9 -3 -4 -2 -3 -3 -1 -3 -1 -1 -3 -3 -3 -3 -1 -1 -1 -2 -2
    -2 -3  6  2 -3 -1 -1 -3 -1 -4 -3  1 -1  0 -2  0 -1 -3 -4 -3
    -1 -4  2  5 -3 -2  0 -3  1 -3 -2  0 -1  2  0  0 -1 -2 -3 -2
    -2 -2 -3 -3  6 -3 -1  0 -3  0  0 -3 -4 -3 -3 -2 -2 -1  1  3
     0 -3 -1 -2 -3  6 -2 -4 -2 -4 -3  0 -2 -2 -2  0 -2 -3 -2 -3
    -2 -3 -1  0 -1 -2  8 -3 -1 -3 -2  1 -2  0  0 -1 -2 -3 -2  2
    -1 -1 -3 -3  0 -4 -3  4 -3  2  1 -3 -3 -3 -3 -2 -1  3 -3 -1
    -1 -3 -1  1 -3 -2 -1 -3  5 -2 -1  0 -1  1  2  0 -1 -2 -3 -2
    -1 -1 -4 -3  0 -4 -3  2 -2  4  2 -3 -3 -2 -2 -2 -1  1 -2 -1
    -1 -1 -3 -2  0 -3 -2  1 -1  2  5 -2 -2  0 -1 -1 -1  1 -1 -1
    -2 -3  1  0 -3  0  1 -3  0 -3 -2  6 -2  0  0  1  0 -3 -4 -2
    -1 -3 -1 -1 -4 -2 -2 -3 -1 -3 -2 -2  7 -1 -2 -1 -1 -2 -4 -3
    -1 -3  0  2 -3 -2  0 -3  1 -2  0  0 -1  5  1  0 -1 -2 -2 -1
    -1 -3 -2  0 -3 -2  0 -3  2 -2 -1  0 -2  1  5 -1 -1 -3 -3 -2
     1 -1  0  0 -2  0 -1 -2  0 -2 -1  1 -1  0 -1  4  1 -2 -3 -2
     0 -1 -1 -1 -2 -2 -2 -1 -1 -1 -1  0 -1 -1 -1  1  5  0 -2 -2
     0 -1 -3 -2 -1 -3 -3  3 -2  1  1 -3 -2 -2 -3 -2  0  4 -3 -1
    -3 -2 -4 -3  1 -2 -2 -3 -3 -2 -1 -4 -4 -2 -3 -3 -2 -3 11  2
    -2 -2 -3 -2  3 -3  2 -1 -2 -1 -1 -2 -3 -1 -2 -2 -2 -1  2  7
"""
BLOSUM62 = np.pad(np.array(_BLOSUM62.split(), np.int8).reshape(20, 20), (0, 1), constant_values=-1)
"""Its last row and column are those of an unknown or masked residue."""

GAPPED_LAMBDA, GAPPED_K = 0.267, 0.041
"""The Karlin-Altschul parameters of BLOSUM62 with the gaps of `Tables.of`."""


def log_pvalues(scores: Array, cells: Array) -> Array:
    """Return ln(K m n) - λ S of such scores, given the products of the two lengths."""
    return namespace(scores).log(GAPPED_K * cells.clip(1)) - GAPPED_LAMBDA * scores


@dataclass(frozen=True, eq=False)
class Tables:
    """Position p of subject i gives letter a the score `rows[positions[starts[i] + p], a]`.

    Profiles have a row for each position. Plain sequences share the rows of one matrix.

    Attributes:
        rows: (rows, letters) int8, within ±`LARGEST`, with at most 32 letters for `scan`.
        positions, starts: int32 and int64. A subject's positions ascend, or else `rows` is stored
            row by row.
        gap_open, gap_extend: A gap of k residues costs `gap_open + k * gap_extend`.
    """

    rows: Array
    positions: Array
    starts: Array
    gap_open: int
    gap_extend: int

    @classmethod
    def of(cls, sequences: Sequences) -> "Tables":
        """Score plain sequences by BLOSUM62, with gaps of 11 + k."""
        rows = namespace(sequences.codes).asarray(BLOSUM62)
        return cls(rows, sequences.codes.astype(np.int32), sequences.starts, 11, 1)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]
