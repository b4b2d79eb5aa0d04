"""The CPU's alignment of single pairs, in 16- or 32-bit lanes along the subject.

A row's sideways gaps come from a running maximum. Only the lowest byte of each cell is kept for the
way back: `tables.LARGEST` says why that is enough. A large matrix keeps one strip of rows at a
time, and a checkpoint from which each strip can be computed again. kernels/trace.cu is the twin.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import helper, kernel
from gpu_cmsearch.runtime.lanes import (
    add,
    filled,
    following,
    largest,
    last_lane,
    load,
    maximum,
    running_maximum,
    store,
    subtract,
)

_NEVER = -128  # The score of a position past the subject's end.


@njit(inline="always")
def _lay_out(rows: NDArray, positions: NDArray, vectors: int, table: NDArray) -> None:
    """Fill `table` as [letter][position]."""
    lanes, width = table.shape[1], len(positions)
    if rows.strides[0] == 1 and width and positions[-1] - positions[0] == width - 1:
        for letter in range(rows.shape[1]):  # It is stored that way already.
            store(table, (letter + 1) * vectors - 1, filled(table, _NEVER))
            first, line = np.uint64(positions[0]), table[letter * vectors]
            for position in range(np.uint64(width)):
                line[position] = rows[first + position, letter]
        return
    for vector in range(vectors):
        for letter in range(rows.shape[1]):
            store(table, letter * vectors + vector, filled(table, _NEVER))
        for lane, row in enumerate(positions[vector * lanes : (vector + 1) * lanes]):
            for letter in range(rows.shape[1]):
                table[np.uint64(letter * vectors + vector), lane] = rows[np.uint64(row), letter]


@njit(inline="always")
def _copy(saved: NDArray, source: int, target: int, vectors: int) -> None:
    for at in range(2 * vectors):
        store(saved, 2 * vectors * target + at, load(saved, 2 * vectors * source + at))


@helper()
def _fill(
    query: NDArray, table: NDArray, vectors: int, gaps: Any, saved: NDArray, low: NDArray, keep: int
) -> tuple[int, int]:
    """Take the cells and downward gaps at the start of `saved` through some rows.

    With `keep` 1, `low` gets the row before them and then each of them. Returns the best score and
    its first row, from 1.
    """
    lanes, zero = table.shape[1], filled(table, 0)
    opening, extend = filled(table, gaps[0]), filled(table, gaps[1])
    stride, first_gap = filled(table, gaps[1] * lanes), add(opening, extend)
    last = len(saved) - 1  # A spare row.
    for lane in range(lanes):
        saved[last, lane] = lane * gaps[1]
    first_ramp = load(saved, last)
    for at in range(vectors):
        store(low, at, load(saved, 2 * at))
    best = best_row = 0
    for i in range(len(query)):
        scores, line = np.int64(query[i]) * vectors, keep * (i + 1) * vectors
        before = carried = highest = zero
        ramp = first_ramp
        for at in range(vectors):
            above = load(saved, 2 * at)
            down = maximum(subtract(load(saved, 2 * at + 1), extend), subtract(above, first_gap))
            match = add(following(before, above), load(table, scores + at))
            cell = maximum(maximum(down, zero), match)
            highest = maximum(highest, cell)
            reach = running_maximum(add(cell, ramp))
            cell = maximum(cell, subtract(maximum(reach, carried), add(ramp, opening)))
            store(saved, 2 * at, cell)
            store(saved, 2 * at + 1, down)
            store(low, line + at, cell)
            before, carried, ramp = above, maximum(carried, last_lane(reach)), add(ramp, stride)
        if largest(highest) > best:
            best, best_row = largest(highest), i + 1
    return best, best_row


@njit(inline="always")
def _change(low: NDArray, line: int, j: int, other_line: int, k: int) -> int:
    """Return the cell in column `k` of one line less that in column `j` of another, both from 1."""
    before, after = low[line + j - 1] if j else 0, low[other_line + k - 1] if k else 0
    return np.int64(np.int8(after - before))  # type: ignore[return-value]


@kernel
def align_jobs(
    codes: NDArray,
    rows: NDArray,
    positions: NDArray,
    gap_open: int,
    gap_extend: int,
    jobs: NDArray,
    order: NDArray,
    table: NDArray,
    saved: NDArray,
    low: NDArray,
    found: NDArray,
    partners: NDArray,
) -> None:
    """Do the jobs that `order` lists. `saved` holds the current row, and then the checkpoints."""
    lanes, gaps, laid = table.shape[1], (gap_open, gap_extend), (-1, -1)
    for job in order:
        begin, height, first = jobs[job, 0], jobs[job, 1], jobs[job, 2]
        width, strip, output = jobs[job, 3], jobs[job, 4], jobs[job, 5]
        query, vectors = codes[begin : begin + height], width // lanes + 1
        if laid != (first, width):
            _lay_out(rows, positions[first : first + width], vectors, table)
            laid = first, width
        for at in range(2 * vectors):
            store(saved, at, filled(saved, 0))
        if not strip:
            found[job, 0] = _fill(query, table, vectors, gaps, saved, low, 0)[0]
            continue
        best = i = held = 0
        for held in range((height + strip - 1) // strip):
            _copy(saved, 0, held + 1, vectors)
            part = query[held * strip : (held + 1) * strip]
            score, row = _fill(part, table, vectors, gaps, saved, low, 1)
            if score > best:
                best, i = score, held * strip + row
        found[job, 0], found[job, 2] = best, i

        # Inside a downward gap, `owed` is the score of a cell from which it could have been opened.
        cell, j, owed = best, 0, 0
        while cell > 0:
            if i <= held * strip:
                held = (i - 1) // strip
                _copy(saved, held + 1, 0, vectors)
                _fill(query[held * strip : i], table, vectors, gaps, saved, low, 1)
            line = (i - held * strip) * vectors * lanes
            above = line - vectors * lanes
            if not j:
                value = 0
                while value != best:
                    value, j = value + _change(low, line, j, line, j + 1), j + 1
                found[job, 4] = j
            if not owed:
                score = rows[positions[first + j - 1], query[i - 1]]
                if _change(low, above, j - 1, line, j) == score:
                    found[job, 1], found[job, 3] = i, j
                    if len(partners):
                        partners[output + j - 1] = i
                    cell, i, j = cell - score, i - 1, j - 1
                    continue
                value, k, owed = cell, j, cell + gap_open
                while k > 1 and owed < best and (k == j or value != owed):
                    value += _change(low, line, k, line, k - 1)
                    k, owed = k - 1, owed + gap_extend
                if k < j and value == owed:
                    cell, j, owed = value, k, 0
                    continue
                owed = cell + gap_open
            cell, i, owed = cell + _change(low, line, j, above, j), i - 1, owed + gap_extend
            owed = 0 if cell == owed else owed
