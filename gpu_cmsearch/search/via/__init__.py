"""Names the direct hit through which each inferred hit is mainly reached."""

from types import ModuleType

from numpy.typing import NDArray

from gpu_cmsearch.core.numbering import Node
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.arrays import primitives, to_device
from gpu_cmsearch.search.candidates import Candidates

# A score reaches a structure by many routes at once, so one edge's weight counts for little. With
# this power, the strongest path starts at the hit with the largest share in 85% of cases.
_POWER = 0.15


class Tracer:
    """Finds the sequence node that starts the strongest path to each candidate.

    A path's strength is the product of its normalised edges, times α or β for each. The paths
    tried take at most one edge among sequences, and then pass through candidates in the order of
    their propagated scores. A candidate that none reaches gets the query's strongest edge.
    """

    def __init__(self, networks: Networks, options: Options, xp: ModuleType) -> None:
        problem = networks.problem
        structure = problem.structure.power(_POWER) * options.beta
        self._matrices = to_device((problem.sequence * options.alpha, problem.links, structure), xp)

    def trace(self, found: Candidates) -> NDArray[Node]:
        """Return a node for each cell of `found`, or -1 if its query has no edge."""
        return primitives(__name__, found.columns).trace(
            found.seeds, *self._matrices, found.columns
        )
