"""A stored calibration, and the E-values that it gives to raw scores.

For a query Q of length m and a subject A of length n, among N subjects,

    E = N k m n exp(-λS),

where S is the raw score less the scheme's means and (μ, λ) is the Gumbel fit of its background. A
fit alone gives only the product k m n = exp(λμ). With the length term, that product is taken to
hold at the background's mean m n, which frees k of the lengths; without it, it holds for any pair.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.calibration.background import Background, mean_where
from gpu_cmsearch.calibration.relations import Relations
from gpu_cmsearch.calibration.schemes import Settings
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.statistics.mixture import Tabulated, fit_mixtures

logger = logging.getLogger(__name__)


def lengths_or_ones(lengths: NDArray | None, count: int, settings: Settings, whose: str) -> NDArray:
    """Return the lengths that the length term takes; ones, which switch it off, without it."""
    if not settings.fitting.length_term:
        return np.ones(count)
    if lengths is None:
        raise InputError(f"The length term needs the length of all {whose}: give --lengths.")
    return lengths.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that is kept of a database's scores.

    Attributes:
        lengths: Each subject's length; 1 with no length term.
        means: <s>_A, each subject's mean score from its non-homologs; NaN if it has none.
        reference: The calibration set, one protein for each fold, as indices of subjects.
        reference_means: <s>_C, the mean score of each of them over the whole database.
        shift: What recentring adds to a query's mean over the calibration set.
        background: Each subject's, in the schemes that have them.
        shaped: If the scores were made here from alignments, how many of those had a structure.
    """

    settings: Settings
    subjects: list[str]
    lengths: NDArray[np.float64]
    means: NDArray[np.float64]
    reference: NDArray[np.int64]
    reference_means: NDArray[np.float64]
    shift: float
    background: Background | None
    shaped: int | None = None

    def unfitted(self) -> dict[str, str]:
        """Return the subjects that get no E-values, with the reason for each."""
        reasons = {}
        if self.background is not None:
            fit = self.background.fit
            reasons = {self.subjects[i]: fit.reason(int(i)) for i in np.flatnonzero(~fit.ok)}
        if self.background is None or self.settings.scheme.is_mixture:
            lacking = np.flatnonzero(np.isnan(self.means))
        else:
            lacking = np.flatnonzero(self.background.size == 0)
        return reasons | {self.subjects[i]: "no known non-homolog" for i in lacking}

    def warn_of_unfitted(self) -> None:
        """Log the subjects that get no E-values, if there are any."""
        if unfitted := self.unfitted():
            logger.warning(
                "%s of %s subjects get no E-values: %s.",
                f"{len(unfitted):,}",
                f"{len(self.subjects):,}",
                examples(f"{name} ({reason})" for name, reason in unfitted.items()),
            )

    def log_evalues(
        self,
        scores: ScoreMatrix,
        *,
        wanted: NDArray[np.bool_] | None = None,
        relations: Relations | None = None,
        backend: str = "auto",
    ) -> Iterator[tuple[NDArray, NDArray[np.float64]]]:
        """Yield indices of queries, a few at a time, and their ln E against `subjects`.

        A query's values do not depend on the other queries. They are NaN where a background has
        no fit.

        Args:
            wanted: The rows of `scores` to take; all by default.
            relations: The queries' relations to the subjects, for `query-all` and `both-all`.
        """
        scheme = self.settings.scheme
        columns = scores.columns_of(self.subjects, "queries")
        in_order = np.array_equal(columns, np.arange(len(scores.subjects)))
        lengths = lengths_or_ones(
            scores.query_lengths, len(scores.queries), self.settings, "queries"
        )
        related = None
        if scheme.needs_query_label:
            if relations is None:
                raise InputError(f"The scheme {scheme} needs the queries' labels or relations.")
            related = relations.between(scores.queries, self.subjects)
        for rows, block, other in scores.blocks(wanted):
            if not in_order:
                block, other = block[:, columns], other[:, columns]
            if related is None:
                partners, means, shift = self.reference, self.reference_means, self.shift
                used = other[:, partners]
            else:
                partners, means, shift = np.arange(len(columns)), self.means, 0.0
                used = (related(rows) == Relation.DISSIMILAR) & ~np.isnan(means)
            sample, ours = block[:, partners], None
            if scheme.query_partners:
                ours = Background.from_scores(
                    sample - means, used, self.lengths[partners], self.settings, backend
                )
            query_means = mean_where(sample, used, axis=1) + shift
            yield rows, self._log_evalues(block, query_means[:, None], lengths[rows, None], ours)

    def _log_evalues(
        self, scores: NDArray, query_means: NDArray, lengths: NDArray, ours: Background | None
    ) -> NDArray[np.float64]:
        """`ours` is the queries' background; `query_means` and `lengths` are columns."""
        theirs = self.background
        if ours is not None and theirs is not None:
            assert isinstance(ours.sample, Tabulated)
            assert isinstance(theirs.sample, Tabulated)
            mu, lam = fit_mixtures(ours.sample, theirs.sample, self.settings.weight)
            mu += query_means / 2
            mu += self.means / 2
        elif ours is not None:
            mu, lam = ours.fit.mu[:, None] + self.means, ours.fit.lam[:, None]
        else:
            assert theirs is not None
            mu, lam = theirs.fit.mu + query_means, theirs.fit.lam
        log_evalues = lam * (mu - scores) + math.log(len(self.subjects))
        if self.settings.fitting.length_term:
            log_evalues += np.log(lengths * self.lengths / self._mean_area(lengths, ours))
        return log_evalues

    def _mean_area(self, lengths: NDArray, ours: Background | None) -> NDArray[np.float64]:
        """Return the mean m n over the pairs that form each (query, subject)'s background."""
        total: NDArray = np.zeros(())
        size: NDArray = np.zeros(())
        if ours is not None:
            size = self.settings.weight * ours.size[:, None]
            total = size * lengths * ours.partner_length[:, None]
        if (theirs := self.background) is not None:
            total = total + theirs.size * self.lengths * theirs.partner_length
            size = size + theirs.size
        return total / size

    def significant(
        self,
        scores: ScoreMatrix,
        max_evalue: float = 10.0,
        *,
        relations: Relations | None = None,
        backend: str = "auto",
        progress: Progress = silent,
    ) -> Iterator[tuple[str, list[str], NDArray[np.float64]]]:
        """Yield each query, its subjects with E <= `max_evalue`, best first, and their ln E."""
        if not max_evalue > 0:
            raise InputError(f"The largest E-value must be positive, not {max_evalue}.")
        if extra := max(len(scores.subjects) - len(self.subjects), 0):
            logger.warning("Ignoring %s subjects that the calibration does not have.", f"{extra:,}")
        self.warn_of_unfitted()
        fitted = len(self.subjects) - len(self.unfitted())
        incomplete = []
        for rows, block in self.log_evalues(scores, relations=relations, backend=backend):
            for row, values in zip(rows, block, strict=True):
                if np.count_nonzero(~np.isnan(values)) + (scores.own_column[row] >= 0) < fitted:
                    incomplete.append(scores.queries[row])
                kept = np.flatnonzero(values <= math.log(max_evalue))
                kept = kept[np.argsort(values[kept], kind="stable")]
                yield scores.queries[row], [self.subjects[i] for i in kept], values[kept]
            progress("Computing E-values", int(rows[-1]) + 1, len(scores.queries))
        if incomplete:
            logger.warning(
                "%s queries lack E-values because their backgrounds could not be fitted: %s.",
                f"{len(incomplete):,}",
                examples(incomplete),
            )

    def hits(
        self,
        scores: ScoreMatrix,
        max_evalue: float = 10.0,
        *,
        relations: Relations | None = None,
        backend: str = "auto",
    ) -> Hits:
        """Return the pairs with E <= `max_evalue`, ready for the sequence network."""
        found = list(self.significant(scores, max_evalue, relations=relations, backend=backend))
        names = [*scores.queries, *(name for _, subjects, _ in found for name in subjects)]
        searched = np.arange(len(found))
        return Hits.from_codes(
            Kind.EVALUE,
            names,
            np.repeat(searched, [len(subjects) for _, subjects, _ in found]),
            np.arange(len(found), len(names)),
            np.exp(np.concatenate([values for _, _, values in found])),
            searched=searched,
        )
