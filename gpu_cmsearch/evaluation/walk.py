"""An ENTS-style search: a random walk with restart on one graph that mixes both kinds of edge."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array

from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.evaluation.fold import Fold
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.runtime.sparse import nearest
from gpu_cmsearch.solvers.problem import Problem, normalise

_LEAST_TM_SCORE = 0.4
_ENTRIES_AT_ONCE = 1 << 22
_TIE_BREAK = 1e-6  # Orders a cluster's members by their own scores, which are at most 1.


def random_walk(fold: Fold, onward: float, cluster: float | None = None) -> Listing:
    """Rank by how often a walker from the query visits each structure.

    The graph W has every TM-score above 0.4, or is Δ where the database has no TM-scores. The
    walker leaves the query by its sequence edges w, and at each step goes on with chance c or
    else starts again. With S = D^-1/2 W D^-1/2, its visits are

        p = (1 - c) D^1/2 (I - c S)^-1 D^-1/2 w / Σw

    Args:
        onward: c.
        cluster: Rank by the Z-score of clusters, whose members have this weight to their centre.
    """
    networks, tol = fold.networks, fold.options.tol
    graph, proteins, links = networks.delta, networks.targets, networks.links
    edges = networks.edges(fold.queries) @ links
    if fold.tm_scores is not None:
        graph = nearest(fold.tm_scores, 0, np.nextafter(_LEAST_TM_SCORE, 1))[proteins][:, proteins]
    size, degrees, leaving = len(proteins), graph.sum(axis=1), edges.sum(axis=1)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    starts = diags_array(1 / np.where(leaving > 0, leaving, 1)) @ edges @ diags_array(1 / roots)
    problem = Problem(csr_array((size, size)), normalise(graph), eye_array(size, format="csr"))
    runner = fold.load(problem, SolverSettings.checked("two-step", 0, onward, tol, "float32"))
    centres = None if cluster is None else clusters(graph, cluster)

    def best_of(starts: csr_array) -> tuple[NDArray, NDArray]:
        visits = runner.dense(starts)
        visits *= (visits > tol) * roots.astype(np.float32)
        scores = visits
        if centres is not None:
            scores = enrichment(visits, centres) + _TIE_BREAK * visits.astype(float)
        depth = min(fold.depth, size)
        best = np.argpartition(-scores, depth - 1)[:, :depth]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
        return best, np.take_along_axis(scores, best, 1)

    rows, starts = max(1, _ENTRIES_AT_ONCE // size), csr_array(starts)
    blocks = [best_of(starts[at : at + rows]) for at in range(0, starts.shape[0], rows)]
    best, values = map(np.concatenate, zip(*blocks, strict=True))
    listed = values > (0 if centres is None else -np.inf)
    return Listing.of_rows(best, values, listed).to_proteins(proteins)


def clusters(graph: csr_array, threshold: float) -> NDArray[np.intp]:
    """Number greedy clusters: the node with most edges from `threshold` up takes its neighbours."""
    close = nearest(graph, 0, threshold)
    return _claim(close.indptr, close.indices, np.argsort(-np.diff(close.indptr), kind="stable"))


def enrichment(scores: NDArray, cluster: NDArray) -> NDArray[np.float64]:
    """Give each entry the Z-score of its cluster's mean in its row; -inf if that mean is zero.

    The mean of k of a row's N scores, drawn at random, has variance σ² (N - k) / (k (N - 1)).
    """
    count, sizes = len(cluster), np.bincount(cluster)
    means = scores @ csr_array((1 / sizes[cluster], (np.arange(count), cluster)))
    spread = scores.std(axis=1, keepdims=True) * np.sqrt(
        (count - sizes) / sizes / max(count - 1, 1)
    )
    z = (means - scores.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, np.inf)
    return np.where(means > 0, z, -np.inf).take(cluster, axis=1)


@allocating_kernel
def _claim(starts: NDArray, columns: NDArray, order: NDArray) -> NDArray:
    cluster, count = np.full(len(order), -1), 0
    for centre in order:
        if cluster[centre] < 0:
            cluster[centre] = count
            for node in columns[starts[centre] : starts[centre + 1]]:
                if cluster[node] < 0:
                    cluster[node] = count
            count += 1
    return cluster
