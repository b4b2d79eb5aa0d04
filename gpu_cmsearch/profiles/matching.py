"""A database's profiles, and the direct hits of sequences on them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import log_pvalues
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
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.arrays import Array, expand, raise_to, run_of_each
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.threads import one_blas_thread
from gpu_cmsearch.similarity.matching import (
    FURTHER_PVALUE,
    MAX_PVALUE,
    Judged,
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
    """

    rows: NDArray[np.int8]
    panel: Panel
    weakest: float
    rescored: float

    def part(self, span: slice) -> "Profiles":
        first, last = self.sequences.starts[[span.start, span.stop]]
        return replace(super().part(span), rows=self.rows[first:last])

    def log_odds(self, protein: int) -> NDArray[np.floating]:
        """Return one protein's scores in nats, with NaN for whatever is unknown or masked."""
        [subject] = np.flatnonzero(self.numbers == protein)
        span = slice(*self.sequences.starts[subject : subject + 2])
        odds = self.rows[span] / np.float32(UNITS)
        odds[:, UNKNOWN] = odds[self.sequences.codes[span] == UNKNOWN] = np.nan
        return odds

    def matcher(self, backend: Backend) -> "ProfileMatcher":
        return ProfileMatcher(self, backend)


def make_profiles(
    sources: Sources, material: Material, weighting: Weighting, backend: Backend
) -> Profiles:
    """Make a profile of each protein that has a sequence, from these proteins alone."""
    relatives = realigned(material.relatives(sources, weighting, backend.name), fitted())
    lengths = relatives.sequences.lengths
    numbers = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :].astype(Protein)
    rows = scores(relatives, fitted())[expand(relatives.sequences.starts, numbers)[1]]
    sequences = relatives.sequences.select(numbers)
    digests = Sequences.of([sources.sequences[number] for number in numbers.tolist()]).digests()
    order = np.argsort(digests, kind="stable")
    alike = relatives.weights[numbers][:, numbers] > _ALIKE
    with one_blas_thread():
        backgrounds, panel = fit_profiles(rows, sequences, order, alike, backend)
    weakest = MAX_PVALUE if sources.embeddings is None else _MAX_PVALUE_WITH_EMBEDDINGS
    rescored = max(_PLAIN_PVALUE, _PLAIN_EVALUE / max(len(numbers), 10))
    return Profiles(
        numbers, sequences, backgrounds, digests, rows, panel, max(weakest, rescored), rescored
    )


class ProfileMatcher(Matcher):
    """Searches one set of profiles, which it keeps on the device."""

    _subjects: Profiles

    def __init__(self, profiles: Profiles, backend: Backend) -> None:
        super().__init__(profiles, backend)
        self._plain, self._weakest = self._tables, profiles.weakest
        self._tables = as_tables(self._subjects.rows, self._subjects.sequences.starts)

    def _judge(self, queries: Sequences, digests: Array, copies: Scores) -> Judged:
        xp, theirs, lengths = self._backend.xp, self._subjects.backgrounds, self._plain.lengths

        def least(rows: slice, columns: slice) -> Array:
            return (least_scores(own[rows], theirs[columns], self._weakest) - 0.1).clip(1, 255)

        with one_blas_thread():
            own = self._subjects.panel.fit(queries)
            query, subject, score = self._screen(queries, digests, least)
        usual, spread = usual_scores(own[query], theirs[subject])
        spread *= stretch(queries.lengths[query], lengths[subject])
        found = evidence((score - usual) / spread)
        at = xp.flatnonzero(found >= -np.log(self._subjects.rescored))
        found[at] = self._confirmed(
            queries, query[at], subject[at], score[at], usual[at], spread[at]
        )
        further = (usual + z_of(FURTHER_PVALUE) * spread).clip(1).astype(np.int32)
        best = xp.zeros(len(queries))  # A query's copy must come before it.
        raise_to(best, query, found)
        same = xp.minimum(log_pvalues(copies[2], lengths[copies[1]] ** 2), -1 - best[copies[0]])
        parts = (query, copies[0]), (subject, copies[1]), (-found, same), (further, copies[2])
        query, subject, logs, further = map(xp.concatenate, parts)
        return query, subject, xp.exp(logs), further

    def _confirmed(
        self,
        queries: Sequences,
        query: Array,
        subject: Array,
        score: Array,
        usual: Array,
        spread: Array,
    ) -> Array:
        """Return -ln P of promising pairs, which are aligned twice more.

        What the query scores backwards too, beyond chance, comes of a bias that the factors missed.
        """
        xp, starts, owner = self._backend.xp, queries.starts, run_of_each(queries.starts)
        places = starts[owner] + starts[owner + 1] - 1 - xp.arange(len(owner))
        backwards = score_pairs(
            Sequences(queries.codes[places], starts), self._tables, query, subject
        )
        level = (usual + _CHANCE_Z * spread).clip(1)
        found = evidence((score / (backwards / level).clip(1) ** 2 - usual) / spread)
        cells = queries.lengths[query] * self._plain.lengths[subject]
        plain = -log_pvalues(score_pairs(queries, self._plain, query, subject), cells)
        plain -= _BIAS_COST * (backwards - level).clip(0)
        found += _PLAIN_SHARE * (plain - _PLAIN_CHANCE).clip(0)
        return xp.maximum(found, plain - _PLAIN_DOUBT)
