"""Groups near-identical proteins: by their residues where those are known, and else by hits.

The groups depend on what a database holds, and not on the order in which it came.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.families import has_relatives
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import named
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.similarity.copies import hits, residues
from gpu_cmsearch.similarity.spelling import can_be_compared


def find_copies(given: Sources, preset: Preset) -> Copies:
    """Group what the user gave. The paper's preset leaves each protein by itself."""
    digests = Sequences.of(given.sequences).digests() * _present(given.sequences)
    everyone, no_runs = np.arange(len(given), dtype=Protein), np.zeros((0, 4), np.int32)
    alone = Copies(everyone, given.has_structure, digests, no_runs, 1.0)
    if preset == Preset.PAPER:
        return alone
    own = [chain.sequence if chain else "" for chain in given.chains]
    seen, both = Sequences.of(own), zip(given.sequences, own, strict=True)
    texts = Sequences.of([sequence or chain for sequence, chain in both])
    known, tabled = texts.lengths > 0, named(given.structure_pairs, len(given))
    owned = np.stack(_assets(given, tabled))
    assets, wealth = np.packbits(owned, axis=0)[0], owned.sum(axis=0)
    fitness = np.where(known, residues.centrality(texts), hits.own_scores(given))
    lone = ~np.fromiter(map(has_relatives, given.sequences), bool, len(given))
    order = np.lexsort((digests, -seen.lengths, -texts.lengths, -fitness, lone, -wealth))

    leaders = residues.group(texts, seen, given.chains, order, assets)
    leaders = hits.joined(leaders, given, ~known, order)
    leaders = hits.parted_by_shape(leaders, given, tabled, order)
    leaders = np.where(assets & ~assets[leaders], everyone, leaders).astype(Protein)
    members = np.flatnonzero(leaders != everyone)
    spelt = known[members] & known[leaders[members]]
    runs = residues.runs(texts, members[spelt], leaders)
    runs = np.vstack([runs, hits.runs(given, members[~spelt], leaders)])
    searched = max(int(given.has_sequence.sum()), 1)
    share = 1 - int(given.has_sequence[members].sum()) / searched
    runs = runs[np.argsort(runs[:, 0], kind="stable")].astype(np.int32)
    return replace(alone, leaders=leaders, runs=runs, distinct_share=share)


def _assets(given: Sources, tabled: NDArray[np.bool_]) -> list:
    """Return what a leader must have if a member has it, since the search sees the leader alone."""
    compared = np.fromiter(map(can_be_compared, given.chains), bool, len(given))
    assets: list = [given.has_sequence, given.has_structure, tabled, compared]
    assets += _present(given.sequences), _present(given.chains), compared | _present(given.letters)
    return assets if given.embeddings is None else [*assets, given.embeddings.any(axis=1)]


def _present(items: list) -> NDArray[np.bool_]:
    return np.fromiter(map(bool, items), bool, len(items))
