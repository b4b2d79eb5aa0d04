"""Chooses the residues of a query that are modelled on a region's templates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.modelling.templates import Library, encode
from gpu_cmsearch.search.ranked import Ranked

# Set on joined domains of the proteins that the tables in `parameters` were fitted on.
_REACH = 200  # Residues by which a model may go beyond its region.
_TEMPLATES = 3  # Those that say how far it does.
_LIKELY = 0.7  # The chance of being aligned from which a residue is worth having.
_TAIL = 25  # So few residues at an end of the query go with the domain before them.
_EDGE, _DOUBTFUL = 5, 0.49  # Residues inside a region, and the most confidence from there out.


class Listed(NamedTuple):
    """A region that has hits.

    Attributes:
        number: Its place among the regions of the `Ranked`, and `rows` those of its hits.
        bounds: Its first and last residue, from 1.
        free: The residues, from 0, that it may take: those up to the regions beside it, but for any
            that are inserted in it.
    """

    number: int
    rows: range
    bounds: tuple[int, int]
    free: NDArray[np.intp]


def listed_regions(hits: Ranked) -> list[list[Listed]]:
    """Return each query's regions that have hits, the strongest first."""
    starts = np.searchsorted(hits.region, np.arange(len(hits.owners) + 1))
    numbers, listed = np.flatnonzero(np.diff(starts)), [list[Listed]() for _ in hits.ids]
    for own in np.split(numbers, np.flatnonzero(np.diff(hits.owners[numbers])) + 1):
        firsts, lasts = hits.bounds[own].T
        for number, first, last in zip(own.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
            length = len(hits.sequences[hits.owners[number]])
            first, last = (first, last) if first else (1, length)
            low = max(lasts[lasts < first].max(initial=0), first - 1 - _REACH)
            high = min(firsts[firsts > last].min(initial=length + 1) - 1, last + _REACH)
            if ((firsts < first) & (lasts > last)).any():
                low, high = first - 1, last
            free = np.arange(low, high)
            for a, b in hits.bounds[own[(firsts > first) & (lasts < last)]].tolist():
                free = free[(free < a - 1) | (free >= b)]
            rows = range(*starts[number : number + 2])
            listed[hits.owners[number]].append(Listed(number, rows, (first, last), free))
    return listed


def modelled(sequence: str, region: Listed, templates: list[int], library: Library) -> NDArray:
    """Return the residues, from 0, that the best templates cover in and around a region.

    A search's alignments are local, and stop short of where the templates still fit.
    """
    free, (first, last) = region.free, region.bounds
    start, stop = np.searchsorted(free, [first - 1, last]).tolist()
    if usable := [t for t in templates if library.fits(len(free), t)][:_TEMPLATES]:
        codes = encode(sequence[free[0] : free[-1] + 1])[free - free[0]]
        chances = [profile.align(codes).sum(axis=1) for profile in library.profiles(usable)]
        gains = np.mean(chances, axis=0) - _LIKELY
        start -= int(np.append(0, gains[:start][::-1].cumsum()).argmax())
        stop += int(np.append(0, gains[stop:].cumsum()).argmax())
    start = 0 if free[0] == 0 and start <= _TAIL else start
    stop = len(free) if free[-1] == len(sequence) - 1 and len(free) - stop <= _TAIL else stop
    return free[start:stop]


def ceilings(length: int, region: Listed, residues: NDArray) -> NDArray[np.float32]:
    """Return the most confidence that each modelled residue can have.

    Where a query goes on, its next domain may start anywhere past the region, or a little before.
    """
    (first, last), numbers = region.bounds, residues + 1
    doubtful = (numbers < first + _EDGE) & (first - 1 > _TAIL)
    doubtful |= (numbers > last - _EDGE) & (length - last > _TAIL)
    return np.where(doubtful, _DOUBTFUL, 1).astype(np.float32)
