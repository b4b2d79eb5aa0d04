"""Compares sets of sequences, in blocks that can be spread over a cluster and resumed."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Hits, Kind, details
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sequences import Sequences, check_sequences
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper, split
from gpu_cmsearch.similarity.backgrounds import COLUMNS, Backgrounds
from gpu_cmsearch.similarity.blocks import BlockRunner, as_record
from gpu_cmsearch.similarity.decoys import FOR_A_SUBJECT, decoys
from gpu_cmsearch.similarity.masking import mask
from gpu_cmsearch.similarity.matching import MOST_RESIDUES, Subjects, block_residues

_SHARD_RESIDUES = 4_000_000
_MAPPED_BLOCKS = 64  # A mapper gets at least about so many, so that its workers all have some.

HIT = np.dtype([("query", "i4"), ("target", "i4"), ("value", "f8"), ("ranges", "i4", 4)])
"""A row of a block's result, with the meanings of `Hits`."""


class _Fit(NamedTuple):
    sequences: Sequences
    backend: str


class _Search(NamedTuple):
    queries: Sequences
    first: int
    subjects: Subjects
    backend: str


class Comparer:
    """Compares sequences, and fits each target's background only once.

    Args:
        checkpoint, mapper, backend: As for `compare_sequences`.
    """

    def __init__(
        self,
        backend: str = "auto",
        checkpoint: Path | None = None,
        progress: Progress = silent,
        mapper: Mapper | None = None,
    ) -> None:
        self._backend, self._runner = backend, BlockRunner(checkpoint, progress, mapper)
        self._fitted: dict[str, tuple[bytes, NDArray]] = {}

    def remember(self, subjects: Subjects, sequences: Sequence[str]) -> None:
        """Take over the masks and backgrounds that `subjects(sequences)` gave before."""
        texts = [sequences[number] for number in subjects.numbers.tolist()]
        self._keep(texts, subjects.sequences.codes, subjects.backgrounds)

    def subjects(self, sequences: Sequence[str]) -> Subjects:
        """Make the sequences ready to be searched. Those that are "" are left out."""
        numbers = sorted((i for i, s in enumerate(sequences) if s), key=lambda i: len(sequences[i]))
        texts = [sequences[number] for number in numbers]
        if new := [text for text in dict.fromkeys(texts) if text not in self._fitted]:
            lengths = np.fromiter(map(len, new), np.int64)
            cells = lengths.sum() * len(decoys(FOR_A_SUBJECT).sequences.codes)
            groups, backend = (
                blocks_of(lengths, MOST_RESIDUES, self._runner.mapper),
                self._device(cells),
            )
            results = self._runner.run(
                "Fitting backgrounds",
                _fit,
                lambda block: _Fit(Sequences.of(new[groups[block]]), backend),
                [len(new[group]) for group in groups],
                inputs=new,
                local=map,
            )
            for group, result in zip(groups, results, strict=True):
                self._keep(new[group], result["codes"], result["backgrounds"])
        codes = np.frombuffer(bytearray().join(self._fitted[text][0] for text in texts), np.uint8)
        backgrounds = np.array([self._fitted[text][1] for text in texts] or np.zeros((0, COLUMNS)))
        plain = Sequences.of(texts)
        masked = Sequences(codes, plain.starts)
        return Subjects(np.array(numbers, Protein), masked, backgrounds, plain.digests())

    def compare(self, queries: Mapping[str, str], targets: Mapping[str, str]) -> Hits:
        """See `compare_sequences`."""
        check_sequences(queries)
        check_sequences(targets)
        found = self.pairs(list(queries.values()), self.subjects(list(targets.values())))
        ends, everyone = (found.query, found.target + len(queries)), np.arange(len(queries))
        names, rest = [*queries, *targets], details([found])
        return Hits.from_codes(found.kind, names, *ends, searched=everyone, **rest).best()

    def pairs(self, queries: Sequence[str], subjects: Subjects) -> Pairs:
        """Return the hits of queries, numbered in order, against the subjects' proteins."""
        rows = self._rows(queries, subjects)
        rows = rows[np.lexsort((rows["target"], rows["query"]))]
        query, target, value, ranges = (rows[field].copy() for field in HIT.names or ())
        return Pairs(Kind.PVALUE, query, target, value, ranges)

    def _rows(self, queries: Sequence[str], subjects: Subjects) -> NDArray:
        lengths, residues = np.fromiter(map(len, queries), np.int64), len(subjects.sequences.codes)
        shards = split(subjects.sequences.lengths, _SHARD_RESIDUES)
        groups = blocks_of(
            lengths, block_residues(min(residues, _SHARD_RESIDUES)), self._runner.mapper
        )
        blocks = [(group, number) for number in range(len(shards)) for group in groups]
        backend = self._device(float(lengths.sum()) * residues)

        @lru_cache(1)  # Blocks in a row share one object, so a cluster sends it once.
        def shard(number: int) -> Subjects:
            return subjects.part(shards[number])

        def item(block: int) -> _Search:
            group, number = blocks[block]
            return _Search(Sequences.of(queries[group]), group.start, shard(number), backend)

        results = self._runner.run(
            "Comparing sequences",
            _search,
            item,
            [len(lengths[group]) * len(subjects.numbers[shards[n]]) for group, n in blocks],
            inputs=[*queries, subjects.numbers, subjects.digests],
            local=map,
        )
        return np.concatenate([np.empty(0, HIT), *results])

    def _device(self, cells: float) -> str:
        return self._runner.device(self._backend, costs.aligning(cells))[0]

    def _keep(self, texts: Sequence[str], codes: NDArray, backgrounds: NDArray) -> None:
        masked, at = codes.tobytes(), 0
        for text, background in zip(texts, backgrounds, strict=True):
            self._fitted[text] = masked[at : at + len(text)], background
            at += len(text)


def blocks_of(lengths: NDArray, most: float, mapper: Mapper | None) -> list[slice]:
    """Cut sequences into runs of about `most` residues, or into enough for a mapper."""
    return split(lengths, most if mapper is None else min(most, lengths.sum() / _MAPPED_BLOCKS))


def compare_sequences(
    queries: Mapping[str, str],
    targets: Mapping[str, str],
    *,
    checkpoint: Path | None = None,
    progress: Progress = silent,
    mapper: Mapper | None = None,
    backend: str = "auto",
) -> Hits:
    """Search each query against all targets, and return P-values up to `MAX_PVALUE`, with ranges.

    A row depends on its two sequences alone, so the hits of parts add up to those of the whole.
    A P-value times the number of targets is an E-value.

    Args:
        queries, targets: Amino-acid sequences by id.
        checkpoint: A folder for finished blocks, from which the same call resumes.
        mapper: Runs the blocks, in place of this computer. `backend` is then chosen where they run.
    """
    return Comparer(backend, checkpoint, progress, mapper).compare(queries, targets)


def _fit(block: _Fit) -> NDArray:
    """Return one record, of the masked residues and the backgrounds."""
    backend = get_backend(block.backend)
    masked = mask(to_device(block.sequences, backend.xp))
    codes, backgrounds = to_host((masked.codes, Backgrounds(backend).of_subjects(masked)))
    return as_record(codes=codes, backgrounds=backgrounds)


def _search(block: _Search) -> NDArray:
    """Return the block's `HIT` rows."""
    backend = get_backend(block.backend)
    hits = to_host(block.subjects.matcher(backend).match(block.queries))
    rows = np.zeros(len(hits), HIT)
    for field in HIT.names or ():
        rows[field] = getattr(hits, field)
    rows["query"] += block.first
    return rows
