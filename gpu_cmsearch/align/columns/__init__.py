"""Local alignment of columns with columns, whose scores are a matrix product.

A column is `FEATURES` whole numbers. With a and b those of the query and of the subject,

    r[i, j] = a[i, :RESIDUES] · b[j, :RESIDUES]
    t[i, j] = a[i] · b[j] + (motif · m >> 4)
    score[i, j] = t[i, j] · scale + shift >> `BITS`, within ±`LARGEST`

where m is the smaller of r[i-1, j-1] and r[i+1, j+1], or 0 if that is negative or off the matrix.
Each pair has its own scale and shift. Its scores are written out as a table, which the sequence
aligner then takes. All of it is in integers, so back ends and batches agree exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, namespace, offsets, primitives, run_of_each, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.threads import split

RESIDUES, FEATURES, BITS = 40, 44, 16  # As in kernels/columns.cu.

_SHEET_CELLS = 1 << 22
_BANDS = 4  # A sheet's queries are within a factor of e^(1/4) in length, for it is as tall as any.


@dataclass(frozen=True, eq=False)
class Columns:
    """Profile i has the columns `features[places[starts[i] : starts[i + 1]]]`, which are int8."""

    features: Array
    places: Array
    starts: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]


@dataclass(frozen=True, eq=False)
class ColumnPairs:
    """Pairs of profiles, and all that their scores take. The arrays are on one device."""

    queries: Columns
    subjects: Columns
    query: Array
    subject: Array
    scale: Array
    shift: Array
    motif: int
    gap_open: int
    gap_extend: int

    def sheets(self, backend: Backend) -> Iterator[Array]:
        """Yield the pairs whose scores may be written out together."""
        heights, widths = self.queries.lengths[self.query], self.subjects.lengths[self.subject]
        heights, widths, subject = to_host((heights, widths, self.subject))
        bands = (_BANDS * np.log(heights.clip(1))).astype(np.int8)
        order = np.lexsort((subject, bands))  # A subject's pairs share its features' layout.
        for band in np.split(order, np.flatnonzero(np.diff(bands[order])) + 1):
            cells = (widths[band] + 1.0) * heights[band].max(initial=1)
            for run in split(cells, _SHEET_CELLS * backend.block_scale**3):
                yield backend.xp.asarray(band[run])

    def written(self, pairs: Array) -> tuple[Sequences, Tables, Array, Array]:
        """Return the aligner's queries and tables, and which of each the pairs are."""
        xp, query, subject = namespace(pairs), self.query[pairs], self.subject[pairs]
        heights, widths = self.queries.lengths[query], self.subjects.lengths[subject]
        starts, tallest = offsets(widths), max(int(heights.max()), 1)
        firsts = self.queries.starts[query], self.subjects.starts[subject]
        pair = self.scale[pairs], self.shift[pairs]
        jobs = xp.stack([firsts[0], heights, firsts[1], widths, starts[:-1], *pair], axis=1)
        shape, own = (int(starts[-1]), tallest), xp.arange(len(pairs))
        rows = primitives(__name__, pairs).write(
            self.queries, self.subjects, jobs, self.motif, shape
        )
        tables = Tables(
            rows, xp.arange(shape[0], dtype=np.int32), starts, self.gap_open, self.gap_extend
        )
        ours = offsets(heights)
        codes = xp.arange(int(ours[-1])) - ours[run_of_each(ours)]
        return Sequences(codes.astype(np.int32), ours), tables, own, own

    def scores(self, backend: Backend) -> Array:
        """Return the score of each pair's best alignment."""
        found, sheets = backend.xp.zeros(len(self.query), np.int32), list(self.sheets(backend))
        done = backend.map(lambda pairs: score_pairs(*self.written(pairs)), sheets)
        for pairs, scores in zip(sheets, done, strict=True):
            found[pairs] = scores
        return found
