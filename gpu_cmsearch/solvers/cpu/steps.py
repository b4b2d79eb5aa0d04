"""Numba kernels for the steps of a program.

All panels are slices of one array, `work`. `live` has a flag for each of its rows, and a row
without one holds zeros. Skipping such rows changes no bit of a result, and saves much: scores
take several steps to spread, and never leave their connected components.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.lanes import (
    add,
    differs,
    filled,
    flush,
    load,
    multiply_add,
    store,
)

Csr = tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.floating]]
"""Row starts, columns and values. Unsigned, so that Numba emits no test for negative indices."""

Row = int | np.uint64

Terms = tuple[NDArray[np.uint64], NDArray[np.floating]]
"""The first row in `work` of some panels, and a weight for each."""


@njit(inline="always")
def _reaches(matrix: Csr, row: Row, live: NDArray) -> bool:
    starts, columns, _ = matrix
    at, end = np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])
    while at < end and not live[columns[at]]:
        at += np.uint64(1)
    return bool(at < end)


@njit(inline="always")
def _gather(matrix: Csr, row: Row, panel: NDArray) -> NDArray:
    """Return `matrix[row] @ panel`, as two running sums so that the additions overlap."""
    starts, columns, values = matrix
    one = np.uint64(1)
    even = odd = filled(panel, 0)
    at, end = np.uint64(starts[row]), np.uint64(starts[row + one])
    while at + one < end:
        even = multiply_add(values[at], load(panel, columns[at]), even)
        odd = multiply_add(values[at + one], load(panel, columns[at + one]), odd)
        at += one + one
    if at < end:
        even = multiply_add(values[at], load(panel, columns[at]), even)
    return add(even, odd)


@njit(inline="always")
def _put(panel: NDArray, live: NDArray, row: Row, value: NDArray) -> bool:
    alive = differs(value, filled(panel, 0)) != 0
    if alive or live[row]:
        store(panel, row, value)
        live[row] = alive
    return alive


@kernel
def clear(panel: NDArray, live: NDArray) -> None:
    """Set a panel to zero."""
    for row in range(len(panel)):
        if live[row]:
            store(panel, row, filled(panel, 0))
            live[row] = False


@kernel
def product(
    work: NDArray,
    live: NDArray,
    out: int,
    matrix: Csr,
    source: int,
    scale: float,
    adds: Terms,
    spreads: Terms,
    negligible: float,
) -> None:
    """Run a `Product` step."""
    add_at, add_weight = adds
    spread_at, spread_weight = spreads
    panel, reached = work[source:], live[source:]
    for row in range(np.uint64(len(matrix[0]) - 1)):
        total = filled(work, 0)
        touched = _reaches(matrix, row, reached)
        if touched:
            total = multiply_add(scale, _gather(matrix, row, panel), total)
        for k in range(len(add_at)):
            if live[add_at[k] + row]:
                total = multiply_add(add_weight[k], load(work, add_at[k] + row), total)
                touched = True
        at = np.uint64(out) + row
        if touched or live[at]:
            total = flush(total, negligible)
            if _put(work, live, at, total):
                for k in range(len(spread_at)):
                    at = spread_at[k] + row
                    store(work, at, multiply_add(spread_weight[k], total, load(work, at)))
                    live[at] = True


@kernel
def substitute(
    panel: NDArray, live: NDArray, lower: Csr, upper: Csr, gain: NDArray, negligible: float
) -> None:
    """Run a `Substitution` step. `upper` is the transpose of `lower`."""
    for row in range(np.uint64(len(gain))):
        if _reaches(lower, row, live):
            total = add(load(panel, row), _gather(lower, row, panel))
            _put(panel, live, row, flush(total, negligible))
    for count in range(len(gain)):
        back = np.uint64(len(gain) - 1 - count)
        if live[back] or _reaches(upper, back, live):
            total = multiply_add(gain[back], load(panel, back), _gather(upper, back, panel))
            _put(panel, live, back, flush(total, negligible))
