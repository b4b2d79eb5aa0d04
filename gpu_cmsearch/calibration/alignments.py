"""The second paper's own scores: every alignment against every other, column against column."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.calibration.model import Calibration
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import COIL, STATES
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.limits import MAX_COMPARED_COLUMNS, MAX_PAIRED, brief
from gpu_cmsearch.core.sequences import Sequences, check_sequences
from gpu_cmsearch.profiles.aligning import structure_letters
from gpu_cmsearch.profiles.scoring import Described, Side, Terms, paired
from gpu_cmsearch.profiles.secondary import predictor
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import run_of_each, to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.runtime.transpose import IN_MEMORY_BYTES
from gpu_cmsearch.similarity.spelling import spell_chains

logger = logging.getLogger(__name__)

CONTROLS = "structure kept", "all coil"
_BLOCK_PAIRS = 1 << 16


class ColumnComparer:
    """Scores alignments against those of a database. A sequence is an alignment of one row.

    Args:
        structures, letters: Chains and 3Di strings by id, which tell secondary structure.

    Attributes:
        shaped: How many of the alignments have one of those.
    """

    def __init__(
        self,
        alignments: Mapping[str, str],
        *,
        structures: Mapping[str, Chain] | None = None,
        letters: Mapping[str, str] | None = None,
        terms: Terms = Terms(),  # noqa: B008 (frozen)
        backend: str = "auto",
        progress: Progress = silent,
    ) -> None:
        self._terms, self._progress = terms, progress
        self._shapes = structures or {}, letters or {}
        self.ids, self._subjects, self.shaped = _described(alignments, *self._shapes)
        if any(self._shapes) and not self.shaped:
            raise InputError(
                "No structure, or 3Di string of its length, has the id of an alignment. Those are "
                f"{examples(self.ids)}, and the others {examples(chain(*self._shapes))}."
            )
        if self.shaped:
            logger.info("Structures tell the states of %s alignments.", f"{self.shaped:,}")
        cells = float(len(self._subjects.rows)) ** 2
        self._backend = get_backend(backend, costs.comparing_columns(cells))
        self._theirs = Side.of(self._subjects, terms, self._backend, asking=False)

    def check(self, calibration: Calibration) -> None:
        """Refuse a calibration that was not fitted to this comparer's scores."""
        if lacking := sorted(set(calibration.subjects).difference(self.ids)):
            raise InputError(
                f"{len(lacking):,} of the calibration's subjects have no alignment here, such as "
                f"{lacking[0]}. Give the alignments that it was made from as --against."
            )
        if calibration.shaped not in (None, self.shaped):
            raise InputError(
                f"The calibration was made with structures for {calibration.shaped:,} alignments, "
                f"and here {self.shaped:,} have one. Give the same --structures and "
                "--structure-letters."
            )

    def among(self) -> ScoreMatrix:
        """Return the database's scores against itself, which are symmetric."""
        return self._matrix(self.ids, self._subjects, "Comparing alignments")

    def against(self, alignments: Mapping[str, str]) -> ScoreMatrix:
        """Return the scores of other alignments, as queries."""
        return self._matrix(*_described(alignments, *self._shapes)[:2], "Comparing alignments")

    def control(self, name: str, seed: int = 0) -> ScoreMatrix:
        """Return the scores of the database's profiles with their columns shuffled.

        The secondary structure stays as it was, or is all coil: `name` is one of `CONTROLS`.
        """
        own, rng = self._subjects, np.random.default_rng(seed)
        assert own.columns is not None
        order = np.lexsort((rng.random(len(own.rows)), run_of_each(own.sequences.starts)))
        coil = np.zeros_like(own.states) + 255 * np.eye(STATES, dtype=np.uint8)[COIL]
        states = (own.states, coil)[CONTROLS.index(name)]
        sequences = replace(own.sequences, codes=own.sequences.codes[order])
        shuffled = Described(sequences, own.rows[order], states, own.columns[order])
        return self._matrix(self.ids, shuffled, f"Comparing shuffled alignments, {name}")

    def _matrix(self, ids: list[str], queries: Described, stage: str) -> ScoreMatrix:
        """A large matrix goes to a temporary file as it is made."""
        backend, shape, same = self._backend, (len(ids), len(self.ids)), queries is self._subjects
        values: NDArray = np.zeros(shape, np.int32)
        if values.nbytes > IN_MEMORY_BYTES:
            with tempfile.TemporaryFile() as file:
                for row in values:  # A full disk is an error here, where later it would be a crash.
                    file.write(row)
                values = np.memmap(file, np.int32, "r+", shape=shape)
        ours, lengths = (
            Side.of(queries, self._terms, backend, asking=True),
            queries.sequences.lengths,
        )
        order = np.argsort(lengths, kind="stable")
        places, counts = np.argsort(order), np.full(len(ids), shape[1]) - same * np.arange(len(ids))
        for rows in split(counts, _BLOCK_PAIRS * backend.block_scale**2):
            wanted = places >= np.arange(len(ids))[rows, None] if same else np.ones(shape[1], bool)
            row, subject = np.nonzero(np.broadcast_to(wanted, (rows.stop - rows.start, shape[1])))
            query = order[rows][row]
            ends = to_device((query, subject), backend.xp)
            found = to_host(paired(ours, self._theirs, *ends, self._terms, backend).scores(backend))
            values[query, subject] = found
            if same:
                values[subject, query] = found
            self._progress(stage, rows.stop, len(ids))
        return ScoreMatrix(values, ids, self.ids, lengths, self._subjects.sequences.lengths)


def _described(
    alignments: Mapping[str, str], chains: Mapping[str, Chain], letters: Mapping[str, str]
) -> tuple[list[str], Described, int]:
    """Return the ids, the profiles, and how many of those have a structure."""
    check_sequences(alignments)
    ids, families = list(alignments), list(alignments.values())
    if len(ids) > MAX_PAIRED:
        raise LimitError(f"There are {len(ids):,} alignments; the limit is {MAX_PAIRED:,}.")
    for name, family in alignments.items():
        if len(family) > MAX_COMPARED_COLUMNS:
            raise LimitError(
                f"{brief(name)} has {len(family):,} columns; the limit for comparing all against "
                f"all is {MAX_COMPARED_COLUMNS:,}. Cut it into domains."
            )
    if not (chains or letters):
        return ids, Described.of(families, predictor()), 0
    own = [chains.get(name) for name in _joined(ids, chains)]
    texts = [letters.get(name, "") for name in _joined(ids, letters)]
    texts = [
        text * (len(text) == len(family)) for text, family in zip(texts, families, strict=True)
    ]
    count = sum(bool(a or b) for a, b in zip(own, texts, strict=True))
    known = structure_letters(Sequences.of(families), texts, spell_chains(own))[0]
    return ids, Described.of(families, predictor(), known), count


def _joined(ids: Sequence[str], known: Mapping[str, object]) -> Sequence[str]:
    return join_ids(ids, list(known)) if known else ids
