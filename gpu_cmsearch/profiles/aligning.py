"""Aligns two of a database's proteins by the best that is known of them.

That is, in order: the alignment of their structure hit, their coordinates, their 3Di letters
together with their amino acids, or the amino acids alone. An alignment depends on its two proteins
and on no other, so one that was made for a whole database also serves with some held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import Pairs, pair_ends, pair_keys
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.profiles.model import FIRST_OWN_LETTER, fitted
from gpu_cmsearch.profiles.paths import Chance, Paths, aligned
from gpu_cmsearch.runtime.arrays import run_of_each
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.masking import mask
from gpu_cmsearch.similarity.residue_numbers import places_in_sequences
from gpu_cmsearch.similarity.spelling import Spelt
from gpu_cmsearch.similarity.superposing import superpose

_ROWS = 20_000  # Of a table, converted at a time.
_JOINT_GAPS = 20, 2
# From random pairs of different folds, among the odd folds of scop40.
_JOINT_CHANCE, _PLAIN_CHANCE = Chance(109, 0.25, 2.0, 2.8), Chance(27, 0.16, 1.35, 1.65)
_CHANCE_TM_SCORES = 0.35, 0.45


@dataclass(frozen=True, eq=False)
class PairPaths:
    """Alignments in the numbering of the sequences.

    Attributes:
        keys: `pair_keys` of their proteins, of which the lower is the first.
        by_shape: Which were made with the structures' help.
        support: How far each bears out by itself that the two are alike, from 0 to 1.
    """

    keys: NDArray[np.int64]
    paths: Paths
    by_shape: NDArray[np.bool_]
    support: NDArray[np.float64]

    def select(self, rows: NDArray[np.integer]) -> "PairPaths":
        return PairPaths(
            self.keys[rows], self.paths.select(rows), self.by_shape[rows], self.support[rows]
        )

    def among(self, keys: NDArray[np.int64]) -> tuple["PairPaths", NDArray[np.bool_]]:
        """Return the alignments that it has of some pairs, and mark those pairs."""
        at, found = _found(keys, self.keys)
        return self.select(at[found]), found

    @classmethod
    def joined(cls, parts: list["PairPaths"]) -> "PairPaths":
        """Return each pair's first alignment, in order of key."""
        keys = np.concatenate([np.zeros(0, np.int64), *(part.keys for part in parts)])
        by_shape = np.concatenate([np.zeros(0, bool), *(part.by_shape for part in parts)])
        support = np.concatenate([np.zeros(0), *(part.support for part in parts)])
        whole = cls(keys, Paths.joined(part.paths for part in parts), by_shape, support)
        return whole.select(np.unique(keys, return_index=True)[1])


