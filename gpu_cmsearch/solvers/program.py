"""What a solver hands to a back end: a fixed list of steps on panels.

A panel holds one value per node and query, nodes x queries. Queries never mix, so a back end
chooses how many go in a panel, and runs the same steps on each batch. The packages `cpu`
and `cuda` each have these primitives:

    SUBSTITUTES                    whether programs may hold `Substitution` steps
    CACHED_NODES                   how many nodes need no order to stay in the cache
    load(program, dtype)           a `Runner`, in float32 or float64
    select_top(scores, k, floor)   the `columns` and `values` of `Top`, for a dense array's rows
    eigh(matrix)                   the eigenvalues and eigenvectors of a symmetric matrix
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.numbering import Column
from gpu_cmsearch.runtime.arrays import Csr, namespace

Term = tuple[int, float]
"""A panel's number and a weight."""


@dataclass(frozen=True)
class Product:
    """One fused step. In order, and for each row on its own:

        panel[out] = scale * matrices[matrix] @ panel[source] + sum(w * panel[p] for p, w in add)
        panel[p] += w * panel[out]   for p, w in spread

    With `matrix` None there is no product. `add` may name `out`, which is otherwise not read.
    `source` is neither `out` nor in `spread`, and `out` is not in `spread`. The matrix may be
    rectangular or empty.
    """

    out: int
    matrix: int | None = None
    source: int = 0
    scale: float = 1.0
    add: tuple[Term, ...] = ()
    spread: tuple[Term, ...] = ()


@dataclass(frozen=True, eq=False)
class Substitution:
    """Solve `(I - lower) diag(1 / gain) (I - lower)ᵀ x = panel[out]` in place.

    `lower` is strictly lower triangular. Only a back end with `SUBSTITUTES` gets this step.
    """

    out: int
    lower: csr_array
    gain: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Program:
    """Steps that turn panel 0, which holds the queries' start vectors, into panel `result`.

    Attributes:
        matrices: float64 CSR with int32 indices. The back end casts them.
        heights: The number of rows of each panel.
        cleared: Panels to zero before the first step. Any other is written before it is read.
        start_rows: (n,) the row of panel 0 that holds each sequence node. A permutation.
        result_rows: (m,) the row of the result that holds each structure node. A permutation.
        negligible: A back end may write zero for any smaller value that a `Product` computes.
    """

    matrices: tuple[csr_array, ...]
    heights: tuple[int, ...]
    cleared: tuple[int, ...]
    steps: tuple[Product | Substitution, ...]
    result: int
    start_rows: NDArray[np.int32]
    result_rows: NDArray[np.int32]
    negligible: float = 0.0


@dataclass(frozen=True, eq=False)
class Top:
    """The best columns of each row of a solution.

    Attributes:
        columns: (rows, k), best first, equal values by ascending column; -1 past a row's last.
        values: (rows, k) the solution at those columns; 0 past a row's last.
        pinned: The solution at each stored entry of the `pinned` argument, in its order.
    """

    columns: NDArray[Column]
    values: NDArray[np.floating]
    pinned: NDArray[np.floating]

    @classmethod
    def empty(cls, starts: Csr, k: int, dtype: np.dtype, pinned: Csr | None) -> "Top":
        """Return uninitialised arrays on the device of `starts`, for a runner to fill."""
        xp, shape = namespace(starts.data), (starts.shape[0], k)
        entries = 0 if pinned is None else pinned.nnz
        return cls(xp.empty(shape, Column), xp.empty(shape, dtype), xp.empty(entries, dtype))


class Runner(Protocol):
    """A prepared solver.

    `starts` is (rows, n), float64, with no repeated entry. A row's result is the same, bit for
    bit, whatever the other rows are and however the work is divided.
    """

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        """Return the (rows, m) solution, on the host."""

    def top(self, starts: Csr, k: int, floor: float, pinned: Csr | None = None) -> Top:
        """Return each row's `k` largest values above `floor`, never holding rows x m.

        `1 <= k <= m`, `floor >= 0`, and `floor` is rounded to the solution's dtype.
        `pinned`, (rows, m), marks entries to report whatever their value. The two matrices may be
        on the host or on the back end's device, and the result is where they are.
        """
