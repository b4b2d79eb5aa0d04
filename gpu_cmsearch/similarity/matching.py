"""From sequences to their direct hits: mask, scan, keep what is significant, and trace that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import SATURATED, align_pairs, scan, score_pairs
from gpu_cmsearch.align.tables import BLOSUM62, Tables
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand_ranges, offsets, to_device
from gpu_cmsearch.runtime.backends import Backend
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
_SHEET_CELLS = 1 << 25  # Scores held at a time.

Scores = tuple[Array, Array, Array]
"""The query, subject and score of some pairs."""

Judged = tuple[Array, Array, Array, Array]
"""Their query, subject and P-value, and the score that has `FURTHER_PVALUE`."""

_Least = Callable[[slice, slice], Array]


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

    def part(self, span: slice) -> Self:
        """Return a run of subjects that are on the host."""
        starts = self.sequences.starts[span.start : span.stop + 1]
        sequences = Sequences(self.sequences.codes[starts[0] : starts[-1]], starts - starts[0])
        rows = {name: getattr(self, name)[span] for name in ("numbers", "backgrounds", "digests")}
        return replace(self, sequences=sequences, **rows)

    def matcher(self, backend: Backend) -> "Matcher":
        return Matcher(self, backend)


class Matcher:
    """Searches one set of subjects, which it keeps on the device."""

    def __init__(self, subjects: Subjects, backend: Backend) -> None:
        self._backend, self._weakest = backend, MAX_PVALUE
        self._subjects = to_device(subjects, backend.xp)
        self._tables = Tables.of(self._subjects.sequences)
        self._by_digest = backend.xp.argsort(self._subjects.digests)

    def match(self, sequences: Sequences, traced: Array | None = None) -> Pairs:
        """Return, on the device, the P-values of queries against proteins.

        A hit's range spans its best alignment and its other strong ones. Masks do not apply
        between identical sequences, so a protein finds itself whatever it is made of.

        Args:
            sequences: On the host.
            traced: Marks the proteins whose hits need ranges. By default all do.
        """
        xp, subjects = self._backend.xp, self._subjects
        plain, digests = to_device((sequences, sequences.digests()), xp)
        queries, copies = mask(plain), self._copies(plain, digests)
        query, subject, value, further = self._judge(queries, digests, copies)
        kept, target = xp.flatnonzero(value <= self._weakest), subjects.numbers[subject]
        kept = kept[xp.argsort(query[kept] * 2**32 + target[kept])]
        hits = Pairs(Kind.PVALUE, query[kept].astype(np.int32), target[kept], value[kept])
        wanted = xp.ones(len(hits), bool) if traced is None else traced[hits.target]
        if traced is not None and not wanted.any():
            return hits
        # A copy's range is all of it, and an untraced hit's is unknown.
        ranges, copied = xp.zeros((len(hits), 4), np.int32), kept >= len(query) - len(copies[0])
        ranges[:, ::2] = copied[:, None]
        ranges[:, 1::2] = (copied * queries.lengths[hits.query])[:, None]
        rows = xp.flatnonzero(wanted & ~copied)
        at = kept[rows]
        ranges[rows] = self._spans(queries, query[at], subject[at], further[at])
        return replace(hits, ranges=ranges)

    @cached_property
    def _statistics(self) -> Backgrounds:
        return Backgrounds(self._backend)

    def _judge(self, queries: Sequences, digests: Array, copies: Scores) -> Judged:
        """Judge the pairs that may be significant, and after them the identical ones."""
        xp, statistics, theirs = self._backend.xp, self._statistics, self._subjects.backgrounds
        own = statistics.of_queries(queries)
        shares = statistics.shares(own, MAX_PVALUE)[:, None], statistics.shares(theirs, MAX_PVALUE)
        others = self._screen(queries, digests, lambda i, j: shares[0][i] + shares[1][j])
        query, subject, score = map(xp.concatenate, zip(others, copies, strict=True))
        laws = statistics.laws(own, query, theirs, subject)
        value = xp.where(score > 0, laws.pvalues(score), 1.0)
        return query, subject, value, laws.least_scores(FURTHER_PVALUE)

    def _copies(self, queries: Sequences, digests: Array) -> Scores:
        """Return the identical pairs, scored by BLOSUM62."""
        xp, known = self._backend.xp, self._subjects.digests[self._by_digest]
        query, at = expand_ranges(*(xp.searchsorted(known, digests, s) for s in ("left", "right")))
        totals = offsets(xp.asarray(BLOSUM62.diagonal().clip(0)).take(queries.codes))
        score = totals[queries.starts[query + 1]] - totals[queries.starts[query]]
        return query.astype(np.int64), self._by_digest[at], score.astype(np.int32)

    def _spans(self, queries: Sequences, query: Array, subject: Array, further: Array) -> Array:
        """Return the range that holds all of each pair's alignments."""
        xp = self._backend.xp
        found = align_pairs(queries, self._tables, query, subject, further, paths=False)
        # With their signs changed, the first residues are maxima too.
        signs = xp.asarray(np.array([-1, 1, -1, 1], np.int32))
        spans = xp.full((len(query), 4), -(2**30), np.int32)
        xp.maximum.at(spans, found.pair, found.ranges * signs)
        return spans * signs

    def _screen(self, queries: Sequences, digests: Array, least: _Least) -> Scores:
        """Return the pairs that differ, and reach the `least` scores of their rows and columns."""
        xp, tables, parts = self._backend.xp, self._tables, list[tuple]()
        step = -(-_SHEET_CELLS // max(len(queries), 1) // 64) * 64
        for first in range(0, max(len(tables), 1), step):
            sheet = scan(queries, replace(tables, starts=tables.starts[first : first + step + 1]))
            height = max(8 * self._backend.block_cells // step, 1)
            look = partial(self._passing, sheet, least, first, height)
            parts += self._backend.map(look, range(0, max(len(sheet), 1), height))
        query, subject, score = map(xp.concatenate, zip(*parts, strict=True))
        differ = xp.flatnonzero(digests[query] != self._subjects.digests[subject])
        query, subject, score = query[differ], subject[differ], score[differ].astype(np.int32)
        full = xp.flatnonzero(score == SATURATED)
        score[full] = score_pairs(queries, tables, query[full], subject[full])
        return query, subject, score

    def _passing(self, sheet: Array, least: _Least, first: int, height: int, top: int) -> Scores:
        """Screen some rows of a sheet whose first column is the subject `first`."""
        part, width = sheet[top : top + height], sheet.shape[1]
        marks = least(slice(top, top + height), slice(first, first + width))
        at = self._backend.xp.flatnonzero(part >= marks)
        row = at // max(width, 1)
        return top + row, first + at - row * width, part.ravel()[at]
