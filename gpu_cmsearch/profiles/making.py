"""From relatives to score tables."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import UNKNOWN
from gpu_cmsearch.profiles.columns import describe, identities, weigh
from gpu_cmsearch.profiles.model import REACH, Fitted, log_odds
from gpu_cmsearch.profiles.paths import Chance, Paths, aligned
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.runtime.arrays import expand_ranges, namespace, offsets
from gpu_cmsearch.runtime.threads import one_blas_thread, split, thread_map

UNITS = 3 / np.log(2)
"""Scores are in thirds of a bit: so many to a nat."""

GAP_OPEN, GAP_EXTEND = 13, 1
_CHANCE = Chance(39, 0.2, 1.55, 1.95)  # Set as those of `aligning` were.
_LOWEST, _HIGHEST, _HIDDEN = -20, 25, -1
_BLOCK_ROWS = 2048
_SETTLED = 0.4  # From this identity on, a profile aligns a pair no better.


def as_tables(rows: NDArray[np.int8], starts: NDArray[np.int64]) -> Tables:
    return Tables(
        rows, namespace(rows).arange(len(rows), dtype=np.int32), starts, GAP_OPEN, GAP_EXTEND
    )


def realigned(relatives: Relatives, model: Fitted) -> Relatives:
    """Align again, to first profiles, the pairs that were aligned by their amino acids alone."""
    rows = np.flatnonzero(~relatives.by_shape & (identities(relatives) < _SETTLED))
    if not len(rows):
        return relatives
    sequences, ends = relatives.sequences, np.stack([relatives.first, relatives.second])
    tables = as_tables(scores(relatives, model), sequences.starts)
    # The protein with more relatives has the better profile.
    depths = np.bincount(ends.ravel(), np.tile(relatives.trust * relatives.support, 2))
    turned = depths[ends[1, rows]] > depths[ends[0, rows]]
    first, second = np.where(turned, ends[::-1, rows], ends[:, rows])
    better, support = aligned(tables, sequences, first, second, _CHANCE)
    order, supports = np.arange(len(relatives.paths)), relatives.support.copy()
    order[rows], supports[rows] = (
        len(order) + np.arange(len(rows)),
        np.maximum(supports[rows], support),
    )
    paths = Paths.joined([relatives.paths, better.turned(turned)]).select(order)
    return replace(relatives, paths=paths, support=supports)


def scores(relatives: Relatives, model: Fitted, apart: bool = False) -> NDArray[np.int8]:
    """Return a row of scores for each residue of each protein.

    Args:
        apart: Take each protein by itself, so that no rounding depends on the others.
    """
    votes, sequences = weigh(relatives), relatives.sequences
    lengths, rows = sequences.lengths, np.empty((len(sequences.codes), UNKNOWN + 1), np.int8)

    def work(part: slice) -> None:
        firsts = offsets(lengths[part] + REACH)
        features = describe(relatives, votes, np.arange(part.start, part.stop), firsts, firsts[-1])
        odds = log_odds(features, model)[expand_ranges(firsts[:-1], firsts[1:] - REACH)[1]]
        own = slice(sequences.starts[part.start], sequences.starts[part.stop])
        rows[own, :UNKNOWN] = np.rint(UNITS * odds).clip(_LOWEST, _HIGHEST)

    with one_blas_thread():
        for _ in thread_map(work, split(lengths + REACH, 1 if apart else _BLOCK_ROWS)):
            pass
    rows[:, UNKNOWN] = rows[sequences.codes == UNKNOWN] = _HIDDEN
    return rows
