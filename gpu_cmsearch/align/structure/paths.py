"""Alignments of superposed chains. kernels/paths.cu is the twin.

    H[i, j] = max(H[i-1, j-1] + term(i, j), H[i-1, j], H[i, j-1])

Each lane has a job of its own. Rows and columns past a job's chains affect no cell before them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.superposition import (
    motion_in,
    move,
    point,
    put,
    registers,
    tm_term,
)
from gpu_cmsearch.runtime.jit import helper, kernel
from gpu_cmsearch.runtime.lanes import above, at_least, filled, load_register, maximum, store

PASS = 2
"""Rows that share one pass over the columns."""

_inline = helper(error_model="numpy")


@_inline
def _cell(term: Any, diagonal: Any, up: Any, left: Any, bits: NDArray, at: int) -> Any:
    """Keep two bits a lane for the way back: to the left, or else along the diagonal."""
    match = diagonal + term
    cell = maximum(match, up)
    bits[np.uint64(at)], bits[np.uint64(at + 1)] = at_least(left, cell), above(match, up)
    return maximum(cell, left)


@_inline
def _fill(
    height: int, width: int, held: NDArray, rows: NDArray, columns: NDArray, bits: NDArray
) -> None:
    square = load_register(held, 12)
    zero = filled(square, 0)
    for j in range(width):
        store(columns, 4 * j + 3, zero)
    for i in range(0, height, PASS):
        motion = motion_in(held)
        a, b = move(motion, registers(rows, 3 * i)), move(motion, registers(rows, 3 * i + 3))
        diagonal = upper = lower = zero
        for j in range(width):
            other, up = registers(columns, 4 * j), load_register(columns, 4 * j + 3)
            at = 2 * (i * width + PASS * j)
            cell = _cell(tm_term(a, other, square), diagonal, up, upper, bits, at)
            lower = _cell(tm_term(b, other, square), upper, cell, lower, bits, at + 2)
            store(columns, 4 * j + 3, lower)
            diagonal, upper = up, cell


@_inline
def _trace(bits: NDArray, width: int, lane: int, job: NDArray, partners: NDArray) -> None:
    j = job[3]
    for i in range(job[1] - 1, -1, -1):
        at = 2 * ((i - i % PASS) * width + PASS * (j - 1) + i % PASS)
        while j and bits[np.uint64(at)] >> lane & 1:
            j, at = j - 1, at - 2 * PASS
        paired = bits[np.uint64(at + 1)] >> lane & 1 if j else 0
        partners[np.uint64(job[4] + i)] = j * paired
        j -= paired


@kernel
def pair_jobs(
    points: NDArray,
    jobs: NDArray,
    motions: NDArray,
    squares: NDArray,
    partners: NDArray,
    held: NDArray,
    rows: NDArray,
    columns: NDArray,
    bits: NDArray,
) -> None:
    """Do `pair_up`. `held` has the motions and d0², and a column has a point and the last H."""
    lanes = held.shape[1]
    for begin in range(0, len(jobs), lanes):
        size, height, width = min(lanes, len(jobs) - begin), 0, 0
        for lane in range(size):
            first, length, other, other_length, _ = jobs[begin + lane]
            for i in range(length):
                put(rows, 3 * i, lane, point(points, first + i))
            for j in range(other_length):
                put(columns, 4 * j, lane, point(points, other + j))
            for k in range(12):
                held[k, lane] = motions[begin + lane, k]
            held[12, lane] = squares[begin + lane]
            height, width = max(height, length), max(width, other_length)
        _fill(height, width, held, rows, columns, bits)
        for lane in range(size):
            _trace(bits, width, lane, jobs[begin + lane], partners)


@kernel
def trim_jobs(
    points: NDArray,
    jobs: NDArray,
    motions: NDArray,
    squares: NDArray,
    least: NDArray,
    cost: float,
    partners: NDArray,
    terms: NDArray,
    stretches: NDArray,
) -> None:
    """Do `trim`. The best stretch is the run of pairs with the largest sum (Kadane)."""
    for number in range(len(jobs)):
        first, length, other, _, start = jobs[number]
        total = best = np.float32(0)
        began = last = (0, 0)
        for i in range(length):
            j, terms[start + i] = partners[start + i], 0
            if not j:
                continue
            moved = move(motions[number], point(points, first + i))
            term = tm_term(moved, point(points, other + j - 1), squares[number])
            if term < least[number]:
                partners[start + i] = 0
                continue
            total -= cost * np.float32(i + 1 - last[0] + j - last[1])
            if total <= 0:
                total, began = np.float32(0), (i + 1, j)
            total, last, terms[start + i] = total + term, (i + 1, j), term
            if total > best:
                best = total
                stretches[number, 0], stretches[number, 1] = began[0], last[0]
                stretches[number, 2], stretches[number, 3] = began[1], last[1]
