"""The CPU's scan: one query against a block of subjects, one to each 8-bit lane.

A block is laid out as [position][letter][lane], so a cell's scores are one aligned load. Zero is
held as -128, where saturation gives the recurrence's floor for nothing. A cell takes 9 operations.

A bound on the score takes 6¼. Its one kind of gap may pass over residues of both sequences, and the
best cell is only seen through the gaps that it opens.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.lanes import (
    filled,
    load,
    maximum,
    saturating_add,
    saturating_subtract,
    store,
)

PASS = 8
"""Subject positions held in registers during one pass over the query. With fewer than four, the
cells wait on each other."""

LAG = 3
"""The rows by which the last columns of a pass follow the first, in a bound."""

_ZERO = -128
_WATCHED = 4


@njit(inline="always")
def _cell(score: Any, column: Any, row: Any, gaps: Any) -> Any:
    """Advance a column's (diagonal, downward gap) and the row's (cell, sideways gap, best).

    A sideways gap followed by a downward one scores the same as the reverse, so only the latter is
    tried. That keeps the row's chain of dependent operations short.
    """
    (diagonal, down), (left, across, best) = column, row
    match = saturating_add(diagonal, score)
    cell = maximum(match, down)
    opened = saturating_subtract(cell, gaps[0])
    down = maximum(saturating_subtract(down, gaps[1]), opened)
    onward = maximum(saturating_subtract(across, gaps[1]), opened)
    return (left, down), (maximum(cell, across), onward, maximum(best, match))


@njit(inline="always")
def _best(query: NDArray, block: NDArray, width: int, letters: int, gaps: Any, edges: Any) -> Any:
    zero = best = filled(block, _ZERO)
    for i in range(2 * len(query)):
        store(edges, i, zero)
    for position in range(0, width, PASS):
        a = b = c = d = e = f = g = h = (zero, zero)
        for i in range(len(query)):
            at = position * letters + np.int64(query[i]) * PASS
            row = load(edges, 2 * i), load(edges, 2 * i + 1), zero
            a, row = _cell(load(block, at), a, row, gaps)
            b, row = _cell(load(block, at + 1), b, row, gaps)
            c, row = _cell(load(block, at + 2), c, row, gaps)
            d, row = _cell(load(block, at + 3), d, row, gaps)
            e, row = _cell(load(block, at + 4), e, row, gaps)
            f, row = _cell(load(block, at + 5), f, row, gaps)
            g, row = _cell(load(block, at + 6), g, row, gaps)
            h, row = _cell(load(block, at + 7), h, row, gaps)
            store(edges, 2 * i, row[0])
            store(edges, 2 * i + 1, row[1])
            best = maximum(best, row[2])
    return best


@njit(inline="always")
def _loose_cell(score: Any, column: Any, row: Any, gaps: Any) -> Any:
    """Advance a column's (diagonal, gap) and the row's (cell, gap), where a gap runs both ways."""
    (diagonal, down), (left, across) = column, row
    match = saturating_add(diagonal, score)
    gap = maximum(maximum(saturating_subtract(match, gaps[0]), down), across)
    onward = saturating_subtract(gap, gaps[1])
    return (left, onward), (maximum(match, gap), onward)


@njit(inline="always")
def _bound(query: NDArray, block: NDArray, width: int, letters: int, gaps: Any, edges: Any) -> Any:
    """Return the best gap in every `_WATCHED`th column, which each match soon becomes.

    Each two columns are a row behind the two before, so that few cells wait on another. Past the
    query's ends they read other letters, which can only raise the bound.
    """
    zero = best = filled(block, _ZERO)
    for i in range(2 * (len(query) + 2 * LAG)):
        store(edges, i, zero)
    for position in range(0, width, PASS):
        a = b = c = d = e = f = g = h = second = third = fourth = (zero, zero)
        at = at_second = at_third = position * letters + (letters - 1) * PASS
        for i in range(len(query) + LAG * (len(query) > 0)):
            at_fourth, at_third, at_second = at_third, at_second, at
            at = position * letters + query[min(i, len(query) - 1)] * PASS
            g, row = _loose_cell(load(block, at_fourth + 6), g, fourth, gaps)
            h, row = _loose_cell(load(block, at_fourth + 7), h, row, gaps)
            store(edges, 2 * i, row[0])
            store(edges, 2 * i + 1, row[1])
            e, row = _loose_cell(load(block, at_third + 4), e, third, gaps)
            f, fourth = _loose_cell(load(block, at_third + 5), f, row, gaps)
            c, row = _loose_cell(load(block, at_second + 2), c, second, gaps)
            d, third = _loose_cell(load(block, at_second + 3), d, row, gaps)
            row = load(edges, 2 * (i + LAG)), load(edges, 2 * (i + LAG) + 1)
            a, row = _loose_cell(load(block, at), a, row, gaps)
            b, second = _loose_cell(load(block, at + 1), b, row, gaps)
            best = maximum(best, maximum(d[1], h[1]))
    return best


@kernel
def scan_block(
    codes: NDArray,
    query_starts: NDArray,
    rows: NDArray,
    positions: NDArray,
    starts: NDArray,
    width: int,
    gap_open: int,
    gap_extend: int,
    exact: bool,
    block: NDArray,
    edges: NDArray,
    out: NDArray,
    first: int,
) -> None:
    """Write the scores of the subjects that `starts` bounds to `out`, from the column `first`."""
    letters, subjects = rows.shape[1], len(starts) - 1
    for position in range(width):
        at = np.uint64(position // PASS * PASS * letters + position % PASS)
        for letter in range(letters):
            store(block, at + np.uint64(letter * PASS), filled(block, _ZERO))
        for lane in range(np.uint64(subjects)):
            if starts[lane] + position < starts[lane + np.uint64(1)]:
                row = np.uint64(positions[starts[lane] + position])
                for code in range(np.uint64(letters)):
                    block[at + code * np.uint64(PASS), lane] = rows[row, code]

    gaps = filled(block, gap_open + gap_extend * exact), filled(block, gap_extend)
    lost = 0 if exact else gap_open + _WATCHED * gap_extend
    for number in range(len(query_starts) - 1):
        query = codes[query_starts[number] : query_starts[number + 1]]
        if exact:
            store(edges, 0, _best(query, block, width, letters, gaps, edges))
        else:
            store(edges, 0, _bound(query, block, width, letters, gaps, edges))
        for subject in range(subjects):
            out[number, first + subject] = min(edges[0, subject] - _ZERO + lost, 255)
