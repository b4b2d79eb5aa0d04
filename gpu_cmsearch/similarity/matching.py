"""From sequences to their direct hits: mask, scan, keep what is significant, and trace that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.align.sequence import SATURATED, align_pairs, scan
from gpu_cmsearch.align.tables import BLOSUM62, Tables
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, namespace, offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.similarity.backgrounds import Backgrounds
from gpu_cmsearch.similarity.masking import mask

MAX_PVALUE = 1e-3
"""The weakest hit kept. Among 10,000 targets it is an E-value of 10."""

FURTHER_PVALUE = 1e-5
"""A weaker alignment does not widen a hit's range."""

MOST_RESIDUES = 500_000
"""Of the sequences that are masked, and given backgrounds, at a time."""

_FEWEST_RESIDUES = 20_000  # Fewer would not repay laying the subjects out.
_BLOCK_CELLS = 5e11  # Seconds on a CPU.
_PATH_RESIDUES = 1 << 21  # Of subjects, whose alignments are held at a time.
_REACH = 15  # Residues past a hit. Any further, and it might find the next repeat.
_SHEET_CELLS = 1 << 25  # Scores held at a time.

Scores = tuple[Array, Array, Array]
"""The query, subject and score of some pairs."""

Jobs = tuple[Sequences, Tables, Array, Array]
"""The first four arguments of `align_pairs`."""

Result = TypeVar("Result")

Least = Callable[[slice, slice], Array]
"""For some queries and subjects, the scores below which no pair is a hit."""


def block_residues(subject_residues: int) -> float:
    """Return how many residues of queries to match at a time against so many of subjects."""
    return min(max(_BLOCK_CELLS / max(subject_residues, 1), _FEWEST_RESIDUES), MOST_RESIDUES)


@dataclass(frozen=True, eq=False)
class Subjects:
    """Sequences that are ready to be searched: masked, sorted by length, and with backgrounds.

    Attributes:
        numbers: The protein that each one is.
        digests: Those of the sequences before masking.
    """

    numbers: NDArray[Protein]
    sequences: Sequences
    backgrounds: np.ndarray
    digests: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def part(self, span: slice) -> "Subjects":
        """Return a run of subjects that are on the host."""
        starts = self.sequences.starts[span.start : span.stop + 1]
        sequences = Sequences(self.sequences.codes[starts[0] : starts[-1]], starts - starts[0])
        rows = {name: getattr(self, name)[span] for name in ("numbers", "backgrounds", "digests")}
        return Subjects(sequences=sequences, **rows)

    def matcher(self, backend: Backend, parts: Excerpts | None = None) -> "Matcher":
        return Matcher(self, backend, parts)


@dataclass(frozen=True, eq=False)
class Gauged:
    """Masked queries, and their backgrounds."""

    sequences: Sequences
    backgrounds: Array


@dataclass(frozen=True, eq=False)
class Located:
    """Where alignments lie: in which of the `whole` queries, its range, and which of `tables`.

    Attributes:
        novel: The share of each that counts, since it repeats nothing.
    """

    whole: Sequences
    query: Array
    ranges: Array
    table: Array
    novel: Array

    def near(self) -> Array:
        """Return the ranges within which they may be aligned again."""
        return self.ranges + namespace(self.ranges).asarray(np.array([-_REACH, _REACH]))


