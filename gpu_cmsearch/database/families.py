"""Gives a database's proteins the alignments that came for them."""

import logging
from collections.abc import Mapping

import numpy as np

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.families import WIDTH, Family
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.database.names import Names
from gpu_cmsearch.similarity.residue_numbers import places_in_sequences

logger = logging.getLogger(__name__)

_LEAST_IDENTITY = 0.8  # Of the shorter of a first row and its protein's sequence.


def by_protein(
    given: Mapping[str, str], names: Names, sequences: Mapping[str, str]
) -> dict[str, str]:
    """Match alignments by the id of their first row, or else by its residues."""
    found, known, ids = dict[str, str](), set(names.known), names.meant(list(given))
    strangers = [name for name, to in zip(given, ids, strict=True) if to not in known]
    by_residues = {str(given[name]): given[name] for name in strangers}
    found |= {name: by_residues[text] for name, text in sequences.items() if text in by_residues}
    matched = set(found.values())
    left = [name for name in strangers if given[name] not in matched]
    found |= {to: family for to, family in zip(ids, given.values(), strict=True) if to in known}
    if given and not found:
        raise InputError(
            f"No alignment's first row has the id or the residues of a protein. They are named "
            f"{examples(given)}, and the proteins {examples(names.known)}. Use --id-map."
        )
    if left:
        count = f"{len(left):,}"
        logger.warning(
            "%s alignments are of no protein, and are left out: %s.", count, examples(left)
        )
    return found


def renumbered_columns(
    families: Mapping[str, str], sequences: Mapping[str, str]
) -> dict[str, Family]:
    """Move each alignment's columns to its protein's sequence, which may be longer or shorter."""
    own = {
        name: family
        for name, family in families.items()
        if isinstance(family, Family) and name in sequences
    }
    rows, whole = (Sequences.of([texts[name] for name in own]) for texts in (own, sequences))
    places, moved = places_in_sequences(rows, whole), {}
    for number, (name, family) in enumerate(own.items()):
        span, sequence = slice(*rows.starts[number : number + 2]), sequences[name]
        at = places[span]
        same = (at >= 0) & (rows.codes[span] == whole.codes[whole.starts[number] + at.clip(0)])
        if same.sum() >= _LEAST_IDENTITY * min(len(family), len(sequence)):
            columns = np.zeros((len(sequence), WIDTH), np.uint8)
            columns[at[same]] = family.columns[same]
            moved[name] = Family.packed(sequence, columns)
    if others := sorted(own.keys() - moved.keys()):
        logger.warning(
            "The first rows of %s alignments are not their proteins' sequences, so they are left "
            "out: %s.",
            *(f"{len(others):,}", examples(others)),
        )
    if families and not own:
        raise InputError("--alignments holds single sequences, and no alignment.")
    if families:
        logger.info("%s proteins get an alignment.", f"{len(moved):,}")
    return moved
