"""From sequences to their direct hits: mask, scan, keep what is significant, and trace that."""

from dataclasses import dataclass, replace
from functools import partial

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

MOST_RESIDUES = 500_000
"""Of the sequences that are masked, and given backgrounds, at a time."""

_FEWEST_RESIDUES = 20_000  # Fewer would not repay laying the subjects out.
_BLOCK_CELLS = 5e11  # Seconds on a CPU.
_FURTHER_PVALUE = 1e-5  # A weaker alignment does not widen a hit's range.
_SHEET_CELLS = 1 << 25  # Scores held at a time.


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
        rows = self.backgrounds[span], self.digests[span]
        return Subjects(self.numbers[span], sequences, *rows)


class Matcher:
    """Searches one set of subjects, which it keeps on the device."""

    def __init__(self, subjects: Subjects, backend: Backend) -> None:
        self._backend, self._statistics = backend, Backgrounds(backend)
        self._subjects = to_device(subjects, backend.xp)
        self._tables = Tables.of(self._subjects.sequences)
        self._shares = self._statistics.shares(self._subjects.backgrounds, MAX_PVALUE)
        self._by_digest = backend.xp.argsort(self._subjects.digests)

    def match(self, sequences: Sequences, traced: Array | None = None) -> Pairs:
        """Return, on the device, the P-values up to `MAX_PVALUE` of queries against proteins.

        A hit's range spans its best alignment and its other strong ones. Masks do not apply
        between identical sequences, so a protein finds itself whatever it is made of.

        Args:
            sequences: On the host.
            traced: Marks the proteins whose hits need ranges. By default all do.
        """
        xp, subjects = self._backend.xp, self._subjects
        plain, digests = to_device((sequences, sequences.digests()), xp)
        queries = mask(plain)
        own = self._statistics.of_queries(queries)
        query, subject, score = self._screen(queries, self._statistics.shares(own, MAX_PVALUE))
        differ = xp.flatnonzero(digests[query] != subjects.digests[subject])
        others = query, subject, score = query[differ], subject[differ], score[differ]
        full = xp.flatnonzero(score == SATURATED)
        score[full] = score_pairs(queries, self._tables, query[full], subject[full])
        copies = self._copies(plain, digests)
        query, subject, score = map(xp.concatenate, zip(others, copies, strict=True))

        laws = self._statistics.laws(own, query, subjects.backgrounds, subject)
        value, target = laws.pvalues(score), subjects.numbers[subject]
        kept = xp.flatnonzero((value <= MAX_PVALUE) & (score > 0))
        kept = kept[xp.argsort(query[kept] * 2**32 + target[kept])]
        hits = Pairs(Kind.PVALUE, query[kept].astype(np.int32), target[kept], value[kept])
        wanted = xp.ones(len(hits), bool) if traced is None else traced[hits.target]
        if traced is not None and not wanted.any():
            return hits
        # A copy's range is all of it, and an untraced hit's is unknown.
        ranges, copied = xp.zeros((len(hits), 4), np.int32), kept >= len(differ)
        ranges[:, ::2] = copied[:, None]
        ranges[:, 1::2] = (copied * queries.lengths[hits.query])[:, None]
        rows = xp.flatnonzero(wanted & ~copied)
        further = laws.least_scores(_FURTHER_PVALUE)[kept[rows]]
        ranges[rows] = self._spans(queries, query[kept[rows]], subject[kept[rows]], further)
        return replace(hits, ranges=ranges)

    def _copies(self, queries: Sequences, digests: Array) -> tuple[Array, Array, Array]:
        """Return the query, subject and score of the identical pairs."""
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

    def _screen(self, queries: Sequences, shares: Array) -> tuple[Array, Array, Array]:
        """Return the query, subject and score of the pairs that may be significant."""
        xp, tables, parts = self._backend.xp, self._tables, list[tuple]()
        step = -(-_SHEET_CELLS // max(len(queries), 1) // 64) * 64
        for first in range(0, max(len(tables), 1), step):
            sheet = scan(queries, replace(tables, starts=tables.starts[first : first + step + 1]))
            height = max(8 * self._backend.block_cells // step, 1)
            look = partial(self._passing, sheet, shares, first, height)
            parts += self._backend.map(look, range(0, max(len(sheet), 1), height))
        query, subject, score = map(xp.concatenate, zip(*parts, strict=True))
        return query, subject, score.astype(np.int32)

    def _passing(
        self, sheet: Array, shares: Array, first: int, height: int, top: int
    ) -> tuple[Array, Array, Array]:
        """Screen some rows of a sheet whose first column is the subject `first`."""
        part, width = sheet[top : top + height], sheet.shape[1]
        least = shares[top : top + height, None] + self._shares[first : first + width]
        at = self._backend.xp.flatnonzero(part >= least)
        row = at // max(width, 1)
        return top + row, first + at - row * width, part.ravel()[at]
