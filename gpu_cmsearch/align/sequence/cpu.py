"""The aligner's primitives on all CPU threads. The kernels are in `scanning` and `tracing`."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence.scanning import LAG, PASS, scan_block
from gpu_cmsearch.align.sequence.tracing import align_jobs
from gpu_cmsearch.align.tables import LARGEST, Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.lanes import lane_count, new_panel
from gpu_cmsearch.runtime.threads import split, thread_count, thread_map

# Of one task: long enough to hide Python's part, and short enough to share out and to interrupt.
_SCAN_CELLS = 1 << 32
_ALIGN_CELLS = 1 << 26
_TASKS_PER_THREAD = 8


def scan(queries: Sequences, tables: Tables, exact: bool) -> NDArray[np.uint8]:
    """A block of subjects, one to a lane, stays in the cache while the queries pass it."""
    lanes, letters = lane_count(np.int8), tables.rows.shape[1]
    out = np.empty((len(queries), len(tables)), np.uint8)
    if not out.size:
        return out
    firsts = np.arange(0, len(tables), lanes)
    widths = -(-np.maximum.reduceat(tables.lengths, firsts) // PASS) * PASS
    heights = queries.lengths + 2 * LAG
    costs = (widths + 1) * lanes * float(heights.sum())
    budget = min(_SCAN_CELLS, costs.sum() / (_TASKS_PER_THREAD * thread_count()))

    def work(task: tuple[slice, slice]) -> None:
        blocks, rows = task
        block = new_panel(widths[blocks].max() * letters, np.int8)
        edges = new_panel(2 * heights[rows].max(), np.int8)
        starts = queries.starts[rows.start : rows.stop + 1]
        gaps = tables.gap_open, tables.gap_extend, exact
        for first, width in zip(firsts[blocks].tolist(), widths[blocks].tolist(), strict=True):
            subjects = tables.rows, tables.positions, tables.starts[first : first + lanes + 1]
            scan_block(
                queries.codes, starts, *subjects, width, *gaps, block, edges, out[rows], first
            )

    tasks = [
        (blocks, rows)
        for blocks in split(costs, budget)[::-1]
        for rows in split(heights, heights.sum() / max(1, costs[blocks].sum() // budget))
    ]
    for _ in thread_map(work, tasks):
        pass
    return out


def align(codes: NDArray, tables: Tables, jobs: NDArray, found: NDArray, partners: NDArray) -> None:
    """Fill `found` and `partners`. Jobs whose scores must fit in 16 bits get twice the lanes."""
    height, width = jobs[:, 1], jobs[:, 3]
    narrow = np.minimum(height, width) * LARGEST + (width + 64) * tables.gap_extend < 2**15 - 128
    for chosen, dtype in ((narrow, np.int16), (~narrow, np.int32)):
        if chosen.any():
            _align(codes, tables, jobs, np.flatnonzero(chosen), dtype, found, partners)


def _align(
    codes: NDArray,
    tables: Tables,
    jobs: NDArray,
    chosen: NDArray,
    dtype: type,
    found: NDArray,
    partners: NDArray,
) -> None:
    """A subject's positions lie along the lanes."""
    lanes, letters = lane_count(dtype), tables.rows.shape[1]
    order = chosen[np.argsort(jobs[chosen, 2], kind="stable")]  # A subject's jobs share its table.
    _, height, _, width, strip, _ = jobs[order].T
    vectors = width // lanes + 1
    kept = 2 * vectors * (2 + np.where(strip > 0, height // strip.clip(1), 0))
    costs = (height + letters) * vectors * lanes

    def work(part: slice) -> None:
        table = new_panel(letters * vectors[part].max(), dtype)
        saved = new_panel(kept[part].max() + 1, dtype)
        low = np.empty(((strip[part] + 1) * vectors[part]).max() * lanes, np.int8)
        subjects = tables.rows, tables.positions, tables.gap_open, tables.gap_extend
        align_jobs(codes, *subjects, jobs, order[part], table, saved, low, found, partners)

    budget = min(_ALIGN_CELLS, max(costs.sum() / thread_count(), _ALIGN_CELLS / 64))
    for _ in thread_map(work, split(costs, budget)):
        pass
