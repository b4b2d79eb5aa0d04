"""Gives queries that are sequences their direct hits, and leaves those on the device."""

from dataclasses import replace

from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.similarity.matching import Matcher, Subjects, block_residues

_MOST_QUERIES = 2048


def block_sizes(database_residues: int, scale: int = 1) -> tuple[int, float]:
    """Return the most queries, and the most residues, to compare at a time."""
    return scale * _MOST_QUERIES, scale * block_residues(database_residues)


class SequenceEntry:
    """Compares queries with one database."""

    def __init__(self, subjects: Subjects, networks: Networks, backend: Backend) -> None:
        self._matcher = Matcher(subjects, backend)
        # A search reads a hit's range only to choose among its target's domains.
        self._traced = backend.xp.asarray(networks.domains.cut)

    def compared(self, queries: Queries) -> Queries:
        hits = self._matcher.match(Sequences.of(queries.sequences), self._traced)
        return replace(queries, pairs=(hits,))
