"""Superpositions under trial, and the steps that make and improve them on either device.

The primitives, in `cpu` and `cuda`, take (jobs, 5) int64: the first point and the length of a run
of the moving chain, those of the other chain, and where the run's `partners` start. A partner is a
place in the other run, from 1, or 0 for none. A start of -1 pairs the two runs with no gap.

    pair_up  fills in the partners that have the largest sum of terms, given a motion
    fit      raises that sum by moving, given the partners. It starts from each of `windows`, which
             are shares of the pairs, or if there are none from the motion that it is given
    trim     drops the pairs whose term is below `least`, and finds the stretch that matches

A term is 1 / (1 + d² / d0²), and `squares` has each job's d0².
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.traces import Traces
from gpu_cmsearch.runtime.arrays import Array, namespace, offsets, primitives

NO_WINDOWS = np.zeros((0, 2), np.float32)


def windows(*parts: int) -> NDArray[np.float32]:
    """Return, for each k, the windows of a kth of the pairs that overlap by half."""
    return np.array([(i / k / 2, (i + 2) / k / 2) for k in parts for i in range(2 * k - 1)], "f4")


def tm_distance(length: Array) -> Array:
    """Return Zhang and Skolnick's d0: the distance in Å at which a pair's term is a half."""
    xp = namespace(length)
    return xp.maximum(1.24 * xp.cbrt(xp.maximum(length - 15.0, 0)) - 1.8, 0.5)


def squared(distances: Array) -> Array:
    return (distances * distances).astype(np.float32)


def whole_jobs(traces: Traces, moving: Array, fixed: Array) -> tuple[Array, Array]:
    """Return the jobs of whole chains, and room for their partners."""
    xp, lengths = namespace(moving), traces.lengths
    starts = offsets(lengths[moving])
    runs = traces.starts[moving], lengths[moving], traces.starts[fixed], lengths[fixed]
    return xp.stack([*runs, starts[:-1]], axis=1), xp.empty(int(starts[-1]), np.int32)


def fit(
    points: Array,
    jobs: Array,
    partners: Array,
    squares: Array,
    start: Array,
    fits: int,
) -> tuple[Array, Array]:
    """Return the (jobs, 12) motions and their sums, from (n, 2) windows or (jobs, 12) motions."""
    xp, from_windows = namespace(points), start.shape[1] == 2
    motions = xp.zeros((len(jobs), 12), np.float32) if from_windows else start.copy()
    given = jobs, partners, squares, xp.asarray(start if from_windows else NO_WINDOWS), fits
    return motions, primitives(__package__, points).fit(points, *given, motions)


@dataclass(frozen=True, eq=False)
class Motions:
    """Motions, the pair of chains that each is for, and the last sum of terms that each gave."""

    pair: Array
    motions: Array
    sums: Array

    def select(self, rows: Array) -> "Motions":
        return Motions(self.pair[rows], self.motions[rows], self.sums[rows])

    def best(self, count: int) -> "Motions":
        """Keep so many for each pair, in order of pair and then best first."""
        xp = namespace(self.pair)
        # Floats that are not negative sort as their bits do.
        keys = self.pair.astype(np.int64) * 2**32 - self.sums.view(np.int32)
        order = xp.argsort(keys, kind="stable")
        pair = self.pair[order]
        first = xp.ones(len(pair), bool)
        first[count:] = pair[count:] != pair[: max(len(pair) - count, 0)]
        return self.select(order[first])

    def beside(self, other: "Motions") -> "Motions":
        xp, both = namespace(self.pair), zip(vars(self).values(), vars(other).values(), strict=True)
        return Motions(*(xp.concatenate(parts) for parts in both))

    def improved(self, traces: Traces, moving: Array, fixed: Array, squares: Array) -> "Motions":
        """Take one round of alignment and superposition. The arrays have an entry for each pair."""
        jobs, partners = whole_jobs(traces, moving[self.pair], fixed[self.pair])
        points, squares = traces.points, squares[self.pair]
        primitives(__package__, points).pair_up(points, jobs, self.motions, squares, partners)
        motions, sums = fit(points, jobs, partners, squares, self.motions, 2)
        return replace(self, motions=motions, sums=sums)
