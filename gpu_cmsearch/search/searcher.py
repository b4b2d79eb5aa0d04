"""Ranked hits, block by block. Only the hits that are listed leave the device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.arrays import Array, namespace, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.search.candidates import STRONG, Candidates, Finder
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.via import Tracer


@dataclass(frozen=True, eq=False)
class Ranked:
    """The hits of a run of queries: by query, best first, and equal scores by target.

    Attributes:
        first, ids: The number of the first query, and the id of each.
        query: A query's number.
        target: A protein's number, as is `via`: -1 if the direct hit is strong or the main path.
        rank: From 1.
        direct_evalue: Infinite where there is none.
    """

    first: int
    ids: list[str]
    query: NDArray[np.int32]
    target: NDArray[Protein]
    rank: NDArray[np.int32]
    score: NDArray[np.float32]
    evalue: NDArray[np.float64]
    direct_evalue: NDArray[np.float64]
    via: NDArray[Protein]


def check_cuts(top: int, max_evalue: float) -> None:
    """Refuse limits of a list that make no sense."""
    if not (isinstance(top, Integral) and top >= 1):
        raise InputError(f"top must be a whole number from 1 up, not {top!r}.")
    if not max_evalue >= 0:
        raise InputError(f"max_evalue must be a number from 0 up, not {max_evalue!r}.")


class Searcher:
    """Searches one index, which it keeps ready on the device between batches."""

    def __init__(self, index: Index, backend: Backend) -> None:
        self.index, self.backend, networks = index, backend, index.networks
        self._finder = Finder(networks, index.options, backend)
        self._tracer = Tracer(networks, index.options, backend.xp)
        # In a joint search, a query with no edge into the database has no node to name.
        owners = np.append(networks.owners, np.int32(-1))
        self._ranker, self._targets, self._owners = to_device(
            (index.ranker, networks.targets, owners), backend.xp
        )

    def rank(self, batches: Iterable[Queries], top: int, max_evalue: float) -> Iterator[Ranked]:
        """Yield each query's best `top` hits with an E-value of at most `max_evalue`.

        Queries are numbered on from one batch to the next.
        """
        check_cuts(top, max_evalue)

        def blocks() -> Iterator[tuple[int, list[str], Candidates]]:
            done = 0
            for queries in batches:
                for found in self._finder.find(queries, top, strong=top):
                    ids = queries.ids[found.first : found.first + len(found.columns)]
                    yield done + found.first, ids, found
                done += len(queries)

        return self.backend.map(lambda block: self._select(block, top, max_evalue), blocks())

    def _select(
        self, block: tuple[int, list[str], Candidates], top: int, max_evalue: float
    ) -> Ranked:
        (first, ids, found), xp = block, self.backend.xp
        scores, evalues = self._ranker.score(found, self.index.options.preset)
        targets = xp.where(found.columns < 0, -1, self._targets[found.columns])
        if self.index.networks.domains.any_cut:
            scores[_repeats(targets, scores)] = -np.inf
        order = xp.argsort(_falling(scores) * 2**32 + targets, axis=1)[:, :top]
        listed = xp.take_along_axis((scores > -np.inf) & (evalues <= max_evalue), order, 1)
        rows, ranks = xp.nonzero(listed)
        cells = rows * scores.shape[1] + order[rows, ranks]
        target, score, evalue, direct, certainty, node = (
            values.ravel()[cells]
            for values in (
                *(targets, scores, evalues),
                *(found.evalues, found.certainty, self._tracer.trace(found)),
            )
        )
        via = self._owners[node]
        via = xp.where((via == target) | (certainty >= 1 / STRONG), -1, via)
        query, rank = (rows + first).astype(np.int32), (ranks + 1).astype(np.int32)
        return Ranked(first, ids, *to_host((query, target, rank, score, evalue, direct, via)))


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
