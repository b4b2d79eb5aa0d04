"""Several alignments of a query to a template, and the evidence that they give together.

Each aligner yields a table with the probability of every pair of residues. The weighted mean of the
tables is the `support` by which all the alignments are then judged.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import Alignment, decode, posterior
from gpu_cmsearch.modelling import Aligner
from gpu_cmsearch.modelling.templates import Library, encode, match, structure_profile

Table = NDArray[np.float32]
Embedder = Callable[[str], NDArray]
"""Gives a sequence's (length, features) embeddings, each of norm 1."""

_INTERMEDIATES = 3
_KEPT_EMBEDDINGS = 256

# Each aligner's weight in the support, against 1 for the profile and 1 for the embeddings.
_INTERMEDIATE_WEIGHT = 2.5  # For a sure hit with a TM-score of 1.
_BY_SEQUENCE_SHARE = 0.5  # What is left of that for an intermediate with no coordinates.
_HHR_WEIGHT = 5.0  # By judgement: a sure one counts about as much as all the others together.
# Relatives only blur the alignment of close sequences, so `direct` weighs 1 at the first identity,
# and then grows e-fold every `_IDENTITY_STEP` up to the second. From 50% it rules.
_EVEN_IDENTITY, _HIGHEST_IDENTITY, _IDENTITY_STEP = 0.38, 0.7, 0.05
EXTRA_PAIRS = 10
"""Counted as different in an identity, so that a short alignment cannot seem close by chance."""

# In nats: what a pair gains for each unit of its embeddings' Z-score, and what every pair loses.
_EMBEDDING_GAIN, _EMBEDDING_COST = 0.2, 0.15


class Given(NamedTuple):
    """An alignment of the user's, with its probability and each query residue's own, 0 to 1."""

    alignment: Alignment
    probability: float
    confidence: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Query:
    """A sequence, and what is known of it apart from any ranking of templates.

    Attributes:
        hits: 1 / E of its direct hits by template, the strongest first.
        given: The user's alignments by template.
    """

    sequence: str
    hits: Mapping[int, float] = field(default_factory=dict)
    given: Mapping[int, Sequence[Given]] = field(default_factory=dict)


class Candidate(NamedTuple):
    """An alignment, the aligner that made it, and the intermediate protein or -1."""

    alignment: Alignment
    aligner: Aligner
    via: int = -1


class Evidence(NamedTuple):
    """The candidates for one template, and what they are judged by.

    Attributes:
        support, scores: (query, template) pooled probabilities, and the profile's log-odds.
        weight: That of all the aligners, which grows with sure intermediates close to the template.
    """

    candidates: list[Candidate]
    support: Table
    scores: Table
    weight: float


