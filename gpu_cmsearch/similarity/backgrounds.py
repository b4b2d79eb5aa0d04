"""P-values of alignment scores, from the background of each subject mixed with the query's.

A background is a Gumbel fit to a sequence's scores against the ordinary decoys, each less that
decoy's own offset (Sadreyev, Wang and Grishin 2009). For a pair, with β = 1/λ,

    P = 1 - exp(-exp(-(score - μ) / β))
    μ = μ_query + μ_subject - μ_decoy + bias
    β = max(β_query, β_subject) (1 + max(bias - 2, 0) / μ_decoy)

The far tail of two mixed samples is that of the wider. The bias is what the two gain by leaning the
same way, Σ lean_query lean_subject: over the kinds of biased decoy and the length, or over the
amino acids if that gives more. A strong bias stretches all of a pair's scores, and so β too. No
background depends on a database, so neither does a pair's P-value.

Backgrounds are the rows of a float64 array, on either device.
"""

from typing import NamedTuple

import numpy as np

from gpu_cmsearch.align.sequence import SATURATED, scan
from gpu_cmsearch.align.tables import BLOSUM62, GAPPED_LAMBDA, Tables
from gpu_cmsearch.core.sequences import SHARES, UNKNOWN, Sequences
from gpu_cmsearch.runtime.arrays import Array, namespace, primitives, run_of_each, to_device
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.similarity.decoys import FOR_A_QUERY, FOR_A_SUBJECT, Decoys, decoys
from gpu_cmsearch.statistics.gumbel import MIN_SCORES, make_samples
from gpu_cmsearch.statistics.gumbel.method import Status

COLUMNS = 2 + 5 + 1 + UNKNOWN
"""Of a background: μ and β, and the leans by kind of decoy, by length and by amino acid."""

# 1/λ of BLOSUM62 without gaps. A short or mostly masked sequence fits a narrower law, but not its
# far tail.
_LEAST_SCALE = 3.15
_LEAST_LOCATION = 5.0  # About what one residue gets.
# These two were set on reversed and shuffled yeast proteins against the yeast proteome.
_PLAIN_BIAS = 2.0  # Few pairs of ordinary domains have more.
_LENGTH_LEAN = 0.17  # Times μ above a decoy's. Two long sequences lose less at their edges.

# Past this many β (P = 1e-7) every pair falls as BLOSUM62 does with gaps, by Karlin and Altschul.
# The noise in a fitted β would otherwise outweigh a point mutation in a close relative.
_FITTED_REACH, _FAR_SCALE = 16.0, 1 / GAPPED_LAMBDA

# An excess d of one amino acid on both sides lowers λ by the share d² (exp(λ s) - 1) / H, to first
# order, where s is its own score. As a bias, that is times μ_decoy, less the 1 that ordinary pairs
# reach. H is 0.4 nats without gaps and 0.14 with. Below this figure, set on shuffled proteins rich
# in one residue, cysteine-rich families begin to lose their hits.
_ENTROPY = 0.27
_LETTER_STRETCH = np.expm1(BLOSUM62.diagonal()[:UNKNOWN] / _LEAST_SCALE) / _ENTROPY
_PRIOR_RESIDUES = 30  # Of ordinary composition, which steady a short sequence's.


