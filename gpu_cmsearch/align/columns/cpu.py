"""Writes pairs' scores on the CPU, with the subject's columns along the lanes."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_cmsearch.align.columns import BITS, FEATURES, RESIDUES, Columns
from gpu_cmsearch.align.tables import LARGEST
from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.lanes import (
    add,
    add_products,
    filled,
    lane_count,
    load,
    load_from,
    maximum,
    minimum,
    multiply,
    new_panel,
    shift_right,
    store,
    store_from,
)

_WORDS, _RESIDUE_WORDS = FEATURES // 2, RESIDUES // 2  # A word holds two features.
_ROWS = 8  # Of the product, that are summed at once.


def write(
    queries: Columns, subjects: Columns, jobs: NDArray, motif: int, shape: tuple[int, int]
) -> NDArray[np.int8]:
    """Return (subjects' columns and spare ones, query's), stored as the aligner lays them out."""
    lanes = lane_count(np.int32)
    vectors = int(jobs[:, 3].max()) // lanes + 1
    sheet = np.empty((shape[1], shape[0] + lanes), np.int8)
    theirs, ours = new_panel(vectors * _WORDS, np.int32), np.zeros((_ROWS, FEATURES), np.int16)
    sums = new_panel(2 * (_ROWS + 2) * (vectors + 1) + 1, np.int32)
    sides = queries.features, queries.places, subjects.features, subjects.places
    scratch = ours, ours.view(np.int32), theirs.view(np.int16), theirs, sums
    _write(*sides, jobs, motif, *scratch, sheet)
    return sheet.T


@njit(inline="always")
def _summed(totals: Any, ours: NDArray, theirs: NDArray, at: int, first: int, stop: int) -> Any:
    a, b, c, d, e, f, g, h = totals
    for word in range(first, stop):
        row = load(theirs, at + word)
        a = add_products(a, row, filled(row, ours[0, word]))
        b = add_products(b, row, filled(row, ours[1, word]))
        c = add_products(c, row, filled(row, ours[2, word]))
        d = add_products(d, row, filled(row, ours[3, word]))
        e = add_products(e, row, filled(row, ours[4, word]))
        f = add_products(f, row, filled(row, ours[5, word]))
        g = add_products(g, row, filled(row, ours[6, word]))
        h = add_products(h, row, filled(row, ours[7, word]))
    return a, b, c, d, e, f, g, h


@njit(inline="always")
def _keep(sums: NDArray, at: int, pitch: int, totals: Any) -> None:
    for row in range(_ROWS):
        store(sums, at + row * pitch, totals[row])


@kernel
def _write(
    our_features: NDArray,
    our_places: NDArray,
    their_features: NDArray,
    their_places: NDArray,
    jobs: NDArray,
    motif: int,
    our_halves: NDArray,
    ours: NDArray,
    their_halves: NDArray,
    theirs: NDArray,
    sums: NDArray,
    sheet: NDArray,
) -> None:
    """`sums` holds r and then a · b, for `_ROWS` rows and the two before. Each row follows zeros.

    The last vector of a row runs over into the next job's place, or into spare columns.
    """
    lanes, zero, laid, one = theirs.shape[1], filled(theirs, 0), (-1, -1), np.uint64(1)
    lowest, highest, weight = filled(zero, -LARGEST), filled(zero, LARGEST), filled(zero, motif)
    for job in range(len(jobs)):
        begin, height, first, width = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3]
        scale, shift = filled(zero, jobs[job, 5]), filled(zero, jobs[job, 6])
        vectors = -(-width // lanes)
        pitch = vectors + 1
        whole = (_ROWS + 2) * pitch
        if laid != (first, width):
            laid = first, width
            for word in range(_WORDS * (vectors > 0)):
                store(theirs, (vectors - 1) * _WORDS + word, zero)
            for j in range(np.uint64(width)):
                column = their_features[np.uint64(their_places[np.uint64(first) + j])]
                line, lane = j // np.uint64(lanes) * np.uint64(_WORDS), j % np.uint64(lanes)
                for n in range(np.uint64(FEATURES)):
                    their_halves[line + (n >> one), lane + lane + (n & one)] = column[n]
        for at in range(2 * pitch):
            store(sums, at, zero)
        for row in range(2, _ROWS + 3):
            store(sums, row * pitch, zero)

        for top in range(0, height + 1, _ROWS):
            for row in range(_ROWS):
                column = our_features[np.uint64(our_places[begin + min(top + row, height - 1)])]
                for k in range(FEATURES):
                    our_halves[row, k] = column[k] * (top + row < height)
            for vector in range(vectors):
                at = 2 * pitch + 1 + vector
                totals = zero, zero, zero, zero, zero, zero, zero, zero
                totals = _summed(totals, ours, theirs, vector * _WORDS, 0, _RESIDUE_WORDS)
                _keep(sums, at, pitch, totals)
                totals = _summed(totals, ours, theirs, vector * _WORDS, _RESIDUE_WORDS, _WORDS)
                _keep(sums, whole + at, pitch, totals)
            # Each row waits for the one below it.
            for row in range(int(top == 0), min(_ROWS, height + 1 - top)):
                out = (top + row - 1) * sheet.shape[1] + jobs[job, 4]
                for vector in range(vectors):
                    at = (row + 1) * pitch + 1 + vector
                    before = load_from(sums, (at - pitch) * lanes - 1)
                    after = load_from(sums, (at + pitch) * lanes + 1)
                    gain = shift_right(multiply(maximum(minimum(before, after), zero), weight), 4)
                    total = add(multiply(add(load(sums, whole + at), gain), scale), shift)
                    score = minimum(maximum(shift_right(total, BITS), lowest), highest)
                    store_from(sheet, out + vector * lanes, score)
            for at in range(2 * pitch):
                store(sums, at, load(sums, _ROWS * pitch + at))
                store(sums, whole + 1 + at, load(sums, whole + 1 + _ROWS * pitch + at))