class Matcher:
    """Searches one set of subjects, which it keeps on the device.

    Attributes:
        tables: The subjects' scores, and then those of any `parts` of them.
        weakest: The P-value of the weakest hit that is kept.
        hopeful: If above that, the weakest by `pvalues` that `confirmed` may yet make a hit.
        unit: About how many points are worth one of a sequence's score.
    """

    hopeful, unit = 0.0, 1

    def __init__(self, subjects: Subjects, backend: Backend, parts: Excerpts | None) -> None:
        self._backend, self.weakest = backend, MAX_PVALUE
        self.subjects, parts = to_device((subjects, parts), backend.xp)
        self.tables = Tables.of(self.subjects.sequences)
        self.tables = parts.after(self.tables) if parts else self.tables
        self._by_digest = backend.xp.argsort(self.subjects.digests)

    def match(self, sequences: Sequences) -> Pairs:
        """Return, on the device, the P-values of whole queries against whole proteins.

        A hit's range spans its best alignment and its other strong ones. Masks do not apply
        between identical sequences, so a protein finds itself whatever it is made of.

        Args:
            sequences: On the host.
        """
        xp = self._backend.xp
        plain, digests = to_device((sequences, sequences.digests()), xp)
        queries = self.fit(mask(plain))
        query, subject = self.candidates(queries, digests)
        further = self.least_scores(queries, query, subject, FURTHER_PVALUE)
        found = align_pairs(queries.sequences, self.tables, query, subject, further, paths=False)
        # With their signs changed, the first residues are maxima too.
        signs = xp.asarray(np.array([-1, 1, -1, 1], np.int32))
        spans, score = xp.full((len(query), 4), -(2**30), np.int32), xp.zeros(len(query), np.int32)
        xp.maximum.at(spans, found.pair, found.ranges * signs)
        xp.maximum.at(score, found.pair, found.score)

        same = self.identical(plain, digests)
        whole = xp.ones((len(same[0]), 4), np.int32)
        whole[:, 1::2] = plain.lengths[same[0]][:, None]
        both = zip((query, subject, score, spans * signs), (*same, whole), strict=True)
        query, subject, score, ranges = map(xp.concatenate, both)
        value, target = self.pvalues(queries, query, subject, score), self.subjects.numbers[subject]
        kept = xp.flatnonzero(value <= self.weakest)
        kept = kept[xp.argsort(query[kept] * 2**32 + target[kept])]
        return Pairs(Kind.PVALUE, query.astype(np.int32), target, value, ranges).select(kept)

    def fit(self, queries: Sequences) -> Gauged:
        return Gauged(queries, self._statistics.of_queries(queries))

    def fit_excerpts(self, masked: Sequences, excerpts: Excerpts) -> Gauged:
        return self.fit(excerpts.sequences(masked))

    def in_batches(
        self,
        work: Callable[[Array, Jobs], Result],
        queries: Gauged,
        query: Array,
        subject: Array,
        table: Array,
    ) -> list[Result]:
        """Return `work(rows, jobs)` for some of the pairs at a time, and at least once."""
        sizes, scale = to_host(self.tables.lengths[table]) + 1, self._backend.block_scale
        runs = split(sizes, _PATH_RESIDUES * scale**2) or [slice(0, 0)]
        rows = (self._backend.xp.arange(run.start, run.stop) for run in runs)
        return [work(at, (queries.sequences, self.tables, query[at], table[at])) for at in rows]

    def pvalues(self, queries: Gauged, query: Array, subject: Array, score: Array) -> Array:
        """Return the chance of each score, by the pair's backgrounds alone."""
        laws = self._statistics.laws(queries.backgrounds, query, self.subjects.backgrounds, subject)
        return self._backend.xp.where(score > 0, laws.pvalues(score), 1.0)

    def confirmed(
        self, queries: Gauged, query: Array, subject: Array, score: Array, where: Located
    ) -> Array:
        """Return the final P-values of alignments."""
        return self.pvalues(queries, query, subject, score)

    def least_scores(self, queries: Gauged, query: Array, subject: Array, pvalue: float) -> Array:
        """Return the whole score, of at least 1, that reaches a P-value of 1e-7 or more."""
        laws = self._statistics.laws(queries.backgrounds, query, self.subjects.backgrounds, subject)
        return laws.least_scores(pvalue)

    def candidates(self, queries: Gauged, digests: Array) -> tuple[Array, Array]:
        """Return the query and subject of the pairs that differ, and may reach `weakest`."""
        return self.screened(queries, digests, self.weakest, exact=False)[:2]

    def screened(self, queries: Gauged, digests: Array, pvalue: float, *, exact: bool) -> Scores:
        """Return the pairs that differ and may reach a P-value, with their scores by `scan`."""
        xp, least, parts = self._backend.xp, self._least(queries, pvalue), list[tuple]()
        step = -(-_SHEET_CELLS // max(len(queries.sequences), 1) // 64) * 64
        starts = self.tables.starts[: len(self.subjects) + 1]
        for first in range(0, max(len(self.subjects), 1), step):
            some = replace(self.tables, starts=starts[first : first + step + 1])
            sheet = scan(queries.sequences, some, exact=exact)
            height = max(8 * self._backend.block_cells // step, 1)
            look = partial(self._passing, sheet, least, first, height)
            parts += self._backend.map(look, range(0, max(len(sheet), 1), height))
        query, subject, bound = map(xp.concatenate, zip(*parts, strict=True))
        hopeful = self.pvalues(queries, query, subject, bound.astype(np.int32)) <= pvalue
        differ = digests[query] != self.subjects.digests[subject]
        kept = xp.flatnonzero((hopeful | (bound == SATURATED)) & differ)
        return query[kept], subject[kept], bound[kept]

    def identical(self, queries: Sequences, digests: Array) -> Scores:
        """Return the identical pairs, scored by BLOSUM62."""
        xp, known = self._backend.xp, self.subjects.digests[self._by_digest]
        query, at = expand_ranges(*(xp.searchsorted(known, digests, s) for s in ("left", "right")))
        totals = offsets(xp.asarray(BLOSUM62.diagonal().clip(0)).take(queries.codes))
        score = totals[queries.starts[query + 1]] - totals[queries.starts[query]]
        return query.astype(np.int64), self._by_digest[at], score.astype(np.int32)

    @cached_property
    def _statistics(self) -> Backgrounds:
        return Backgrounds(self._backend)

    def _least(self, queries: Gauged, pvalue: float) -> Least:
        ours, theirs = (
            self._statistics.shares(side.backgrounds, pvalue) for side in (queries, self.subjects)
        )
        return lambda rows, columns: ours[rows, None] + theirs[columns]

    def _passing(self, sheet: Array, least: Least, first: int, height: int, top: int) -> Scores:
        """Screen some rows of a sheet whose first column is the subject `first`."""
        part, width = sheet[top : top + height], sheet.shape[1]
        marks = least(slice(top, top + height), slice(first, first + width))
        at = self._backend.xp.flatnonzero(part >= marks)
        row = at // max(width, 1)
        return top + row, first + at - row * width, part.ravel()[at]
