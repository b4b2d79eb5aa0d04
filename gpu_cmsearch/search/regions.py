"""Cuts queries into regions by their direct hits. Each region is then searched like a query.

A query with k confident regions has k times the chances of a false hit. So a region is searched
with its hits' E-values divided by k, about as they would be were it alone, and those of its list
are multiplied by k again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.runtime.arrays import expand, offsets
from gpu_cmsearch.runtime.sparse import from_entries
from gpu_cmsearch.search.grouping import Grouped, group


@dataclass(frozen=True, eq=False)
class Regions:
    """Regions by query, and then the strongest first. Each query has at least one.

    Attributes:
        query: Each one's.
        bounds: (regions, 2) the first and last residue, from 1; 0 where no hit has a range.
        counted: It is confident, or its query's first.
        rows: The regions as queries, each with its own hits.
    """

    query: NDArray[np.int32]
    bounds: NDArray[np.int32]
    counted: NDArray[np.bool_]
    rows: Queries

    def __len__(self) -> int:
        return len(self.query)

    @cached_property
    def shares(self) -> NDArray[np.intp]:
        """k, for each region."""
        return np.bincount(self.query[self.counted])[self.query]

    def direct_hits(
        self, domains: Domains, some: slice, region: NDArray, node: NDArray[Node]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32] | None]:
        """Return the `ranges` and `tmscores` of nodes. Regions count from `some.start`."""
        ranges, tmscores = np.zeros((len(region), 4), np.int32), None
        ranges[:, 2:] = domains.ranges[node] * domains.cut[domains.owners[node], None]
        for whole in (*self.rows.pairs, self.rows.structure_hits):
            if whole is None or (whole.ranges is None and whole.tmscores is None):
                continue
            table = whole.block(some.start, some.stop)
            row, query, target = domains.place(table, queries_too=False)
            numbered = from_entries(
                query, target, row + 1.0, (some.stop - some.start, len(domains))
            )
            at = numbered[region, node].astype(int) - 1 if len(region) else row[:0]
            if table.ranges is not None:
                own = np.append(table.ranges, np.zeros((1, 4), np.int32), axis=0)[at]
                ranges = np.where(own > 0, own, ranges)
            if whole is self.rows.structure_hits and table.tmscores is not None:
                tmscores = np.append(table.tmscores[:, :2], np.full((1, 2), -1, "f4"), axis=0)[at]
        return ranges, tmscores


def cut(queries: Queries, networks: Networks) -> Regions:
    """Find the regions of queries whose hits are on the host. The paper's preset has one each."""
    structures, weighting = queries.structure_hits, networks.weighting
    given = (*queries.pairs, *([] if structures is None else [structures]))
    parted = [networks.domains.parted(table) for table in given]
    tables, sequence = [table for table, _ in parted], len(queries.pairs)
    strengths = [weighting.evidence(table) for table in tables[:sequence]]
    strengths += [weighting.structure_evidence(table) for table in tables[sequence:]]
    found = _grouped(parted, strengths, networks)

    lacking = np.flatnonzero(np.bincount(found.query, minlength=len(queries)) == 0)
    at = np.searchsorted(found.query, lacking)
    query, bounds = np.insert(found.query, at, lacking), np.insert(found.bounds, at, 0, axis=0)
    first = np.diff(query, prepend=-1) > 0
    regions = Regions(query, bounds, np.insert(found.confident, at, True) | first, queries)
    firsts, shares = np.flatnonzero(first), regions.shares
    number = np.append(np.delete(np.arange(len(query)), firsts[lacking]), -1)[found.region]

    def own(table: Pairs, rows: slice) -> Pairs:
        region = np.where(number[rows] < 0, firsts[table.query], number[rows]).astype(Protein)
        if table.ranges is not None and weighting.preset != Preset.PAPER:
            table = replace(table, ranges=found.ranges[rows])
        if table.kind == Kind.PVALUE:  # Other tools' values may hold all pieces already.
            table = replace(table, value=table.value * np.exp(-found.gain[rows]))
        if (evalues := table.evalues(weighting.sequences)) is not None:
            value = table.value.clip(LEAST_EVALUE / max(weighting.sequences, 1)) / shares[region]
            table = replace(
                table, value=value, reported=evalues if table.reported is None else table.reported
            )
        return replace(table, query=region).best()

    ends = offsets(np.array([len(table) for table in tables], np.int64)).tolist()
    tables = [own(table, slice(*ends[n : n + 2])) for n, table in enumerate(tables)]
    # An embedding of several domains stands for none of them.
    whole = first & (shares == 1)
    rows = Queries(
        [queries.ids[number] for number in query.tolist()],
        tuple(tables[:sequence]),
        tuple(_between(table, regions, firsts) for table in queries.among),
        [queries.sequences[q] * one for q, one in zip(query.tolist(), whole.tolist(), strict=True)],
        None if queries.embeddings is None else queries.embeddings[query] * whole[:, None],
        None if structures is None else tables[-1],
        queries.by_profile,
    )
    return replace(regions, rows=rows)


def _grouped(
    parted: list[tuple[Pairs, NDArray]], strengths: list[NDArray], networks: Networks
) -> Grouped:
    """Group the rows of all tables, one table after another."""
    nothing = np.zeros(0, np.int32)
    columns = [(nothing, nothing, np.zeros((0, 4), np.int32), nothing, np.zeros(0))]
    for number, ((table, nodes), strength) in enumerate(zip(parted, strengths, strict=True)):
        ranges = None if networks.weighting.preset == Preset.PAPER else table.ranges
        ranges = np.zeros((len(table), 4), np.int32) if ranges is None else ranges
        skipped = networks.domains.skipped(nodes, ranges)
        # Two tables' rows are never pieces of one alignment.
        columns.append((table.query, nodes * len(parted) + number, ranges, skipped, strength))
    query, node, ranges, skipped, strength = map(np.concatenate, zip(*columns, strict=True))
    return group(query, node, ranges, skipped, strength)


def _between(table: Pairs, regions: Regions, firsts: NDArray) -> Pairs:
    """Move queries' hits on each other to the regions that they fit best."""
    starts, ends = np.append(firsts, len(regions)), []
    for side, query in enumerate((table.query, table.target)):
        row, region = expand(starts, query)
        fit = np.zeros(len(row))
        if table.ranges is not None:
            ours, theirs = table.ranges[row, 2 * side : 2 * side + 2], regions.bounds[region]
            low, high = np.minimum(ours, theirs), np.maximum(ours, theirs)
            fit = (low[:, 1] + 1 - high[:, 0]) / (high[:, 1] + 1 - low[:, 0])
        order = np.lexsort((-fit, row))
        ends.append(region[order[np.searchsorted(row, np.arange(len(table)))]].astype(Protein))
    return replace(table, query=ends[0], target=ends[1]).best()
