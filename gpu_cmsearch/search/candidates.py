"""The structures worth ranking for each region: its best propagated scores and its direct hits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.numbering import Column
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.arrays import Array, Csr, namespace, offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.sparse import (
    cells,
    entry_rows,
    kept,
    larger,
    nearest,
    row_sums,
    some_rows,
    through,
    with_values,
)
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.search.regions import Regions
from gpu_cmsearch.solvers import load
from gpu_cmsearch.solvers.program import Runner

POOL = 200
"""The fewest propagated scores ranked for a region, and the most direct hits added to them."""

STRONG = 1e-5
"""The E-value below which a direct hit keeps its own significance."""

FLOOR = 1e-7
"""Of a start vector of length 1, a smaller score is lost in float32's rounding."""

_FEWEST_JOINED = 0.9  # Below this share of nodes, leaving the others out repays its cost.


@dataclass(frozen=True, eq=False)
class Candidates:
    """A block of regions, on the device. Arrays are (regions, width), the best propagated first.

    Attributes:
        first: The number of the block's first region.
        columns: Structure nodes; -1 in unused cells, which hold 0 in the other arrays.
        scores: The propagated scores, less the discount for hubs.
        edges: The weight of the direct hit, if there is one.
        certainty: 1 / E of the direct hit, or of the E-value that its score is worth.
        evalues: The direct hit's own E-value; infinite if it has none.
        likeness: Of the query's structure with the candidate's, or 0; None for sequences.
        seeds: (regions, n) the edges through which each entered the sequence network.
        further: Marks those that a list of `POOL` would lack; None if there are none.
        by_profile: The direct hits are on profiles, and the best is to be ranked first.
    """

    first: int
    columns: NDArray[Column]
    scores: Array
    edges: Array
    certainty: Array
    evalues: Array
    likeness: Array | None
    seeds: Csr
    further: Array | None
    by_profile: bool = False


