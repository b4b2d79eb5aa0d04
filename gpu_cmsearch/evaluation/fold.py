"""One round of cross-validation, and this program's own searches in it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Compared, Queries, Sources
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.evaluation.truth import structure_hits, tm_scores
from gpu_cmsearch.networks.build import Networks, build_networks
from gpu_cmsearch.profiles.matching import Profiles, make_profiles
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.index import derive, for_profiles, for_structures, has_profiles
from gpu_cmsearch.search.searcher import rank
from gpu_cmsearch.search.sequences import by_profiles
from gpu_cmsearch.similarity.comparisons import Work
from gpu_cmsearch.similarity.spelling import spell_chains
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.problem import Problem
from gpu_cmsearch.solvers.program import Runner

logger = logging.getLogger(__name__)

FOLDS = 32
_ROWS_FOR_A_FACTOR = 1000  # With fewer queries, the solver does not try to factor the network.


class Fold:
    """All that a method may see: the database less the held-out proteins, and their sequence hits.

    Attributes:
        held: The number that each query has in the whole database. Likewise `kept`, for `rest`.
        given: The queries with the database's own sequence hits.
        depth: The most hits to list for a query.

    Args:
        structure_hits: If given, the queries are structures, and have their rows of this.
        material: If given, the queries are searched against profiles that the rest makes of this.
    """

    def __init__(
        self,
        sources: Sources,
        held: NDArray,
        options: Options,
        backend: Backend,
        depth: int,
        structure_hits: Pairs | None = None,
        material: Material | None = None,
    ) -> None:
        self.rest, self.given, self.kept = sources.split(held, structure_hits)
        self.material = material and material.only(self.kept)
        self.held, self.size = np.flatnonzero(held), len(sources)
        self.options, self.backend, self.depth = options, backend, depth

    @cached_property
    def networks(self) -> Networks:
        networks = build_networks(self.rest, self.options)
        return networks.for_profiles if self.material else networks

    @cached_property
    def profiles(self) -> Profiles | None:
        if self.material is None:
            return None
        return make_profiles(self.rest, self.material, self.networks.weighting, self.backend)

    @cached_property
    def queries(self) -> Queries:
        if self.profiles is None:
            return self.given
        return by_profiles(self.given, self.profiles, self.networks, self.backend)

    @cached_property
    def attached(self) -> tuple[Problem, csr_array]:
        """The problem, and the queries' start vectors."""
        networks = self.networks.for_structures if self.by_structure else self.networks
        return networks.attach(self.queries, self.options)

    @property
    def by_structure(self) -> bool:
        return self.given.structure_hits is not None

    @cached_property
    def tm_scores(self) -> csr_array | None:
        return tm_scores(self.rest)

    def load(self, problem: Problem, settings: SolverSettings) -> Runner:
        """Return a solver for this fold's queries."""
        return load(problem, settings, self.backend, factor=len(self.held) >= _ROWS_FOR_A_FACTOR)

    def propagate(self, problem: Problem, starts: csr_array, options: Options) -> Listing:
        """Rank by the propagated score, down to `tol` or 1e-6, whichever is less."""
        targets = self.networks.targets
        runner = self.load(problem, options.settings())
        top = runner.top(starts, min(self.depth, len(targets)), min(options.tol, 1e-6))
        return Listing.of_rows(top.columns, top.values, top.columns >= 0).to_proteins(targets)


def material_for(sources: Sources, options: Options, work: Work) -> Material | None:
    """Return what folds make profiles of, if every query has a sequence to search them with."""
    if not has_profiles(sources, options):
        return None
    if not all(compress(sources.sequences, sources.testable())):
        logger.warning("Some sequences are known by their hits alone: judging without profiles.")
        return None
    spelt = spell_chains(sources.chains, work.progress)
    return Material.of(sources, spelt, work.runner, work.backend)


Method = Callable[[Fold], Listing]
"""Ranks the proteins of `rest` for each query. It must be picklable."""


def propagated(
    fold: Fold, solver: Solver | None = None, alpha: float | None = None, beta: float | None = None
) -> Listing:
    """Rank by the raw propagated score, perhaps with another solver, α or β."""
    options = fold.options.changed(solver=solver, alpha=alpha, beta=beta)
    return fold.propagate(*fold.attached, options)


def ranked(fold: Fold) -> Listing:
    """Fit the ranking on the rest of the database, rank as `search` does, and merge regions."""
    if fold.by_structure:
        compared = Compared(fold.rest.has_structure, structure_hits(fold.rest))
        index = for_structures(fold.rest, fold.networks, fold.options, compared, fold.backend)
    elif fold.material:
        index = for_profiles(fold.rest, fold.networks, fold.options, fold.material, fold.backend)
    else:
        index = derive(fold.rest, fold.options, fold.backend)
    blocks = list(rank(index, fold.queries, fold.backend, top=fold.depth, max_evalue=np.inf))
    fields = ("query", "target", "score", "evalue")
    hits = Listing(*(np.concatenate([getattr(b, name) for b in blocks]) for name in fields))
    return hits.merged(fold.depth)


def structure_only(fold: Fold, beta: float) -> Listing:
    """Go from the query's own hits straight into the structure network."""
    options = fold.options.changed(beta=beta, joint=False)
    problem, starts = fold.networks.attach(fold.queries, options)
    return fold.propagate(
        replace(problem, sequence=csr_array(problem.sequence.shape)), starts, options
    )
