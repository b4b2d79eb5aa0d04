"""Which proteins the profiles' weights are fitted on, and which are left to report on."""

from itertools import compress

import numpy as np

from bench import cath, scop
from gpu_cmsearch.io.fasta import read_fasta

COPY_WORD, COPY_SHARE = 8, 0.2  # A near-copy, of about 80% identity, shares so many of its words.


def words(text):
    return {text[at : at + COPY_WORD] for at in range(len(text) - COPY_WORD + 1)}


def near_copies(texts, others):
    """Mark the texts that are nearly the same as some of the others."""
    seen = set().union(*map(words, others))
    return np.array([len(words(text) & seen) > COPY_SHARE * len(text) for text in texts])


def taking_part(data, scop_sources, cath_sources):
    """Mark the proteins of each set that are fitted on."""
    codes = scop.labels(data), cath.labels(data)
    even = np.array([scop.untouched(codes[0][name]) for name in scop_sources.ids])
    third = np.array([cath.fitted_on(codes[1][name]) for name in cath_sources.ids])
    modelled = cath.reported(cath_sources)
    spared = [*compress(scop_sources.sequences, even), *compress(cath_sources.sequences, modelled)]
    return (
        ~even & ~near_copies(scop_sources.sequences, spared),
        third & ~near_copies(cath_sources.sequences, spared),
    )


def unfitted_cath(data):
    """Return the ids of `cath10k` that were not fitted on, nor were their copies in `scop40`."""
    ours, theirs = (read_fasta(part.folder(data) / "sequences.fasta.gz") for part in (cath, scop))
    codes = cath.labels(data), scop.labels(data)
    odd = [text for name, text in theirs.items() if not scop.untouched(codes[1][name])]
    own = compress(ours, ~near_copies(ours.values(), odd))
    return {name for name in own if not cath.fitted_on(codes[0][name])}
