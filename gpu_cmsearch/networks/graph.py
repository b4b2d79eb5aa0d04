"""Neighbourhood graphs (CMsearch, eq. 3 and 5)."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.arrays import Array, Csr
from gpu_cmsearch.runtime.sparse import kept, mark_largest, with_values


def symmetric(matrix: csr_array) -> csr_array:
    """Give each pair the weight of its stronger direction."""
    return matrix.maximum(matrix.T.tocsr())


def strongest(similarity: Csr, k: int, threshold: float, votes: Array) -> Csr:
    """Keep the entries that reach `threshold` or are among the `k` strongest of their row.

    A column with a small vote takes fewer of the k places, and passes the threshold sooner.
    """
    theirs = votes[similarity.indices]
    largest = mark_largest(with_values(similarity, similarity.data * theirs), k)
    return kept(similarity, largest | (similarity.data >= threshold * theirs))


def neighbour_graph(
    similarity: csr_array, k: int, threshold: float, votes: NDArray | None = None
) -> csr_array:
    """Keep the edges that are among the `strongest` of either end."""
    votes = np.ones(similarity.shape[1]) if votes is None else votes
    return symmetric(strongest(symmetric(similarity), k, threshold, votes))
