"""Takes off the ends that a strong alignment gains by chance.

It can afford to run on through an unrelated domain, for the few points that any two stretches have
in common. That domain would then be hidden in its region.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import Alignments
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import Array, expand, namespace, offsets, to_host
from gpu_cmsearch.runtime.jit import kernel

_SHORTEST = 40  # Residues. A shorter end hides nothing.
_THIN = 0.35  # An end is thin if it gains under this share of the whole's score for each residue.
_DENSE = 3  # Points a residue, of what is kept. A remote homolog may truly have thin ends.


def trimmed(
    found: Alignments,
    queries: Sequences,
    tables: Tables,
    query: Array,
    table: Array,
    chance: Array,
    unit: int = 1,
) -> NDArray[np.int32]:
    """Return, on the host, the alignments' ranges without ends that are long and thin.

    Args:
        query, table, chance: For each alignment. The last is what an end may score by chance.
        unit: As `Matcher.unit`.
    """
    xp, ranges = namespace(query), found.ranges
    long = xp.flatnonzero((ranges[:, 1] - ranges[:, 0] > 2 * _SHORTEST) & (found.score > chance))
    row, at = expand(found.starts, long)
    partners, own = found.partners[at], long[row]
    position = at + (tables.starts[table] + ranges[:, 2] - 1 - found.starts[:-1])[own]
    letter = queries.codes[(queries.starts[query] - 1)[own] + partners.clip(1)]
    scores = tables.rows[tables.positions[position], letter]
    starts = offsets(ranges[long, 3] + 1 - ranges[long, 2])
    given = to_host((long, starts, partners, scores, found.score, chance[long]))
    ranges = to_host(ranges).copy()
    _trim(*given, tables.gap_open, tables.gap_extend, unit * _DENSE, ranges)
    return ranges


@kernel
def _trim(
    rows: NDArray,
    starts: NDArray,
    partners: NDArray,
    scores: NDArray,
    totals: NDArray,
    chance: NDArray,
    gap_open: int,
    gap_extend: int,
    density: int,
    ranges: NDArray,
) -> None:
    for number, row in enumerate(rows):
        first, last, origin = (
            starts[number],
            starts[number + 1] - 1,
            ranges[row, 2] - starts[number],
        )
        rate = _THIN * totals[row] / (ranges[row, 1] + 1 - ranges[row, 0])
        for side in range(2):
            end, way = (last, -1) if side else (first, 1)
            gained, before, cut, most, kept = 0, end, end, 0.0, 0
            for at in range(end + way, first + last - end + way, way):
                if not partners[at]:
                    continue
                gained += scores[before]
                for gap in (abs(at - before) - 1, abs(partners[at] - partners[before]) - 1):
                    gained -= (gap_open + gap * gap_extend) * (gap > 0)
                if gained > chance[number]:
                    break
                length, before = abs(partners[at] - partners[end]), at
                if rate * length - gained > most:
                    cut, most, kept = at, rate * length - gained, totals[row] - gained
            dense = kept >= density * abs(partners[cut] - partners[first + last - end])
            if dense and abs(partners[cut] - partners[end]) >= _SHORTEST:
                ranges[row, side], ranges[row, 2 + side] = partners[cut], origin + cut
                first = first if side else cut
