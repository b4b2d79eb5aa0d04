"""Stretches of sequences that are aligned by themselves, and may skip a domain inside them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, namespace, offsets


@dataclass(frozen=True, eq=False)
class Excerpts:
    """Excerpt i has the residues `places[starts[i] : starts[i + 1]]` of all sequences in a row.

    Attributes:
        origins: Where each one's sequence starts in that row.
    """

    places: Array
    starts: Array
    origins: Array

    @classmethod
    def of(cls, origins: Array, ranges: Array) -> "Excerpts":
        """Take (excerpts, 2) first and last residues, counted from 1."""
        first, stop = origins + ranges[:, 0] - 1, origins + ranges[:, 1]
        return cls(expand_ranges(first, stop)[1], offsets(stop - first), origins)

    def without(self, excerpt: NDArray, ranges: NDArray) -> "Excerpts":
        """Leave ranges out of whole excerpts that are on the host. One may lose several."""
        if not len(excerpt):
            return self
        shift = self.origins[excerpt] - self.places[self.starts[excerpt]] + self.starts[excerpt]
        bounds = self.starts[excerpt], self.starts[excerpt + 1]
        gone = expand_ranges(*(np.clip(shift + at, *bounds) for at in (ranges - [1, 0]).T))[1]
        gone = np.unique(gone)
        starts = self.starts - np.searchsorted(gone, self.starts)
        return replace(self, places=np.delete(self.places, gone), starts=starts)

    def __len__(self) -> int:
        return len(self.origins)

    def sequences(self, whole: Sequences) -> Sequences:
        return Sequences(whole.codes[self.places], self.starts)

    def after(self, whole: Tables) -> Tables:
        """Return the tables with these excerpts of them as further subjects."""
        if not len(self):
            return whole
        xp = namespace(self.places)
        positions = xp.concatenate([whole.positions, whole.positions[self.places]])
        starts = xp.concatenate([whole.starts, whole.starts[-1] + self.starts[1:]])
        return replace(whole, positions=positions, starts=starts)

    def residues(self, excerpt: Array, numbers: Array) -> Array:
        """Return the sequences' numbers of some residues of the excerpts, both from 1."""
        places = self.places[self.starts[excerpt] + numbers - 1]
        return (places - self.origins[excerpt] + 1).astype(np.int32)
