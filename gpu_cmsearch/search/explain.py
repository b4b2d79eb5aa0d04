"""Why a structure is a query's hit: the paths that carry its score."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.routes import Network, Routes, Step
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import unit_starts

_LEAST_SHARE = 0.005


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
    """A target's place in the query's list, if it has one, and its paths by falling share.

    Attributes:
        region: The first and last residue of the part of the query that has it best, if known.
    """

    query: str
    target: str
    rank: int | None
    evalue: float | None
    paths: tuple[Path, ...]
    region: tuple[int, int] | None = None


def find_paths(
    index: Index, ids: list[str], query: Queries, target: int, count: int, backend: Backend
) -> tuple[Path, ...]:
    """Return the `count` paths from a lone region to a protein that carry most of its score."""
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

    routes = Routes(index)
    paths = routes.between(seeds.indices, networks.structure_nodes[[columns[best]] * seeds.nnz])

    def path(nodes: list[int], share: float) -> Path:
        entered: Network = "sequence" if nodes[0] < len(networks.domains) else "structure"
        first = Step(entered, float(edges[0, nodes[0]]), ids[routes.proteins[nodes[0]]])
        return Path(share, (first, *routes.steps(nodes, ids)))

    carried = parts[:, best] * np.fromiter(map(bool, paths), bool)
    order = np.argsort(-carried, kind="stable")[:count]
    order = order[carried[order] > _LEAST_SHARE * carried.sum()]
    return tuple(path(paths[i], float(carried[i] / carried.sum())) for i in order)