class Backgrounds:
    """Fits and applies backgrounds on one device."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._decoys = backend, to_device(decoys(FOR_A_QUERY), backend.xp)
        self._tables = Tables.of(self._decoys.sequences)

    def of_queries(self, queries: Sequences) -> Array:
        return self._fit(queries, scan(queries, self._tables), self._decoys)

    def of_subjects(self, subjects: Sequences) -> Array:
        against = to_device(decoys(FOR_A_SUBJECT), self._backend.xp)
        return self._fit(subjects, scan(against.sequences, Tables.of(subjects)).T, against)

    def laws(self, queries: Array, query: Array, subjects: Array, subject: Array) -> "Laws":
        """Return the law of each pair, given the rows of its two backgrounds."""
        xp, typical = self._backend.xp, self._decoys.location
        ours, theirs = queries.T.copy(), subjects.T
        by_kind, by_letter = (
            sum(ours[lean][query] * theirs[lean][subject] for lean in leans)
            for leans in (range(2, COLUMNS - UNKNOWN), range(COLUMNS - UNKNOWN, COLUMNS))
        )
        bias = xp.maximum(by_kind, by_letter - 1)
        stretch = 1 + (bias - _PLAIN_BIAS).clip(0) / typical
        location = ours[0][query] + theirs[0][subject] - typical + bias
        return Laws(location, xp.maximum(ours[1][query], theirs[1][subject]) * stretch)

    def shares(self, backgrounds: Array, pvalue: float) -> Array:
        """Return a byte for each background. No score under a pair's sum reaches `pvalue`."""
        assert _LEAST_LOCATION + (_reach(pvalue) * _LEAST_SCALE - self._decoys.location) / 2 >= 0
        share = backgrounds[:, 0] + (_reach(pvalue) * backgrounds[:, 1] - self._decoys.location) / 2
        return share.clip(0, SATURATED // 2).astype(np.uint8)

    def _fit(self, sequences: Sequences, scores: Array, against: Decoys) -> Array:
        """Sums are taken as integers, so that none depends on the other rows."""
        xp, rows, kinds = self._backend.xp, len(scores), len(against.own)
        biased, ordinary = scores[:, : -len(against.offsets)], scores[:, -len(against.offsets) :]
        no_threshold = np.full(rows, np.nan), np.zeros(rows)
        samples = make_samples(ordinary - against.offsets, None, None, *no_threshold, xp)
        fits = primitives("gpu_cmsearch.statistics.gumbel", xp).fit(samples, MIN_SCORES)
        fitted = fits[:, 2:] == Status.OK.value
        location = xp.where(fitted, fits[:, :1], against.location).clip(_LEAST_LOCATION)
        scale = xp.where(fitted, 1 / fits[:, 1:2], 0).clip(_LEAST_SCALE)

        # Two decoys of one kind get their whole gain taken off.
        mean = (ordinary.sum(axis=1) - against.offsets.astype(np.float64).sum()) / ordinary.shape[1]
        size = biased.shape[1] // kinds
        gains = biased.reshape(rows, kinds, size).sum(axis=2) / size - mean[:, None]
        by_kind = (gains - against.usual) / xp.sqrt(against.own)
        by_length = _LENGTH_LEAN * (location - against.location)

        cells = run_of_each(sequences.starts).astype(np.int64) * (UNKNOWN + 1) + sequences.codes
        counts = xp.zeros((rows, UNKNOWN + 1), np.int32)
        xp.add.at(counts.ravel(), cells, np.int32(1))  # CuPy's `bincount` compiles for seconds.
        known = counts[:, :UNKNOWN].sum(axis=1, keepdims=True)
        excess = (counts[:, :UNKNOWN] - known * xp.asarray(SHARES)) / (known + _PRIOR_RESIDUES)
        by_letter = excess * xp.asarray(np.sqrt(_LETTER_STRETCH * against.location))
        leans = xp.concatenate([by_kind, by_length, by_letter], axis=1).clip(0)
        return xp.concatenate([location, scale, leans], axis=1)


class Laws(NamedTuple):
    """μ and β of some pairs."""

    location: Array
    scale: Array

    def pvalues(self, scores: Array) -> Array:
        """Return the chance of each score or more. Below about 1e-308 it is 0."""
        xp, above = namespace(scores), scores - self.location
        fitted = xp.minimum(above, _FITTED_REACH * self.scale)
        reach = fitted / self.scale + (above - fitted) / _FAR_SCALE
        return -xp.expm1(-xp.exp(-reach.clip(-50)))

    def least_scores(self, pvalue: float) -> Array:
        """Return the whole scores that reach a P-value of 1e-7 or more."""
        return (self.location + _reach(pvalue) * self.scale).astype(np.int32) + 1


def _reach(pvalue: float) -> float:
    """Return how many times β above μ a score has this P-value."""
    return float(-np.log(-np.log1p(-pvalue)))
