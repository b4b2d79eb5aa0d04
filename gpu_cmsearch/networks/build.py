"""The two networks of a database, and the edges that join queries to them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, csr_array, diags_array, eye_array, vstack

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Column, Protein
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.networks import crowds
from gpu_cmsearch.networks.cutting import find_domains
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.networks.embedded import combine
from gpu_cmsearch.networks.entrance import Entrance
from gpu_cmsearch.networks.graph import neighbour_graph, symmetric
from gpu_cmsearch.networks.space import Space, learn_space
from gpu_cmsearch.networks.weights import Weighting, score_scale
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.sparse import entry_rows, from_entries, nearest
from gpu_cmsearch.solvers.problem import Problem, normalise, unit_starts

_SCALE_SAMPLE = 200_000  # Hits, which bounds the cost of scaling raw scores.
# Tuned with the weights.
_HUB_PERCENTILE = 95  # Of degrees.
_QUERY_NEIGHBOURS = 128  # By embedding.


@dataclass(frozen=True, eq=False)
class Networks:
    """Γ, Δ and X', unnormalised.

    Attributes:
        gamma: (n, n). Its nodes are those of `domains`, and in `for_structures` their twins.
        delta: (m, m).
        links: (n, m).
        targets: (m,) the protein that each structure node belongs to.
        votes: What each protein counts for: less than 1 in a crowd of close relatives.
        sequence_threshold: The weight from which every sequence edge is kept.
        space: The metric on embeddings, if the database has them.
    """

    gamma: csr_array
    delta: csr_array
    links: csr_array
    targets: NDArray[Protein]
    votes: NDArray[np.float64]
    domains: Domains
    weighting: Weighting
    sequence_threshold: float
    space: Space | None = None

    @cached_property
    def for_structures(self) -> "Networks":
        """The networks that queries with a structure enter.

        Each node of Γ gets a twin, which has no edge and is linked to that node's structure alone.
        A query's structure hits are edges to twins, so they lead straight into Δ.
        """
        size, nodes = len(self.domains), self.structure_nodes
        twins = from_entries(nodes, np.arange(len(nodes)), np.ones(len(nodes)), self.links.shape)
        gamma = self.gamma.copy()
        gamma.resize(2 * size, 2 * size)
        return replace(self, gamma=gamma, links=vstack([self.links, twins], format="csr"))

    @cached_property
    def for_profiles(self) -> "Networks":
        """The same networks, as queries enter them by their hits on profiles."""
        return replace(self, weighting=replace(self.weighting, profiles=True))

    @property
    def has_twins(self) -> bool:
        return self.gamma.shape[0] > len(self.domains)

    @property
    def owners(self) -> NDArray[Protein]:
        """(n,) the protein of each node of Γ."""
        return np.tile(self.domains.owners, 1 + self.has_twins)

    @cached_property
    def structure_nodes(self) -> NDArray[np.intp]:
        """(m,) the node of `domains` that each structure node is."""
        return np.flatnonzero(np.isin(self.domains.owners, self.targets))

    @cached_property
    def problem(self) -> Problem:
        """The normalised networks."""
        return self._problem(self.gamma, self.links, self.votes[self.owners])

    @cached_property
    def structure_degrees(self) -> NDArray[np.float64]:
        """(m,) the damped degrees that Δ is normalised by."""
        return self.delta @ self.votes[self.targets] + self.weighting.damping[1]

    @cached_property
    def firm_links(self) -> csr_array:
        """The links that a direct hit crosses: those at least half their sequence's strongest."""
        links = self.links.copy()
        links.data *= links.data >= links.max(axis=1).toarray().ravel()[entry_rows(links)] / 2
        links.eliminate_zeros()
        return links

    @cached_property
    def discounts(self) -> NDArray[np.float32]:
        """(m,) factors that take away what a hub gains by its degree, and what a small vote loses.

        A score that has spread through a group is proportional to the roots of both.
        """
        degrees = self.structure_degrees
        if self.weighting.preset == Preset.PAPER:
            return np.ones(len(degrees), np.float32)
        votes = self.votes[self.targets]
        hub = np.percentile(degrees, _HUB_PERCENTILE, weights=votes, method="inverted_cdf")
        return np.sqrt((hub / degrees).clip(max=1) / votes).astype(np.float32)

    def columns_like(self, other: "Networks", proteins: NDArray[Protein]) -> NDArray[Column]:
        """Return our column for each column of `other`, whose protein i is our `proteins[i]`."""
        ours, theirs = self.structure_nodes, other.structure_nodes
        nodes = self.domains.node_at(proteins[other.targets], other.domains.ranges[theirs, 0] + 14)
        return np.searchsorted(ours, nodes).astype(Column)

    @cached_property
    def entrance(self) -> Entrance:
        votes, twins = self.votes[self.owners], len(self.domains)
        degrees = self.gamma @ votes + self.weighting.damping[0]
        degrees[twins:] = self.links[twins:] @ self.structure_degrees
        return Entrance(self.domains, degrees, votes, self.weighting, self.sequence_threshold)

    def edges(self, queries: Queries) -> csr_array:
        """Return the (queries, n) weights of all the queries' hits."""
        return self.entrance.edges(self.edge_tables(queries), queries.structure_hits, len(queries))

    def edge_tables(self, queries: Queries, xp: ModuleType = np) -> tuple[Pairs, ...]:
        """Return the queries' hits, with what their embeddings add, on `xp`'s device."""
        tables = queries.pairs
        if self.space is not None and queries.embeddings is not None:
            points, cut = self.space.place(queries.embeddings), self.domains.cut
            # Hits on profiles are listed down to the noise, so no other pair is worth aligning.
            sequences = () if self.weighting.profiles else queries.sequences
            given = to_host(tables), points, sequences, _QUERY_NEIGHBOURS
            tables = tuple(combine(*given, self.space, self.weighting, cut, xp))
        return to_device(tables, xp)

    def attach(self, queries: Queries, options: Options) -> tuple[Problem, csr_array]:
        """Return the problem to solve, and each query's start vector."""
        edges = self.edges(queries)
        if options.joint:
            return self.join(edges, queries.among, options)
        return self.problem, self.entrance.starts(edges, options.neighbours)

    def join(
        self, edges: csr_array, between: Iterable[Pairs], options: Options
    ) -> tuple[Problem, csr_array]:
        """Make queries nodes, after the database's own. `between` are their hits on each other."""
        count = edges.shape[0]
        plain = replace(self.weighting, profiles=False)
        weighted = [(table, plain.sequence(table)) for table in between]
        among = heaviest(weighted, Domains.whole(count))
        hits = block_array([[self.gamma, None], [edges, among]], format="csr")
        votes = np.append(self.votes[self.owners], np.ones(count))
        gamma = neighbour_graph(hits, options.neighbours, self.sequence_threshold, votes)
        links = vstack([self.links, csr_array((count, len(self.targets)))], format="csr")
        nodes = gamma.shape[0]
        return self._problem(gamma, links, votes), unit_starts(
            np.arange(nodes - count, nodes), nodes
        )

    def _problem(self, gamma: csr_array, links: csr_array, votes: NDArray) -> Problem:
        """n nodes with votes of 1 / n spread a score about as one node would."""
        sequence = normalise(gamma, (gamma @ votes + self.weighting.damping[0]) / votes)
        structure = normalise(self.delta, self.structure_degrees / self.votes[self.targets])
        return Problem(sequence, structure, links)


