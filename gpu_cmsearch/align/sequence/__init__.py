"""Local alignment of queries to score tables, with affine gaps (Smith-Waterman-Gotoh).

    H[i, j] = max(0, H[i-1, j-1] + score(j, query[i]), H[i, j-k] - gap(k), H[i-k, j] - gap(k))

`scan` scores every pair in 8 bits. `score_pairs` and `align_pairs` take chosen pairs in full.
All arrays are on one device, and so are the results.

Of equal alignments, the one that ends first in the query is taken, and then first in the subject.
Read from its end, it prefers a match, then the shortest run of unpaired subject positions, and then
the shortest run of unpaired query residues.
"""

from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.align.tables import LARGEST, Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand, expand_ranges, namespace, offsets, primitives

SATURATED = 255
"""What `scan` gives for any score from this one up."""

_WHOLE_CELLS = 1 << 24  # A larger matrix is traced in strips, each computed twice.


@dataclass(frozen=True, eq=False)
class Alignments:
    """Alignments in order of pair, and then best first.

    Attributes:
        pair: The place of each one's pair among those that were asked for.
        ranges: (alignments, 4) the first and last residue, from 1, of the query and the subject.
        partners: The query residue, from 1, at each subject position of the range, or 0 at a gap.
            Those of alignment i are `partners[starts[i] : starts[i + 1]]`.
    """

    pair: Array
    score: Array
    ranges: Array
    partners: Array
    starts: Array


def scan(queries: Sequences, tables: Tables, *, exact: bool = True) -> Array:
    """Return the (queries, subjects) best scores as uint8. It is fastest on sorted lengths.

    Unless `exact`, a score may be a little too high, where that is quicker. None is too low.
    """
    return primitives(__name__, queries.codes).scan(queries, tables, exact)


def score_pairs(
    queries: Sequences, tables: Tables, query: Array, subject: Array, ranges: Array | None = None
) -> Array:
    """Return the best score of each (query, subject), however large.

    Args:
        ranges: (pairs, 2) the first and last residue, from 1, of the query that may take part.
    """
    begin, end = queries.starts[query], queries.starts[query + 1]
    if ranges is not None:
        begin, end = (
            begin + ranges[:, 0].clip(1) - 1,
            namespace(end).minimum(begin + ranges[:, 1], end),
        )
    return _align(queries, tables, begin, end, subject)[0][:, 0]


def align_pairs(
    queries: Sequences,
    tables: Tables,
    query: Array,
    subject: Array,
    further: Array,
    *,
    paths: bool = True,
) -> Alignments:
    """Return each pair's best alignment, if any scores above 0, and its further ones.

    What is left of the query on either side of an alignment is aligned again, so no two share a
    query residue, and each repeat of a domain is found.

    Args:
        further: For each pair, the least score of a further alignment; at least 1.
        paths: Without them `partners` is empty, and the memory does not grow with the lengths.
    """
    xp = namespace(query)
    pair, least = xp.arange(len(query)), xp.ones(len(query), np.int32)
    begin, end = queries.starts[query], queries.starts[query + 1]
    rounds = []
    while True:
        found, partners, starts = _align(queries, tables, begin, end, subject[pair], True, paths)
        kept = xp.flatnonzero(found[:, 0] >= least)
        pair, begin, end, found = pair[kept], begin[kept], end[kept], found[kept]
        shift = (begin - queries.starts[query[pair]]).astype(np.int32)
        if paths:  # Of each job's whole subject, take the aligned range.
            owner, at = expand_ranges(starts[kept] + found[:, 3] - 1, starts[kept] + found[:, 4])
            partners = xp.where(partners[at] > 0, partners[at] + shift[owner], 0)
        left, right = begin + found[:, 1] - 1, begin + found[:, 2]
        found[:, 1:3] += shift[:, None]
        rounds.append((pair, found, partners))

        begin, end = xp.concatenate([begin, right]), xp.concatenate([left, end])
        pair, bound = xp.concatenate([pair, pair]), xp.concatenate([found[:, 0], found[:, 0]])
        least = further[pair]
        hopeful = xp.flatnonzero((bound >= least) & ((end - begin) * LARGEST >= least))
        if not len(hopeful):
            break
        pair, begin, end, least = pair[hopeful], begin[hopeful], end[hopeful], least[hopeful]

    pair, found, partners = (xp.concatenate(part) for part in zip(*rounds, strict=True))
    order = xp.lexsort(xp.stack([found[:, 1], -found[:, 0], pair]))
    sizes = (found[:, 4] - found[:, 3] + 1) * int(paths)
    partners = partners[expand(offsets(sizes), order)[1]]
    return Alignments(
        pair[order], found[order, 0], found[order, 1:], partners, offsets(sizes[order])
    )


def _align(
    queries: Sequences,
    tables: Tables,
    begin: Array,
    end: Array,
    subject: Array,
    trace: bool = False,
    paths: bool = False,
) -> tuple[Array, Array, Array]:
    """Align `queries.codes[begin:end]` to each subject.

    Returns:
        (jobs, 5) the score and, with `trace`, the ranges; with `paths`, each subject position's
        partner; and where each job's partners start.
    """
    xp = namespace(begin)
    first = tables.starts[subject]
    height, width = end - begin, tables.starts[subject + 1] - first
    # The rows between checkpoints. A checkpoint takes 8 bytes a column, and a row of a strip one.
    strip = xp.where(height * width <= _WHOLE_CELLS, height, xp.sqrt(8.0 * height).astype(np.int64))
    starts = offsets(width * int(paths))
    jobs = xp.stack([begin, height, first, width, strip * int(trace), starts[:-1]], axis=1)
    found, partners = xp.zeros((len(jobs), 5), np.int32), xp.zeros(int(starts[-1]), np.int32)
    if len(jobs):
        primitives(__name__, begin).align(queries.codes, tables, jobs, found, partners)
    return found, partners, starts
