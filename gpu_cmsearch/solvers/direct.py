"""`bartels-stewart`: the direct solution of eq. 8.

Both operators are symmetric, so their Schur forms are S_Γ = U diag(x) Uᵀ and S_Δ = V diag(y) Vᵀ,
and the triangular solve of Bartels and Stewart is a division:

    X = U (f(x, y) ∘ Uᵀ X' V) Vᵀ

U and V are block diagonal over connected components, and do not depend on α or β. All of it is
float64, and rows are rounded to the dtype last: in float32 the eigenvectors alone would use up the
default `tol`. A row depends on its batch only through the float64 rounding of a dense product.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.runtime.arrays import Csr, expand, namespace, primitives, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.sparse import entry_rows
from gpu_cmsearch.solvers.ordering import inverse, reordered
from gpu_cmsearch.solvers.problem import Problem
from gpu_cmsearch.solvers.program import Top

# cuSOLVER's eigh is reported to fail above this, and LAPACK's 32-bit workspace a little later.
MAX_COMPONENT = 25_000
_REMEDY = "Use the solver exact, which solves the same equation in little memory."
_PACKED = 64  # Small components share a block of about this many nodes.
_ROWS = 512  # Rows produced at a time.


class Blocks:
    """An order of a graph's nodes that makes it block diagonal, and the blocks' `spans` in it."""

    def __init__(self, graph: csr_array) -> None:
        component = connected_components(graph, directed=False)[1]
        sizes = np.bincount(component)
        self.order = np.lexsort((component, -sizes[component])).astype(np.int32)
        ends = np.cumsum(-np.sort(-sizes))
        large = ends[: np.count_nonzero(sizes >= _PACKED)]
        packed = ends[np.diff(ends // _PACKED, append=-1) != 0]
        bounds = np.union1d([0, *large], packed).tolist()
        self.spans = [slice(*pair) for pair in pairwise(bounds)]
        self.largest = int(sizes.max(initial=0))
        self.entries = sum((span.stop - span.start) ** 2 for span in self.spans)


class _Spectrum:
    """One side's eigenvalues and blocks of eigenvectors, on the device."""

    def __init__(self, graph: csr_array, blocks: Blocks, backend: Backend) -> None:
        self.xp, self.order, self.spans = backend.xp, blocks.order, blocks.spans
        self.values, self.vectors = self.xp.empty(len(self.order)), []
        eigh = primitives(__package__, self.xp).eigh
        graph = reordered(graph, self.order, self.order)
        for span in self.spans:
            self.values[span], vectors = eigh(self.xp.asarray(graph[span, span].toarray()))
            self.vectors.append(vectors)

    def project(self, rows: csr_array) -> Iterator[tuple[Any, slice, Any]]:
        """Yield the pieces of `rows @ U` that are not zero, as (rows, span, values).

        The columns of `rows` are in `order`.
        """
        columns, xp = rows.tocsc(), self.xp
        for span, vectors in zip(self.spans, self.vectors, strict=True):
            first = columns.indptr[span.start : span.stop + 1]
            if first[0] == first[-1]:
                continue
            entries = slice(first[0], first[-1])
            counts = np.diff(first)
            nodes = np.flatnonzero(counts)
            touched, row = np.unique(columns.indices[entries], return_inverse=True)
            dense = np.zeros((len(touched), len(nodes)))
            dense[row, np.repeat(np.arange(len(nodes)), counts[nodes])] = columns.data[entries]
            yield xp.asarray(touched), span, xp.asarray(dense) @ vectors[xp.asarray(nodes)]


