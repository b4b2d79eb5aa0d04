"""The network that turns a position's description into scores, and the matrix of 3Di letters.

`python -m bench.fit_profiles` fits both. It needs no labels: the network learns to foretell the
residues of relatives that are hidden from it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gpu_cmsearch.align.structure import letters
from gpu_cmsearch.align.tables import BLOSUM62
from gpu_cmsearch.core.sequences import SHARES, UNKNOWN

FILE = Path(__file__).with_suffix(".npz")

FIRST_OWN_LETTER = 1 + UNKNOWN
"""A residue's letter is 0 for none, 1 up for 3Di, and from this number up for our own."""

LETTERS = FIRST_OWN_LETTER + letters.LETTERS
REACH = 4
"""How many positions to either side the second layer sees."""

_RESIDUE_WEIGHT = 1.5  # Of BLOSUM62, beside the 3Di matrix.


class Fitted(NamedTuple):
    """The 3Di matrix, by letter, and the weights of `log_odds`."""

    three_di: NDArray[np.int8]
    first: NDArray[np.float32]
    around: NDArray[np.float32]
    own: NDArray[np.float32]
    last: NDArray[np.float32]

    @property
    def joint(self) -> NDArray[np.int8]:
        """Scores two residues, each numbered as `FIRST_OWN_LETTER` times its code plus its 3Di."""
        sums = _RESIDUE_WEIGHT * BLOSUM62[:, None, :, None] + self.three_di[:, None]
        return np.rint(sums).astype(np.int8).reshape(len(sums) * FIRST_OWN_LETTER, -1)


@cache
def fitted() -> Fitted:
    with np.load(FILE) as file:
        return Fitted(**file)


def log_odds(features: NDArray[np.float32], model: Fitted) -> NDArray[np.float32]:
    """Return the (rows, 20) log-odds in nats. The rows between proteins must be zeros."""
    hidden = np.maximum(features @ model.first, 0)
    passed = np.pad(hidden[:, : len(model.around) // (2 * REACH + 1)], ((REACH, REACH), (0, 0)))
    windows = sliding_window_view(passed.ravel(), len(model.around))[:: passed.shape[1]]
    hidden = np.maximum(hidden @ model.own + np.ascontiguousarray(windows) @ model.around, 0)
    scores = hidden @ model.last
    return scores - np.log(np.exp(scores) @ SHARES.astype(np.float32))[:, None]
