"""Gives queries that are sequences their direct hits, and leaves those on the device."""

from dataclasses import replace

from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.similarity.matching import Subjects, block_residues
from gpu_cmsearch.similarity.sequence import Comparer

_MOST_QUERIES = 2048


def block_sizes(database_residues: int, scale: int = 1) -> tuple[int, float]:
    """Return the most queries, and the most residues, to compare at a time."""
    return scale * _MOST_QUERIES, scale * block_residues(database_residues)


class SequenceEntry:
    """Compares queries with one database."""

    def __init__(self, subjects: Subjects, networks: Networks, backend: Backend) -> None:
        self._matcher = subjects.matcher(backend)
        # A search reads a hit's range only to choose among its target's domains.
        self._traced = backend.xp.asarray(networks.domains.cut)

    def compared(self, queries: Queries) -> Queries:
        hits = self._matcher.match(Sequences.of(queries.sequences), self._traced)
        return replace(queries, pairs=(hits,))


def by_profiles(
    queries: Queries, profiles: Profiles, networks: Networks, backend: Backend
) -> Queries:
    """Give held-out proteins, on the host, their hits on profiles in place of their own."""
    hits = Comparer(backend.name).pairs(queries.sequences, profiles, networks.domains.cut)
    return replace(queries, pairs=(hits,), by_profile=True)
