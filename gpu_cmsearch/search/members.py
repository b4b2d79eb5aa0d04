"""Searches see a group of copies by its leader. Here its other members are matched."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import GAPPED_LAMBDA, Tables
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs, pair_ends, stacked
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.runtime.arrays import expand, namespace, to_device, to_host
from gpu_cmsearch.search.candidates import STRONG

_CLOSE_TM_SCORE = 0.7  # A structure that is less like a leader cannot tell its copies apart.
_REACH = 30  # Residues of the query, past its hit on the leader, that a member may match.
# Merits are in nats. An identical sequence outdoes any other, and a structure's likeness that too.
_IDENTICAL, _OF_LIKENESS, _OF_OWN_NAME = 1e6, 1e12, 0.01


@dataclass(frozen=True, eq=False)
class Members:
    """The proteins of a database that has copies."""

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
        return replace(queries, pairs=tuple(tables), members=_in_order(own))

    def worth_superposing(self, queries: Queries, hits: Pairs) -> tuple[NDArray, NDArray]:
        """Return the queries and the leaders whose members a structure might tell apart."""
        close = hits.select(hits.value >= _CLOSE_TM_SCORE)
        if own := queries.members:
            close = stacked(Kind.SCORE, [close, own.select(own.value > _IDENTICAL / 2)])
        leaders = self.copies.leaders[close.target]
        return pair_ends(np.unique(close.query.astype(np.int64) << 32 | leaders))

    def with_structure_hits(self, queries: Queries, hits: Pairs) -> Queries:
        """Give queries their TM-scores, which may be with any member."""
        own = _in_order([queries.members, self._own(queries, hits, _OF_LIKENESS * hits.likeness)])
        return replace(queries, structure_hits=self.copies.on_leaders(hits), members=own)

    def as_leaders(self, digests: NDArray[np.int64]) -> NDArray[np.int64]:
        """Give a query that is identical to a member, and to no leader, its leader's digest."""
        copies, order = self.copies, self._by_digest
        place = np.searchsorted(copies.digests, digests, sorter=order)
        same = order[place.clip(max=len(order) - 1)]
        theirs = copies.digests[copies.leaders[same]]
        return np.where(copies.digests[same] == digests, theirs, digests)

    def matched(self, queries: Queries, masked: Sequences, digests: NDArray) -> Queries:
        """Align the members of the groups that are hit strongly. The best lends a hit its gain.

        A remote homolog cannot tell copies apart, so for it the leader stands.

        Args:
            masked, digests: Of the queries' sequences. The first is on the device.
        """
        [hits], copies, size = queries.pairs, self.copies, self.weighting.sequences
        assert hits.ranges is not None
        exact = self.as_leaders(digests)[hits.query] == copies.digests[hits.target]
        strong = exact | (hits.value * size <= STRONG)
        tried = np.flatnonzero(strong & (copies.sizes[hits.target] > 1))
        if not len(tried):
            return queries
        place, at = expand(copies.starts, hits.target[tried])
        known = copies.digests[copies.members[at]] != 0
        row, member = tried[place[known]], copies.members[at[known]]
        query, same = hits.query[row], copies.digests[member] == digests[hits.query[row]]
        ranges = hits.ranges.copy()
        ranges[row[same], :2] = self._whole(member[same], ranges[row[same], 2:])
        scores = self._scores(masked, hits.query, ranges[:, :2] + [-_REACH, _REACH], row, member)
        gains = GAPPED_LAMBDA * (scores - scores[np.searchsorted(row, row)])

        lifts, most = np.zeros(len(hits)), np.zeros(len(queries))
        np.maximum.at(lifts, row, gains)
        np.maximum.at(most, hits.query, lifts)
        lifts = np.where(exact, most[hits.query], lifts)  # So that it stays ahead.
        evalues = hits.value[row] * size * np.exp(-np.where(same, lifts[row], gains).clip(-690))
        spans = np.hstack([ranges[row, :2], ranges[row, :2] * same[:, None]])
        merits = _IDENTICAL * same + gains - np.log(hits.value[row].clip(LEAST_EVALUE))
        own = Pairs(Kind.SCORE, query, member, merits, spans, None, evalues.clip(LEAST_EVALUE))
        hits = replace(hits, value=hits.value * np.exp(-lifts), ranges=ranges)
        return replace(queries, pairs=(hits,), members=self._own(queries, own, merits))

    def _whole(self, members: NDArray, domains: NDArray) -> NDArray:
        """Return the members' ranges for their leaders' domains. The outer ones run to the ends."""
        ends = [
            [(1, len(self.sequences[protein])) for protein in proteins.tolist()]
            for proteins in (members, self.copies.leaders[members])
        ]
        ours, theirs = np.reshape(ends, (2, -1, 2))
        return np.where(domains == theirs, ours, self.copies.in_members(members[:, None], domains))

    @cached_property
    def _by_digest(self) -> NDArray[np.intp]:
        return np.lexsort((~self.copies.leading, self.copies.digests))

    def _scores(
        self, queries: Sequences, query: NDArray, near: NDArray, row: NDArray, member: NDArray
    ) -> NDArray:
        """Align, by BLOSUM62, the query and range of each row with a member. Twins share a job."""
        digests = self.copies.digests[member]
        _, first, kind = np.unique(digests, return_index=True, return_inverse=True)
        _, jobs, job = np.unique(row << 32 | kind, return_index=True, return_inverse=True)
        theirs = Tables.of(Sequences.of([self.sequences[m] for m in member[first].tolist()]))
        given = theirs, query[row[jobs]], kind[jobs], near[row[jobs]]
        return to_host(score_pairs(queries, *to_device(given, namespace(queries.codes))))[job]

    def _own(self, queries: Queries, table: Pairs, merits: NDArray) -> Pairs:
        """Return `Queries.members`, of the rows that are on groups of several structures."""
        copies, named = self.copies, np.full(len(queries), -1)
        for query, name in enumerate(queries.ids):
            place = bisect_left(self.ids, name)
            named[query] = place if self.ids[place : place + 1] == [name] else -1
        merits = merits + _OF_OWN_NAME * (named[table.query] == table.target)
        wanted = copies.listed[table.target] & (copies.structures[copies.leaders[table.target]] > 1)
        return replace(table, kind=Kind.SCORE, value=merits, pieces=None).select(wanted)


def _in_order(tables: Sequence[Pairs | None]) -> Pairs:
    rows = stacked(Kind.SCORE, [table for table in tables if table])
    return rows.select(np.argsort(rows.query, kind="stable"))