@dataclass(frozen=True, eq=False)
class PairAligner:
    """A whole database's proteins, and the alignments that are known among them.

    Attributes:
        sequences: Masked.
        letters: For each of their residues, its structure's letter, as `model` numbers them.
        places: For each residue of `spelt.sequences`, its place in the protein's sequence, or -1.
        tables: The structure hits that have alignments. Those count the residues with coordinates.
        seen: How many those are. Without its chain, they are taken to be a protein's sequence,
            unless its self hit has more or fewer. Then this is 0, as it is with no sequence.
        known: The alignments that `knowing` has chosen or made.
    """

    sequences: Sequences
    letters: NDArray[np.uint8]
    spelt: Spelt
    places: NDArray[np.int32]
    tables: tuple[Pairs, ...]
    seen: NDArray[np.int64]
    known: PairPaths

    @classmethod
    def of(cls, sources: Sources, spelt: Spelt) -> "PairAligner":
        plain = Sequences.of(sources.sequences)
        sequences, (letters, places) = mask(plain), structure_letters(plain, sources.letters, spelt)
        tables = tuple(table for table in sources.structure_pairs if table.pieces)
        lengths, chains = sequences.lengths, spelt.sequences.lengths
        seen = np.where(chains > 0, chains, lengths) * (lengths > 0)
        for table in tables:
            own = table.select((table.query == table.target) & (chains[table.query] == 0))
            reach = _paths(own).ends()[:, 0]
            seen[own.query[(reach > 0) & (reach != lengths[own.query])]] = 0
        return cls(sequences, letters, spelt, places, tables, seen, PairPaths.joined([]))

    def knowing(
        self, keys: NDArray[np.int64], alike: NDArray[np.bool_], runner: BlockRunner, backend: str
    ) -> "PairAligner":
        """Return an aligner that has these pairs ready. See `align`."""
        return replace(self, known=self.align(keys, alike, runner, backend))

    def align(
        self, keys: NDArray[np.int64], alike: NDArray[np.bool_], runner: BlockRunner, backend: str
    ) -> PairPaths:
        """Align some pairs, whose keys ascend. `alike` marks those that are joined by structure."""
        known, found = self.known.among(keys)
        if found.all():
            return known
        keys, alike = keys[~found], alike[~found]
        parts, left = [known], np.ones(len(keys), bool)
        for table in self.tables:
            wanted = _found(pair_keys(table.query, table.target), keys[alike])[1]
            parts += self._of_hits(table, np.flatnonzero(wanted))
        for part in parts[1:]:
            left[np.searchsorted(keys, part.keys)] = False
        keys, alike = keys[left], alike[left]
        chains = self.spelt.chain_of(np.stack(pair_ends(keys), axis=1))
        if len(chains := chains[alike & (chains >= 0).all(axis=1)]):
            hits = superpose(self.spelt, self.spelt, chains, 0, runner, backend)
            parts += (made := self._of_hits(hits, np.arange(len(hits))))
            keys = np.setdiff1d(keys, np.concatenate([keys[:0], *(part.keys for part in made)]))

        three_di = self.letters * (self.letters < FIRST_OWN_LETTER)
        has = np.bincount(run_of_each(self.sequences.starts), three_di, len(self.sequences)) > 0
        first, second = pair_ends(keys)
        both = has[first] & has[second]
        if both.any():
            codes = self.sequences.codes * np.uint16(FIRST_OWN_LETTER) + three_di
            joint = replace(self.sequences, codes=codes)
            tables = Tables(fitted().joint, codes.astype(np.int32), joint.starts, *_JOINT_GAPS)
            paths, support = aligned(tables, joint, first[both], second[both], _JOINT_CHANCE)
            parts.append(PairPaths(keys[both], paths, both[both], support))
        given = Tables.of(self.sequences), self.sequences, first[~both], second[~both]
        paths, support = aligned(*given, _PLAIN_CHANCE)
        parts.append(PairPaths(keys[~both], paths, both[~both], support))
        return PairPaths.joined(parts)

    def _of_hits(self, table: Pairs, rows: NDArray[np.intp]) -> list[PairPaths]:
        """Return, best first, the alignments of those rows that fit their proteins."""
        chains = self.spelt.sequences
        unmoved = np.arange(len(self.places)) - chains.starts[run_of_each(chains.starts)]
        places = np.append(self.places, np.arange(self.sequences.lengths.max(), dtype=np.int32))
        firsts = np.where(chains.lengths > 0, chains.starts[:-1], len(self.places))
        moved = (self.places != unmoved).any()

        def work(part: NDArray[np.intp]) -> PairPaths:
            hits = table.select(part)
            paths, ends = _paths(hits), np.stack([hits.query, hits.target], axis=1)
            reach = paths.ends()
            kept = np.flatnonzero(((reach > 0) & (reach <= self.seen[ends])).all(axis=1))
            paths, ends, support = paths.select(kept), ends[kept], np.ones(len(kept))
            if moved:
                paths = paths.renumbered(places, *firsts[ends.T])
            if hits.kind == Kind.TMSCORE:
                support = np.interp(hits.likeness[kept], _CHANCE_TM_SCORES, (0, 1))
            paths = paths.turned(ends[:, 0] > ends[:, 1])
            return PairPaths(pair_keys(*ends.T), paths, np.ones(len(kept), bool), support)

        rows = rows[np.argsort(table.kind.sign * table.value[rows], kind="stable")]
        return list(thread_map(work, np.array_split(rows, 1 + len(rows) // _ROWS)))


def structure_letters(
    plain: Sequences, three_di: Sequence[str], spelt: Spelt
) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Return `PairAligner.letters` and `places`. Coordinates come before 3Di strings."""
    spelling, places = spelt.spelling, places_in_sequences(spelt.sequences, plain)
    texts = zip(three_di, plain.lengths.tolist(), strict=True)
    given = Sequences.of([letters or "X" * length for letters, length in texts])
    letters = (given.codes + 1) % np.uint8(UNKNOWN + 1)
    letters[np.isin(run_of_each(plain.starts), spelling.proteins)] = 0
    owner = spelling.proteins[run_of_each(spelling.starts)]
    at = places[spelt.sequences.starts[owner] + spelling.places]
    letters[(plain.starts[owner] + at)[at >= 0]] = spelling.letters[at >= 0] + FIRST_OWN_LETTER
    return letters, places


def _paths(hits: Pairs) -> Paths:
    assert hits.pieces is not None
    return Paths.of_pieces(hits.pieces)


def _found(keys: NDArray, ascending: NDArray) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where each key is among some others, and whether it is there."""
    at = np.searchsorted(ascending, keys)
    return at, np.append(ascending, -1)[at] == keys
