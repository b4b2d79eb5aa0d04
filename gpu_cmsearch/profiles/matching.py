"""A database's profiles, and the direct hits of sequences on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import log_pvalues
from gpu_cmsearch.core.families import STATES, WIDTH
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.profiles.backgrounds import (
    Panel,
    evidence,
    fit_profiles,
    least_scores,
    stretch,
    usual_scores,
    z_of,
)
from gpu_cmsearch.profiles.making import UNITS, as_tables, realigned, scores
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.relatives import Material, Relatives
from gpu_cmsearch.profiles.scoring import Described, Features, Side, Terms
from gpu_cmsearch.profiles.secondary import Predictor, chances, predictor, refitted
from gpu_cmsearch.runtime.arrays import Array, expand, run_of_each, to_device
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.threads import one_blas_thread
from gpu_cmsearch.similarity.matching import (
    MAX_PVALUE,
    Gauged,
    Least,
    Located,
    Matcher,
    Scores,
    Subjects,
)

_MAX_PVALUE_WITH_EMBEDDINGS = 0.01  # A close embedding can confirm so weak a hit.
_ALIKE = 0.5  # The weight of a hit that is as likely right as wrong.

# A profile is made for remote homologs, and hardly tells a close one from a very close one. So a
# hit that reaches either of these is aligned by BLOSUM62 too, and gains a share of what that finds.
_PLAIN_PVALUE, _PLAIN_EVALUE = 1e-5, 0.1
_PLAIN_SHARE, _PLAIN_CHANCE = 0.25, 5.0
_PLAIN_DOUBT = 10  # What a shared bias may add to BLOSUM62's -ln P, which knows of none.
_BIAS_COST = 0.1  # And further, for each point that the query scores backwards beyond chance.
_CHANCE_Z = 4  # Few queries pass it backwards.


@dataclass(frozen=True, eq=False)
class Profiles(Subjects):
    """Subjects that are searched by their profiles, to which their `backgrounds` belong.

    Attributes:
        rows: The scores at each residue of `sequences`.
        weakest: The P-value of the weakest hit that is kept.
        rescored: That of the weakest that is aligned by BLOSUM62 too.
        states, last_layer: The secondary structure at each residue, and the database's own
            `Predictor.last`. Only alignments as queries need them.
    """

    rows: NDArray[np.int8]
    panel: Panel
    weakest: float
    rescored: float
    states: NDArray[np.uint8] | None = None
    last_layer: NDArray[np.float32] | None = None

    def log_odds(self, protein: int) -> NDArray[np.floating]:
        """Return one protein's scores in nats, with NaN for whatever is unknown or masked."""
        [subject] = np.flatnonzero(self.numbers == protein)
        span = slice(*self.sequences.starts[subject : subject + 2])
        odds = self.rows[span] / np.float32(UNITS)
        odds[:, UNKNOWN] = odds[self.sequences.codes[span] == UNKNOWN] = np.nan
        return odds

    def matcher(self, backend: Backend, parts: Excerpts | None = None) -> "ProfileMatcher":
        return ProfileMatcher(self, backend, parts)


def make_profiles(
    sources: Sources,
    material: Material,
    weighting: Weighting,
    backend: Backend,
    *,
    for_alignments: bool = False,
) -> Profiles:
    """Make a profile of each protein that has a sequence, from these proteins alone."""
    relatives = realigned(material.relatives(sources, weighting, backend.name), fitted())
    lengths = relatives.sequences.lengths
    numbers = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :].astype(Protein)
    unsorted, at = scores(relatives, fitted()), expand(relatives.sequences.starts, numbers)[1]
    rows, sequences = unsorted[at], relatives.sequences.select(numbers)
    digests = Sequences.of([sources.sequences[number] for number in numbers.tolist()]).digests()
    order = np.argsort(digests, kind="stable")
    alike = relatives.weights[numbers][:, numbers] > _ALIKE
    with one_blas_thread():
        backgrounds, panel = fit_profiles(rows, sequences, order, alike, backend)
    weakest = MAX_PVALUE if sources.embeddings is None else _MAX_PVALUE_WITH_EMBEDDINGS
    rescored = max(_PLAIN_PVALUE, _PLAIN_EVALUE / max(len(numbers), 10))
    made = Profiles(
        numbers, sequences, backgrounds, digests, rows, panel, max(weakest, rescored), rescored
    )
    if not for_alignments:
        return made
    with one_blas_thread():
        model = refitted(relatives, numbers[order])
        return replace(made, states=chances(unsorted, relatives, model)[at], last_layer=model.last)


