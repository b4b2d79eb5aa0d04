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

_DIFFUSION = SolverSettings.checked("exact", 0.0, 0.9, 1e-5, "float32")
# The effective weight at which two structures are as likely of one fold as not. A weight is in the
# units of its kind of score: the first was set on `cath10k`, and the second on `scop40`.
_EVEN_BY_TM_SCORES, _EVEN_BY_OTHERS = 1.6e-3, 5e-2
# A search of fewer structures than `scop40` has gives the same pair a smaller E-value.
_FITTED_SIZE, _SIZE_POWER = 11_000, 0.25
# Our own comparer lists more pairs of two folds than a table does. And a structure's best hits are
# those that the network flatters. Both were set on a third of the superfamilies of `cath10k`.
_OF_OWN_HITS, _OF_STRUCTURE_QUERIES = 2.0, 2.5
_GROWTH = 1000, 10_000  # The structures from which those begin to apply, and apply in full.
_SLOPE = 1.4
_LEAST_CHANCE = 0.005  # Classifications part some of the closest pairs: 0.1% in SCOP, 1% in CATH.


def different_folds(sources: Sources, proteins: NDArray, subjects: NDArray) -> NDArray[np.float32]:
    """Return 1 or 0 for `proteins[i]` and `subjects[i, j]` by their labels, or NaN without them."""
    labels, own = Labels.from_codes(sources.labels), proteins[:, None]
    labelled = (labels.fold[own] >= 0) & (labels.fold[subjects] >= 0)
    dissimilar = labels.relations(own, subjects) == Relation.DISSIMILAR
    return np.where(labelled, dissimilar, np.float32(np.nan))


def chance_unrelated(
    sources: Sources,
    networks: Networks,
    proteins: NDArray,
    columns: NDArray,
    backend: Backend,
    by_shape: bool = False,
) -> NDArray[np.float32]:
    """Return the chance that `proteins[i]` and structure `columns[i, j]` are of different folds.

    It falls with their effective weight: the score that spreads from one to the other through the
    structure network, times the roots of both degrees. That is in proportion to their own edge's
    weight if they are alone, and to the mean weight between their neighbourhoods if they have any.
    So, unlike the spread itself, it does not thin out as a database grows. A column of -1 gets 0.

    Args:
        by_shape: The queries were searched for by their structures.
    """
    kinds = {table.kind for table in sources.structure_pairs}
    even = _EVEN_BY_TM_SCORES if kinds <= {Kind.TMSCORE} else _EVEN_BY_OTHERS
    if kinds & {Kind.EVALUE, Kind.PVALUE}:
        even *= max(_FITTED_SIZE / networks.weighting.structures, 1) ** _SIZE_POWER
    ours = any(table.tmscores is not None for table in sources.structure_pairs)
    grown = np.interp(np.log(max(networks.weighting.structures, 1)), np.log(_GROWTH), (0, 1))
    even *= float((_OF_OWN_HITS**ours * _OF_STRUCTURE_QUERIES**by_shape) ** grown)
    used, size = columns >= 0, networks.gamma.shape[0]
    starts = np.append(0, np.cumsum(used.sum(axis=1))).astype(np.int32)
    asked = csr_array(
        (np.ones(starts[-1], bool), columns[used], starts), (len(proteins), len(networks.targets))
    )
    roots = np.sqrt(networks.structure_degrees / networks.votes[networks.targets]).clip(1e-9)
    own = networks.firm_links.sign()
    own.data = roots[own.indices]
    problem = Problem(csr_array((size, size)), networks.problem.structure, own / roots.max())
    runner = load(problem, _DIFFUSION, backend)
    spread = runner.top(networks.domains.of_protein[proteins], 1, 1.0, asked).pinned * roots.max()
    chance = np.zeros(columns.shape, np.float32)
    chance[used] = 1 / (1 + (spread.clip(0) * roots[asked.indices] / even) ** _SLOPE)
    return np.maximum(chance, np.float32(_LEAST_CHANCE) * used)
