"""Makes chains ready to be compared: leaves out what a predictor doubts, and spells the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.structure.letters import spell
from gpu_cmsearch.align.structure.traces import Structures
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import expand, offsets, run_of_each
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import split, thread_map

LOW_PLDDT = 50
"""AlphaFold's "very low" band, where coordinates mean nothing. Above it a fold may be right."""

MIN_STRETCH = 5
"""A shorter dip in confidence is a loop's tip, and a shorter rise amid disorder is noise."""

MIN_CONFIDENT = 20
"""Fewer residues than this, left of a prediction, would match any helix or hairpin."""

_BLOCK_RESIDUES = 50_000


@dataclass(frozen=True, eq=False)
class Spelling:
    """The compared residues of some chains, from the shortest chain to the longest.

    Attributes:
        proteins: Each chain's number.
        starts: Chain i has the residues `starts[i] : starts[i + 1]`.
        places, letters: Each residue's place in its whole chain, from 0, and its letter.
    """

    proteins: NDArray[Protein]
    starts: NDArray[np.int64]
    places: NDArray[np.int16]
    letters: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.proteins)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)


@dataclass(frozen=True, eq=False)
class Spelt:
    """A spelling with the chains that it is of.

    Attributes:
        sequences, xyz: Every protein's whole chain, which may be empty, and their C-alphas.
    """

    spelling: Spelling
    sequences: Sequences
    xyz: NDArray[np.float32]

    def chain_of(self, proteins: NDArray) -> NDArray[np.int32]:
        """Return each protein's place in the spelling, or -1."""
        places = np.full(len(self.sequences), -1, np.int32)
        places[self.spelling.proteins] = np.arange(len(self.spelling))
        return places[proteins]

    def part(self, chains: NDArray) -> "Chosen":
        """Return some of the spelling's chains."""
        own = self.spelling
        residues, starts = expand(own.starts, chains)[1], offsets(own.lengths[chains])
        places = own.places[residues]
        at = self.sequences.starts[own.proteins[chains]][run_of_each(starts)] + places
        structures = Structures.of(self.xyz[at], starts, own.letters[residues])
        return Chosen(structures, places, self.sequences.codes[at])


@dataclass(frozen=True, eq=False)
class Chosen:
    """Chains as the aligner takes them, with each residue's place and amino acid."""

    structures: Structures
    places: NDArray[np.int16]
    codes: NDArray[np.uint8]

    def beside(self, other: "Chosen") -> "Chosen":
        structures = Structures.joined([self.structures, other.structures])
        return Chosen(
            structures, np.append(self.places, other.places), np.append(self.codes, other.codes)
        )


def spell_chains(chains: Sequence[Chain | None], progress: Progress = silent) -> Spelt:
    """Chain i is protein i's. One with too few confident residues is left out."""
    kept = {i: _confident(chain) for i, chain in enumerate(chains) if chain}
    proteins = sorted((i for i in kept if len(kept[i])), key=lambda i: len(kept[i]))
    sequences = Sequences.of([chain.sequence if chain else "" for chain in chains])
    starts = offsets(np.array([len(kept[i]) for i in proteins], np.int64))
    xyz = np.concatenate([np.zeros((0, 3), np.float32), *(c.xyz for c in chains if c)])

    def work(part: slice) -> list[NDArray[np.uint8]]:
        return [spell(xyz[sequences.starts[i] + kept[i]]) for i in proteins[part]]

    letters = [np.zeros(0, np.uint8)]
    for block in thread_map(work, split(np.diff(starts), _BLOCK_RESIDUES)):
        letters += block
        progress("Describing structures", len(letters) - 1, len(proteins))
    places = np.concatenate([np.zeros(0, int), *map(kept.__getitem__, proteins)], dtype=np.int16)
    spelling = Spelling(np.array(proteins, Protein), starts, places, np.concatenate(letters))
    return Spelt(spelling, sequences, xyz)


def can_be_compared(chain: Chain | None) -> bool:
    """Tell whether `spell_chains` would keep a chain."""
    return chain is not None and len(_confident(chain)) > 0


def _confident(chain: Chain) -> NDArray[np.intp]:
    """Return the places of the residues to compare."""
    if chain.plddt is None or not (doubted := _in_stretches(chain.plddt < LOW_PLDDT)).any():
        return np.arange(len(chain))
    places = np.flatnonzero(_in_stretches(~doubted))
    return places if len(places) >= MIN_CONFIDENT else places[:0]


def _in_stretches(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Unmark the runs shorter than `MIN_STRETCH`."""
    run = np.cumsum(np.diff(marked, prepend=marked[:1]))
    return marked & (np.bincount(run)[run] >= MIN_STRETCH)
