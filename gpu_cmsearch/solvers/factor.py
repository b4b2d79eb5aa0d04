"""Sparse factors of I - αS, made only where they beat the Chebyshev recurrence."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.solvers.ordering import inverse, reordered

# Finding an elimination order is itself superlinear, so it is not tried past these sizes.
_MAX_ENTRIES = 750_000
_MAX_TWO_STEP_PATHS = 1e9
_MAX_FILL = 20_000_000
_MAX_OPERATIONS = 1e9
_ROW_COST = 6  # Visiting a row costs about as much as this many entries.


@dataclass(frozen=True, eq=False)
class Factor:
    """I - αS = (I - lower) diag(1 / gain) (I - lower)ᵀ, with the nodes in `order`."""

    order: NDArray[np.int32]
    lower: csr_array
    gain: NDArray[np.float64]


def cheap_factor(graph: csr_array, alpha: float, terms: int) -> Factor | None:
    """Return the factor if applying it costs less than `terms` products with `graph`.

    The fill is counted before any of it is made. The choice depends on the graph alone, never on
    the number of queries, so that a query's result does not depend on its batch.
    """
    count, degrees = graph.shape[0], np.diff(graph.indptr).astype(float)
    if terms <= 3 or not 0 < graph.nnz <= _MAX_ENTRIES or (degrees**2).sum() > _MAX_TWO_STEP_PATHS:
        return None
    from scipy.sparse.linalg import spilu, splu

    system = eye_array(count, format="csr") - alpha * graph
    unpivoted = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    # SciPy offers no ordering on its own, but an incomplete factor that drops everything gives it.
    empty = spilu(system.T, np.inf, 1, permc_spec="MMD_AT_PLUS_A", **unpivoted)
    order = inverse(empty.perm_c)
    system = reordered(system, order, order)
    products = terms * (graph.nnz + _ROW_COST * count)
    if not _fits(system.indptr, system.indices, min(products / 2 - _ROW_COST * count, _MAX_FILL)):
        return None
    factors = splu(system.T, permc_spec="NATURAL", **unpivoted)
    lower = eye_array(count, format="csr") - csr_array(factors.L)
    return Factor(order[inverse(factors.perm_c)], lower, 1 / factors.U.diagonal())


@allocating_kernel
def _fits(starts: NDArray, columns: NDArray, most: float) -> bool:
    """Walk the elimination tree to count the factor's entries and operations, up to the limits."""
    count = len(starts) - 1
    parent, mark, below = np.full(count, -1), np.full(count, -1), np.zeros(count, np.int64)
    entries = operations = 0
    for row in range(count):
        for node in columns[starts[row] : starts[row + 1]]:
            while node < row and mark[node] != row:
                if parent[node] < 0:
                    parent[node] = row
                mark[node] = row
                below[node] += 1
                operations += int(below[node])
                entries += 1
                node = parent[node]
        if entries > most or operations > _MAX_OPERATIONS:
            return False
    return True
