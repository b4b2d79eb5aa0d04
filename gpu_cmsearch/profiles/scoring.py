"""The score of two profiles' columns, in the style of PROCAIN (Wang, Sadreyev and Grishin 2009).

With f for a column's shares of the amino acids and w for its log-odds, two columns score

    residues       r = f·w' + w·f', as in COMPASS
    conservation   r is multiplied by c c', which is above 1 where a column is more conserved
    motifs         plus a share of the lesser r of the columns before and after, if that is positive
    structure      plus the product of their leanings to helix or strand, and to coil

That is divided by its spread over all cells of the pair, and shifted. The paper gives no weights.
Ours were fitted by `python -m bench.column_weights`.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.columns import BITS, FEATURES, RESIDUES, ColumnPairs, Columns
from gpu_cmsearch.core.families import COIL, HELIX, STRAND, WIDTH, columns_of
from gpu_cmsearch.core.sequences import SHARES, UNKNOWN, Sequences
from gpu_cmsearch.profiles.making import UNITS, scores
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.profiles.secondary import Predictor, chances
from gpu_cmsearch.runtime.arrays import Array, expand, to_device
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.runtime.threads import one_blas_thread, split, thread_map
from gpu_cmsearch.similarity.masking import mask

POINTS = 8
"""The spread of a pair's cells, in points of score."""

_OF_SHARES, _OF_ODDS, _OF_STATES, _OF_MEANS = 100, 2, 20, 64  # Units, for whole numbers.
_USUAL_COIL, _COIL_WEIGHT = 0.42, 1.5
_SWAPPED = np.r_[UNKNOWN:RESIDUES, :UNKNOWN, RESIDUES, RESIDUES + 1, FEATURES - 1, FEATURES - 2]
_OF_MASKS = 30  # The last two features take its square off a masked column's cells.
_UPPER = np.triu_indices(FEATURES - 2)
_LEAST_SPREAD = 570  # Half the usual one. Masked or flat columns are not magnified past it.
# A composition that two profiles share is some evidence, so their mean cell keeps part of it. But
# above this many spreads, alignments would no longer be local.
_KEPT, _HIGHEST_MEAN = 0.7, -0.3
_BLOCK_ROWS, _BLOCK_PAIRS = 1 << 16, 256


@dataclass(frozen=True)
class Terms:
    """The score's weights. The last three are in spreads.

    Attributes:
        sharpness, observed: f is as the background times e to the power of `sharpness` times w.
            The share `observed` of it is an alignment's own, where there is one.
    """

    sharpness: float = 1.15
    observed: float = 0.55
    conservation: float = 0.1
    motifs: float = 0.625
    structure: float = 0.4
    shift: float = 0.1
    gap_open: float = 4.0
    gap_extend: float = 0.375


@dataclass(frozen=True, eq=False)
class Described:
    """Profiles on the host.

    Attributes:
        sequences: Masked.
        rows, states: At each residue, as `making.scores` and `secondary.chances` give them.
        columns: As `Family.columns`, or None.
    """

    sequences: Sequences
    rows: NDArray[np.int8]
    states: NDArray[np.uint8]
    columns: NDArray[np.uint8] | None = None

    @classmethod
    def of(
        cls, sequences: Sequence[str], model: Predictor, letters: NDArray | None = None
    ) -> "Described":
        """Make each profile from its own alignment alone. `letters` only tell the states."""
        plain, columns = Sequences.of(sequences), columns_of(sequences)
        filled = np.flatnonzero((plain.codes == UNKNOWN) & columns[:, :UNKNOWN].any(axis=1))
        plain.codes[filled] = columns[filled, :UNKNOWN].argmax(axis=1)
        known = Relatives.alone(mask(plain), columns)
        rows = scores(known, fitted(), apart=True)
        with one_blas_thread():
            return cls(known.sequences, rows, chances(rows, known, model, letters), known.columns)

    def __len__(self) -> int:
        return len(self.sequences)

    def select(self, profiles: NDArray) -> "Described":
        at = expand(self.sequences.starts, profiles)[1]
        columns = None if self.columns is None else self.columns[at]
        return Described(self.sequences.select(profiles), self.rows[at], self.states[at], columns)


@dataclass(frozen=True, eq=False)
class Side:
    """Profiles as queries or as subjects, on a device.

    Attributes:
        means, products: Over each one's columns, those of the features and of each two of them.
    """

    columns: Columns
    means: Array
    products: Array

    @classmethod
    def of(cls, profiles: Described, terms: Terms, backend: Backend, *, asking: bool) -> "Side":
        return Features(profiles, terms, backend, asking).side(np.arange(len(profiles)))


