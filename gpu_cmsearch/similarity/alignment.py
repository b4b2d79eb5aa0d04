"""Smith-Waterman scores of chosen pairs."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.tables import Tables, log_pvalues
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.similarity.masking import mask


def pair_log_pvalues(
    queries: Sequence[str],
    targets: Sequence[str],
    rows: NDArray,
    columns: NDArray,
    xp: ModuleType = np,
) -> NDArray:
    """Return the log P-value of each masked pair; infinity where a sequence is ""."""
    needed, columns = np.unique(columns, return_inverse=True)
    ours, theirs = Sequences.of(queries), Sequences.of([targets[i] for i in needed.tolist()])
    cells = ours.lengths[rows] * theirs.lengths[columns]
    ours, theirs, rows, columns = to_device((ours, theirs, rows, columns), xp)
    scores = to_host(score_pairs(mask(ours), Tables.of(mask(theirs)), rows, columns))
    return np.where(cells > 0, log_pvalues(scores, cells), np.inf)
