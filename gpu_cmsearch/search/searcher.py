"""Ranked hits, block by block. Only the hits that are listed leave the device."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.numbering import Node
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.arrays import Array, namespace, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.candidates import STRONG, Candidates, Finder
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.listing import by_members
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.regions import Regions, cut
from gpu_cmsearch.search.via import Tracer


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
            return by_members(hits, own, copies, self.index.networks.domains.cut, all_copies)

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
