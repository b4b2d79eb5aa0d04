"""Chooses each protein's relatives from the hits, and says how far each is to be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.families import any_family, columns_of
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs, pair_ends, pair_keys
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks import crowds
from gpu_cmsearch.networks.build import heaviest
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.networks.graph import strongest, symmetric
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.profiles.aligning import PairAligner
from gpu_cmsearch.profiles.paths import Paths
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.runtime.sparse import entry_rows, kept
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.spelling import Spelt

MOST_RELATIVES = 100
_SPARE = 1.2  # So many times more are aligned at once, to stand in for those that are held out.
_LEAST_SEQUENCE_WEIGHT = 0.9  # A weaker sequence hit adds nobody: its E-value is above about 1e-3.


@dataclass(frozen=True, eq=False)
class Relatives:
    """Proteins, and the aligned pairs among them.

    Attributes:
        sequences, letters: As in `PairAligner`.
        first, second, paths, by_shape, support: Each pair's proteins, and as in `PairPaths`.
        trust: The chance that each pair is rightly joined, by its hits.
        chosen: (pairs, 2) whether the first counts the second as a relative, and the reverse.
        weights: (proteins, proteins) of all the hits that these were chosen from.
        columns: `Family.columns` at each residue, if any protein came with an alignment.
    """

    sequences: Sequences
    letters: NDArray[np.uint8]
    first: NDArray[Protein]
    second: NDArray[Protein]
    paths: Paths
    by_shape: NDArray[np.bool_]
    support: NDArray[np.float64]
    trust: NDArray[np.float64]
    chosen: NDArray[np.bool_]
    weights: csr_array
    columns: NDArray[np.uint8] | None = None

    @classmethod
    def alone(cls, sequences: Sequences, columns: NDArray | None = None) -> "Relatives":
        """Return proteins of which nothing is known but their own alignments, if that."""
        nobody, letters = np.zeros(0, Protein), np.zeros_like(sequences.codes)
        pairs = (
            nobody,
            nobody,
            Paths.joined([]),
            nobody > 0,
            np.zeros(0),
            np.zeros(0),
            np.zeros((0, 2), bool),
        )
        return cls(sequences, letters, *pairs, csr_array((len(sequences), len(sequences))), columns)


class _Choice(NamedTuple):
    keys: NDArray[np.int64]
    alike: NDArray[np.bool_]
    trust: NDArray[np.float64]
    chosen: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Material:
    """What profiles are made of, for a database or for what is left of it with some held out.

    Attributes:
        numbers: The number that each of these proteins has in the `aligner`. They ascend.
    """

    aligner: PairAligner
    numbers: NDArray[Protein]

    @classmethod
    def of(cls, sources: Sources, spelt: Spelt, runner: BlockRunner, backend: str) -> "Material":
        """Align, once for all folds, the pairs that they are likely to need."""
        counts = int(sources.has_sequence.sum()), int(sources.has_structure.sum())
        weights = similarities(sources, Weighting(Preset.SENSITIVE, *counts))
        keys, alike, *_ = _choose(*weights, crowds.votes(sources), int(_SPARE * MOST_RELATIVES))
        aligner = PairAligner.of(sources, spelt).knowing(keys, alike, runner, backend)
        return cls(aligner, np.arange(len(sources), dtype=Protein))

    def only(self, proteins: NDArray[Protein]) -> "Material":
        """Keep some proteins, as `Sources.split` does."""
        return replace(self, numbers=self.numbers[proteins])

    def relatives(self, sources: Sources, weighting: Weighting, backend: str) -> Relatives:
        """Choose by the hits of `sources`, which has these proteins and no others."""
        by_structure, weights = similarities(sources, weighting)
        keys, alike, trust, chosen = _choose(
            by_structure, weights, crowds.votes(sources), MOST_RELATIVES
        )
        first, second = pair_ends(keys)
        keys = pair_keys(self.numbers[first], self.numbers[second])
        found = self.aligner.align(keys, alike, BlockRunner(None, silent, None), backend)
        sequences = self.aligner.sequences
        letters = Sequences(self.aligner.letters, sequences.starts).select(self.numbers).codes
        pairs = first, second, found.paths, found.by_shape, found.support, trust, chosen
        columns = columns_of(sources.sequences) if any_family(sources.sequences) else None
        return Relatives(sequences.select(self.numbers), letters, *pairs, weights, columns)


def similarities(sources: Sources, weighting: Weighting) -> tuple[csr_array, csr_array]:
    """Return the weights of the hits between proteins with sequences: by structure, and in all."""
    weighting = replace(weighting, preset=Preset.SENSITIVE, profiles=False)
    known, whole = np.fromiter(map(bool, sources.sequences), bool), Domains.whole(len(sources))

    def matrix(tables: tuple[Pairs, ...], weigh: Callable[[Pairs], NDArray]) -> csr_array:
        weighted = ((t, weigh(t) * (known[t.query] & known[t.target])) for t in tables)
        return symmetric(heaviest(weighted, whole))

    by_structure = matrix(sources.structure_pairs, weighting.structure)
    by_sequence = matrix(sources.sequence_pairs, weighting.sequence)
    by_sequence = kept(by_sequence, by_sequence.data >= _LEAST_SEQUENCE_WEIGHT)
    return by_structure, by_structure.maximum(by_sequence)


def _choose(by_structure: csr_array, weights: csr_array, votes: NDArray, most: int) -> _Choice:
    """Return the pairs of which one protein has the other among its `most` heaviest hits."""
    best = strongest(weights, most, np.inf, votes)
    owner = entry_rows(best)
    keys, once, pair = np.unique(
        pair_keys(owner, best.indices), return_index=True, return_inverse=True
    )
    chosen = np.zeros((len(keys), 2), bool)
    chosen[pair, (owner > best.indices).astype(int)] = True
    # A faint structure hit says nothing of how two sequences that are plainly related align.
    trust = best.data[once].clip(0, 1)
    alike = by_structure[pair_ends(keys)] >= trust / 2 if len(keys) else trust > 0
    return _Choice(keys, alike, trust, chosen)
