"""The graphs and scores that are timed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from gpu_cmsearch.benchmark.simulation import PAPER_QUERIES, simulate
from gpu_cmsearch.core.hits import Hits, Kind, positions
from gpu_cmsearch.networks.graph import neighbour_graph
from gpu_cmsearch.runtime.sparse import from_entries
from gpu_cmsearch.search.index import Index

# Those of the preset `paper`. The paper itself gives none, so they are this project's choice.
_NEIGHBOURS = 10
_SEQUENCE_THRESHOLD, _TMSCORE_THRESHOLD, _EVALUE_THRESHOLD = 0.9, 0.6, 0.99


@dataclass(frozen=True, eq=False)
class Workload:
    """The arguments of `propagate`."""

    gamma: csr_array
    delta: csr_array
    links: csr_array
    rows: NDArray
    alpha: float = 0.5
    beta: float = 0.9
    tol: float = 1e-6


def from_hits(sequence: Hits, structure: Hits, queries: list[str] | None = None) -> Workload:
    """Return the CMsearch paper's graphs, and the rows of `queries` or else random ones."""
    ids = sorted({*sequence.ids, *structure.ids})
    gamma = _graph(sequence, ids, _SEQUENCE_THRESHOLD)
    threshold = _TMSCORE_THRESHOLD if structure.kind == Kind.TMSCORE else _EVALUE_THRESHOLD
    delta = _graph(structure, ids, threshold)
    rows = _random_rows(len(ids)) if queries is None else positions(ids, queries)
    return Workload(gamma, delta, eye_array(len(ids), format="csr"), rows)


def generated(size: int) -> Workload:
    """Return the paper's graphs of simulated proteins."""
    universe = simulate(size)
    return from_hits(universe.sequence_hits, universe.structure_hits)


def from_index(index: Index) -> Workload:
    """Return a database's graphs, with its own α, β and tolerance."""
    networks, options = index.networks, index.options
    graphs = networks.gamma, networks.delta, networks.links
    rows = _random_rows(networks.gamma.shape[0])
    return Workload(*graphs, rows, options.alpha, options.beta, options.tol)


def gumbel_scores(rows: int, columns: int) -> NDArray[np.float32]:
    """Return scores from another Gumbel law for each row."""
    rng = np.random.default_rng(0)
    scores = -np.log(rng.standard_exponential((rows, columns), np.float32) + np.float32(1e-12))
    scores *= rng.uniform(2, 12, (rows, 1)).astype(np.float32)
    scores += rng.uniform(30, 90, (rows, 1)).astype(np.float32)
    return scores


def _random_rows(count: int) -> NDArray:
    return np.random.default_rng(0).permutation(count)[:PAPER_QUERIES]


def _graph(hits: Hits, ids: list[str], threshold: float) -> csr_array:
    hits = hits.select(hits.query != hits.target)
    node = positions(ids, hits.ids)
    weights = hits.value if hits.kind == Kind.TMSCORE else 1 - hits.value
    similarity = from_entries(node[hits.query], node[hits.target], weights, (len(ids), len(ids)))
    return neighbour_graph(similarity, _NEIGHBOURS, threshold)
