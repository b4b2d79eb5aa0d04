"""Searches see a group of copies by its leader. Here its other members are matched and listed."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import GAPPED_LAMBDA, Tables
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs, joined
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.runtime.arrays import Array, expand, expand_ranges, namespace, to_device, to_host
from gpu_cmsearch.search.candidates import STRONG

_REACH = 30  # Residues of the query, past its hit on the leader, that a member may match.
# Merits are in nats. An identical sequence outdoes any other, and a structure's likeness that too.
_IDENTICAL, _OF_LIKENESS, _OF_OWN_NAME = 1e6, 1e12, 0.01


@dataclass(frozen=True, eq=False)
class Members:
    """The proteins of a database that has copies. Their `sequences` may be left out."""

    copies: Copies
    ids: list[str]
    sequences: list[str]
    weighting: Weighting

    def gathered(self, queries: Queries) -> Queries:
        """Move the hits of a table, which may be on any member, to the leaders."""
        copies, tables, own = self.copies, [], []
        for table in queries.pairs:
            evalues = table.evalues(self.weighting.sequences)
            table = table if evalues is None else replace(table, reported=evalues)
            own.append(self._own(queries, table, self.weighting.evidence(table)))
            tables.append(copies.for_groups(copies.on_leaders(table)))
        return replace(queries, pairs=tuple(tables), members=next(iter(joined(own)), None))

    def with_structure_hits(self, queries: Queries, hits: Pairs) -> Queries:
        """Give queries their TM-scores, which may be with any member."""
        own = joined([queries.members, self._own(queries, hits, _OF_LIKENESS * hits.likeness)])
        hits = self.copies.on_leaders(hits)
        return replace(queries, structure_hits=hits, members=next(iter(own), None))

    def as_leaders(self, digests: NDArray[np.int64]) -> NDArray[np.int64]:
        """Give a query that is identical to a member, and to no leader, its leader's digest."""
        copies, order = self.copies, self._by_digest
        same = order[
            np.searchsorted(copies.digests, digests, sorter=order).clip(max=len(order) - 1)
        ]
        return np.where(
            copies.digests[same] == digests, copies.digests[copies.leaders[same]], digests
        )

    def matched(self, queries: Queries, masked: Sequences, digests: NDArray) -> Queries:
        """Align the members of the groups that are hit strongly. The best lends a hit its gain.

        A remote homolog cannot tell copies apart, so for it the leader stands.

        Args:
            masked, digests: Of the queries' sequences. The first is on the device.
        """
        [hits], copies, size = queries.pairs, self.copies, self.weighting.sequences
        assert hits.ranges is not None
        pairs = hits.query.astype(np.int64) << 32 | hits.target
        first = np.flatnonzero(np.diff(pairs, prepend=-1))  # Each pair's best row comes first.
        if not len(first):
            return queries
        spans = (
            np.minimum.reduceat(hits.ranges[:, 0], first),
            np.maximum.reduceat(hits.ranges[:, 1], first),
        )
        query, leader = hits.query[first], hits.target[first]
        exact = self.as_leaders(digests)[query] == copies.digests[leader]
        tried = np.flatnonzero(
            (exact | (hits.value[first] * size <= STRONG)) & (copies.sizes[leader] > 1)
        )
        place, at = expand(copies.starts, leader[tried])
        known = copies.digests[copies.members[at]] != 0
        pair, member = tried[place[known]], copies.members[at[known]]
        near = np.column_stack(spans)[pair] + [-_REACH, _REACH]
        scores = self._scores(masked, query[pair], member, near)
        gains = GAPPED_LAMBDA * (scores - scores[np.searchsorted(pair, pair)])
        same = copies.digests[member] == digests[query[pair]]

        lifts, most = np.zeros(len(first)), np.zeros(len(queries))
        np.maximum.at(lifts, pair, gains)
        np.maximum.at(most, query, lifts)
        lifts = np.where(exact, most[query], lifts)  # So that it stays ahead.
        value = (
            hits.value[first][pair] * size * np.exp(-np.where(same, lifts[pair], gains).clip(-690))
        )
        whole = np.ones((len(pair), 4), np.int32) * same[:, None]
        whole[:, 1::2] *= to_host(masked.lengths)[query[pair], None].astype(np.int32)
        own = Pairs(Kind.SCORE, query[pair], member, gains, whole, None, value.clip(LEAST_EVALUE))
        lifted = hits.value * np.exp(-np.repeat(lifts, np.diff(first, append=len(hits))))
        own = self._own(queries, own, gains + _IDENTICAL * same)
        return replace(queries, pairs=(replace(hits, value=lifted),), members=own)

    @cached_property
    def _by_digest(self) -> NDArray[np.intp]:
        return np.lexsort((~self.copies.leading, self.copies.digests))

    def _scores(self, queries: Sequences, query: Array, member: NDArray, near: NDArray) -> NDArray:
        """Return scores by BLOSUM62. A sequence that many members have is aligned once."""
        _, first, kind = np.unique(
            self.copies.digests[member], return_index=True, return_inverse=True
        )
        _, jobs, job = np.unique(
            query.astype(np.int64) << 32 | kind, return_index=True, return_inverse=True
        )
        theirs = Tables.of(Sequences.of([self.sequences[m] for m in member[first].tolist()]))
        given = to_device((theirs, query[jobs], kind[jobs], near[jobs]), namespace(queries.codes))
        return to_host(score_pairs(queries, *given))[job]

    def _own(self, queries: Queries, table: Pairs, merits: NDArray) -> Pairs:
        """Return `Queries.members`, of the rows that are on groups of several structures."""
        copies = self.copies
        wanted = copies.listed[table.target] & (copies.structures[copies.leaders[table.target]] > 1)
        table = replace(table, kind=Kind.SCORE, value=merits, pieces=None).select(wanted)
        places = [bisect_left(self.ids, name) for name in queries.ids]
        named = [
            p if self.ids[p : p + 1] == [n] else -1
            for p, n in zip(places, queries.ids, strict=True)
        ]
        bonus = _OF_OWN_NAME * (np.array(named, int)[table.query] == table.target)
        if table.ranges is not None:  # Several alignments may belong to several regions.
            pairs = table.query.astype(np.int64) << 32 | table.target
            _, pair, counts = np.unique(pairs, return_inverse=True, return_counts=True)
            table = replace(table, ranges=table.ranges * (counts[pair, None] == 1))
        return replace(table, value=table.value + bonus).best()


def chosen(
    copies: Copies, own: Pairs | None, query: NDArray, leader: NDArray, everyone: bool
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the members to list for some hits on groups: the best of each, or all, the best first.

    Returns:
        For each, its hit, itself, and its row in `own`, which is `Queries.members`, or -1.
    """
    query, keys, merits = query.astype(np.int64), np.zeros(0, np.int64), np.full(1, -np.inf)
    wanted = np.full(len(query), everyone)
    if own is not None:
        keys, merits = own.query.astype(np.int64) << 32 | own.target, np.append(own.value, merits)
        groups = own.query.astype(np.int64) << 32 | copies.leaders[own.target]
        wanted |= np.isin(query << 32 | leader, groups)
    first = copies.starts[leader]
    hit, at = expand_ranges(first, first + np.where(wanted, copies.structures[leader].clip(1), 1))
    member = copies.members[at]
    asked = query[hit] << 32 | member
    row = np.searchsorted(keys, asked)
    row = np.where(np.append(keys, -1)[row] == asked, row, -1)
    order = np.lexsort((-merits[row], hit))
    order = order if everyone else order[np.diff(hit, prepend=-1) != 0]
    return hit[order], member[order], row[order]
