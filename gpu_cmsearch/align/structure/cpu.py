"""The structure aligner's primitives on all CPU threads."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.paths import PASS, pair_jobs, trim_jobs
from gpu_cmsearch.align.structure.superposition import fit_jobs
from gpu_cmsearch.runtime.lanes import lane_count, new_panel, register_count
from gpu_cmsearch.runtime.threads import split, thread_map

_TASK_CELLS = 1 << 26  # About 10 ms.
_CELLS_PER_FIT = 4  # A pair of residues in one fit costs as much as so many cells.


def fit(
    points: NDArray,
    jobs: NDArray,
    partners: NDArray,
    squares: NDArray,
    windows: NDArray,
    fits: int,
    motions: NDArray,
) -> NDArray[np.float32]:
    sums = np.empty(len(jobs), np.float32)

    def work(part: slice) -> None:
        scratch = _registers(6 * int(jobs[part, 1].max()), 15)
        given = jobs[part], partners, squares[part], windows, fits
        fit_jobs(points, *given, motions[part], sums[part], *scratch)

    _in_parts(work, jobs[:, 1] * (_CELLS_PER_FIT * (fits + 2) * max(len(windows), 1)))
    return sums


def pair_up(
    points: NDArray, jobs: NDArray, motions: NDArray, squares: NDArray, partners: NDArray
) -> None:
    def work(part: slice) -> None:
        height, width = int(jobs[part, 1].max()) + PASS, int(jobs[part, 3].max())
        scratch = _registers(13, 3 * height, 4 * width)
        bits = np.empty(2 * height * width, np.uint16)
        pair_jobs(points, jobs[part], motions[part], squares[part], partners, *scratch, bits)

    _in_parts(work, jobs[:, 1] * jobs[:, 3])


def trim(
    points: NDArray,
    jobs: NDArray,
    motions: NDArray,
    squares: NDArray,
    least: NDArray,
    cost: float,
    partners: NDArray,
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    terms, stretches = np.empty(len(partners), np.float32), np.zeros((len(jobs), 4), np.int32)
    trim_jobs(points, jobs, motions, squares, least, np.float32(cost), partners, terms, stretches)
    return terms, stretches


def _registers(*counts: int) -> list[NDArray[np.float32]]:
    """Return arrays of so many registers of zeros."""
    lanes = register_count(np.float32)
    whole = new_panel(sum(counts) * lanes // lane_count(np.float32) + 1, np.float32)
    bounds = pairwise(accumulate(counts, initial=0))
    return [whole.reshape(-1, lanes)[first:stop] for first, stop in bounds]


def _in_parts(work: Callable[[slice], None], cells: NDArray) -> None:
    """Share out whole registers of jobs."""
    lanes = register_count(np.float32)
    if 0 < cells.sum() <= _TASK_CELLS:
        work(slice(None))
    elif len(cells):
        parts = split(np.add.reduceat(cells, np.arange(0, len(cells), lanes)), _TASK_CELLS)
        for _ in thread_map(work, (slice(p.start * lanes, p.stop * lanes) for p in parts)):
            pass
