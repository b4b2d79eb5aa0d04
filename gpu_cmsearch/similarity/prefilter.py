"""Chooses the pairs of chains that are worth superposing, by local alignment of their letters.

Whether a pair passes depends on its two chains alone. Only where more pass than a chain's shortlist
holds do the other chains matter. That keeps all but this scan in proportion to their number.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import SATURATED, scan, score_pairs
from gpu_cmsearch.align.structure.letters import as_tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import Array, namespace, to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.sparse import entry_rows, from_entries, nearest
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.spelling import Spelling

SHORTLIST = 1000
"""The most chains that one chain picks."""

# A pair passes from _PASS + _GROWTH ln(the longer chain's length / _LENGTH), as about 7% of all do.
# The slope is that of `bench.fit_letters`. Past _RATIO times the shorter chain's length, the mark
# rises only as chance scores do, so that a domain can pass in a chain of any length.
_PASS, _GROWTH, _LENGTH = 76, 48, 140
_RATIO, _CHANCE_GROWTH = 3, 8
_BLOCK_CELLS, _BLOCK_PAIRS = 5e10, 1 << 22
_FEWEST_QUERY_RESIDUES = 4000  # In a block: fewer would not repay laying the subjects out.


class _Scan(NamedTuple):
    queries: Sequences
    subjects: Sequences
    shortlist: int
    backend: str


def choose_pairs(
    queries: Spelling,
    asking: NDArray,
    subjects: Spelling,
    among: NDArray,
    runner: BlockRunner,
    backend: str,
) -> NDArray[np.int32]:
    """Return (pairs, 2) the chains `asking` of the queries with those that they pick `among`.

    A shortlist is cut down in proportion if they pick among only some of the subjects.
    """
    if not (len(asking) and len(among)):
        return np.zeros((0, 2), np.int32)
    shortlist = -(-SHORTLIST * len(among) // len(subjects))
    lengths, residues = queries.lengths[asking], int(subjects.lengths[among].sum())
    backend, scale, local = runner.device(backend, costs.aligning(lengths.sum() * float(residues)))
    budget = max(_BLOCK_CELLS / residues, _FEWEST_QUERY_RESIDUES) * scale
    blocks = split(np.maximum(lengths / budget, len(among) / _BLOCK_PAIRS / scale), 1)
    shared = _letters(subjects, among)  # One object, so that a cluster sends it once.
    results = runner.run(
        "Scanning structures",
        _scan,
        lambda block: _Scan(_letters(queries, asking[blocks[block]]), shared, shortlist, backend),
        [len(asking[block]) for block in blocks],
        inputs=[asking, among, *(a for s in (queries, subjects) for a in (s.starts, s.letters))],
        local=local if blocks[1:] else map,
    )
    pairs = (
        np.stack([asking[block][rows[:, 0]], among[rows[:, 1]]], axis=1)
        for block, rows in zip(blocks, results, strict=True)
    )
    return np.concatenate(list(pairs), dtype=np.int32)


def _letters(spelling: Spelling, chains: NDArray) -> Sequences:
    return Sequences(spelling.letters, spelling.starts).select(chains)


def _scan(block: _Scan) -> NDArray[np.int32]:
    """Return (query, subject) rows."""
    xp = get_backend(block.backend).xp
    queries, subjects = to_device((block.queries, block.subjects), xp)
    tables = as_tables(subjects)
    scores = scan(queries, tables)
    # The marks of the few distinct lengths, spread out.
    lengths = [xp.unique(side.lengths, return_inverse=True) for side in (queries, subjects)]
    marks = _pass_marks(lengths[0][0][:, None], lengths[1][0])[:, lengths[1][1]][lengths[0][1]]
    query, subject = xp.nonzero(scores >= marks.clip(1, SATURATED))
    scores = scores[query, subject].astype(np.int64)

    # Saturated scores need telling apart only where they would overfill a shortlist.
    full = xp.flatnonzero(scores == SATURATED)
    full = full[_has_more(query[full], block.shortlist)]
    scores[full] = score_pairs(queries, tables, query[full], subject[full])
    margins = scores - marks[query, subject] + float(SATURATED)  # A matrix holds positive values.
    kept = nearest(from_entries(query, subject, margins, marks.shape), block.shortlist, np.inf)
    return to_host(xp.stack([entry_rows(kept), kept.indices], axis=1))


def _pass_marks(first: Array, second: Array) -> Array:
    """Return the score that chains of two lengths need."""
    xp = namespace(first)
    longer = xp.maximum(first, second)
    near = xp.minimum(longer, _RATIO * xp.minimum(first, second))
    marks = _PASS + _GROWTH * xp.log(near / _LENGTH) + _CHANCE_GROWTH * xp.log(longer / near)
    return xp.rint(marks).astype(np.int16)


def _has_more(ascending: Array, count: int) -> Array:
    """Mark the values that come more than so many times."""
    xp = namespace(ascending)
    first, stop = (xp.searchsorted(ascending, ascending, side) for side in ("left", "right"))
    return stop - first > count
