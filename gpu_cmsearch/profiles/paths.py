"""Alignments as runs of paired residues, whichever aligner or table they came from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import expand, expand_ranges, offsets, run_of_each
from gpu_cmsearch.runtime.threads import split, thread_map

_RESIDUES = 2_000_000  # Listed one by one at a time.
_NO_FURTHER = 2**30


@dataclass(frozen=True, eq=False)
class Paths:
    """Alignment i has the rows `runs[starts[i] : starts[i + 1]]`, and may have none.

    Attributes:
        runs: (runs, 3) where a run starts in the first protein and in the second, from 0, and its
            length.
    """

    starts: NDArray[np.int64]
    runs: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def of_residues(cls, count: int, owner: NDArray, first: NDArray, second: NDArray) -> "Paths":
        """Join paired residues, which are in order of their alignment, the `owner`."""
        opens = np.ones(len(owner), bool)
        opens[1:] = (np.diff(owner) != 0) | (np.diff(first) != 1) | (np.diff(second) != 1)
        heads = np.flatnonzero(opens)
        lengths = np.diff(heads, append=len(owner))
        runs = np.stack([first[heads], second[heads], lengths], axis=1, dtype=np.int32)
        return cls(np.searchsorted(owner[heads], np.arange(count + 1)), runs)

    @classmethod
    def of_pieces(cls, pieces: Pieces) -> "Paths":
        piece, steps, lengths = run_of_each(pieces.run_starts), pieces.runs & 15, pieces.runs >> 4
        paired, columns = np.flatnonzero(steps == 0), []
        for side, other in ((0, 2), (2, 1)):
            passed = offsets(lengths * (steps != other))
            shifts = pieces.ranges[:, side] - 1 - passed[pieces.run_starts[:-1]]
            columns.append(passed[paired] + shifts[piece[paired]])
        runs = np.stack([*columns, lengths[paired]], axis=1, dtype=np.int32)
        return cls(np.searchsorted(paired, pieces.run_starts[pieces.starts]), runs)

    @classmethod
    def joined(cls, parts: Iterable["Paths"]) -> "Paths":
        parts = [cls(np.zeros(1, np.int64), np.zeros((0, 3), np.int32)), *parts]
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        return cls(offsets(counts), np.concatenate([part.runs for part in parts]))

    def select(self, rows: NDArray[np.integer]) -> "Paths":
        counts = self.starts[rows + 1] - self.starts[rows]
        return Paths(offsets(counts), self.runs[expand(self.starts, rows)[1]])

    def turned(self, rows: NDArray[np.bool_]) -> "Paths":
        """Swap the two proteins of some alignments."""
        swapped = np.repeat(rows, np.diff(self.starts))[:, None]
        return Paths(self.starts, np.where(swapped, self.runs[:, [1, 0, 2]], self.runs))

    def ends(self) -> NDArray[np.int32]:
        """Return (alignments, 2) how many residues each protein must have."""
        ends, some = np.zeros((len(self), 2), np.int32), self.starts[1:] > self.starts[:-1]
        ends[some] = np.maximum.reduceat(
            self.runs[:, :2] + self.runs[:, 2:], self.starts[:-1][some]
        )
        return ends

    def renumbered(self, places: NDArray, first: NDArray, second: NDArray) -> "Paths":
        """Move residue r of alignment i's first protein to `places[first[i] + r]`, and likewise
        those of its second. A pair is dropped where that gives -1."""

        def moved(rows: slice) -> Paths:
            part = self.select(np.arange(len(self))[rows])
            run, step = expand_ranges(np.zeros(len(part.runs), np.int64), part.runs[:, 2])
            owner = run_of_each(part.starts)[run]
            ours = places[first[rows][owner] + part.runs[run, 0] + step]
            theirs = places[second[rows][owner] + part.runs[run, 1] + step]
            kept = (ours >= 0) & (theirs >= 0)
            return Paths.of_residues(len(part), owner[kept], ours[kept], theirs[kept])

        sizes = np.diff(offsets(self.runs[:, 2])[self.starts]) + 1
        return Paths.joined(thread_map(moved, split(sizes, _RESIDUES)))


class Chance(NamedTuple):
    """What unrelated proteins score: `usual` at 150 residues each, times a power of their product.

    Few reach `doubted` times that, and hardly any `believed` times.
    """

    usual: float
    power: float
    doubted: float
    believed: float


def aligned(
    tables: Tables, sequences: Sequences, first: NDArray, second: NDArray, chance: Chance
) -> tuple[Paths, NDArray[np.float64]]:
    """Align each table `first[i]` with the sequence `second[i]`.

    Returns:
        The best local alignments, and how far each is beyond chance, from 0 to 1.
    """
    scores, lengths = np.zeros(len(first)), (tables.lengths[first], sequences.lengths[second])

    def work(rows: slice) -> Paths:
        count = len(first[rows])
        found = align_pairs(
            sequences, tables, second[rows], first[rows], np.full(count, _NO_FURTHER)
        )
        scores[rows][found.pair] = found.score
        owner, place = expand_ranges(found.ranges[:, 2] - 1, found.ranges[:, 3])
        paired = np.flatnonzero(found.partners)
        ends = place[paired], found.partners[paired] - 1
        return Paths.of_residues(count, found.pair[owner[paired]], *ends)

    paths = Paths.joined(thread_map(work, split(lengths[0] + 1, _RESIDUES / 4)))
    usual = chance.usual * (lengths[0] * lengths[1] / 150**2) ** chance.power
    return paths, np.interp(scores / usual, (chance.doubted, chance.believed), (0, 1))
