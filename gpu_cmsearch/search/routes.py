"""The strongest paths from sequences to structures, through both networks."""

import heapq
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array

from gpu_cmsearch.runtime.arrays import offsets
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.search.index import Index

Network = Literal["sequence", "link", "structure"]


@dataclass(frozen=True)
class Step:
    """An edge: the network that has it, its weight there, and the protein that it leads to."""

    network: Network
    weight: float
    protein: str


class Routes:
    """One graph of Γ's nodes and then Δ's.

    A path's strength is the product of its normalised edges, times α or β for each.

    Attributes:
        proteins: That of each node.
        structures: The first node of Δ.
    """

    def __init__(self, index: Index) -> None:
        networks, options, problem = index.networks, index.options, index.networks.problem
        links = problem.links / max(problem.links.max(), 1e-300) / 2
        layers = [
            [options.alpha * problem.sequence, links],
            [None, options.beta * problem.structure],
        ]
        self._networks, self._costs = networks, block_array(layers, format="csr")
        self._costs.eliminate_zeros()
        self._costs.data = -np.log(self._costs.data)
        self.proteins = np.append(networks.owners, networks.targets)
        self.structures = networks.gamma.shape[0]

    def between(self, seeds: NDArray, nodes: NDArray) -> list[list[int]]:
        """Return the path from each node of Γ to a domain's structure, or [] if it has none."""
        ends = self.structures + np.searchsorted(self._networks.structure_nodes, nodes)
        pairs, pair = np.unique(seeds.astype(np.int64) << 32 | ends, return_inverse=True)
        graph = self._costs.indptr.astype(np.int64), self._costs.indices.astype(np.int32)
        steps, counts = _shortest(*graph, self._costs.data, pairs >> 32, pairs & 0xFFFFFFFF)
        paths = [steps[a:b][::-1] for a, b in pairwise(offsets(counts).tolist())]
        return [paths[number] for number in pair.tolist()]

    def steps(self, path: list[int], ids: list[str]) -> list[Step]:
        """Describe a path's edges."""
        networks, size, steps = self._networks, self.structures, []
        for a, b in pairwise(path):
            name = ids[self.proteins[b]]
            if b < size:
                steps.append(Step("sequence", float(networks.gamma[a, b]), name))
            elif a < size:
                steps.append(Step("link", float(networks.links[a, b - size]), name))
            else:
                steps.append(Step("structure", float(networks.delta[a - size, b - size]), name))
        return steps


@allocating_kernel
def _shortest(
    starts: NDArray, columns: NDArray, costs: NDArray, seeds: NDArray, ends: NDArray
) -> tuple[list[int], NDArray]:
    """Run Dijkstra's search from each seed until it has its ends. Paths are listed backwards."""
    size = len(starts) - 1
    distance, before, owner = np.empty(size), np.empty(size, np.int64), np.full(size, -1)
    steps, counts, heap, seed = [0][:0], np.zeros(len(seeds), np.int64), [(0.0, 0)], -1
    for pair, end in enumerate(ends):
        if seeds[pair] != seed:
            seed = seeds[pair]
            heap, distance[seed], before[seed], owner[seed] = [(0.0, seed)], 0.0, -1, seed
        while heap and (owner[end] != seed or heap[0][0] < distance[end]):
            reached, node = heapq.heappop(heap)
            for at in range(starts[node], starts[node + 1] if reached == distance[node] else 0):
                other, further = columns[at], reached + costs[at]
                if owner[other] != seed or further < distance[other]:
                    distance[other], before[other], owner[other] = further, node, seed
                    heapq.heappush(heap, (further, np.int64(other).item()))
        node = end if owner[end] == seed else -1
        while node >= 0:
            steps.append(node)
            node, counts[pair] = before[node], counts[pair] + 1
    return steps, counts
