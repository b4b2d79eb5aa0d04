"""Compares sequences with phmmer, through PyHMMER."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.errors import InputError, LimitError
from gpu_cmsearch.hits import Hits, Kind
from gpu_cmsearch.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.progress import Progress, silent
from gpu_cmsearch.similarity.blocks import HIT, Runner, as_hits
from gpu_cmsearch.threads import split
from gpu_cmsearch.threads import Mapper, thread_map

if TYPE_CHECKING:
    from pyhmmer.easel import DigitalSequenceBlock
    from pyhmmer.plan7 import Hit

MAX_PVALUE = 1e-3
"""The weakest hit kept. Among 10,000 targets this is phmmer's own limit, an E-value of 10."""

FILTERS: dict[str, Any] = {"F1": 0.05, "F2": 2e-3, "F3": 1e-4}
"""The P-values that HMMER's three filters let through. Its defaults (0.02, 1e-3, 1e-5) lose remote
homologs that the full score finds, and one such hit may be a query's only way into the network."""

_DOMAIN_PVALUE = 1e-5  # A weaker domain does not widen a hit's range.
_SHARD_RESIDUES = 4_000_000
_BLOCK_RESIDUES = 2_000  # Of queries: about a second's work against a whole shard.
_FEWEST_BLOCKS = 64  # So that a few queries still spread over the cores.


class _Block(NamedTuple):
    """Some queries and a shard of the targets. Each sequence is named by its number."""

    queries: "DigitalSequenceBlock"
    targets: "DigitalSequenceBlock"


def compare_sequences(
    queries: Mapping[str, str],
    targets: Mapping[str, str],
    *,
    checkpoint: Path | None = None,
    progress: Progress = silent,
    mapper: Mapper | None = None,
) -> Hits:
    """Search each query against all targets, and return P-values up to `MAX_PVALUE`.

    A row depends on its two sequences alone, so the hits of parts add up to those of the whole.
    A P-value times the number of targets is phmmer's E-value.

    Args:
        queries, targets: Amino-acid sequences by id.
        checkpoint: A folder for finished blocks, from which the same call resumes.
        mapper: Runs the blocks, in place of this computer's threads.
    """
    import pyhmmer

    names = [*queries, *targets]
    sequences = [*queries.values(), *targets.values()]
    lengths = _checked_lengths(names, sequences)
    n = len(queries)
    groups = split(lengths[:n], min(_BLOCK_RESIDUES, lengths[:n].sum() / _FEWEST_BLOCKS))
    shards = split(lengths[n:], _SHARD_RESIDUES)
    blocks = [
        (range(n)[group], range(n, len(names))[shard]) for shard in shards for group in groups
    ]

    @lru_cache(maxsize=2)  # Consecutive blocks share their shard.
    def digitise(rows: range) -> "DigitalSequenceBlock":
        return _digitise(rows, sequences)

    results = Runner(checkpoint, progress, mapper).run(
        "Comparing sequences",
        _search,
        lambda block: _Block(*map(digitise, blocks[block])),
        [len(group) * len(shard) for group, shard in blocks],
        inputs=[pyhmmer.__version__, str(n), *sequences],
        local=thread_map,
    )
    rows = np.concatenate([np.empty(0, HIT), *results])
    return as_hits(Kind.PVALUE, names, rows, np.arange(n)).best()


def _checked_lengths(names: list[str], sequences: list[str]) -> NDArray[np.int64]:
    for name, sequence in zip(names, sequences, strict=True):
        if not sequence:
            raise InputError(f"The sequence of {name} is empty.")
        if len(sequence) > MAX_SEQUENCE_LENGTH:
            raise LimitError(
                f"{name} has {len(sequence):,} residues; the limit is {MAX_SEQUENCE_LENGTH:,}."
            )
        if not (sequence.isascii() and sequence.isalpha()):
            other = next(c for c in sequence if not (c.isascii() and c.isalpha()))
            raise InputError(f"The sequence of {name} holds {other!r}, which is no amino acid.")
    return np.fromiter(map(len, sequences), np.int64)


def _digitise(rows: range, sequences: list[str]) -> "DigitalSequenceBlock":
    from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextSequence

    amino = Alphabet.amino()  # Left to guess, PyHMMER takes some peptides for DNA.
    return DigitalSequenceBlock(
        amino, (TextSequence(name=str(i), sequence=sequences[i]).digitize(amino) for i in rows)
    )


def _search(block: _Block) -> NDArray:
    """Return the block's `HIT` rows."""
    from pyhmmer.easel import Alphabet
    from pyhmmer.plan7 import Builder, Pipeline

    amino = Alphabet.amino()
    pipeline = Pipeline(amino, Z=1, E=MAX_PVALUE, **FILTERS)  # With Z = 1, E-values are P-values.
    builder = Builder(amino)
    rows = []
    for query in block.queries:
        hits = pipeline.search_seq(query, block.targets, builder).reported
        rows += [(int(query.name), int(hit.name), hit.evalue, _span(hit)) for hit in hits]
        pipeline.clear()
    return np.array(rows, HIT)


def _span(hit: "Hit") -> tuple[int, int, int, int]:
    """Return the range, in the query and the target, of the best domain and all strong ones."""
    parts = [hit.best_domain.alignment]
    parts += [domain.alignment for domain in hit.domains if domain.pvalue <= _DOMAIN_PVALUE]
    return (
        min(part.hmm_from for part in parts),
        max(part.hmm_to for part in parts),
        min(part.target_from for part in parts),
        max(part.target_to for part in parts),
    )
