"""Neighbourhood graphs (CMsearch, eq. 3 and 5)."""

from scipy.sparse import csr_array

from gpu_cmsearch.runtime.sparse import nearest


def symmetric(matrix: csr_array) -> csr_array:
    """Give each pair the weight of its stronger direction."""
    return matrix.maximum(matrix.T.tocsr())


def neighbour_graph(similarity: csr_array, k: int, threshold: float) -> csr_array:
    """Keep the edges that reach `threshold` or are among the `k` strongest of either end."""
    return symmetric(nearest(symmetric(similarity), k, threshold))
