"""Weighs proteins as the rows of an alignment are weighed, so that a dense family counts once."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.networks.graph import symmetric
from gpu_cmsearch.runtime.sparse import from_entries
from gpu_cmsearch.similarity.copies.hits import shares

# The shares of a protein's own score from which a relative counts as partly, and as wholly, the
# same. They are those of about 45% and 65% identity.
_CLOSE = 0.4, 0.6


def votes(sources: Sources) -> NDArray[np.float64]:
    """Return for each protein 1 / (1 + its close relatives by sequence).

    A structure that is in no sequence search has the least vote of the sequences that link to it.
    """
    size = len(sources)
    close = csr_array((size, size))
    for table in sources.sequence_pairs:
        if table.kind != Kind.PROB:
            values = np.interp(shares(table, size).values, _CLOSE, (0, 1))
            values *= table.query != table.target
            close = close.maximum(from_entries(table.query, table.target, values, close.shape))
    found = 1 / (1 + symmetric(close).sum(axis=1))
    links = sources.links.select(
        (sources.links.value > 0) & ~sources.has_sequence[sources.links.target]
    )
    np.minimum.at(found, links.target, found[links.query])
    return found