class Features:
    """Fills a `Side`, with each profile's part when it is first wanted."""

    def __init__(self, profiles: Described, terms: Terms, backend: Backend, asking: bool) -> None:
        self._profiles, self._terms, self._xp, self._asking = profiles, terms, backend.xp, asking
        xp, size, count = backend.xp, len(profiles.rows), len(profiles)
        features, places = xp.zeros((size, FEATURES), np.int8), xp.arange(size, dtype=np.int32)
        moments = (xp.zeros((count, width), np.int16) for width in (FEATURES, len(_UPPER[0])))
        columns = Columns(features, places, xp.asarray(profiles.sequences.starts))
        self._side, self._made = Side(columns, *moments), np.zeros(count, bool)
        self._lock = threading.Lock()

    def side(self, wanted: NDArray) -> Side:
        side, sequences = self._side, self._profiles.sequences
        with self._lock, one_blas_thread():
            wanted = wanted[~self._made[wanted]]
            parts = [wanted[part] for part in split(sequences.lengths[wanted] + 1, _BLOCK_ROWS)]
            for numbers, made in zip(parts, thread_map(self._make, parts), strict=True):
                places = expand(sequences.starts, numbers)[1], numbers
                at, own, *values = to_device((*places, *made), self._xp)
                side.columns.features[at], side.means[own], side.products[own] = values
            self._made[wanted] = True
        return side

    def _make(self, numbers: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        own, terms = self._profiles.select(numbers), self._terms
        starts, codes = own.sequences.starts, own.sequences.codes
        odds = np.arange(256).astype(np.int8)[:, None] / UNITS
        tables = SHARES * np.exp(terms.sharpness * odds), SHARES * np.exp(odds) * odds
        seen = np.zeros((0, WIDTH), np.uint8) if own.columns is None else own.columns
        weights = terms.observed, terms.conservation, _OF_STATES * terms.structure**0.5
        features: NDArray = np.zeros((len(codes), FEATURES), np.int8)
        _features(starts, own.rows, own.states, codes, seen, *tables, *weights, features)
        features = features if self._asking else np.ascontiguousarray(features[:, _SWAPPED])
        means, products = np.zeros((len(own), FEATURES)), np.zeros((len(own), len(_UPPER[0])))
        for number, (first, stop) in enumerate(pairwise(starts.tolist())):
            if len(shown := features[first:stop][codes[first:stop] != UNKNOWN].astype(np.float64)):
                means[number] = _OF_MEANS * shown.mean(axis=0)
                products[number] = (shown.T @ shown)[_UPPER] / len(shown)
        # Each product of two different features stands for two cells of a symmetric matrix.
        products = np.rint(products) * (1 + self._asking * (_UPPER[0] != _UPPER[1]))
        return features, np.rint(means).astype(np.int16), products.astype(np.int16)


def paired(
    ours: Side, theirs: Side, query: Array, subject: Array, terms: Terms, backend: Backend
) -> ColumnPairs:
    """Return whole profiles' pairs, each scaled for its composition."""
    xp, step = backend.xp, _BLOCK_PAIRS * backend.block_scale**4

    def moments(first: int) -> Array:
        one, other = query[first : first + step], subject[first : first + step]
        both = (ours.means, theirs.means), (ours.products, theirs.products)
        sums = [(a[one].astype(np.int32) * b[other]).sum(axis=1, dtype=np.int64) for a, b in both]
        return xp.stack(sums)

    sums = xp.concatenate(list(backend.map(moments, range(0, max(len(query), 1), step))), axis=1)
    mean = sums[0] / _OF_MEANS**2
    spread = xp.sqrt((sums[1] - mean * mean).clip(_LEAST_SPREAD**2))
    wanted = (_KEPT * mean / spread + terms.shift).clip(max=_HIGHEST_MEAN)
    shift = 0.5 + POINTS * (wanted - mean / spread)
    scale, shift = (xp.rint(x * 2**BITS).astype(np.int64) for x in (POINTS / spread, shift))
    costs = round(POINTS * terms.gap_open), round(POINTS * terms.gap_extend)
    sides = ours.columns, theirs.columns
    return ColumnPairs(*sides, query, subject, scale, shift, round(16 * terms.motifs), *costs)


@allocating_kernel
def _features(
    starts: NDArray,
    rows: NDArray,
    states: NDArray,
    codes: NDArray,
    seen: NDArray,
    shares: NDArray,
    information: NDArray,
    of_seen: float,
    of_conservation: float,
    of_states: float,
    out: NDArray,
) -> None:
    """Write f, w and the two leanings. The tables are by a score's byte and its amino acid."""
    for number in range(len(starts) - 1):
        first, length = starts[number], starts[number + 1] - starts[number]
        totals, nats = np.zeros(length), np.zeros(length)
        for place in range(length):
            for code in range(UNKNOWN):
                totals[place] += shares[np.uint8(rows[first + place, code]), code]
                nats[place] += information[np.uint8(rows[first + place, code]), code]
        shown = np.flatnonzero(codes[first : first + length] != UNKNOWN)
        usual = nats[shown].sum() / max(len(shown), 1)
        out[first : first + length, -2], out[first : first + length, -1] = -_OF_MASKS, _OF_MASKS
        for at in shown:
            out[first + at, -2] = 0
            row, state, own = rows[first + at], states[first + at], out[first + at]
            weight = 1 + of_conservation * np.tanh(3 * (nats[at] - usual))
            total = seen[first + at, :UNKNOWN].sum() if len(seen) else 0
            for code in range(UNKNOWN):
                share = shares[np.uint8(row[code]), code] / totals[at]
                if len(seen):
                    there = seen[first + at, code] / total if total else code == codes[first + at]
                    share += of_seen * (there - share)
                own[code] = min(np.rint(_OF_SHARES * weight * share), 127)
                own[UNKNOWN + code] = np.rint(_OF_ODDS * weight * row[code])
            own[RESIDUES] = np.rint(of_states * (float(state[HELIX]) - state[STRAND]) / 255)
            own[RESIDUES + 1] = np.rint(
                of_states * _COIL_WEIGHT * (state[COIL] / 255 - _USUAL_COIL)
            )