def build_networks(sources: Sources, options: Options) -> Networks:
    """Apply eq. 1, 3 and 5."""
    counts = int(sources.has_sequence.sum()), int(sources.has_structure.sum())
    weighting = Weighting(options.preset, *counts)
    structure = [(table, weighting.structure(table)) for table in sources.structure_pairs]
    for table in sources.sequence_pairs:
        if table.kind == Kind.SCORE and options.preset != Preset.PAPER:
            weighting = _with_scale(weighting, table, sources, structure)
    sequence = [(table, weighting.sequence(table)) for table in sources.sequence_pairs]
    domains, votes = Domains.whole(len(sources)), np.ones(len(sources))
    if options.preset != Preset.PAPER:
        domains, votes = find_domains(sources, sequence, structure), crowds.votes(sources)
    own = votes[domains.owners]

    given = options.sequence_threshold, options.structure_threshold
    defaults = weighting.thresholds(sources.structure_pairs)
    thresholds = [b if a is None else a for a, b in zip(given, defaults, strict=True)]
    nodes = np.flatnonzero(sources.has_structure[domains.owners])
    delta = neighbour_graph(heaviest(structure, domains), options.neighbours, thresholds[1], own)
    delta, links = delta[nodes][:, nodes], _links(sources, domains, options.preset)[:, nodes]
    space = None
    if sources.embeddings is not None:
        linked = links[: len(sources)]
        linked = diags_array(~domains.cut / linked.sum(axis=1).clip(1e-300)) @ linked
        similar = linked @ normalise(delta, delta.sum(axis=1) + weighting.damping[1]) @ linked.T
        space = learn_space(sources.embeddings, similar.tocsr(), sources.sequences)
        points, count = space.points * ~domains.cut[:, None], options.neighbours + 1
        tables = combine(sources.sequence_pairs, points, (), count, space, weighting, domains.cut)
        sequence = [(table, weighting.sequence(table)) for table in tables]
    gamma = neighbour_graph(heaviest(sequence, domains), options.neighbours, thresholds[0], own)
    targets = domains.owners[nodes]
    return Networks(gamma, delta, links, targets, votes, domains, weighting, thresholds[0], space)


