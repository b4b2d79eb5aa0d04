"""Aligns listed hits with their targets, for the formats that show it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.align.tables import BLOSUM62, Tables
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.profiles.making import as_tables
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime.arrays import expand, expand_ranges, offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.jit import kernel
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.search.ranked import Ranked

GAP = ord("-")
_MOST_RESIDUES = 1 << 22  # Of queries and targets, aligned at a time.
_IN_THIRDS = np.rint(1.5 * BLOSUM62).astype(np.int8)


@dataclass(frozen=True, eq=False)
class HitAlignments:
    """One for each hit. It has no column if the target has no sequence, or nothing aligns.

    Attributes:
        ranges: (hits, 4) as in `Hits`.
        bits: The score.
        rows: (2, columns) the query's letters and the target's, in ASCII, with `GAP` for a gap.
            Those of hit i are `rows[:, starts[i] : starts[i + 1]]`.
        identical, paired, gaps: How many equal residues, pairs of residues and gaps each has.
    """

    ranges: NDArray[np.int32]
    bits: NDArray[np.float64]
    rows: NDArray[np.uint8]
    starts: NDArray[np.int64]
    identical: NDArray[np.int32]
    paired: NDArray[np.int32]
    gaps: NDArray[np.int32]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)


class HitAligner:
    """Aligns a direct hit's own range, or else its region, with the target's domain.

    Nothing is masked. Where a target has no profile, or that is masked, BLOSUM62 stands in. A
    copy has its leader's profile, where their residues are the same. A domain that is inserted on
    either side is left out, and shows as a gap.
    """

    def __init__(
        self,
        sequences: Sequence[str],
        profiles: Profiles | None,
        domains: Domains,
        copies: Copies,
        backend: Backend,
    ) -> None:
        self._sequences, self._profiles, self._copies = sequences, profiles, copies
        self._domains, self._xp = domains, backend.xp
        self._lengths = np.fromiter(map(len, sequences), np.int64)
        if profiles is not None:
            self._subjects = np.full(len(sequences), -1)
            self._subjects[profiles.numbers] = np.arange(len(profiles))

    def lacking(self, proteins: NDArray) -> int:
        """Count those that have no sequence."""
        return int((self._lengths[np.unique(proteins)] == 0).sum())

    def align(self, hits: Ranked) -> HitAlignments:
        queries, owner = Sequences.of(hits.sequences), hits.owners[hits.region]
        lengths = queries.lengths[owner, None]
        ranges = np.where(hits.ranges[:, :1] > 0, hits.ranges[:, :2], hits.bounds[hits.region])
        known = (ranges[:, :1] > 0) & (lengths > 0)
        ranges = np.where(known, np.minimum(ranges, lengths), [1, 0] + lengths * [0, 1])
        costs = np.diff(ranges)[:, 0] + 2 + self._lengths[hits.target]
        letters, parts = _letters(hits.sequences), []
        for rows in split(costs, _MOST_RESIDUES) or [slice(0, 0)]:
            ours = Excerpts.of(queries.starts[owner[rows]], ranges[rows])
            ours = ours.without(*_inserts(hits, rows)) if len(letters) else ours
            parts.append(self._aligned(ours, queries, letters, hits.node[rows], hits.target[rows]))
        found, bits, both, counts = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
        return HitAlignments(found.T, bits, both, offsets(counts[0]), *counts[1:])

    def _aligned(
        self,
        ours: Excerpts,
        queries: Sequences,
        letters: NDArray,
        nodes: NDArray,
        proteins: NDArray,
    ) -> tuple[NDArray, ...]:
        """Return the ranges, bits, rows and counts of some hits, along the last axis."""
        both, subject = np.unique(nodes.astype(np.int64) << 32 | proteins, return_inverse=True)
        nodes, proteins = both >> 32, both & 0xFFFFFFFF
        texts = [self._sequences[protein] for protein in proteins.tolist()]
        targets = Sequences.of(texts)

        def renumber(rows: NDArray, ranges: NDArray) -> NDArray:
            return self._copies.in_members(proteins[rows, None], ranges)

        theirs = self._domains.excerpts(nodes, targets.starts[:-1], targets.lengths, renumber)
        tables, per_bit = self._tables(proteins, targets)
        query = np.flatnonzero((np.diff(ours.starts) > 0) & (np.diff(theirs.starts)[subject] > 0))
        pairs = query, subject[query] + len(nodes), np.full(len(query), 2**30, np.int32)
        given = ours.sequences(queries), theirs.after(tables), *pairs
        found = to_host(align_pairs(*to_device(given, self._xp)))
        hit, count = query[found.pair], len(ours)
        ranges, bits = np.zeros((4, count), np.int32), np.zeros(count)
        ranges[:2, hit] = ours.residues(hit[:, None], found.ranges[:, :2]).T
        ranges[2:, hit] = theirs.residues(subject[hit, None], found.ranges[:, 2:]).T
        bits[hit] = found.score / per_bit
        rows = np.empty((2, (ranges[1::2] + 1 - ranges[::2]).sum()), np.uint8)
        counts = np.zeros((4, count), np.int32)
        first = ours.starts[hit] - 1, theirs.starts[subject[hit]] + found.ranges[:, 2] - 1
        sides = letters, ours.places, first[0], _letters(texts), theirs.places, first[1]
        used = _spell(*sides, found.partners, found.starts, hit, rows, counts)
        return ranges, bits, rows[:, :used], counts

    def _tables(self, proteins: NDArray, targets: Sequences) -> tuple[Tables, int]:
        """Return the targets' scores, and how many points make a bit."""
        if (profiles := self._profiles) is None:
            return Tables.of(targets), 2
        rows, subjects = _IN_THIRDS[targets.codes], self._subjects[self._copies.leaders[proteins]]
        known = np.flatnonzero(subjects >= 0)
        owner, at = expand(targets.starts, known)
        owner, starts = known[owner], profiles.sequences.starts
        places = self._copies.in_leaders(proteins[owner], at - targets.starts[owner] + 1)
        source = np.minimum(starts[subjects[owner]] + places, starts[subjects[owner] + 1]) - 1
        codes = profiles.sequences.codes[source]
        shown = (codes == targets.codes[at]) & (codes != UNKNOWN)
        rows[at[shown]] = profiles.rows[source[shown]]
        return as_tables(rows, targets.starts), 3