class Factorisation:
    """The eigendecompositions of a problem. Call `load` for each α and β.

    Raises:
        LimitError: The problem is too large. No work has been done.
    """

    def __init__(self, problem: Problem, backend: Backend) -> None:
        rows, columns = Blocks(problem.sequence), Blocks(problem.structure)
        _check_size(rows, columns, backend)
        self.backend = backend
        self.sequence = _Spectrum(problem.sequence, rows, backend)
        self.structure = _Spectrum(problem.structure, columns, backend)
        self.links = reordered(problem.links, rows.order, columns.order)

    def load(self, settings: SolverSettings) -> "DirectRunner":
        """Return a `Runner` for the settings' equation."""
        xp, left, right = self.backend.xp, self.sequence, self.structure
        core = xp.zeros(self.links.shape)
        for span, vectors in zip(left.spans, left.vectors, strict=True):
            block = core[span]
            for part in _slices(len(block)):
                linked = block[part]
                for rows, columns, values in right.project(self.links[span][part]):
                    linked[rows, columns] = values
            for part in _slices(len(right.order), max(_ROWS, _ROWS * _ROWS // len(block))):
                gain = settings.response(left.values[span][:, None], right.values[part])
                block[:, part] = gain * (vectors.T @ block[:, part])
        return DirectRunner(self, core, settings.dtype)


class DirectRunner:
    """A `Runner` that holds the (n, m) core, f(x, y) ∘ Uᵀ X' V."""

    def __init__(self, factors: Factorisation, core: Any, dtype: np.dtype) -> None:
        self._factors, self._core, self._dtype = factors, core, dtype
        self._columns = factors.backend.xp.asarray(inverse(factors.structure.order))

    def dense(self, starts: csr_array) -> NDArray[np.floating]:
        out = np.empty((starts.shape[0], self._core.shape[1]), self._dtype)
        for rows, values in self._blocks(starts):
            out[rows] = to_host(values)
        return out

    def top(self, starts: Csr, k: int, floor: float, pinned: Csr | None = None) -> Top:
        backend, top = self._factors.backend, Top.empty(starts, k, self._dtype, pinned)
        xp, theirs = backend.xp, namespace(starts.data)
        select_top = primitives(__package__, xp).select_top
        marked = None if pinned is None else to_device(pinned, xp)
        for rows, block in self._blocks(to_host(starts)):  # The host picks the blocks to use.
            at = theirs.asarray(rows)
            top.columns[at], top.values[at] = to_device(select_top(block, k, floor), theirs)
            if marked is not None:
                place, entries = expand(marked.indptr, xp.asarray(rows))
                at, values = to_device((entries, block[place, marked.indices[entries]]), theirs)
                top.pinned[at] = values
        return top

    def _blocks(self, starts: csr_array) -> Iterator[tuple[NDArray, Any]]:
        """Yield the numbers of some rows, and their solutions on the device."""
        xp = self._factors.backend.xp
        left, right = self._factors.sequence, self._factors.structure
        # Rows that start in the same block go together, so that its core is read less often.
        last = np.zeros(starts.shape[0], np.int32)
        np.maximum.at(last, entry_rows(starts), inverse(left.order)[starts.indices])
        order = np.argsort(last, kind="stable").astype(np.int32)
        starts = reordered(starts, order, left.order)
        for part in _slices(len(order)):
            out = xp.zeros((len(order[part]), len(right.order)))
            for rows, span, values in left.project(starts[part]):
                out[rows] += values @ self._core[span]
            for span, vectors in zip(right.spans, right.vectors, strict=True):
                out[:, span] = out[:, span] @ vectors.T
            yield order[part], out.astype(self._dtype).take(self._columns, axis=1)


def _check_size(rows: Blocks, columns: Blocks, backend: Backend) -> None:
    n, m, largest = len(rows.order), len(columns.order), max(rows.largest, columns.largest)
    # eigh holds its input and two more matrices of workspace, and is done before the core is made.
    working = max(3 * largest**2, n * m + 8 * _ROWS * max(largest, m))
    needed, free = 8 * (rows.entries + columns.entries + working), backend.free_bytes()
    if needed > free:
        raise LimitError(
            f"bartels-stewart needs about {needed / 2**30:,.1f} GiB for {n:,} sequences and {m:,} "
            f"structures, and {free / 2**30:,.1f} GiB is free. {_REMEDY}"
        )
    check_component(largest)


def check_component(nodes: int) -> None:
    """Refuse a connected component that is too large on any computer."""
    if nodes > MAX_COMPONENT:
        raise LimitError(
            f"bartels-stewart takes connected components of up to {MAX_COMPONENT:,} nodes, and "
            f"one has {nodes:,} (about {32 * nodes**2 / 2**30:,.1f} GiB to decompose). {_REMEDY}"
        )


def _slices(count: int, size: int = _ROWS) -> Iterator[slice]:
    return (slice(at, min(at + size, count)) for at in range(0, count, size))
