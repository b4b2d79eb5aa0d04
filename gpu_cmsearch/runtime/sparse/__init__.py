"""Operations on CSR matrices, on either kind of device. A row's result depends on it alone."""

import numpy as np

from gpu_cmsearch.runtime.arrays import (
    Array,
    Csr,
    csr,
    expand,
    namespace,
    primitives,
    raise_to,
    run_of_each,
)


def from_entries(rows: Array, columns: Array, weights: Array, shape: tuple[int, int]) -> Csr:
    """Return the matrix of each (row, column)'s largest positive weight."""
    xp = namespace(weights)
    positive = xp.flatnonzero(weights > 0)
    rows, columns, weights = rows[positive], columns[positive], weights[positive]
    cells = rows.astype(np.int64) * shape[1] + columns
    if (cells[1:] <= cells[:-1]).any():
        order = xp.argsort(cells)
        cells = cells[order]
        new = xp.concatenate([xp.ones(1, bool), cells[1:] != cells[:-1]])
        first = order[new]
        rows, columns, largest = rows[first], columns[first], weights[first]
        repeats = xp.flatnonzero(~new)  # The nth of these is in the group n + 1 before its place.
        raise_to(largest, repeats - xp.arange(1, len(repeats) + 1), weights[order[repeats]])
        weights = largest
    starts = xp.searchsorted(rows, xp.arange(shape[0] + 1, dtype=rows.dtype)).astype(np.int32)
    return csr(weights, columns.astype(np.int32, copy=False), starts, shape)


def entry_rows(matrix: Csr) -> Array:
    """Return the row of each stored entry."""
    return run_of_each(matrix.indptr)


def with_values(matrix: Csr, values: Array) -> Csr:
    """Return a matrix that shares this one's pattern."""
    return csr(values, matrix.indices, matrix.indptr, matrix.shape)


def kept(matrix: Csr, keep: Array) -> Csr:
    """Keep the entries that a mask picks."""
    xp = namespace(keep)
    at = xp.flatnonzero(keep)
    starts = xp.searchsorted(at, matrix.indptr.astype(at.dtype)).astype(np.int32)
    return csr(matrix.data[at], matrix.indices[at], starts, matrix.shape)


def some_rows(matrix: Csr, rows: slice) -> Csr:
    """Return a run of rows."""
    first, last, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[first : last + 1]
    entries, shape = slice(int(starts[0]), int(starts[-1])), (last - first, matrix.shape[1])
    return csr(matrix.data[entries], matrix.indices[entries], starts - entries.start, shape)


def larger(*matrices: Csr) -> Csr:
    """Return the largest value that any of some matrices has in each cell."""
    if len(matrices) == 1:
        return matrices[0]
    parts = zip(*((entry_rows(m), m.indices, m.data) for m in matrices), strict=True)
    rows, columns, values = map(namespace(matrices[0].data).concatenate, parts)
    return from_entries(rows, columns, values, matrices[0].shape)


def through(matrix: Csr, links: Csr) -> Csr:
    """Carry each entry to the columns that its column links to, keeping the largest of each."""
    entry, link = expand(links.indptr, matrix.indices)
    shape = matrix.shape[0], links.shape[1]
    return from_entries(entry_rows(matrix)[entry], links.indices[link], matrix.data[entry], shape)


def mark_largest(matrix: Csr, k: int) -> Array:
    """Mark each row's `k` largest entries. Ties go to the first."""
    return primitives(__name__, matrix.data).mark_largest(matrix, k)


def nearest(similarity: Csr, k: int, threshold: float) -> Csr:
    """Keep each row's `k` largest entries, and all from `threshold` up."""
    return kept(similarity, mark_largest(similarity, k) | (similarity.data >= threshold))


def row_sums(matrix: Csr) -> Array:
    """Return the sum of each row of float64 values."""
    return primitives(__name__, matrix.data).row_sums(matrix)


def cells(matrix: Csr, columns: Array) -> Array:
    """Return `matrix[i, columns[i, j]]`, and 0 where the column is -1. Rows must be sorted."""
    return primitives(__name__, matrix.data).cells(matrix, columns)
