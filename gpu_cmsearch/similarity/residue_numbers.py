"""Puts structure hits' ranges in the numbering of the sequences.

A structure aligner counts the residues that have coordinates. A sequence may start earlier, and
has the loops that were not seen.
"""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.hits import range_owners
from gpu_cmsearch.core.numbering import numbering
from gpu_cmsearch.core.pairs import Pairs, named
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.runtime.arrays import expand_ranges, run_of_each

_FURTHER_SCORE = 50  # About ten identical residues, beyond a loop too long to be one gap.


def in_sequence_numbering(sources: Sources) -> Sources:
    """Return the sources with those ranges moved whose protein has a sequence and another chain."""
    if all(table.ranges is None for table in sources.structure_pairs):
        return sources
    seen = [chain.sequence if chain else "" for chain in sources.chains]
    wanted = named(sources.structure_pairs, len(seen))
    tables = _moved(sources.structure_pairs, wanted, seen, sources.sequences, queries_too=True)
    return replace(sources, structure_pairs=tables)


def with_sequence_ranges(hits: Pairs, seen: list[str], sequences: list[str]) -> Pairs:
    """Move the ranges of the targets of queries' hits, given their chains' residues."""
    wanted = np.bincount(hits.target, minlength=len(seen)) > 0
    return _moved((hits,), wanted, seen, sequences, queries_too=False)[0]


def places_in_sequences(chains: Sequences, whole: Sequences) -> NDArray[np.int32]:
    """Return each residue's place in its protein's sequence, from 0; -1 where there is none."""
    owner = run_of_each(chains.starts)
    places = np.arange(len(owner)) - chains.starts[owner]
    texts = chains.texts(), whole.texts()
    if (differ := _differ(*texts)).any():
        places[differ[owner]] = (
            _places(*(Sequences.of(list(compress(t, differ))) for t in texts)) - 1
        )
    return np.where(places < whole.lengths[owner], places, -1).clip(-1).astype(np.int32)


def _differ(seen: list[str], sequences: list[str]) -> NDArray[np.bool_]:
    return np.array([bool(a and b and a != b) for a, b in zip(seen, sequences, strict=True)], bool)


def _moved(
    tables: tuple[Pairs, ...],
    wanted: NDArray[np.bool_],
    seen: list[str],
    sequences: list[str],
    *,
    queries_too: bool,
) -> tuple[Pairs, ...]:
    """Move the ranges of the `wanted` proteins: as targets, and if they are such, as queries."""
    differ = wanted & _differ(seen, sequences)
    if not differ.any():
        return tables
    chains, whole = (Sequences.of(list(compress(texts, differ))) for texts in (seen, sequences))
    places = _places(chains, whole).clip(1, whole.lengths[run_of_each(chains.starts)])
    own = numbering(differ)

    def moved(table: Pairs) -> Pairs:
        if table.ranges is None:
            return table
        query = own[table.query] if queries_too else np.full(len(table), -1)
        ranges, ends = table.ranges.copy(), range_owners(query, own[table.target])
        at = (ends >= 0) & (ranges > 0)
        ranges[at] = places[
            chains.starts[ends[at]] + np.minimum(ranges[at], chains.lengths[ends[at]]) - 1
        ]
        return replace(table, ranges=ranges)

    return tuple(map(moved, tables))


def _places(chains: Sequences, whole: Sequences) -> NDArray:
    """Return each residue's place in its sequence. One that has none follows its neighbours,
    even past the sequence's ends.
    """
    pairs = np.arange(len(chains))
    found = align_pairs(chains, Tables.of(whole), pairs, pairs, np.full(len(pairs), _FURTHER_SCORE))
    alignment, place = expand_ranges(found.ranges[:, 2], found.ranges[:, 3] + 1)
    paired = found.partners > 0
    residue = (chains.starts[found.pair[alignment]] + found.partners - 1)[paired]
    chain, everyone = run_of_each(chains.starts), np.arange(len(chains.codes))
    if not len(residue):
        return everyone - chains.starts[chain] + 1
    order = np.argsort(residue)
    residue, place = residue[order], place[paired][order]
    # The last paired residue at or before each, or else the first of its chain.
    nearest = np.maximum(
        np.searchsorted(residue, everyone, "right") - 1,
        np.searchsorted(residue, chains.starts[chain]),
    )
    nearest = nearest.clip(max=len(residue) - 1)
    return place[nearest] + everyone - residue[nearest]
