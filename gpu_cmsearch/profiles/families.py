"""The direct hits of queries that came as alignments, on a database's profiles.

An alignment's consensus is scanned like any sequence. The profiles on which it does best are then
aligned column against column. Each of the two scores has its own z, and a hit has a mix of both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpu_cmsearch.align.columns import ColumnPairs, Columns
from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.core.choices import LISTED_EVALUE
from gpu_cmsearch.core.families import unpack
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.profiles.backgrounds import fit_columns, usual_column_scores, z_of
from gpu_cmsearch.profiles.matching import ProfileMatcher
from gpu_cmsearch.profiles.scoring import Described, Side, Terms, paired
from gpu_cmsearch.runtime.arrays import Array, to_device, to_host
from gpu_cmsearch.runtime.threads import one_blas_thread
from gpu_cmsearch.similarity.matching import Gauged, Jobs, Located, Result

# Of the profiles, so many are rescored by chance. Few hits are not among them.
_RESCORED_SHARE, _FEWEST_RESCORED = 0.02, 200
_OF_CONSENSUS, _MIXED_SPREAD = 0.25, 0.94  # Its share of the mix, and the spread of that.
_WEAKEST = 0.01  # In a small database, hits are kept up to this P-value, or to the E-value listed.
# A long subject is scaled as a whole, so any domain that is unlike the rest stands out by chance.
_LONG, _LONG_STRETCH = 300, 0.3
_LEEWAY = 0.5  # In z. A pair that is no further below the weakest hit is traced.


@dataclass(frozen=True, eq=False)
class GaugedColumns(Gauged):
    """Stretches of queries, whose `sequences` are their consensus.

    Attributes:
        query: The one that each is a stretch of.
        fits: The backgrounds of their column scores.
    """

    columns: Columns
    query: Array
    fits: Array


class FamilyMatcher(ProfileMatcher):
    """Searches with one block of queries. Its scores are those of columns."""

    unit, hopeful = 2, 0.05

    def __init__(self, base: ProfileMatcher, families: Sequence[str]) -> None:
        self._base, self._backend, self._terms = base, base.backend, Terms()
        self.subjects, self.tables = base.subjects, base.tables
        self.weakest = max(base.weakest, min(LISTED_EVALUE / len(base.subjects), _WEAKEST))
        described = Described.of(families, base.predictor)
        assert described.columns is not None
        shares, first = unpack(described.columns)[0], described.sequences
        codes = np.where(
            shares.any(axis=1) & (first.codes != UNKNOWN), shares.argmax(1), first.codes
        )
        self._consensus = to_device(replace(first, codes=codes.astype(np.uint8)), self._backend.xp)
        self._ours = Side.of(described, self._terms, self._backend, asking=True)

    def fit_excerpts(self, masked: Sequences, excerpts: Excerpts) -> GaugedColumns:
        xp, panel = self._backend.xp, self._base.panel_side
        plain = self._base.fit_excerpts(self._consensus, excerpts)
        columns = Columns(
            self._ours.columns.features, excerpts.places.astype(np.int32), excerpts.starts
        )
        query, size = xp.searchsorted(masked.starts, excerpts.origins), len(panel.columns)
        stretch = xp.arange(len(columns) * size) // size
        member = xp.arange(len(stretch)) - stretch * size
        pairs = paired(self._ours, panel, query[stretch], member, self._terms, self._backend)
        scores = replace(pairs, queries=columns, query=stretch).scores(self._backend)
        with one_blas_thread():
            fits = fit_columns(self._base.subjects.panel, scores.reshape(len(columns), size))
        return GaugedColumns(plain.sequences, plain.backgrounds, columns, query, fits)

    def candidates(self, queries: Gauged, digests: Array) -> tuple[Array, Array]:
        xp, share = self._backend.xp, _FEWEST_RESCORED / len(self.subjects)
        share = min(max(_RESCORED_SHARE, share, self.weakest), 1)
        query, subject, plain = self._base.screened(queries, digests, share, exact=True)
        self._theirs = self._base.features.side(np.unique(to_host(subject)))
        score = self._pairs(queries, query, subject, subject).scores(self._backend)
        z = self._mixed(queries, query, subject, score, plain.astype(np.int32))
        kept = xp.flatnonzero(z >= z_of(self.weakest) - _LEEWAY)
        return query[kept], subject[kept]

    def in_batches(
        self,
        work: Callable[[Array, Jobs], Result],
        queries: Gauged,
        query: Array,
        subject: Array,
        table: Array,
    ) -> list[Result]:
        if not len(query):
            return self._base.in_batches(work, queries, query, subject, table)
        pairs = self._pairs(queries, query, subject, table)
        sheets = pairs.sheets(self._backend)
        return list(self._backend.map(lambda rows: work(rows, pairs.written(rows)), sheets))

    def identical(self, queries: Sequences, digests: Array) -> tuple[Array, Array, Array]:
        return self._base.identical(queries, digests)

    def confirmed(
        self, queries: Gauged, query: Array, subject: Array, score: Array, where: Located
    ) -> Array:
        """The mix is judged as the score of a sequence with that z would be."""
        plain = score_pairs(self._consensus, self.tables, where.query, where.table, where.near())
        z = self._mixed(queries, query, subject, score, plain * where.novel)
        usual, spread = self._base.laws(queries, query, subject)
        return self._base.confirmed(queries, query, subject, usual + z * spread, where)

    def _pairs(self, queries: Gauged, query: Array, subject: Array, table: Array) -> ColumnPairs:
        """A stretch or a domain is scaled as its whole protein is."""
        assert isinstance(queries, GaugedColumns)
        sides = self._ours, self._theirs, queries.query[query], subject
        tables = Columns(self._theirs.columns.features, self.tables.positions, self.tables.starts)
        whole = paired(*sides, self._terms, self._backend)
        return replace(whole, queries=queries.columns, subjects=tables, query=query, subject=table)

    def laws(self, queries: Gauged, query: Array, subject: Array) -> tuple[Array, Array]:
        assert isinstance(queries, GaugedColumns)
        fits, theirs = queries.fits[query], self.subjects.backgrounds[subject]
        spread = self._base.laws(queries, query, subject)[1] / queries.backgrounds[query, 1]
        longer = self._backend.xp.log(self.tables.lengths[subject].clip(_LONG) / _LONG)
        return usual_column_scores(fits, theirs), fits[:, 1] * spread * (1 + _LONG_STRETCH * longer)

    def _mixed(
        self, queries: Gauged, query: Array, subject: Array, score: Array, plain: Array
    ) -> Array:
        """Return the z of a column score and the consensus's score together."""
        laws = self.laws(queries, query, subject), self._base.laws(queries, query, subject)
        ours, theirs = (
            (s - usual) / spread for s, (usual, spread) in zip((score, plain), laws, strict=True)
        )
        return (ours + _OF_CONSENSUS * (theirs - ours)) / _MIXED_SPREAD
