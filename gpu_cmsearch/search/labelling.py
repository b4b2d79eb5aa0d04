"""Which domains of a protein its label describes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.sparse import entry_rows


def labelled_nodes(networks: Networks, codes: Sequence[str]) -> NDArray[np.bool_]:
    """Mark each protein's nodes whose neighbours are of its fold; failing that, of no other.

    So a fusion partner goes without the label. Only proteins of one domain vote.
    """
    domains, nodes, delta = networks.domains, networks.structure_nodes, networks.delta
    if not (domains.any_cut and any(codes)):
        return np.ones(len(domains), bool)
    folds, cut = Labels.from_codes(codes).fold[networks.targets], domains.cut[networks.targets]
    row, other = entry_rows(delta), delta.indices
    votes = delta.data * np.where(folds[row] == folds[other], 1, -1)
    votes *= (folds[other] >= 0) & ~cut[other]
    verdict, best = np.zeros(len(domains)), np.full(len(codes), -1.0)
    verdict[nodes] = np.sign(np.bincount(row, votes, len(nodes)))
    np.maximum.at(best, domains.owners, verdict)
    return verdict == best[domains.owners]