class ProfileMatcher(Matcher):
    """Searches one set of profiles, which it keeps on the device."""

    subjects: Profiles

    def __init__(self, profiles: Profiles, backend: Backend, parts: Excerpts | None) -> None:
        super().__init__(replace(profiles, states=None), backend, parts)
        self._plain, self.weakest = self.tables, profiles.weakest
        self.backend, self._on_host = backend, profiles
        self.tables = as_tables(self.subjects.rows, self.subjects.sequences.starts)
        self.tables = to_device(parts, backend.xp).after(self.tables) if parts else self.tables

    @cached_property
    def predictor(self) -> Predictor:
        assert self._on_host.last_layer is not None
        return predictor()._replace(last=self._on_host.last_layer)

    @cached_property
    def features(self) -> Features:
        """Those of the profiles' columns."""
        return Features(self._described, Terms(), self.backend, asking=False)

    @cached_property
    def panel_side(self) -> Side:
        """The panel's columns. Its decoys have predicted states."""
        panel = self._on_host.panel
        hidden = (panel.rows == panel.rows[:, UNKNOWN:]).all(axis=1)
        sequences = Sequences(np.uint8(UNKNOWN) * hidden, panel.starts)
        given = np.zeros((len(hidden), WIDTH), np.uint8)
        own = self._described.select(panel.members).states
        given[: len(own), -STATES:] = own
        with one_blas_thread():
            states = chances(panel.rows, Relatives.alone(sequences, given), self.predictor)
        return Side.of(
            Described(sequences, panel.rows, states), Terms(), self.backend, asking=False
        )

    @property
    def _described(self) -> Described:
        assert self._on_host.states is not None
        return Described(self._on_host.sequences, self._on_host.rows, self._on_host.states)

    def fit(self, queries: Sequences) -> Gauged:
        with one_blas_thread():
            return Gauged(queries, self.subjects.panel.fit(queries))

    def screened(self, queries: Gauged, digests: Array, pvalue: float, *, exact: bool) -> Scores:
        with one_blas_thread():
            return super().screened(queries, digests, pvalue, exact=exact)

    def pvalues(self, queries: Gauged, query: Array, subject: Array, score: Array) -> Array:
        usual, spread = self.laws(queries, query, subject)
        return self._backend.xp.exp(-evidence((score - usual) / spread))

    def least_scores(self, queries: Gauged, query: Array, subject: Array, pvalue: float) -> Array:
        usual, spread = self.laws(queries, query, subject)
        return (usual + z_of(pvalue) * spread).clip(1).astype(np.int32)

    def confirmed(
        self, queries: Gauged, query: Array, subject: Array, score: Array, where: Located
    ) -> Array:
        """Promising pairs are aligned twice more.

        What the query scores backwards too, beyond chance, comes of a bias that the factors missed.
        """
        xp, forwards = self._backend.xp, queries.sequences
        values = self.pvalues(queries, query, subject, score)
        at = xp.flatnonzero(values <= self.subjects.rescored)
        query, score, table = query[at], score[at], where.table[at]
        usual, spread = self.laws(queries, query, subject[at])
        mirrors = (forwards.starts[1:] + forwards.starts[:-1] - 1)[run_of_each(forwards.starts)]
        places = mirrors - xp.arange(len(mirrors))
        turned = replace(forwards, codes=forwards.codes[places])
        backwards = score_pairs(turned, self.tables, query, table)
        level = (usual + _CHANCE_Z * spread).clip(1)
        found = evidence((score / (backwards / level).clip(1) ** 2 - usual) / spread)
        cells = forwards.lengths[query] * self._plain.lengths[subject[at]]
        near = where.near()[at]
        plain = -log_pvalues(
            score_pairs(where.whole, self._plain, where.query[at], table, near), cells
        )
        plain -= _BIAS_COST * (backwards - level).clip(0)
        found += _PLAIN_SHARE * (plain - _PLAIN_CHANCE).clip(0)
        values[at] = xp.exp(-xp.maximum(found, plain - _PLAIN_DOUBT))
        return values

    def laws(self, queries: Gauged, query: Array, subject: Array) -> tuple[Array, Array]:
        """Return the usual score and the spread of each pair."""
        usual, spread = usual_scores(queries.backgrounds[query], self.subjects.backgrounds[subject])
        lengths = queries.sequences.lengths[query], self._plain.lengths[subject]
        return usual, spread * stretch(*lengths)

    def _least(self, queries: Gauged, pvalue: float) -> Least:
        def least(rows: slice, columns: slice) -> Array:
            given = queries.backgrounds[rows], self.subjects.backgrounds[columns]
            return (least_scores(*given, pvalue) - 0.1).clip(1, 255)

        return least
