"""Many C-alpha traces as a few arrays, on the host or on a device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, namespace, offsets

SEGMENT = 4
"""The residues that one point of a coarse trace stands for: about a turn of a helix."""


@dataclass(frozen=True, eq=False)
class Traces:
    """Chain i is `points[starts[i] : starts[i + 1]]`, which is (L, 3) float32 about the origin."""

    points: Array
    starts: Array

    @property
    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def coarse(self) -> "Traces":
        """Return the means of runs of `SEGMENT` residues, in the same frame."""
        xp, counts = namespace(self.points), (self.lengths + SEGMENT - 1) // SEGMENT
        chain, segment = expand_ranges(xp.zeros_like(counts), counts)
        first, last = self.starts[chain] + SEGMENT * segment, self.starts[chain + 1] - 1
        total = sum(self.points[xp.minimum(first + k, last)] for k in range(SEGMENT))
        return Traces(total / np.float32(SEGMENT), offsets(counts))


@dataclass(frozen=True, eq=False)
class Structures:
    """Traces, and their spelling in the letters of `letters.spell`."""

    traces: Traces
    letters: Sequences

    @classmethod
    def of(
        cls, xyz: NDArray, starts: NDArray[np.int64], letters: NDArray[np.uint8]
    ) -> "Structures":
        """Take chains that are on the host, and centre each."""
        lengths = np.diff(starts)
        centres = np.add.reduceat(xyz, starts[:-1], dtype=np.float64) / lengths[:, None]
        points = xyz - np.repeat(centres.astype(np.float32), lengths, axis=0)
        return cls(Traces(points, starts), Sequences(letters, starts))

    @classmethod
    def joined(cls, parts: Sequence["Structures"]) -> "Structures":
        starts = offsets(np.concatenate([part.traces.lengths for part in parts]))
        points = np.concatenate([part.traces.points for part in parts])
        letters = np.concatenate([part.letters.codes for part in parts])
        return cls(Traces(points, starts), Sequences(letters, starts))
