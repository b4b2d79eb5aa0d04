"""How much of an alignment's query repeats itself.

Ten copies of a stretch that suits a profile of repeats by chance score ten times as much as one,
and are no less likely.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.runtime.jit import allocating_kernel

_WORD = 5  # Residues. Chance repeats one in a domain about once in fifty.


def novel_shares(masked: Sequences, query: NDArray, ranges: NDArray) -> NDArray[np.float64]:
    """Return the share of each range that is in no word which came before in that range."""
    return _shares(masked.codes, masked.starts[query] + ranges[:, 0] - 1, np.diff(ranges)[:, 0] + 1)


@allocating_kernel
def _shares(codes: NDArray, firsts: NDArray, lengths: NDArray) -> NDArray:
    latest, before = np.full(UNKNOWN**_WORD, -1, np.int32), np.full(len(codes), -1, np.int32)
    word = known = 0
    for at, code in enumerate(codes):
        word, known = (word * UNKNOWN + code) % len(latest), (known + 1) * (code != UNKNOWN)
        if known >= _WORD:
            before[at], latest[word] = latest[word], at + 1 - _WORD
    shares = np.ones(len(firsts))
    for row, first in enumerate(firsts):
        repeated, done = 0, first - 1
        for at in range(first, first + lengths[row]):
            if before[at] >= first:
                repeated, done = repeated + min(at - done, _WORD), at
        shares[row] -= (repeated > 2 * _WORD) * repeated / lengths[row]
    return shares
