"""The alignments in a table's rows, as `Pieces`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.pieces import Pieces


class Aligned(NamedTuple):
    """A block's pieces, and the lines whose alignment is malformed or does not span its ranges."""

    pieces: Pieces
    bad_lines: NDArray[np.int64]


def parse(columns: Sequence[pa.Array], ranges: NDArray[np.int32], lines: NDArray) -> Aligned:
    """Read a column of CIGARs, or the query's and the target's column of gapped letters."""
    from gpu_cmsearch.io.hits.runs import BAD, of_cigars, of_letters

    buffers = [buffer for column in columns for buffer in _buffers(column)]
    firsts, lasts = ranges[:, ::2], ranges[:, 1::2]
    spans = np.where((firsts > 0) & (lasts >= firsts), lasts - firsts + 1, -1)
    sizes, runs = np.empty(len(ranges), np.int64), np.empty(len(buffers[0]), np.int32)
    (of_cigars if len(columns) == 1 else of_letters)(*buffers, spans, sizes, runs)
    has = sizes > 0
    starts, run_starts = (np.append(0, np.cumsum(counts)) for counts in (has, sizes[has]))
    pieces = Pieces(starts, ranges[has], run_starts, runs[: run_starts[-1]].copy())
    return Aligned(pieces, lines[sizes == BAD])


def join(blocks: Sequence[Aligned], *, needs_gap: bool) -> tuple[Pieces | None, NDArray[np.int64]]:
    """Return a file's pieces, if it has any, and its bad lines.

    With `needs_gap`, the columns are taken for alignments only if one of those has a gap.
    """
    if not blocks or (needs_gap and not any((block.pieces.runs & 15).any() for block in blocks)):
        return None, np.zeros(0, np.int64)
    pieces = Pieces.concatenate(block.pieces for block in blocks)
    bad_lines = np.concatenate([block.bad_lines for block in blocks])
    return (pieces if len(pieces.runs) else None), bad_lines


def with_ties_settled(hits: Hits) -> Hits:
    """Give one alignment to rows that differ in nothing else, since `best` may keep any of them."""
    if hits.pieces is None or hits.ranges is None:
        return hits
    pair = hits.query.astype(np.int64) << 32 | hits.target
    order = np.argsort(pair)
    repeats = np.diff(pair[order]) == 0
    if not repeats.any():
        return hits
    rows = order[np.append(repeats, False) | np.append(False, repeats)]
    keys = [*hits.ranges[rows].T, hits.value[rows], pair[rows]]
    order = np.lexsort((~_digests(hits.pieces.select(rows)), *keys))
    is_first = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
    rows, source = rows[order], np.arange(len(hits))
    source[rows] = rows[is_first][np.cumsum(is_first) - 1]
    return hits if is_first.all() else replace(hits, pieces=hits.pieces.select(source))


def _digests(pieces: Pieces) -> NDArray[np.uint64]:
    """Hash each hit's runs. A hit without any gets 0."""
    starts = pieces.run_starts[pieces.starts]
    places = np.arange(len(pieces.runs)) - np.repeat(starts[:-1], np.diff(starts))
    mixed = (places << 32 | pieces.runs).view(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return np.diff(np.append(np.uint64(0), np.cumsum(mixed))[starts])


def _buffers(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """View a column's bytes and offsets, read-only so that each kernel is compiled once."""
    _, offsets, data = cells.buffers()
    text = np.frombuffer(data or b"", np.uint8)
    starts = np.frombuffer(offsets or bytes(4), np.int32)[cells.offset :][: len(cells) + 1]
    text.flags.writeable = starts.flags.writeable = False
    return text, starts
