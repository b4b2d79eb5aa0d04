"""Ranked hits, block by block. Only the hits that are listed leave the device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.arrays import Array, namespace, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.candidates import STRONG, Candidates, Finder
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.members import chosen
from gpu_cmsearch.search.regions import Regions, cut
from gpu_cmsearch.search.via import Tracer


@dataclass(frozen=True, eq=False)
class Ranked:
    """The hits of a run of queries: by region, best first, and equal scores by target.

    Attributes:
        first, ids, sequences: The number of the first query, and the id and any sequence of each.
        owners, bounds: Each region's place in `ids`, and its first and last residue or zeros. A
            query has at least one, and its strongest comes first.
        region: That of each hit.
        target, node: A protein's number, and its domain that is hit, or its leader's.
        copies: How many structures its group has.
        rank: From 1 in each region.
        direct_evalue: Infinite where there is none.
        via: The protein through which the hit is mainly reached; -1 if the direct hit is strong or
            the main path.
        seed: The node of the sequence network at which that path starts.
        ranges: (hits, 4) those of the direct hit, as in `Hits`. Without one, the target's is that
            of its domain if it has several.
        tmscores: (hits, 2) for queries that are structures; -1 where there is no structure hit.
    """

    first: int
    ids: list[str]
    sequences: list[str]
    owners: NDArray[np.int32]
    bounds: NDArray[np.int32]
    region: NDArray[np.int32]
    target: NDArray[Protein]
    node: NDArray[Node]
    copies: NDArray[np.int32]
    rank: NDArray[np.int32]
    score: NDArray[np.float32]
    evalue: NDArray[np.float64]
    direct_evalue: NDArray[np.float64]
    via: NDArray[Protein]
    seed: NDArray[Node]
    ranges: NDArray[np.int32]
    tmscores: NDArray[np.float32] | None

    @property
    def query(self) -> NDArray[np.int32]:
        """The number of each hit's query."""
        return self.owners[self.region] + np.int32(self.first)

    def best(self) -> NDArray[np.intp]:
        """Return the first hit of each region that has any: by query, and then along it."""
        rows = np.flatnonzero(self.rank == 1)
        return rows[np.lexsort((self.bounds[self.region[rows], 0], self.owners[self.region[rows]]))]

    def hosts(self) -> NDArray[np.intp]:
        """Return the region in whose range each one is inserted, or else itself."""
        order = np.lexsort((self.bounds[:, 0], self.owners))
        lasts = self.owners[order].astype(np.int64) << 32 | self.bounds[order, 1]
        outer = np.where(lasts == np.maximum.accumulate(lasts), np.arange(len(order)), 0)
        return order[np.maximum.accumulate(outer)][np.argsort(order)]

    @classmethod
    def nobody(cls) -> "Ranked":
        """Return the hits of no query."""
        none: Any = np.zeros(0, np.int32)
        scores: Any = none.astype(np.float32), none.astype(float), none.astype(float)
        hits: Any = *[none] * 5, *scores, none, none, none.reshape(0, 4), None
        return cls(0, [], [], none, none.reshape(0, 2), *hits)


def check_cuts(top: int, max_evalue: float) -> None:
    """Refuse limits of a list that make no sense."""
    if not (isinstance(top, Integral) and top >= 1):
        raise InputError(f"top must be a whole number from 1 up, not {top!r}.")
    if not max_evalue >= 0:
        raise InputError(f"max_evalue must be a number from 0 up, not {max_evalue!r}.")


class _Block(NamedTuple):
    done: int
    queries: Queries
    regions: Regions
    found: Candidates


