"""A complete matrix of raw scores."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, positions
from gpu_cmsearch.core.ids import join_ids
from gpu_cmsearch.runtime.transpose import row_spans
from gpu_cmsearch.statistics.gumbel import working_type

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class ScoreMatrix:
    """The score of every query against every subject; larger is better.

    Attributes:
        values: (queries, subjects): an array or an HDF5 dataset. A protein's score against itself
            takes no part in any background or mean, and may be NaN.
        query_lengths, subject_lengths: In residues. Only the length term needs them.
    """

    values: Any
    queries: Sequence[str]
    subjects: Sequence[str]
    query_lengths: NDArray | None = None
    subject_lengths: NDArray | None = None

    def __post_init__(self) -> None:
        shape = (len(self.queries), len(self.subjects))
        if self.values.shape != shape or self.values.dtype.kind not in "fiu":
            raise InputError(
                f"{shape[0]:,} queries and {shape[1]:,} subjects need as many rows and columns of "
                f"numbers, not {self.values.dtype} of shape {self.values.shape}."
            )
        if not all(shape):
            raise InputError("There are no scores.")
        for ids, lengths in (
            (self.queries, self.query_lengths),
            (self.subjects, self.subject_lengths),
        ):
            name, count = Counter(ids).most_common(1)[0]
            if count > 1:
                raise InputError(f"The score matrix has the id {name} {count} times.")
            if lengths is not None and not (
                lengths.shape == (len(ids),)
                and lengths.dtype.kind in "fiu"
                and (np.isfinite(lengths) & (lengths > 0)).all()
            ):
                raise InputError(f"Lengths must be {len(ids):,} positive numbers, one for each id.")

    @classmethod
    def from_hits(cls, hits: Hits) -> "ScoreMatrix":
        """Take a table that has every pair, in both orders or else each in one order only.

        A repeated pair keeps its best score. A table cut at a threshold is refused.
        """
        if hits.kind.sign > 0:
            raise InputError(f"Calibration takes raw scores, and this table has {hits.kind}s.")
        hits = hits.best()
        query, target, value = hits.query, hits.target, hits.value
        other, proteins = query != target, len(hits.ids)
        if proteins > 2 and other.sum() == proteins * (proteins - 1) // 2:
            low, high = np.minimum(query, target)[other], np.maximum(query, target)[other]
            if np.diff(np.sort(low.astype(np.int64) * proteins + high)).all():
                query, target, value = np.r_[query, target], np.r_[target, query], np.tile(value, 2)
        is_query, is_subject = np.zeros((2, proteins), bool)
        is_query[hits.searched] = is_query[query] = is_subject[target] = True
        pairs = int(is_query.sum()) * int(is_subject.sum()) - int((is_query & is_subject).sum())
        if missing := pairs - np.count_nonzero(query != target):
            raise InputError(
                f"The table lacks {missing:,} of its {pairs:,} pairs. A list cut at a "
                "threshold is not a sample of the background: have the comparer report every pair."
            )
        values = np.full((is_query.sum(), is_subject.sum()), np.nan)
        values[np.cumsum(is_query)[query] - 1, np.cumsum(is_subject)[target] - 1] = value
        queries, subjects = (list(compress(hits.ids, m)) for m in (is_query, is_subject))
        return cls(values, queries, subjects)

    def with_lengths(self, lengths: Mapping[str, float]) -> "ScoreMatrix":
        """Take the lengths from a mapping. It must have every query; the subjects may be absent."""

        def look_up(ids: Sequence[str]) -> NDArray:
            return np.array([lengths.get(name, np.nan) for name in join_ids(ids, list(lengths))])

        queries, subjects = look_up(self.queries), look_up(self.subjects)
        if np.isnan(queries).any():
            raise InputError(
                f"No length is given for {self.queries[int(np.isnan(queries).argmax())]}."
            )
        known = self.subject_lengths if np.isnan(subjects).any() else subjects
        return replace(self, query_lengths=queries, subject_lengths=known)

    def columns_of(self, subjects: Sequence[str], what: str) -> NDArray[np.int32]:
        """Return the column of each of `subjects`, all of which this matrix of `what` must have."""
        columns = positions(join_ids(self.subjects, subjects), subjects)
        if missing := np.count_nonzero(columns < 0):
            raise InputError(
                f"The {what} have no scores against {missing:,} of the {len(subjects):,} subjects, "
                f"such as {subjects[int(columns.argmin())]}. Subjects are the columns."
            )
        return columns

    @cached_property
    def own_column(self) -> NDArray[np.int32]:
        """Each query's column, or -1 if it is not a subject."""
        return positions(self.subjects, self.queries)

    def blocks(self, wanted: NDArray | None = None) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Yield the rows that the mask `wanted` picks, a few at a time.

        Yields:
            The rows' indices, their scores as floats, and a mask that is False at self pairs.
        """
        share = 1.0 if wanted is None else max(float(wanted.mean()), 1 / 8)
        for span in row_spans(self.values, int(_BLOCK_BYTES / share)):
            picked = slice(None) if wanted is None else wanted[span]
            rows = np.arange(span.start, span.stop)[picked]
            if not len(rows):
                continue
            block = np.asarray(self.values[span][picked], working_type(self.values.dtype))
            other = self.own_column[rows, None] != np.arange(block.shape[1], dtype=np.int32)
            if (bad := other & ~np.isfinite(block)).any():
                row, column = np.argwhere(bad)[0]
                raise InputError(
                    f"The score of {self.queries[rows[row]]} against {self.subjects[column]} is "
                    f"{block[row, column]}: calibration needs every pair's score."
                )
            yield rows, block, other