def _letters(texts: Sequence[str]) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray("".join(texts), "ascii"), np.uint8)


def _inserts(hits: Ranked, some: slice) -> tuple[NDArray, NDArray]:
    """Return each hit, counted within `some`, that skips an inserted region, and the range of that.

    A direct hit does so only if it has the room.
    """
    hosts, region = hits.hosts(), hits.region[some]
    inserted = np.flatnonzero(hosts != np.arange(len(hosts)))
    inserted = inserted[np.argsort(hosts[inserted], kind="stable")]
    row, at = expand_ranges(
        *(np.searchsorted(hosts[inserted], region, s) for s in ("left", "right"))
    )
    holes, (first, last, start, end) = hits.bounds[inserted[at]], hits.ranges[some][row].T
    around = (first < holes[:, 0]) & (holes[:, 1] < last)
    skips = (first == 0) | (around & (2 * (last - first - end + start) >= np.diff(holes)[:, 0]))
    return row[skips], holes[skips]


@kernel
def _spell(
    our_letters: NDArray,
    our_places: NDArray,
    our_firsts: NDArray,
    their_letters: NDArray,
    their_places: NDArray,
    their_firsts: NDArray,
    partners: NDArray,
    starts: NDArray,
    hits: NDArray,
    rows: NDArray,
    counts: NDArray,
) -> int:
    """Write out alignments of excerpts as those of the whole sequences, and count their columns."""
    column = 0
    for number, hit in enumerate(hits):
        first, i, j, identical, paired, gaps = column, -1, -1, 0, 0, 0
        for step in range(starts[number + 1] - starts[number]):
            partner = partners[starts[number] + step]
            if not partner:
                continue
            ours = our_places[our_firsts[number] + partner]
            theirs = their_places[their_firsts[number] + step]
            if paired:
                gaps += (ours > i + 1) + (theirs > j + 1)
                for skipped in range(i + 1, ours):
                    rows[0, column], rows[1, column] = our_letters[skipped], GAP
                    column += 1
                for skipped in range(j + 1, theirs):
                    rows[0, column], rows[1, column] = GAP, their_letters[skipped]
                    column += 1
            rows[0, column], rows[1, column] = our_letters[ours], their_letters[theirs]
            identical += our_letters[ours] == their_letters[theirs]
            i, j, paired, column = ours, theirs, paired + 1, column + 1
        counts[0, hit], counts[1, hit] = column - first, identical
        counts[2, hit], counts[3, hit] = paired, gaps
    return column
