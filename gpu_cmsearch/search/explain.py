"""Why a structure is a query's hit: the paths that carry its score."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import dijkstra

from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import unit_starts

Network = Literal["sequence", "link", "structure"]
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Step:
    """An edge: the network that has it, its weight there, and the protein that it leads to."""

    network: Network
    weight: float
    protein: str


@dataclass(frozen=True)
class Path:
    """The strongest path through one of the query's direct hits.

    Attributes:
        share: The part of the target's propagated score that enters through this direct hit, by
            all paths. The scores are linear in the query's edges, so the shares sum to 1.
    """

    share: float
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Explanation:
    """A target's place in the query's list, if it has one, and its paths by falling share."""

    query: str
    target: str
    rank: int | None
    evalue: float | None
    paths: tuple[Path, ...]


def find_paths(
    index: Index, ids: list[str], query: Queries, target: int, count: int, backend: Backend
) -> tuple[Path, ...]:
    """Return the `count` paths from a lone query to a protein that carry most of its score."""
    networks, options = index.networks, index.options.changed(joint=False)
    problem, size = networks.problem, networks.gamma.shape[0]
    edges = networks.edges(query)
    seeds = networks.entrance.starts(edges, options.neighbours)
    columns = np.flatnonzero(networks.targets == target)
    wanted = csr_array(np.isin(np.arange(len(networks.targets)), columns)[None].astype(float))
    runner = load(problem, options.settings("float64"), backend)
    spread = runner.top(unit_starts(seeds.indices, size), 1, 1.0, wanted[[0] * seeds.nnz]).pinned
    parts = spread.reshape(seeds.nnz, len(columns)).clip(0) * seeds.data[:, None]
    best = parts.sum(axis=0).argmax()

    # One graph of both networks, reversed, in which the shortest path is the strongest.
    scaled = problem.links / max(problem.links.max(), 1e-300) / 2
    layers = [[options.alpha * problem.sequence, scaled], [None, options.beta * problem.structure]]
    costs = block_array(layers, format="csr").T.tocsr()
    costs.eliminate_zeros()
    costs.data = -np.log(costs.data)
    end = size + columns[best]
    distances, onward = dijkstra(costs, indices=end, return_predecessors=True)
    weights = block_array([[networks.gamma, networks.links], [None, networks.delta]], format="csr")
    proteins = np.append(networks.owners, networks.targets)

    def path(seed: int, share: float) -> Path:
        nodes = [seed]
        while nodes[-1] != end:
            nodes.append(onward[nodes[-1]])
        entered: Network = "sequence" if seed < len(networks.domains) else "structure"
        steps = [Step(entered, float(edges[0, seed]), ids[proteins[seed]])]
        for a, b in pairwise(nodes):
            network: Network = "sequence" if b < size else "link" if a < size else "structure"
            steps.append(Step(network, float(weights[a, b]), ids[proteins[b]]))
        return Path(share, tuple(steps))

    carried = parts[:, best] * np.isfinite(distances[seeds.indices])
    order = np.argsort(-carried, kind="stable")[:count]
    order = order[carried[order] > _LEAST_SHARE * carried.sum()]
    return tuple(path(seeds.indices[i], float(carried[i] / carried.sum())) for i in order)
