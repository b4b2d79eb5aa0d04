"""P-values of alignment scores, from the background of each subject mixed with the query's.

A background is a Gumbel fit to a sequence's scores against the ordinary decoys, each less that
decoy's own offset (Sadreyev, Wang and Grishin 2009). For a pair, with β = 1/λ,

    P = 1 - exp(-exp(-(score - μ) / β))
    μ = μ_query + μ_subject - μ_decoy + bias,   bias = Σ_kind lean_query lean_subject
    β = max(β_query, β_subject) (1 + max(bias - 2, 0) / μ_decoy)

The far tail of two mixed samples is that of the wider. A lean is how much a sequence gains on one
kind of biased decoy, scaled so that two of that kind get their whole gain taken off. A strong bias
stretches all of a pair's scores, and so β too. No background depends on a database, so neither does
a pair's P-value.

Backgrounds are the rows of a float64 array, on either device: μ, β, and the leans.
"""

import numpy as np

from gpu_cmsearch.align.sequence import SATURATED, scan
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.backends.base import Backend
from gpu_cmsearch.backends.gumbel import Status
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, namespace, to_device
from gpu_cmsearch.similarity.decoys import FOR_A_QUERY, FOR_A_SUBJECT, Decoys, decoys
from gpu_cmsearch.statistics.gumbel import MIN_SCORES, make_samples

METHOD = 1
"""Raised whenever masks, scores or decoys change, so that stored backgrounds are fitted again."""

# 1/λ of BLOSUM62 without gaps. A short or mostly masked sequence fits a narrower law, but not its
# far tail.
_LEAST_SCALE = 3.15
_LEAST_LOCATION = 5.0  # About what one residue gets.
# These two were set on reversed and shuffled yeast proteins against the yeast proteome.
_PLAIN_BIAS = 2.0  # Few pairs of ordinary domains have more.
_LENGTH_LEAN = 0.17  # Times μ above a decoy's. Two long sequences lose less at their edges.


class Backgrounds:
    """Fits and applies backgrounds on one device."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._decoys = backend, to_device(decoys(FOR_A_QUERY), backend.xp)
        self._tables = Tables.of(self._decoys.sequences)

    def of_queries(self, queries: Sequences) -> Array:
        return self._fit(scan(queries, self._tables), self._decoys)

    def of_subjects(self, tables: Tables) -> Array:
        all_decoys = to_device(decoys(FOR_A_SUBJECT), self._backend.xp)
        return self._fit(scan(all_decoys.sequences, tables).T, all_decoys)

    def law(self, queries: Array, subjects: Array) -> tuple[Array, Array]:
        """Return μ and β of pairs, given each one's two backgrounds."""
        xp, typical = self._backend.xp, self._decoys.location
        bias = sum(queries[:, kind] * subjects[:, kind] for kind in range(2, queries.shape[1]))
        stretch = 1 + xp.maximum(bias - _PLAIN_BIAS, 0) / typical
        location = queries[:, 0] + subjects[:, 0] - typical + bias
        return location, xp.maximum(queries[:, 1], subjects[:, 1]) * stretch

    def shares(self, backgrounds: Array, pvalue: float) -> Array:
        """Return a byte for each background. No score under a pair's sum reaches `pvalue`."""
        share = backgrounds[:, 0] + (reach(pvalue) * backgrounds[:, 1] - self._decoys.location) / 2
        return share.clip(0, SATURATED // 2).astype(np.uint8)

    def _fit(self, scores: Array, against: Decoys) -> Array:
        """Sums of scores are taken as integers, so that none depends on the other rows."""
        xp, rows, kinds = self._backend.xp, len(scores), len(against.own)
        biased, ordinary = scores[:, : -len(against.offsets)], scores[:, -len(against.offsets) :]
        no_threshold = np.full(rows, np.nan), np.zeros(rows)
        samples = make_samples(ordinary - against.offsets, None, None, *no_threshold, xp)
        fits = self._backend.gumbel().fit(samples, MIN_SCORES)
        fitted = fits[:, 2] == Status.OK.value

        out = xp.empty((rows, 3 + kinds))
        out[:, 0] = xp.where(fitted, fits[:, 0], against.location).clip(_LEAST_LOCATION)
        out[:, 1] = xp.where(fitted, 1 / fits[:, 1], 0).clip(_LEAST_SCALE)
        mean = (ordinary.sum(axis=1) - against.offsets.astype(np.float64).sum()) / ordinary.shape[1]
        size = biased.shape[1] // kinds
        gains = biased.reshape(rows, kinds, size).sum(axis=2) / size - mean[:, None]
        out[:, 2] = _LENGTH_LEAN * (out[:, 0] - against.location).clip(0)
        out[:, 3:] = (gains - against.usual).clip(0) / xp.sqrt(against.own)
        return out


def reach(pvalue: float) -> float:
    """Return how many times β above μ a score has this P-value."""
    return float(-np.log(-np.log1p(-pvalue)))


def pvalues(scores: Array, location: Array, scale: Array) -> Array:
    """Return the chance of each score or more. Below about 1e-308 it is 0."""
    xp = namespace(scores)
    return -xp.expm1(-xp.exp(((location - scores) / scale).clip(None, 50)))