class Aligners:
    """Aligns one query to its templates, which must have coordinates."""

    def __init__(
        self,
        query: Query,
        templates: Sequence[int],
        library: Library,
        embedder: Embedder | None = None,
    ) -> None:
        codes = encode(query.sequence)
        self.query, self.codes = query, codes
        self._library, self._embedder = library, embedder
        # The same few intermediates come up for one template after another.
        self._by_profile = lru_cache(2 * _INTERMEDIATES)(lambda p: library.profile(p).align(codes))
        self._vias = {template: self._intermediates(template) for template in templates}
        pairs = [(via, template) for template, vias in self._vias.items() for via in vias]
        library.profiles([*templates, *(via for via, _ in pairs)])
        pairs = [pair for pair in pairs if library.chain(pair[0])]
        shapes = [(library.shape(via), library.shape(template)) for via, template in pairs]
        self._matches = dict(zip(pairs, match(shapes), strict=True))

    def align(self, template: int) -> Evidence:
        """Run every aligner that applies."""
        scores = self._library.profile(template).scores[self.codes]
        candidates, support, total = [], np.zeros_like(scores), 0.0
        for candidate, table, weight in self._opinions(template, scores):
            candidates.append(candidate)
            support += np.float32(weight) * table
            total += weight
        support /= np.float32(total)
        candidates.append(Candidate(decode(support), Aligner.CONSENSUS))
        candidates = [found for found in candidates if found.alignment.max() >= 0]
        return Evidence(candidates, support, scores, total)

    def _opinions(self, template: int, scores: Table) -> Iterator[tuple[Candidate, Table, float]]:
        """Yield each aligner's alignment, table and weight."""
        library, shape = self._library, self._library.shape(template)
        for alignment, probability, confidence in self.query.given.get(template, ()):
            table, rows = np.zeros_like(scores), np.flatnonzero(alignment >= 0)
            table[rows, alignment[rows]] = confidence[rows]
            yield Candidate(alignment, Aligner.HHR), table, _HHR_WEIGHT * probability

        table = structure_profile(shape, (), library.tables).align(self.codes)
        alignment = decode(table)
        paired = alignment >= 0
        same = paired & (self.codes == shape.codes[alignment])
        identity = min(same.sum() / (paired.sum() + EXTRA_PAIRS), _HIGHEST_IDENTITY)
        weight = np.exp((identity - _EVEN_IDENTITY) / _IDENTITY_STEP)
        yield Candidate(alignment, Aligner.DIRECT), table, weight

        table = self._by_profile(template)
        yield Candidate(decode(table), Aligner.PROFILE), table, 1.0
        for via in self._vias[template]:
            table, likeness = self._through(via, template)
            weight = _INTERMEDIATE_WEIGHT * likeness / (1 + 1 / self.query.hits[via])
            yield Candidate(decode(table), Aligner.INTERMEDIATE, via), table, weight
        if self._embedder:
            ours, theirs = map(self._embedder, (self.query.sequence, library.sequence(template)))
            likenesses = _EMBEDDING_GAIN * _standardised(ours @ theirs.T) - _EMBEDDING_COST
            table = posterior(scores + likenesses, library.profile(template).gaps)
            yield Candidate(decode(table), Aligner.EMBEDDING), table, 1.0

    def _intermediates(self, template: int) -> list[int]:
        """Take the strongest direct hits, and first those that are neighbours of the template."""
        library = self._library
        longest = max(len(self.codes), len(library.sequence(template)))
        hits = [
            hit
            for hit in self.query.hits
            if library.protein(hit) != library.protein(template) and library.fits(longest, hit)
        ]
        neighbours = set(library.neighbours(template))
        near = [hit for hit in hits if hit in neighbours][: _INTERMEDIATES - 1]
        return list(dict.fromkeys(near + hits))[:_INTERMEDIATES]

    def _through(self, via: int, template: int) -> tuple[Table, float]:
        """Go on from an intermediate by structure, or by sequence if it has no coordinates.

        Returns the table, and how like the template the intermediate is, from 0 to 1.
        """
        library, first = self._library, self._by_profile(via)
        profile = library.profile(template)
        if not library.chain(via):
            second = profile.align(encode(library.sequence(via)))
            return first @ second, float(second.max(axis=0).mean()) * _BY_SEQUENCE_SHARE
        tmscore, theirs, ours, closeness = self._matches[via, template]
        table = np.zeros((len(first), len(profile.gaps)), np.float32)
        table[:, ours] = first[:, theirs] * closeness
        return table, tmscore


def embedder(model: str, backend: str) -> Embedder:
    """Return the residue embeddings of a language model, which is run by one thread at a time."""
    from gpu_cmsearch.similarity.language_model import load_model

    network, lock = load_model(model, backend), Lock()

    @lru_cache(_KEPT_EMBEDDINGS)
    def embed(sequence: str) -> NDArray:
        with lock:
            [layers] = network.residues([sequence])
        layers /= np.linalg.norm(layers, axis=2, keepdims=True) * layers.shape[1] ** 0.5
        return layers.reshape(len(sequence), -1)

    return embed


def _standardised(cosines: Table) -> Table:
    """Return the mean of each entry's Z-scores in its row and in its column."""
    rows, columns = (
        (cosines - cosines.mean(axis, keepdims=True)) / (cosines.std(axis, keepdims=True) + 1e-6)
        for axis in (0, 1)
    )
    return (rows + columns) / 2
