"""TM-align, through tmtools. Worker processes import this module, so it stays light."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.similarity.blocks import HIT, ChainPairs

_CLOSE = ord(":")  # TM-align's mark for aligned residues within 5 Å.


def align_pairs(block: ChainPairs) -> NDArray:
    """Return a `HIT` row for each pair: the mean of the two TM-scores, and the aligned span."""
    from tmtools import tm_align

    rows = []
    for query, target in block.pairs.tolist():
        x, y = (block.chains[i].astype(np.float64) for i in (query, target))
        result = tm_align(x, y, "A" * len(x), "A" * len(y))  # The letters are only printed.
        score = (result.tm_norm_chain1 + result.tm_norm_chain2) / 2
        rows.append((query, target, score, _span(result.seqxA, result.seqM, result.seqyA)))
    return np.array(rows, HIT)


def _span(query: str, marks: str, target: str) -> list[int]:
    """Return the first and last closely aligned residue of each chain, or zeros if none is."""
    close = np.flatnonzero(np.frombuffer(marks.encode(), np.uint8) == _CLOSE)
    if not len(close):
        return [0, 0, 0, 0]
    ends = close[0] + 1, close[-1] + 1
    return [end - row.count("-", 0, end) for row in (query, target) for end in ends]
