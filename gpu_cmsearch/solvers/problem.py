"""The checked inputs of a propagation: two normalised graphs and their links."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.runtime.sparse import entry_rows


@dataclass(frozen=True, eq=False)
class Problem:
    """S_Γ (n x n) and S_Δ (m x m), symmetric with spectra in [-1, 1], and the links X' (n x m)."""

    sequence: csr_array
    structure: csr_array
    links: csr_array

    @classmethod
    def checked(cls, gamma: Any, delta: Any, links: Any) -> "Problem":
        """Check and normalise a caller's graphs, which are left as they were."""
        gamma, delta = _graph(gamma, "gamma"), _graph(delta, "delta")
        links = _matrix(links, "links")
        shape = (gamma.shape[0], delta.shape[0])
        if links.shape != shape:
            raise InputError(
                f"links has shape {links.shape}, but gamma and delta call for {shape}: "
                "one row a sequence, one column a structure."
            )
        return cls(normalise(gamma), normalise(delta), links)

    def link_norm(self) -> float:
        """Return sqrt(‖X'‖₁ ‖X'‖∞), which bounds ‖X'‖₂."""
        columns, rows = (self.links.sum(axis).max(initial=0) for axis in (0, 1))
        return float(np.sqrt(columns) * np.sqrt(rows))


def normalise(graph: csr_array, degrees: NDArray | None = None) -> csr_array:
    """Return D^-1/2 W D^-1/2. `degrees` may be larger than the row sums, which are the default."""
    if degrees is None:
        if graph.data.max(initial=0) > 1e250:  # The row sums might overflow.
            graph = graph * 1e-50
        degrees = graph.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    data = graph.data / (roots[entry_rows(graph)] * roots[graph.indices])
    return csr_array((data, graph.indices, graph.indptr), shape=graph.shape)


def unit_starts(rows: Any, count: int) -> csr_array:
    """Return the start vectors that ask for the given rows of the solution, or for all."""
    rows = np.arange(count) if rows is None else np.asarray(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise InputError(
            f"rows must be a list of integers, not {rows.dtype} of shape {rows.shape}."
        )
    outside = rows[(rows < 0) | (rows >= count)]
    if outside.size:
        raise InputError(f"rows holds {outside[0]}, but gamma's rows are 0 to {count - 1}.")
    starts = np.arange(len(rows) + 1, dtype=np.int32)
    return csr_array((np.ones(len(rows)), rows.astype(np.int32), starts), (len(rows), count))


def _matrix(given: Any, name: str) -> csr_array:
    """Return a float64 copy with sorted int32 indices, no repeated entry and no stored zero."""
    try:
        matrix = csr_array(given)
        matrix.check_format()
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a sparse or dense matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError(
            f"{name} must be a real matrix, not {matrix.dtype} of shape {matrix.shape}."
        )
    if matrix.nnz >= 2**31:
        raise LimitError(f"{name} has {matrix.nnz:,} entries, and the limit is 2^31 - 1.")
    indices, starts = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    matrix = csr_array((matrix.data.astype(np.float64), indices, starts), shape=matrix.shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for wrong, cause in ((~np.isfinite(matrix.data), "non-finite"), (matrix.data < 0, "negative")):
        if wrong.any():
            at = wrong.argmax()
            cell = f"{name}[{entry_rows(matrix)[at]}, {matrix.indices[at]}]"
            raise InputError(f"{name} has a {cause} weight: {cell} is {matrix.data[at]}.")
    return matrix


def _graph(given: Any, name: str) -> csr_array:
    graph = _matrix(given, name)
    if graph.shape[0] != graph.shape[1]:
        raise InputError(f"{name} must be square, but has shape {graph.shape}.")
    mirror = graph.T.tocsr()
    difference = graph - mirror
    if not difference.nnz:
        return graph
    # The two directions may differ by single-precision rounding, and no more.
    excess = (difference - 1e-6 * graph).tocoo()
    if excess.data.max() > 0:
        i, j = (axis[excess.data.argmax()] for axis in excess.coords)
        raise InputError(
            f"{name} is not symmetric: {name}[{i}, {j}] is {graph[i, j]} but {name}[{j}, {i}] is "
            f"{graph[j, i]}. Use {name}.maximum({name}.T) to keep the stronger direction."
        )
    return graph / 2 + mirror / 2