def heaviest(weighted: Iterable[tuple[Pairs, NDArray]], domains: Domains) -> csr_array:
    """Give each pair of nodes the largest weight that any table gives it, self hits aside."""
    matrices, shape = [], (len(domains), len(domains))
    for table, weights in weighted:
        rows, query, target = domains.place(table, queries_too=True)
        weights = weights * (table.query != table.target)
        matrices.append(from_entries(query, target, weights[rows], shape))
    return reduce(csr_array.maximum, matrices) if matrices else csr_array(shape)


def _links(sources: Sources, domains: Domains, preset: Preset) -> csr_array:
    """Return X' among all nodes. Within one protein, a domain is linked only to itself."""
    sequence, structure, weight = sources.all_links()
    if preset != Preset.PAPER and len(sources.links):
        # The ranking reads absolute scores, so a typical sequence's strongest link is made 1.
        real, strongest = sources.has_sequence[sequence], np.zeros(len(sources))
        np.maximum.at(strongest, sequence[real], weight[real])
        if real.any():
            weight[real] /= np.median(strongest[strongest > 0])
    given = Pairs(Kind.SCORE, sequence, structure, weight)
    rows, query, target = domains.place(given, queries_too=True)
    weight = weight[rows] * ((sequence != structure)[rows] | (query == target))
    return from_entries(query, target, weight, (len(domains), len(domains)))


def _with_scale(
    weighting: Weighting, table: Pairs, sources: Sources, structure: list[tuple[Pairs, NDArray]]
) -> Weighting:
    """Scale raw scores by those of the pairs whose structures share no neighbour."""
    table = table.select(table.query != table.target)
    sample = table.select(table.query % (1 + len(table) // _SCALE_SAMPLE) == 0)
    near = heaviest(structure, Domains.whole(len(sources)))
    near = nearest(symmetric(near), 30, np.inf) + eye_array(len(sources))
    near = from_entries(*sources.all_links(), near.shape) @ near
    linked = np.diff(near.indptr) > 0
    unrelated = near[sample.query].multiply(near[sample.target]).sum(axis=1) == 0
    unrelated &= linked[sample.query] & linked[sample.target]
    zero, unit = score_scale(sample.value, unrelated, len(np.unique(sample.query)))
    return replace(weighting, score_zero=zero, score_unit=unit)
