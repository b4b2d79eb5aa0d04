"""A search whose blocks of queries are compared and ranked on the workers of a cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.cluster import Cluster
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.members import Members
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.searcher import Searcher
from gpu_cmsearch.search.sequences import SequenceEntry
from gpu_cmsearch.similarity.matching import Subjects

_BLOCKS_PER_THREAD = 2
_FEWEST_QUERIES = 32  # In a block: one panel on a CPU.
_MOST_QUERIES = 4096
_MOST_HITS = 1 << 21


@dataclass(frozen=True, eq=False)
class Ranking:
    """Ranks blocks on a worker, whose device gets the database with the first.

    Attributes:
        subjects: What the queries' sequences are to be compared with; None if they have their hits.
        backend: Each worker chooses its own device by this.
    """

    index: Index
    subjects: Subjects | None
    members: Members | None
    backend: str
    top: int
    max_evalue: float
    all_copies: bool

    def run_on(self, cluster: Cluster, batches: Iterable[Queries], count: int) -> Iterator[Ranked]:
        """Yield what a local search of these `count` queries would."""
        share = -(-count // (_BLOCKS_PER_THREAD * cluster.threads()))
        size = max(min(share, _MOST_QUERIES, _MOST_HITS // self.top), _FEWEST_QUERIES)
        blocks = (_block(b, slice(at, at + size)) for b in batches for at in range(0, len(b), size))
        done = 0
        for parts in cluster(self, blocks):
            for part in parts:
                yield replace(part, first=part.first + done)
            done += sum(len(part.ids) for part in parts)

    def __call__(self, queries: Queries) -> list[Ranked]:
        if self.subjects is not None:
            queries = self._entry(queries)
        return list(self._searcher.rank([queries], self.top, self.max_evalue, self.all_copies))

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(self.index, get_backend(self.backend))

    @cached_property
    def _entry(self) -> SequenceEntry:
        assert self.subjects is not None
        domains = self.index.networks.domains
        return SequenceEntry(self.subjects, domains, self._searcher.backend.name, self.members)


def _block(queries: Queries, rows: slice) -> Queries:
    hits = queries.structure_hits
    return replace(
        queries,
        ids=queries.ids[rows],
        pairs=tuple(table.block(rows.start, rows.stop) for table in queries.pairs),
        among=(),
        sequences=queries.sequences[rows],
        embeddings=None if queries.embeddings is None else queries.embeddings[rows],
        structure_hits=None if hits is None else hits.block(rows.start, rows.stop),
        members=queries.members and queries.members.block(rows.start, rows.stop),
    )
