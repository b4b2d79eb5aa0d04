"""What the aligners say of any pair of chains, however unlike."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.sequence import score_pairs
from gpu_cmsearch.align.structure.letters import as_tables
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.spelling import Spelt
from gpu_cmsearch.similarity.superposing import superpose

SCORES = (
    "mean TM-score",
    "higher TM-score",
    "likeness",
    "share of the shorter that is paired",
    "log score of the structures' letters",
    "log score by BLOSUM62",
    "log product of the lengths",
)


def describe_pairs(spelt: Spelt, pairs: NDArray, backend: Backend) -> NDArray[np.float64]:
    """Return the `SCORES` of (pairs, 2) places in the spelling. The pairs must ascend."""
    own, found = spelt.spelling, np.zeros((len(pairs), len(SCORES)))
    hits = superpose(spelt, spelt, pairs, 0, BlockRunner(None, silent, None), backend.name)
    assert hits.tmscores is not None
    assert hits.pieces is not None
    keys = spelt.chain_of(hits.query).astype(np.int64) * len(own) + spelt.chain_of(hits.target)
    at, runs = np.searchsorted(pairs @ [len(own), 1], keys), hits.pieces.runs
    paired = np.diff(offsets((runs >> 4) * (runs & 15 == 0))[hits.pieces.run_starts])
    lengths = own.lengths[pairs]
    found[at, 0], found[at, 1] = hits.value, hits.tmscores[:, :2].max(axis=1)
    found[at, 2], found[at, 3] = hits.tmscores[:, 2], paired / lengths[at].min(axis=1)
    letters, residues = Sequences(own.letters, own.starts), spelt.sequences.select(own.proteins)
    for column, texts, tables in (4, letters, as_tables), (5, residues, Tables.of):
        given = to_device((texts, tables(texts), pairs[:, 0], pairs[:, 1]), backend.xp)
        found[:, column] = np.log1p(to_host(score_pairs(*given)))
    found[:, 6] = np.log(lengths).sum(axis=1)
    return found
