"""Gives queries that are sequences their direct hits: a row for each alignment with a domain.

A query is scanned whole, or in windows. Where sure alignments show its domains, each of those and
each gap between them gets a background of its own, as it would alone. P-values are then multiplied
by the number of such stretches, so that they hold for the whole query.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.align.tables import log_pvalues
from gpu_cmsearch.core.families import has_relatives
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Node, Protein
from gpu_cmsearch.core.pairs import LEAST_EVALUE, Pairs, stacked
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.profiles.families import FamilyMatcher
from gpu_cmsearch.profiles.matching import ProfileMatcher, Profiles
from gpu_cmsearch.runtime.arrays import Array, expand, raise_to, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.grouping import group
from gpu_cmsearch.search.members import Members
from gpu_cmsearch.search.repeats import novel_shares
from gpu_cmsearch.search.stretches import Stretches, judged, windows
from gpu_cmsearch.search.trimming import trimmed
from gpu_cmsearch.similarity.masking import mask
from gpu_cmsearch.similarity.matching import (
    Gauged,
    Jobs,
    Located,
    Matcher,
    Subjects,
    block_residues,
)
from gpu_cmsearch.similarity.sequence import blocks_of

_MOST_QUERIES = 2048
_FURTHER_PVALUE = 1e-4  # Of a pair's alignments after its best.
_SHORTEST_PART = 30  # Residues. Less may be a stray end of the domain beside it.
_SURE_PVALUE = 1e-8  # Chance must not choose a stretch, or its shortness would flatter the hit.


def block_sizes(database_residues: int, scale: int = 1) -> tuple[int, float]:
    """Return the most queries, and the most residues, to compare at a time."""
    return scale * _MOST_QUERIES, scale * block_residues(database_residues)


@dataclass(frozen=True, eq=False)
class Parts:
    """The domains of the subjects that are cut. Their tables follow the subjects' own.

    Attributes:
        starts: Subject i has the parts `starts[i]:starts[i + 1]`, or none if it is not cut.
        nodes: The node of each table.
    """

    excerpts: Excerpts
    starts: NDArray[np.int64]
    nodes: NDArray[Node]

    @classmethod
    def of(cls, subjects: Subjects, domains: Domains) -> "Parts":
        cut, sequences = np.flatnonzero(domains.cut[subjects.numbers]), subjects.sequences
        row, nodes = domains.within(subjects.numbers[cut], sequences.lengths[cut])
        subject = cut[row]
        excerpts = domains.excerpts(nodes, sequences.starts[subject], sequences.lengths[subject])
        starts = np.searchsorted(subject, np.arange(len(subjects) + 1))
        return cls(excerpts, starts, np.append(subjects.numbers, nodes).astype(Node))


class _Found(NamedTuple):
    """Alignments of windows with `Matcher.tables`, with ranges as in the whole proteins."""

    window: NDArray
    subject: NDArray
    table: NDArray
    score: NDArray
    ranges: NDArray
    value: NDArray


@dataclass(frozen=True, eq=False)
class SequenceEntry:
    """Compares queries with one database, which goes to the device with the first of them."""

    subjects: Subjects
    domains: Domains
    backend: str
    members: Members | None = None

    def all_compared(
        self, queries: Queries, progress: Progress = silent, mapper: Mapper | None = None
    ) -> Queries:
        """Compare any number of queries, here or by a mapper."""
        lengths = np.fromiter(map(len, queries.sequences), np.int64)
        blocks = blocks_of(lengths + 1, block_residues(len(self.subjects.sequences.codes)), mapper)
        parts = (Queries(queries.ids[b], (), (), queries.sequences[b]) for b in blocks)
        hits, members = list[Pairs](), list[Pairs]()
        found = (mapper or map)(replace(self) if mapper else self, parts)
        for block, part in zip(blocks, found, strict=True):
            for tables, table in (hits, part.pairs[0]), (members, part.members):
                if table is not None:
                    tables.append(replace(table, query=table.query + Protein(block.start)))
            progress("Comparing sequences", block.stop, len(queries))
        own = stacked(Kind.SCORE, members) if members else None
        return replace(queries, pairs=(stacked(Kind.PVALUE, hits),), members=own)

    def __call__(self, queries: Queries) -> Queries:
        """Compare one block, of at most `block_sizes`. Its hits are sorted, and on the host."""
        sequences, members = Sequences.of(queries.sequences), self.members
        own = sequences.digests()
        digests = members.as_leaders(own) if members else own
        masked = mask(to_device(sequences, self._device.xp))
        deep = np.fromiter(map(has_relatives, queries.sequences), bool, len(queries))
        if not (deep.any() and isinstance(self._matcher, ProfileMatcher)):
            hits = self._hits(self._matcher, sequences, masked, digests)
        else:
            parts = []
            for rows in filter(len, map(np.flatnonzero, (~deep, deep))):
                matcher: Matcher = self._matcher
                if deep[rows[0]]:
                    matcher = FamilyMatcher(self._matcher, [queries.sequences[r] for r in rows])
                some = to_device(to_host(masked).select(rows), self._device.xp)
                part = self._hits(matcher, sequences.select(rows), some, digests[rows])
                parts.append(replace(part, query=rows[part.query].astype(Protein)))
            hits = stacked(Kind.PVALUE, parts)
        hits = hits.select(np.lexsort((hits.value, hits.target, hits.query)))
        queries = replace(queries, pairs=(hits,))
        return members.matched(queries, masked, own) if members else queries

    def _hits(
        self, matcher: Matcher, sequences: Sequences, masked: Sequences, digests: NDArray
    ) -> Pairs:
        """Match queries of one kind. Of the arguments, `masked` is on the device."""
        xp, scanned = self._device.xp, windows(sequences.lengths)
        gauged = matcher.fit_excerpts(masked, self._excerpts(sequences, scanned))
        found = self._aligned(matcher, gauged, xp.asarray(digests[scanned.query]), scanned)
        hits = self._judged(matcher, found, gauged, scanned, masked, sequences)
        same = to_host(matcher.identical(*to_device((sequences, digests), xp)))
        return stacked(Kind.PVALUE, [hits, self._identical(*same, hits, sequences.lengths)])

    @cached_property
    def _device(self) -> Backend:
        return get_backend(self.backend)

    @cached_property
    def _parts(self) -> Parts:
        return Parts.of(self.subjects, self.domains)

    @cached_property
    def _matcher(self) -> Matcher:
        return self.subjects.matcher(self._device, self._parts.excerpts)

    def _excerpts(self, on_host: Sequences, stretches: Stretches) -> Excerpts:
        given = on_host.starts[stretches.query], stretches.bounds
        return Excerpts.of(*to_device(given, self._device.xp))

    def _aligned(
        self, matcher: Matcher, queries: Gauged, digests: Array, scanned: Stretches
    ) -> _Found:
        """Align the pairs that pass the scan, and then, where the subject is cut, its domains.

        A domain must earn its own score, so that an alignment that runs on into it lends it none.
        The best one gets the whole alignment's.
        """
        xp, parts = self._device.xp, self._parts

        def align(window: Array, subject: Array, table: Array) -> tuple[NDArray, ...]:
            least = matcher.least_scores(queries, window, subject, _FURTHER_PVALUE)

            def traced(rows: Array, jobs: Jobs) -> tuple[NDArray, ...]:
                found = align_pairs(*jobs, least[rows])
                job, ends = rows[found.pair], (jobs[2][found.pair], jobs[3][found.pair])
                ranges = trimmed(found, *jobs[:2], *ends, least[job], matcher.unit)
                return to_host((job, window[job], subject[job], table[job], found.score, ranges))

            done = matcher.in_batches(traced, queries, window, subject, table)
            columns = list(map(np.concatenate, zip(*done, strict=True)))
            order = np.argsort(columns[0], kind="stable")
            return tuple(column[order] for column in columns)

        def kept(
            window: NDArray, subject: NDArray, table: NDArray, score: NDArray, ranges: NDArray
        ) -> _Found:
            value = to_host(matcher.pvalues(queries, *to_device((window, subject, score), xp)))
            rows = np.flatnonzero(value <= max(matcher.weakest, matcher.hopeful))
            return _Found(*(c[rows] for c in (window, subject, table, score, ranges, value)))

        window, subject = matcher.candidates(queries, digests)
        found = kept(*align(window, subject, subject)[1:])
        whole = np.diff(parts.starts)[found.subject] == 0
        if not whole.all():
            pairs = found.window.astype(np.int64) << 32 | found.subject
            best = np.flatnonzero(~whole & (np.diff(pairs, prepend=-1) != 0))
            pair, part = expand(parts.starts, found.subject[best])
            jobs = found.window[best][pair], found.subject[best][pair], part + len(self.subjects)
            job, *ends, score, ranges = align(*to_device(jobs, xp))
            ranges[:, 2:] = parts.excerpts.residues(part[job, None], ranges[:, 2:])
            order = np.lexsort((-score, pair[job]))
            lead = order[np.diff(pair[job][order], prepend=-1) != 0]
            whole_scores = np.maximum(score[lead], found.score[best][pair[job[lead]]])
            score *= ranges[:, 1] - ranges[:, 0] >= _SHORTEST_PART
            score[lead] = whole_scores
            both = zip(
                (column[whole] for column in found), kept(*(*ends, score, ranges)), strict=True
            )
            found = _Found(*map(np.concatenate, both))
        found.ranges[:, :2] += scanned.bounds[found.window, :1].astype(np.int32) - 1
        return found

    def _judged(
        self,
        matcher: Matcher,
        found: _Found,
        gauged: Gauged,
        scanned: Stretches,
        masked: Sequences,
        plain: Sequences,
    ) -> Pairs:
        """Return the alignments that are hits, each judged in its stretch or else its window."""
        xp, size = self._device.xp, len(self.subjects)
        query, nodes = scanned.query[found.window], self._parts.nodes[found.table]
        strength = -np.log((found.value * size).clip(LEAST_EVALUE))
        skipped = self.domains.skipped(nodes, found.ranges)
        regions = group(query, nodes, found.ranges, skipped, strength, -np.log(_SURE_PVALUE * size))
        stretches, stretch = judged(plain.lengths, query, found.ranges, regions)

        counts, spans = (np.bincount(s.query, minlength=len(plain)) for s in (stretches, scanned))
        anew = ((counts > 1) | (spans > 1))[stretches.query]
        anew &= np.bincount(stretch[stretch >= 0], minlength=len(anew)) > 0
        apart = anew[stretch] & (stretch >= 0)
        own = self._excerpts(plain, Stretches(*(column[anew] for column in stretches)))
        again = matcher.fit_excerpts(masked, own)
        value, ours = np.empty(len(query)), found.ranges[:, :2]
        novel = novel_shares(to_host(masked), query, ours)
        score = found.score * novel
        for some, rows, at in (
            (gauged, ~apart, found.window),
            (again, apart, np.cumsum(anew)[stretch] - 1),
        ):
            pairs = to_device((at[rows], found.subject[rows], score[rows]), xp)
            places = tuple(column[rows] for column in (query, ours, found.table, novel))
            where = Located(masked, *to_device(places, xp))
            value[rows] = to_host(matcher.confirmed(some, *pairs, where))
        whole = (value * np.where(apart, counts[query], spans[query])).clip(max=1)
        ends = query.astype(Protein), self.subjects.numbers[found.subject]
        return Pairs(Kind.PVALUE, *ends, whole, found.ranges).select(value <= matcher.weakest)

    def _identical(
        self, query: NDArray, subject: NDArray, score: NDArray, others: Pairs, lengths: NDArray
    ) -> Pairs:
        """Return the hits of queries on identical proteins, which must come before all `others`."""
        best = np.zeros(len(lengths))
        raise_to(best, others.query, -np.log(others.value.clip(LEAST_EVALUE)))
        value = np.exp(np.minimum(log_pvalues(score, lengths[query] ** 2), -1 - best[query]))
        proteins, theirs = self.subjects.numbers[subject], self.subjects.sequences.lengths[subject]
        row, nodes = self.domains.within(proteins, theirs)
        ranges = np.minimum(self.domains.ranges[nodes], theirs[row, None])
        ranges = np.tile(ranges, 2).astype(np.int32)
        return Pairs(Kind.PVALUE, query[row].astype(Protein), proteins[row], value[row], ranges)


def by_profiles(
    queries: Queries, profiles: Profiles, networks: Networks, backend: Backend
) -> Queries:
    """Give held-out proteins their hits on profiles, in place of their own."""
    entry = SequenceEntry(profiles, networks.domains, backend.name)
    return replace(entry.all_compared(queries), by_profile=True)
