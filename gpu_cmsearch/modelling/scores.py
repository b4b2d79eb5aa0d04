"""How close a model is to the native structure: TM-score, GDT-HA and RMSD."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import same_residues
from gpu_cmsearch.align.structure.tmscore import LEAST_RESIDUES, best_scores
from gpu_cmsearch.core.chains import Chain


class Scores(NamedTuple):
    """TM-score and GDT-HA are shares of the native length. RMSD (Å) is over common residues."""

    tmscore: float
    gdt_ha: float
    rmsd: float


def score_model(model: Chain, native: Chain, *, stride: int = 1) -> Scores | None:
    """Compare the residues that both have, or return None if they are not the same protein.

    Args:
        stride: Start from every so many fragments only, for a quicker lower bound.
    """
    pairs = same_residues(model.sequence, native.sequence)
    if np.count_nonzero(pairs >= 0) < LEAST_RESIDUES:
        return None
    found = best_scores(model.xyz[pairs >= 0], native.xyz[pairs[pairs >= 0]], len(native), stride)
    return Scores(found.tmscore, found.gdt_ha, found.rmsd)


def native_part(query: str, native: Chain, residues: NDArray) -> Chain | None:
    """Return the native's residues that are some of the query's, from 1; None if they are too few.

    If those are the whole query, it is the whole native.
    """
    if len(residues) == len(query):
        return native
    places = same_residues(query, native.sequence)[residues - 1]
    return native.part(places[places >= 0]) if np.sum(places >= 0) >= LEAST_RESIDUES else None


def residue_scores(model: NDArray, native: NDArray, stride: int = 1) -> NDArray[np.float32]:
    """Return each residue's term of the TM-score, 1 / (1 + (d / d0)²), for two (L, 3) traces."""
    return best_scores(model, native, len(native), stride).terms
