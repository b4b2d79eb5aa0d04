"""Made-up queries that have no homolog in the database, so that every hit of theirs is false.

Nearly all of a database's own proteins have homologs in it, which push their chance hits down. An
orphan's chance hits meet no such competition, so E-values must be checked against orphans too.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.sparse import from_entries, nearest, through
from gpu_cmsearch.search.candidates import Candidates

_MOST_STRAYS, _MADE_UP = 4096, 1024  # Orphans of each kind, which bounds the cost.
_UNRELATED = 0.9  # The chance of another fold from which a hit is a stray.
# A table was cut above the noise if it has under _FEWEST_WEAK hits a protein with E above _WEAK.
_WEAK, _FEWEST_WEAK = 0.01, 0.02
_WEAKEST = 10  # The E-value up to which searches usually report.


def orphan_edges(
    sources: Sources,
    networks: Networks,
    found: Candidates,
    counted: NDArray[np.bool_],
    unrelated: NDArray,
) -> Iterator[tuple[csr_array, int]]:
    """Yield the (regions, n) edges of each kind of orphan, and how many queries they count for.

    Args:
        found, counted: Held-out queries' candidates, and `Regions.counted`.
        unrelated: The chance that each candidate is of another fold.
    """
    columns, edges = found.columns, found.edges
    few = slice(None, None, 1 + len(columns) // _MOST_STRAYS)
    strays = edges[few] * (unrelated[few] > _UNRELATED)
    rows, places = np.nonzero(strays)
    shape = len(strays), len(networks.targets)
    matrix = from_entries(rows, columns[few][rows, places], strays[rows, places], shape)
    # Each stray goes back to one node, and to one with a sequence where the structure has a choice.
    back = networks.firm_links.T.tocsr()
    back.data = 1.0 + sources.has_sequence[networks.domains.owners[back.indices]]
    yield through(matrix, nearest(back, 1, np.inf)), int(counted[few].sum())

    chance, vectors = _chance_hits(sources, networks), _random_vectors(sources.embeddings)
    if chance or vectors is not None:
        blank = [""] * _MADE_UP
        yield networks.edges(Queries(blank, chance, (), blank, vectors)), _MADE_UP


def _chance_hits(sources: Sources, networks: Networks) -> tuple[Pairs, ...]:
    """Return E random hits a query at E-value E, if the database's own were cut above the noise.

    Its proteins then show nothing of the chance hits that a query's search may well report.
    """
    weak = sum(
        np.count_nonzero(networks.weighting.evidence(table) < -np.log(_WEAK))
        for table in sources.sequence_pairs
    )
    proteins = np.flatnonzero(sources.has_sequence)
    if weak >= _FEWEST_WEAK * len(proteins) or networks.weighting.profiles:
        return ()
    rng, count = np.random.default_rng(0), _MADE_UP * min(_WEAKEST, len(proteins))
    cells = rng.choice(_MADE_UP * len(proteins), count, replace=False)
    order = np.argsort(cells)
    query, target = np.divmod(cells[order], len(proteins))
    ends = query.astype(Protein), proteins[target].astype(Protein)
    return (Pairs(Kind.EVALUE, *ends, (order + 0.5) / _MADE_UP),)


def _random_vectors(embeddings: NDArray[np.float16] | None) -> NDArray[np.float16] | None:
    """Return mixtures of the embeddings: of their mean and covariance, but of no protein."""
    if embeddings is None or not embeddings.any():
        return None
    rng, present = np.random.default_rng(0), np.flatnonzero(embeddings.any(axis=1))
    sample = embeddings[rng.permutation(present)[: 2 * _MADE_UP]].astype(np.float32)
    mean, mixing = sample.mean(axis=0), rng.standard_normal((_MADE_UP, len(sample)), np.float32)
    return (mean + mixing @ (sample - mean) / np.sqrt(len(sample))).astype(np.float16)
