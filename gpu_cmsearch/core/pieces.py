"""The aligned pieces of hits. A pair that shares repeats or several domains has several."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError

Piece = tuple[int, int, int, int, str]
"""The first and last residue, from 1, of the query and of the target, and a CIGAR or ""."""

_STEPS = "MID"  # A pair of residues, one of the query alone, and one of the target alone.
_GROUPS_AT_A_TIME = 1 << 14  # The indices of all runs at once would take six times their memory.


@dataclass(frozen=True, eq=False)
class Pieces:
    """Hit i has the pieces `starts[i]:starts[i + 1]`.

    Attributes:
        ranges: (pieces, 4) as in `Piece`.
        runs: Piece p's alignment is `runs[run_starts[p] : run_starts[p + 1]]`, or unknown if that
            is empty. As in BAM, a run is 16 times its length, plus 0, 1 or 2 for M, I or D.
    """

    starts: NDArray[np.int64]
    ranges: NDArray[np.int32]
    run_starts: NDArray[np.int64]
    runs: NDArray[np.int32]

    @classmethod
    def of(cls, hits: Sequence[Sequence[Piece]]) -> "Pieces":
        """Pack the pieces of each hit."""
        pieces = [piece for hit in hits for piece in hit]
        runs = [_runs(*piece) for piece in pieces]
        return cls(
            _starts([len(hit) for hit in hits]),
            np.array([piece[:4] for piece in pieces], np.int32).reshape(-1, 4),
            _starts([len(own) for own in runs]),
            np.array([run for own in runs for run in own], np.int32),
        )

    @classmethod
    def concatenate(cls, parts: Iterable["Pieces"]) -> "Pieces":
        columns = ((np.diff(p.starts), p.ranges, np.diff(p.run_starts), p.runs) for p in parts)
        counts, ranges, sizes, runs = map(np.concatenate, zip(*columns, strict=True))
        return cls(_starts(counts), ranges, _starts(sizes), runs)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, hit: int) -> list[Piece]:
        def piece(number: int) -> Piece:
            a, b, c, d = self.ranges[number].tolist()
            runs = self.runs[self.run_starts[number] : self.run_starts[number + 1]].tolist()
            return a, b, c, d, "".join(f"{run >> 4}{_STEPS[run & 15]}" for run in runs)

        return list(map(piece, range(self.starts[hit], self.starts[hit + 1])))

    def select(self, hits: NDArray | slice) -> "Pieces":
        """Keep the hits that a mask, a slice or an index array picks."""
        starts, pieces = _picked(self.starts, hits, np.arange(len(self.ranges)))
        run_starts, runs = _picked(self.run_starts, pieces, self.runs)
        return Pieces(starts, self.ranges[pieces], run_starts, runs)

    def emptied(self, hits: NDArray[np.bool_]) -> "Pieces":
        """Leave some hits with no piece."""
        return replace(self.select(~hits), starts=_starts(np.diff(self.starts) * ~hits))

    def turned(self, hits: NDArray[np.bool_]) -> "Pieces":
        """Swap the query and the target of some hits."""
        pieces = np.repeat(hits, np.diff(self.starts))
        gaps = np.repeat(pieces, np.diff(self.run_starts)) & (self.runs & 3 > 0)
        ranges = np.where(pieces[:, None], self.ranges[:, [2, 3, 0, 1]], self.ranges)
        return Pieces(self.starts, ranges, self.run_starts, self.runs ^ gaps * np.int32(3))


def _runs(first: int, last: int, target_first: int, target_last: int, cigar: str) -> list[int]:
    steps = [(int(size), _STEPS.index(step)) for size, step in re.findall(r"(\d+)([MID])", cigar)]
    taken = [sum(size for size, step in steps if step != other) for other in (2, 1)]
    spans = [last + 1 - first, target_last + 1 - target_first]
    if cigar and not (re.fullmatch(r"(\d+[MID])+", cigar) and taken == spans):
        raise InputError(f"The alignment {cigar} does not span {spans[0]} and {spans[1]} residues.")
    if cigar and min(first, target_first) < 1:
        raise InputError(f"The alignment {cigar} starts before residue 1.")
    return [size << 4 | step for size, step in steps]


def _starts(counts: Sequence[int] | NDArray) -> NDArray[np.int64]:
    return np.append(0, np.cumsum(counts)).astype(np.int64)


def _picked(starts: NDArray, groups: NDArray | slice, members: NDArray) -> tuple[NDArray, NDArray]:
    """Return the new starts of some groups, and their members."""
    counts, old = np.diff(starts)[groups], starts[:-1][groups]
    new = _starts(counts)
    picked = np.empty(new[-1], members.dtype)
    for first in range(0, len(counts), _GROUPS_AT_A_TIME):
        last = min(first + _GROUPS_AT_A_TIME, len(counts))
        shifts = np.repeat(old[first:last] - new[first:last], counts[first:last])
        picked[new[first] : new[last]] = members[np.arange(new[first], new[last]) + shifts]
    return new, picked
