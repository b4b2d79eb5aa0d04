"""Which domains of a protein its label describes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.sparse import entry_rows


def labelled_nodes(networks: Networks, codes: Sequence[str]) -> NDArray[np.bool_]:
    """Mark all nodes but those, such as a fusion partner's, whose neighbours are of other folds.

    Only proteins of one domain vote, and at least one node of each protein keeps its label.
    """
    domains, nodes, delta = networks.domains, networks.structure_nodes, networks.delta
    if not (domains.any_cut and any(codes)):
        return np.ones(len(domains), bool)
    folds, cut = Labels.from_codes(codes).fold[networks.targets], domains.cut[networks.targets]
    row, other = entry_rows(delta), delta.indices
    votes = delta.data * np.where(folds[row] == folds[other], 1, -1)
    votes *= (folds[other] >= 0) & ~cut[other]
    foreign = np.zeros(len(domains), bool)
    foreign[nodes] = np.bincount(row, votes, len(nodes)) < 0
    return ~foreign | (np.bincount(domains.owners, ~foreign) == 0)[domains.owners]
