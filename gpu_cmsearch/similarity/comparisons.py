"""The hits and embeddings that a database makes for itself, where the user gave none."""

import logging
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Kind, positions
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs, joined, named
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.sources import Compared, Sources
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.embeddings import check_model, check_widths, embed_missing
from gpu_cmsearch.similarity.sequence import Comparer
from gpu_cmsearch.similarity.spelling import Spelt
from gpu_cmsearch.similarity.structure import SMALL_SET, against, among

logger = logging.getLogger(__name__)

_SAMPLE = 1024


class Work(NamedTuple):
    """Where long work runs, keeps its finished blocks and reports: see `compare_sequences`."""

    backend: str = "auto"
    checkpoint: Path | None = None
    progress: Progress = silent
    mapper: Mapper | None = None

    @property
    def runner(self) -> BlockRunner:
        return BlockRunner(self.checkpoint, self.progress, self.mapper)


@dataclass(frozen=True, eq=False)
class Comparisons:
    """What was made for one record. A part is None if it is not needed, or has yet to be made.

    Attributes:
        copies: All else is made for their leaders alone.
        embeddings: (proteins, features); zeros where one was given or there is no sequence.
    """

    copies: Copies | None = None
    sequence_hits: Pairs | None = None
    structure_hits: Pairs | None = None
    embeddings: NDArray[np.float16] | None = None

    def cover(self, record: Record) -> bool:
        """Tell whether nothing is left to make."""
        if self.copies is None:
            return False
        given, leading = record.given, self.copies.leading
        rows = _either(given.embeddings, self.embeddings)
        present: Any = np.zeros(len(given), bool) if rows is None else rows.any(axis=1)
        return not (
            (self.sequence_hits is None and record.compare_sequence[leading].any())
            or (self.structure_hits is None and record.compare_structure[leading].any())
            or (record.options.embed and any(compress(given.sequences, leading & ~present)))
        )

    def added_to(self, given: Sources) -> Sources:
        return replace(
            given,
            sequence_pairs=joined([*given.sequence_pairs, self.sequence_hits]),
            structure_pairs=joined([*given.structure_pairs, self.structure_hits]),
            embeddings=_either(given.embeddings, self.embeddings),
            copies=self.copies,
        )


def compare_all(
    record: Record,
    copies: Copies,
    old: Record,
    made: Comparisons,
    comparer: Comparer,
    spelt: Spelt,
    work: Work,
) -> Comparisons:
    """Make what `record` needs, apart from what was `made` for `old`, a record that it extends."""
    given, leading = replace(record.given, copies=copies).distinct(), copies.leading
    number = positions(given.ids, old.given.ids)
    led = leading[number] & (made.copies is None or made.copies.leading)
    kept = np.where(led, number, -1).astype(Protein)

    def wanted(flags: NDArray[np.bool_], hits: Pairs | None) -> NDArray[np.bool_]:
        """A leader that takes the place of one with hits needs its own, wherever it came from."""
        flags = flags & leading
        if hits is not None:
            flags[copies.leaders[number[named([hits], len(number)) & ~led]]] = True
        return flags

    def carried(hits: Pairs | None, compared: NDArray) -> tuple[list[Pairs], NDArray[np.bool_]]:
        done = np.zeros(len(given), bool)
        done[number] = compared & led & (hits is not None)
        return [] if hits is None else [hits.renumbered(kept, kept)], done

    sequence, done = carried(made.sequence_hits, old.compare_sequence)
    if (new := wanted(record.compare_sequence, made.sequence_hits) & ~done).any():
        sequence += _sequence_hits(given, new, done, comparer)
    structure, done = carried(made.structure_hits, old.compare_structure)
    if done.sum() <= SMALL_SET < len(spelt.spelling):  # Those hits may never have been filtered.
        structure, done = [], np.zeros_like(done)
    if (new := wanted(record.compare_structure, made.structure_hits) & ~done).any():
        structure.append(among(spelt, new, work.runner, work.backend))
    embeddings = None
    if made.embeddings is not None:
        embeddings = np.zeros((len(given), made.embeddings.shape[1]), np.float16)
        embeddings[number[led]] = made.embeddings[led]
    # A table with no rows is kept, since it says that the comparison has been made.
    hits = [next(iter(joined(tables) or tables), None) for tables in (sequence, structure)]
    return Comparisons(
        copies, hits[0], hits[1], _embeddings(given, record.options.embed, embeddings, work)
    )


def _sequence_hits(given: Sources, new: NDArray, done: NDArray, comparer: Comparer) -> list[Pairs]:
    """Search all with the new sequences, and those with the ones that have P-values already."""
    earlier, everyone = done.copy(), np.arange(len(given), dtype=Protein)
    for table in given.sequence_pairs:
        earlier[table.query] |= table.kind == Kind.PVALUE
    known, tables = np.fromiter(map(bool, given.sequences), bool), []
    for asked, wanted in (new, known), (earlier & known & ~new, new):
        if len(queries := everyone[asked]):
            subjects = comparer.subjects(
                [s * w for s, w in zip(given.sequences, wanted.tolist(), strict=True)]
            )
            found = comparer.pairs([given.sequences[i] for i in queries], subjects)
            tables.append(found.renumbered(queries, everyone))
    return tables


def as_queries(record: Record, made: Comparisons, spelt: Spelt, work: Work) -> Compared:
    """Return the structure hits with which to fit the ranking of queries that are structures.

    Where tables gave some of the database's own, a sample of its chains is compared to get them.
    """
    asked = np.bincount(spelt.spelling.proteins, minlength=len(record.given)) > 0
    if made.structure_hits is not None and record.compare_structure[asked].all():
        return Compared(asked, made.structure_hits.both_ways())
    asked[np.random.default_rng(0).permutation(np.flatnonzero(asked))[_SAMPLE:]] = False
    return Compared(asked, against(spelt, asked, spelt, work.runner, work.backend))


def _embeddings(
    given: Sources, model: str | None, made: NDArray | None, work: Work
) -> NDArray[np.float16] | None:
    known = _either(given.embeddings, made)
    if model is not None and known is not None:
        check_model(model, work.backend, given.sequences, known)
    rows = embed_missing(known, given.sequences, model, work.backend, work.progress)
    if rows is None:
        if model is not None:
            raise InputError("--embed needs the sequences: give --sequences or --structures.")
        return None
    if lacking := [given.ids[i] for i in np.flatnonzero(given.has_sequence & ~rows.any(axis=1))]:
        logger.warning("%s proteins have no embedding: %s.", f"{len(lacking):,}", examples(lacking))
    if given.embeddings is not None:
        rows = np.where(given.embeddings.any(axis=1, keepdims=True), 0, rows)
    return rows if rows.any() else None


def _either(given: NDArray | None, made: NDArray | None) -> NDArray | None:
    if given is None or made is None:
        return made if given is None else given
    check_widths({given.shape[1], made.shape[1]})
    return np.where(given.any(axis=1, keepdims=True), given, made)