class Finder:
    """Finds candidates in one database, which it keeps ready on the device between batches."""

    def __init__(self, networks: Networks, options: Options, backend: Backend) -> None:
        self.networks, self.options, self.backend = networks, options, backend
        self.entrance, self._links, self._discounts = to_device(
            (networks.entrance, networks.firm_links, networks.discounts), backend.xp
        )

    @cached_property
    def _lone(self) -> tuple[Runner, Csr | None]:
        """The solver, less any nodes that are joined to nothing, and the map onto its nodes."""
        problem, onto = self.networks.problem, None
        joined = np.diff(problem.sequence.indptr) + np.diff(problem.links.indptr) > 0
        if 0 < joined.mean() < _FEWEST_JOINED:
            onto = to_device(eye_array(len(joined), format="csr")[:, joined], self.backend.xp)
            sequence, links = problem.sequence[joined][:, joined], problem.links[joined]
            problem = replace(problem, sequence=sequence, links=links)
        return load(problem, self.options.settings(), self.backend), onto

    def find(self, regions: Regions, pool: int = POOL, strong: int = 0) -> Iterator[Candidates]:
        """Yield the candidates of all regions, in order. A block has whole queries.

        They include a region's best `strong` direct hits, where their E is below `STRONG`.
        """
        queries = regions.rows
        networks, weighting, xp = self.networks, self.networks.weighting, self.backend.xp

        def inverse_evalues(pairs: Pairs) -> Array:
            evalues = pairs.reported
            return xp.zeros(len(pairs)) if evalues is None else 1 / evalues.clip(LEAST_EVALUE)

        pairs, structure_hits = to_device((queries.pairs, queries.structure_hits), xp)
        tables, rows = networks.edge_tables(replace(queries, pairs=pairs), xp), len(queries)
        direct = [self.entrance.edges(tables, structure_hits, rows, way) for way in (True, False)]
        direct += [
            self.entrance.hit_matrix(pairs, rows, v) for v in (weighting.certainty, inverse_evalues)
        ]
        if structure_hits is not None:
            direct.append(
                self.entrance.hit_matrix([structure_hits], rows, attrgetter("likeness"), twins=True)
            )
        strong = min(strong, len(networks.targets))
        return self._find(direct, queries.among, np.bincount(regions.query), pool, strong)

    def follow(self, edges: Csr, pool: int) -> Iterator[Candidates]:
        """Yield the candidates of queries that are known by their (queries, n) edges alone."""
        edges = to_device(edges, self.backend.xp)
        nothing = kept(edges, edges.data < 0)
        return self._find([edges, edges, nothing, nothing], (), np.ones(edges.shape[0], int), pool)

    def _find(
        self, direct: list[Csr], among: tuple[Pairs, ...], runs: NDArray, pool: int, strong: int = 0
    ) -> Iterator[Candidates]:
        """`direct` are the edges that pass scores on, and then what `Candidates` holds of direct
        hits. `runs` are the numbers of rows that stay together.
        """
        networks, edges, xp = self.networks, direct[0], self.backend.xp
        pool = min(max(pool, POOL), len(networks.targets))
        seeds = self.entrance.starts(edges, self.options.neighbours)
        if self.options.joint:  # This makes a new network, and networks are made on the host.
            problem, starts = networks.join(to_host(edges), among, self.options)
            runner = load(problem, self.options.settings(), self.backend)
            starts = to_device(starts, xp)
        else:
            runner, onto = self._lone
            starts = seeds if onto is None else through(seeds, onto)
        # Scaled to length 1, so that a query with weak edges is solved as closely as any other.
        lengths = xp.sqrt(row_sums(with_values(starts, starts.data * starts.data)))
        starts = with_values(starts, starts.data / lengths[entry_rows(starts)])

        leads = networks.weighting.profiles and self.options.preset != Preset.PAPER
        firsts = offsets(runs).tolist()
        for block in split(runs, max(1, self.backend.block_cells // pool)):
            rows = slice(firsts[block.start], firsts[block.stop])
            linked = (through(some_rows(matrix, rows), self._links) for matrix in direct[1:])
            weights, certain, inverse, *alike = linked
            pinned = always = nearest(weights, POOL, np.inf)
            if strong > POOL:
                sure = kept(certain, certain.data >= 1 / STRONG)
                pinned = larger(pinned, nearest(sure, strong, np.inf))
            columns, scores = _solve(runner, some_rows(starts, rows), pool, pinned)
            scores *= lengths[rows, None].astype(np.float32) * self._discounts[columns]
            with np.errstate(divide="ignore"):
                evalues = 1 / cells(inverse, columns)
            beside = cells(weights, columns), cells(certain, columns), evalues
            own = cells(alike[0], columns) if alike else None
            further = None
            if max(pool, strong) > POOL:
                further = (xp.arange(columns.shape[1]) >= POOL) & (cells(always, columns) == 0)
            entry = some_rows(seeds, rows), further, leads
            yield Candidates(rows.start, columns, scores, *beside, own, *entry)


def _solve(runner: Runner, starts: Csr, pool: int, direct: Csr) -> tuple[NDArray[Column], Array]:
    """Return the best `pool` columns and their scores, followed by the other `direct` ones."""
    xp, top = namespace(starts.data), runner.top(starts, pool, FLOOR, direct)
    numbered = with_values(direct, xp.arange(1, direct.nnz + 1, dtype=np.float64))
    missed = xp.ones(direct.nnz + 1, bool)
    missed[cells(numbered, top.columns).astype(np.intp)] = False
    rest = kept(with_values(direct, top.pinned), missed[1:])
    rows = entry_rows(rest)
    shape = len(top.columns), pool + int((rest.indptr[1:] - rest.indptr[:-1]).max())
    columns, scores = xp.full(shape, -1, Column), xp.zeros(shape, top.values.dtype)
    columns[:, :pool], scores[:, :pool] = top.columns, top.values
    places = pool + xp.arange(rest.nnz) - rest.indptr[rows]
    columns[rows, places], scores[rows, places] = rest.indices, rest.data.clip(FLOOR)
    return columns, scores
