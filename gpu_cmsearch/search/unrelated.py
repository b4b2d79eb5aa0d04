"""Which of a held-out protein's hits are unrelated: known by labels, or estimated by structure."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import Problem

_DIFFUSION = SolverSettings.checked("exact", 0.0, 0.9, 1e-4, "float32")
# The closeness at which two structures are as likely of one fold as not, as set on `scop40` and on
# `cath10k`. Structure searches, ours too, list more distant pairs than tables of TM-scores do.
_EVEN_CLOSENESS = 3.3e-5
_EVEN_CLOSENESS_BY_TM_SCORES = 9e-6


def different_folds(sources: Sources, proteins: NDArray, subjects: NDArray) -> NDArray[np.float32]:
    """Return 1 or 0 for `proteins[i]` and `subjects[i, j]` by their labels, or NaN without them."""
    labels, own = Labels.from_codes(sources.labels), proteins[:, None]
    labelled = (labels.fold[own] >= 0) & (labels.fold[subjects] >= 0)
    dissimilar = labels.relations(own, subjects) == Relation.DISSIMILAR
    return np.where(labelled, dissimilar, np.float32(np.nan))


def chance_unrelated(
    sources: Sources, networks: Networks, proteins: NDArray, columns: NDArray, backend: Backend
) -> NDArray[np.float32]:
    """Return the chance that `proteins[i]` and structure `columns[i, j]` are of different folds.

    It falls with their closeness: the score that spreads from the protein's own structure through
    the structure network, over the root of the subject's degree. A column of -1 gets 0.
    """
    tables = sources.structure_pairs
    listed = tables and all(t.kind == Kind.TMSCORE and t.tmscores is None for t in tables)
    even = _EVEN_CLOSENESS_BY_TM_SCORES if listed else _EVEN_CLOSENESS
    used, size = columns >= 0, networks.gamma.shape[0]
    starts = np.append(0, np.cumsum(used.sum(axis=1))).astype(np.int32)
    asked = csr_array(
        (np.ones(starts[-1], bool), columns[used], starts), (len(proteins), len(networks.targets))
    )
    degrees, own = networks.structure_degrees, networks.firm_links.sign()
    problem = Problem(csr_array((size, size)), networks.problem.structure, own)
    runner = load(problem, _DIFFUSION, backend)
    spread = runner.top(networks.domains.of_protein[proteins], 1, 1.0, asked).pinned
    chance = np.zeros(columns.shape, np.float32)
    chance[used] = 1 / (1 + spread.clip(0) / (even * np.sqrt(degrees.clip(1e-9)))[asked.indices])
    return chance
