"""Numba kernels that read a finished panel: whole rows, or the best columns of each."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.lanes import (
    at_least,
    first_lane,
    load,
    maximum,
    new_panel,
    store,
)

_TILE = 64


@kernel
def _transpose(panel: NDArray, rows: NDArray, out: NDArray, lines: NDArray, tile: NDArray) -> None:
    """Set `out[lines[lane], j] = panel[rows[j], lane]`, through a tile in the L1 cache."""
    for first in range(0, len(rows), len(tile)):
        part = rows[first : first + len(tile)]
        for j in range(len(part)):
            store(tile, j, load(panel, part[j]))
        for lane in range(len(lines)):
            line = out[lines[lane], first:]
            for j in range(len(part)):
                line[j] = tile[j, lane]


def write_rows(panel: NDArray, rows: NDArray[np.uint32], out: NDArray, lines: NDArray) -> None:
    """Fill `out[lines]` from a panel that holds column j in row `rows[j]`."""
    _transpose(panel, rows, out, lines, new_panel(_TILE, panel.dtype))


@kernel
def _group_maxima(panel: NDArray, live: NDArray, maxima: NDArray) -> None:
    """Raise `maxima[g]` to the maximum of the rows g, g + len(maxima), ..."""
    for first in range(0, len(panel), len(maxima)):
        for g in range(min(len(maxima), len(panel) - first)):
            if live[first + g]:
                store(maxima, g, maximum(load(maxima, g), load(panel, first + g)))


@kernel
def _collect(
    panel: NDArray,
    live: NDArray,
    rows: NDArray,
    bound: NDArray,
    counts: NDArray,
    columns: NDArray,
    values: NDArray,
) -> None:
    """Count each lane's values that reach its bound, and list as many as fit, by column."""
    least = load(bound, 0)
    for j in range(len(rows)):
        mask = at_least(load(panel, rows[j]), least) if live[rows[j]] else 0
        while mask:
            lane = first_lane(mask)
            mask &= mask - 1
            if counts[lane] < columns.shape[1]:
                columns[lane, counts[lane]] = j
                values[lane, counts[lane]] = panel[rows[j], lane]
            counts[lane] += 1


def best_in_panel(
    panel: NDArray, live: NDArray, rows: NDArray[np.uint32], k: int, floor: float
) -> tuple[NDArray[np.int32], NDArray]:
    """Return the (lanes, k) columns and values of `Runner.top`.

    The k-th largest of 3k group maxima is a lower bound on a lane's k-th largest value, and a
    close one, so only about k values a lane are left to sort.
    """
    lanes, dtype = panel.shape[1], panel.dtype
    maxima = new_panel(3 * k, dtype)
    maxima[:] = np.nextafter(dtype.type(floor), dtype.type(np.inf))
    _group_maxima(panel, live, maxima)
    bound = new_panel(1, dtype)
    bound[0] = np.partition(maxima.T.copy(), 2 * k)[:, 2 * k]
    room = 2 * k
    while True:
        counts = np.zeros(lanes, np.int64)
        columns, values = np.full((lanes, room), -1, np.int32), np.zeros((lanes, room), dtype)
        _collect(panel, live, rows, bound, counts, columns, values)
        used = max(k, counts.max())
        if used <= room:
            break
        room = used
    order = np.argsort(-values[:, :used], kind="stable")[:, :k]
    return np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)
