"""From a database's raw scores to its calibration."""

from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.calibration.background import MIN_SCORES, Background, mean_where, sum_where
from gpu_cmsearch.calibration.model import Calibration, lengths_or_ones
from gpu_cmsearch.calibration.relations import Relations, shuffled
from gpu_cmsearch.calibration.schemes import Partners, Scheme, Settings
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.transpose import column_blocks


def calibrate(
    scores: ScoreMatrix,
    relations: Relations,
    settings: Settings = Settings(),  # noqa: B008 (frozen)
    *,
    decoys: ScoreMatrix | None = None,
    held_out: Collection[str] = (),
    seed: int = 0,
    backend: str = "auto",
    progress: Progress = silent,
) -> Calibration:
    """Fit each subject's background from the scores of the database against itself.

    Args:
        decoys: Scores of shuffled proteins (rows) against the subjects, for the scheme `decoy`.
        held_out: Proteins that stay subjects, but enter no other's background or mean.
        seed: Chooses the calibration protein of each fold.
    """
    if (decoys is not None) != (settings.scheme == Scheme.DECOY):
        raise InputError("The scheme decoy, and no other, takes scores of shuffled proteins.")
    calibrator = Calibrator(scores, relations, held_out, seed, backend, progress)
    calibration = calibrator.calibration(settings, decoys)
    calibration.warn_of_unfitted()
    return calibration


class Calibrator:
    """A database's means and calibration set, which all schemes share, and their backgrounds.

    Scores need not be symmetric. A subject's background is its column, the scores that it gets
    from queries, and <s>_B is B's mean as a query.
    """

    def __init__(
        self,
        scores: ScoreMatrix,
        relations: Relations,
        held_out: Collection[str],
        seed: int,
        backend: str,
        progress: Progress,
    ) -> None:
        self._scores, self._relations = scores, relations
        seconds = costs.fitting(len(scores.queries) * len(scores.subjects))
        self._backend, self._progress = get_backend(backend, seconds).name, progress
        self._backgrounds: dict[tuple, Background] = {}
        held_out = set(held_out)
        self._rows = np.array([name not in held_out for name in scores.queries])
        self._columns = np.array([name not in held_out for name in scores.subjects])
        both = list(compress(scores.queries, self._rows & (scores.own_column >= 0)))
        both = [both[i] for i in shuffled(both, seed, "calibration set")]
        picked = sorted(both[i] for i in relations.representatives(both))
        self._reference = positions(scores.subjects, picked).astype(np.int64)
        self._reference_rows = positions(scores.queries, picked)
        self._find_means()
        if len(picked) <= MIN_SCORES:
            raise InputError(
                f"The calibration set needs more than {MIN_SCORES} folds and has {len(picked)}. It "
                "is drawn from the proteins of known relations that are both queries and subjects."
            )

    def _find_means(self) -> None:
        scores, reference = self._scores, self._reference
        related = self._relations.between(scores.queries, scores.subjects)
        self._row_means, by_reference = np.full((2, len(scores.queries)), np.nan)
        sums, counts = np.zeros((2, len(scores.subjects)))
        reference_sums, floored = np.zeros(len(reference)), 0
        for rows, block, other in scores.blocks(self._rows):
            dissimilar = related(rows) == Relation.DISSIMILAR
            sums += sum_where(block, dissimilar, axis=0)
            counts += dissimilar.sum(axis=0)
            self._row_means[rows] = mean_where(block, dissimilar & self._columns, axis=1)
            by_reference[rows] = mean_where(block[:, reference], dissimilar[:, reference], axis=1)
            reference_sums += sum_where(block[:, reference], other[:, reference], axis=0)
            floored += int((dissimilar & (block == np.fmin.reduce(block, axis=None))).sum())
            self._progress("Averaging scores", int(rows[-1]) + 1, len(scores.queries))
        if not counts.any():
            raise InputError(
                "No pair of the score matrix is known to be dissimilar. Check that the labels or "
                f"relations use the matrix's ids, such as {scores.subjects[0]}; for a table of "
                "similar pairs alone, give --unlisted dissimilar."
            )
        if floored > counts.sum() / 2:
            raise InputError(
                "Most non-homologs have the same, lowest, score, as in a hit list cut at a "
                "threshold and padded. Calibration needs the true score of every pair."
            )
        self._means = sums / np.where(counts > 0, counts, np.nan)
        self._reference_means = reference_sums / max(self._rows.sum() - 1, 1)
        gaps = self._row_means - by_reference
        self._shift = float(np.nan_to_num(mean_where(gaps, ~np.isnan(gaps), axis=0)))

    def calibration(self, settings: Settings, decoys: ScoreMatrix | None = None) -> Calibration:
        """Return a scheme's calibration. Schemes that share a background fit it once."""
        scores, scheme = self._scores, settings.scheme
        lengths = lengths_or_ones(
            scores.subject_lengths, len(scores.subjects), settings, "subjects"
        )
        key = (scheme.subject_partners, scheme.is_mixture, settings.fitting, decoys)
        if scheme.subject_partners and key not in self._backgrounds:
            parts = (
                self._from_database(settings)
                if decoys is None
                else self._from_decoys(settings, decoys, float(lengths.mean()))
            )
            self._backgrounds[key] = Background.concatenate(list(parts))
        calibration = Calibration(
            settings,
            list(scores.subjects),
            lengths,
            self._means,
            self._reference,
            self._reference_means,
            self._shift if settings.fitting.recentre else 0.0,
            self._backgrounds.get(key),
        )
        if len(unfitted := calibration.unfitted()) == len(scores.subjects):
            raise InputError(f"No subject's background can be fitted: {unfitted.popitem()[1]}.")
        return calibration

    def _from_database(self, settings: Settings) -> Iterator[Background]:
        scores = self._scores
        partners = np.flatnonzero(~np.isnan(self._row_means))
        if settings.scheme.subject_partners is Partners.CALIBRATION_SET:
            partners = np.intersect1d(partners, self._reference_rows)
        lengths = lengths_or_ones(scores.query_lengths, len(scores.queries), settings, "queries")
        related = self._relations.between(
            scores.subjects, [scores.queries[i] for i in partners.tolist()]
        )
        for columns, block in column_blocks(scores.values, partners):
            used = related(columns) == Relation.DISSIMILAR
            adjusted = block - self._row_means[partners]
            yield Background.from_scores(adjusted, used, lengths[partners], settings, self._backend)
            self._progress("Fitting backgrounds", int(columns[-1]) + 1, len(scores.subjects))

    def _from_decoys(
        self, settings: Settings, decoys: ScoreMatrix, mean_length: float
    ) -> Iterator[Background]:
        """Every decoy is a non-homolog of every subject, and as long as a subject on average."""
        subjects = self._scores.subjects
        order = decoys.columns_of(subjects, "decoys")
        # Named apart, since a decoy often keeps the id of the protein that it was made from.
        rows = np.arange(len(decoys.queries))
        decoys = ScoreMatrix(decoys.values, [f"decoy {q}" for q in decoys.queries], decoys.subjects)
        kept = order[self._columns]
        means = np.concatenate(
            [b[:, kept].mean(axis=1, dtype=float) for _, b, _ in decoys.blocks()]
        )
        lengths: NDArray = np.full(len(rows), mean_length)
        parts = [
            Background.from_scores(
                b - means, np.ones(b.shape, bool), lengths, settings, self._backend
            )
            for _, b in column_blocks(decoys.values, rows)
        ]
        yield Background.concatenate(parts).select(order)