class Searcher:
    """Searches one index, which it keeps ready on the device between batches."""

    def __init__(self, index: Index, backend: Backend) -> None:
        self.index, self.backend, networks = index, backend, index.networks
        self._finder = Finder(networks, index.options, backend)
        self._tracer = Tracer(networks, index.options, backend.xp)
        self._ranker, self._targets = to_device((index.ranker, networks.targets), backend.xp)
        # In a joint search, a query with no edge into the database has no node to name.
        self._owners = np.append(networks.owners, np.int32(-1))

    def rank(
        self, batches: Iterable[Queries], top: int, max_evalue: float, all_copies: bool = False
    ) -> Iterator[Ranked]:
        """Yield each region's best `top` hits with an E-value of at most `max_evalue`.

        A group of copies counts as one hit. Queries are numbered on from one batch to the next.
        """
        check_cuts(top, max_evalue)

        def blocks() -> Iterator[_Block]:
            done = 0
            for queries in batches:
                regions = cut(queries, self.index.networks)
                for found in self._finder.find(regions, top, strong=top):
                    yield _Block(done, queries, regions, found)
                done += len(queries)

        def listed(block: _Block) -> Ranked:
            hits, copies = self._select(block, top, max_evalue), self.index.copies
            if copies is None:
                return hits
            first, own = hits.first - block.done, block.queries.members
            own = own and own.block(first, first + len(hits.ids))
            return _by_members(hits, own, copies, self.index.networks.domains.cut, all_copies)

        return self.backend.map(listed, blocks())

    def _select(self, block: _Block, top: int, max_evalue: float) -> Ranked:
        (done, queries, regions, found), xp = block, self.backend.xp
        networks, own = self.index.networks, slice(found.first, found.first + len(found.columns))
        shares = xp.asarray(regions.shares[own].astype(np.float64))
        scores, evalues = self._ranker.score(found, self.index.options.preset, shares)
        targets = xp.where(found.columns < 0, -1, self._targets[found.columns])
        if networks.domains.any_cut:
            scores[_repeats(targets, scores)] = -np.inf
        order = xp.argsort(_falling(scores) * 2**32 + targets, axis=1)[:, :top]
        listed = xp.take_along_axis((scores > -np.inf) & (evalues <= max_evalue), order, 1)
        rows, ranks = xp.nonzero(listed)
        cells = rows * scores.shape[1] + order[rows, ranks]
        strong, seeds = found.certainty >= 1 / STRONG, self._tracer.trace(found)
        columns = found.columns, scores, evalues, found.evalues, strong, seeds
        column, score, evalue, direct, strong, seed = (to_host(c.ravel()[cells]) for c in columns)
        region, rank = to_host((rows.astype(np.int32), (ranks + 1).astype(np.int32)))

        target, node = networks.targets[column], networks.structure_nodes[column].astype(Node)
        via = np.where((self._owners[seed] == target) | strong, -1, self._owners[seed])
        ranges, tmscores = regions.direct_hits(networks.domains, own, region, node)
        owners = regions.query[own]
        some = slice(int(owners[0]), int(owners[-1]) + 1)
        texts, where = (queries.ids[some], queries.sequences[some]), regions.bounds[own]
        hits: Any = region, target, node, np.ones_like(rank), rank, score, evalue, direct, via, seed
        hits += ranges, tmscores
        return Ranked(done + some.start, *texts, owners - owners[0], where, *hits)


def _by_members(
    hits: Ranked, own: Pairs | None, copies: Copies, cut: NDArray[np.bool_], everyone: bool
) -> Ranked:
    """List members in place of leaders. One with no hit of its own shows its group's."""
    hit, target, row = chosen(copies, own or None, hits.owners[hits.region], hits.target, everyone)
    names = (
        "region",
        "node",
        "score",
        "evalue",
        "direct_evalue",
        "via",
        "seed",
        "ranges",
        "tmscores",
    )
    found = {name: array[hit] for name in names if (array := getattr(hits, name)) is not None}
    found["ranges"][:, 2:] = copies.in_members(target[:, None], found["ranges"][:, 2:])
    if own:
        known, direct = row >= 0, np.isfinite(found["direct_evalue"])
        if own.reported is not None:
            # A query's other regions may list the group too, with no direct hit.
            shown = known & direct & np.isfinite(own.reported[row])
            found["direct_evalue"][shown] = own.reported[row[shown]]
        if own.ranges is not None:
            shown = known & (found["ranges"][:, 0] > 0) & (own.ranges[row, 2] > 0)
            shown &= ~cut[hits.target[hit]]
            found["ranges"][shown] = own.ranges[row[shown]]
        if own.tmscores is not None:
            shown = known & (found["tmscores"][:, 0] >= 0) & (own.tmscores[row, 0] > 0)
            found["tmscores"][shown] = own.tmscores[row[shown], :2]
    rank = np.arange(1, len(hit) + 1) - np.searchsorted(found["region"], found["region"])
    sizes = copies.structures[hits.target[hit]]
    return replace(hits, target=target, copies=sizes, rank=rank.astype(np.int32), **found)


def _falling(scores: Array) -> Array:
    """Return int64 keys, of 32 bits, that rise as float32 scores fall."""
    bits = scores.view(np.int32).astype(np.int64)
    return namespace(scores).where(bits < 0, bits + 2**31, -bits)


def _repeats(targets: Array, scores: Array) -> Array:
    """Mark all but the best domain of each protein in each row."""
    xp = namespace(scores)
    order = xp.argsort(targets.astype(np.int64) * 2**32 + _falling(scores), axis=1, kind="stable")
    ordered, repeated = xp.take_along_axis(targets, order, 1), xp.zeros(order.shape, bool)
    xp.put_along_axis(repeated, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], 1)
    return repeated


def rank(
    index: Index, queries: Queries, backend: Backend, *, top: int, max_evalue: float
) -> Iterator[Ranked]:
    """Search an index once. See `Searcher.rank`."""
    return Searcher(index, backend).rank([queries], top, max_evalue)
