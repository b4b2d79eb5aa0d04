"""An order of a graph's nodes that keeps neighbours close in memory."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.jit import kernel

_RUN = 256


def local_order(graph: csr_array) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return the nodes, community by community, and a mask of the largest connected component.

    Related communities lie side by side, and components come smallest first.
    """
    degrees = np.diff(graph.indptr)
    visit = np.argsort(degrees, kind="stable")
    order, root = np.empty(len(visit), np.int32), np.arange(len(visit), dtype=np.int32)
    volume = degrees.astype(np.int64)
    scratch = root.copy(), np.full_like(root, -1), np.zeros_like(root), np.zeros_like(root)
    _aggregate(graph.indptr, graph.indices, visit, root, volume, scratch, order)
    sizes = volume[root]
    return order[np.argsort(sizes[order], kind="stable")], sizes == sizes.max(initial=0)


def predictable(order: NDArray[np.int32], graph: csr_array, busy: NDArray[np.bool_]) -> NDArray:
    """Sort short runs of nodes by whether their rows are seldom zero, and then by degree.

    The processor can then predict which rows a step skips, and how long the others are.
    """
    return order[
        np.lexsort((np.diff(graph.indptr)[order], busy[order], np.arange(len(order)) // _RUN))
    ]


def inverse(order: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return each node's place in `order`."""
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order), dtype=np.int32)
    return place


def reordered(matrix: csr_array, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> csr_array:
    """Return `matrix[rows][:, columns]`. A row's entries keep their order, and so do its sums."""
    picked = matrix[rows]
    return csr_array((picked.data, inverse(columns)[picked.indices], picked.indptr), matrix.shape)


@kernel
def _aggregate(
    starts: NDArray,
    columns: NDArray,
    visit: NDArray,
    root: NDArray,
    volume: NDArray,
    scratch: tuple,
    order: NDArray,
) -> None:
    """Merge each community into the neighbour that it is most densely joined to, in rounds.

    A community is a linked list of nodes that starts at its root, and a merge joins two lists.
    `volume` is a community's total degree, and `order` receives the final lists.
    """
    last, following, merged_in, shared = scratch
    seen = order
    turn, merging = 0, True
    while merging:
        turn, merging = turn + 1, False
        for community in visit:
            if root[community] != community or merged_in[community] == turn:
                continue
            found = 0
            node = community
            while node >= 0:
                for at in range(starts[node], starts[node + 1]):
                    other = root[columns[at]]
                    if other != community:
                        if shared[other] == 0:
                            seen[found] = other
                            found += 1
                        shared[other] += 1
                node = following[node]
            best, density = -1, 0.0
            for other in seen[:found]:
                if shared[other] > density * volume[other]:
                    best, density = other, shared[other] / volume[other]
                shared[other] = 0
            if best >= 0:
                node = community
                while node >= 0:
                    root[node] = best
                    node = following[node]
                following[last[best]] = community
                last[best] = last[community]
                volume[best] += volume[community]
                merged_in[best], merging = turn, True
    filled = 0
    for community in visit:
        node = community if root[community] == community else -1
        while node >= 0:
            order[filled] = node
            filled += 1
            node = following[node]
