"""The stretches of long queries that are scanned, and that are judged, by themselves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.arrays import expand_ranges
from gpu_cmsearch.search.grouping import Grouped

# In residues.
_WINDOW, _OVERLAP = 1600, 300
_SHORTEST_GAP = 50  # A shorter one is judged with the regions beside it.
_LONGEST_GAP = 400  # A longer one is judged in parts.

_OVERHANG = 1.3  # An alignment so many times as long as its stretch is not judged by it.


class Stretches(NamedTuple):
    """Each one's query, and (stretches, 2) its first and last residue, from 1."""

    query: NDArray
    bounds: NDArray

    def followed_by(self, more: "Stretches") -> "Stretches":
        return Stretches(np.append(self.query, more.query), np.vstack([self.bounds, more.bounds]))

    def divided(self, longest: int, overlap: int = 0) -> "Stretches":
        """Cut each into as few equal parts as will do."""
        rest = self.bounds[:, 1] + 1 - self.bounds[:, 0] - overlap
        counts = (-(-rest // (longest - overlap))).clip(1)
        row, part = expand_ranges(np.zeros_like(counts), counts)
        ends = (part[:, None] + [0, 1]) * rest[row, None] // counts[row, None] + [0, overlap - 1]
        return Stretches(self.query[row], self.bounds[row, :1] + ends)


def windows(lengths: NDArray) -> Stretches:
    """Return what is scanned. In a longer stretch, chance alignments would hide remote domains."""
    whole = np.stack([np.ones_like(lengths), lengths], axis=1)
    return Stretches(np.arange(len(lengths)), whole).divided(_WINDOW, _OVERLAP)


def judged(
    lengths: NDArray, query: NDArray, ranges: NDArray, found: Grouped
) -> tuple[Stretches, NDArray]:
    """Return the confident regions and the gaps between them, and each alignment's one.

    That is -1 for an alignment that is much too long for it.
    """
    sure = np.flatnonzero(found.confident & ~found.inserted)
    # Marks stand before each query's first residue and after its last, so every gap has two sides.
    owner = np.concatenate([found.query[sure], *[np.arange(len(lengths))] * 2])
    marks = np.append(np.zeros_like(lengths), lengths + 1)
    bounds = np.concatenate([found.bounds[sure], np.stack([marks, marks], axis=1)])
    order = np.lexsort((bounds[:, 0], owner))
    owner, bounds, real = owner[order], bounds[order], order < len(sure)
    gaps = np.stack([bounds[:-1, 1] + 1, bounds[1:, 0] - 1], axis=1)
    wide = gaps[:, 1] + 1 - gaps[:, 0] >= _SHORTEST_GAP * (real[:-1] | real[1:])
    wide &= owner[:-1] == owner[1:]
    at = np.flatnonzero(real)
    firsts = np.where(wide[at - 1], bounds[at, 0], gaps[at - 1, 0])
    lasts = np.where(wide[at], bounds[at, 1], gaps[at, 1])
    outer = Stretches(owner[at], np.stack([firsts, lasts], axis=1))
    outer = outer.followed_by(Stretches(owner[:-1][wide], gaps[wide]).divided(_LONGEST_GAP))
    keys = outer.query.astype(np.int64) << 32 | outer.bounds[:, 0]
    order = np.argsort(keys, kind="stable")
    middles = query.astype(np.int64) << 32 | ranges[:, :2].sum(axis=1) // 2
    stretch = order[np.searchsorted(keys[order], middles, "right") - 1]

    inner, within = np.flatnonzero(found.inserted), found.inserted[found.region]
    stretch[within] = len(keys) + np.searchsorted(inner, found.region[within])
    stretches = outer.followed_by(Stretches(found.query[inner], found.bounds[inner]))
    ours = stretches.bounds[stretch]
    too_long = ranges[:, 1] - ranges[:, 0] > _OVERHANG * np.diff(ours)[:, 0]
    return stretches, np.where(too_long, -1, stretch)
