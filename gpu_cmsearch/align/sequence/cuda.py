"""The aligner's primitives on a CUDA device. The kernels are `scan.cu` and `trace.cu`."""

from itertools import pairwise, product

import cupy
import numpy as np

from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import offsets
from gpu_cmsearch.runtime.cuda.device import in_scratch, properties, scratch_bytes
from gpu_cmsearch.runtime.cuda.kernel import Kernel

_GROUP, _GROUPS = 8, 16  # As in the kernel.
_COLUMNS = range(4, 33, 4)  # That a thread holds, in two registers each.
_JOBS = 4  # In a block: one for each warp.
_RUN = 8  # As in the kernel.

SCAN = Kernel(
    "scan.cu",
    "scan",
    "uint8* int64* int64* int64* int32 int8* int32 int32* int64* int64* int32 int32 int32 "
    "int64* int64 uint8* int32",
    product(_COLUMNS, (False, True)),
)
ALIGN = Kernel(
    "trace.cu",
    "align",
    "T* int8* int32 int32* int32 int32 int64* int32 int64* int32* int32* int32*",
    product((np.uint8, np.int32), (False, True)),
)


def scan(queries: Sequences, tables: Tables, exact: bool) -> cupy.ndarray:
    """Each subject goes to the instantiation that covers it in equal tiles with the least waste.

    Scores are always exact.
    """
    out = cupy.zeros((len(queries), len(tables)), np.uint8)
    if not out.size:
        return out
    order = cupy.argsort(-queries.lengths)
    sorted_starts = offsets(queries.lengths[order])
    widths, letters = tables.lengths.clip(1), tables.rows.shape[1]
    tiles = (widths - 1) // (_GROUP * _COLUMNS[-1]) + 1
    kinds = (widths - 1) // (tiles * _GROUP * _COLUMNS.step)
    subjects = cupy.argsort(kinds * 2**32 - widths)
    bounds = cupy.searchsorted(kinds[subjects], cupy.arange(len(_COLUMNS) + 1)).tolist()
    widest = cupy.zeros(len(_COLUMNS), np.int32)
    cupy.maximum.at(widest, kinds, tiles.astype(np.int32))
    edge_rows = max(int(sorted_starts[min(_GROUPS, len(queries))]), 1)
    # Ampere and Ada have no DPX, but they do have a maximum of halves.
    half = properties().generation == 8

    for columns, (first, last), most in zip(
        _COLUMNS, pairwise(bounds), widest.tolist(), strict=True
    ):
        blocks, edges = min((last - first + 1) // 2 * -(-len(queries) // _GROUPS), 2**30), None
        if most > 1:
            blocks = min(blocks, max(scratch_bytes() // (8 * edge_rows), 1))
            edges = cupy.empty(blocks * edge_rows, np.int64)
        if blocks:
            SCAN[columns, half](
                blocks,
                _GROUP * _GROUPS,
                *(queries.codes, queries.starts, order, sorted_starts, len(queries)),
                *(tables.rows, letters, tables.positions, tables.starts),
                *(subjects[first:last], last - first, tables.gap_open, tables.gap_extend),
                *(edges, edge_rows, out, len(tables)),
                shared=4 * (letters + 1) * _GROUP * columns,
            )
    return out


def align(
    codes: cupy.ndarray,
    tables: Tables,
    jobs: cupy.ndarray,
    found: cupy.ndarray,
    partners: cupy.ndarray,
) -> None:
    """Fill `found` and `partners`, for as many jobs at a time as have room."""
    height, width, strip = jobs[:, 1], jobs[:, 3], jobs[:, 4]
    strips = cupy.where(strip > 0, (height + strip - 1) // strip.clip(1), 0)
    padded, pitch = ((width + size - 1) // size * size for size in (32 * _RUN, _RUN))
    starts = offsets(2 * padded * (1 + strips) + (strip + 1) * pitch // 4)  # In words.
    launch = ALIGN[codes.dtype, bool(strip.any())]
    for first, last, words in in_scratch(starts):
        launch(
            -(-(last - first) // _JOBS),
            32 * _JOBS,
            *(codes, tables.rows, tables.rows.shape[1], tables.positions),
            *(tables.gap_open, tables.gap_extend, jobs[first:], last - first, starts[first:]),
            *(cupy.empty(words, np.int32), found[first:]),
            partners if len(partners) else None,
        )
