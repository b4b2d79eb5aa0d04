"""Searching an open database."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import pyarrow as pa

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.database.contents import Contents
from gpu_cmsearch.database.inputs import (
    File,
    Named,
    Structures,
    Tables,
    Vectors,
    as_sequences,
    as_structures,
    described_sequences,
    load_hits,
    load_id_map,
    load_sequences,
    load_structures,
)
from gpu_cmsearch.database.queries import (
    QueryEmbedder,
    from_sequences,
    from_structures,
    from_tables,
    just,
    just_one,
)
from gpu_cmsearch.io import results
from gpu_cmsearch.io.spool import Spool
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.scheduler import Scheduler, connect
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.candidates import POOL
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.searcher import Ranked, check_cuts
from gpu_cmsearch.search.sequences import block_sizes
from gpu_cmsearch.similarity.comparisons import Work
from gpu_cmsearch.similarity.sequence import Comparer

if TYPE_CHECKING:
    from gpu_cmsearch.runtime.cluster import Cluster
    from gpu_cmsearch.search.explain import Explanation

logger = logging.getLogger(__name__)

# A longer list has more candidates, so `explain` ranks in the shortest one that has the target.
_EXPLAINED_TOPS = POOL, 1000, None

QueryInput = Tables | Named | Structures | Queries
"""Sequences or structures, as files or by id; hit tables against the database; or what
`read_queries` gave."""


class Searchable:
    """What a database file held when it was opened. It is also a context manager."""

    def __init__(self, path: File) -> None:
        self._contents = Contents(Store(Path(path)))

    @classmethod
    def open(cls, path: File) -> Self:
        """Open a database file, of any released format. Reading never changes it."""
        return cls(path)

    @property
    def path(self) -> Path:
        return self._contents.store.path

    @property
    def ids(self) -> list[str]:
        """Every protein, sorted."""
        return self._contents.ids

    @property
    def options(self) -> Options:
        return self._contents.options

    @property
    def record(self) -> Record:
        """What the user gave."""
        return self._contents.record

    @property
    def sources(self) -> Sources:
        """That, with the hits and embeddings that were made from it."""
        return self.sources_by("auto")

    @property
    def index(self) -> Index:
        """The networks and the fitted ranking."""
        return self._contents.index(Work())

    @property
    def profiles(self) -> Profiles | None:
        """What sequences are searched against, unless it has no profiles."""
        contents = self._contents
        found = contents.searched(Work()) if contents.has_sequences() else None
        return found if isinstance(found, Profiles) else None

    def sources_by(self, backend: str, progress: Progress = silent) -> Sources:
        """Return `sources`. Any that are stale are made again with this back end."""
        return self._contents.sources(Work(backend, None, progress))

    def close(self) -> None:
        self._contents.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def read_queries(
        self,
        queries: QueryInput,
        *,
        joint: bool | None = None,
        columns: str | None = None,
        score: str | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        only: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        mapper: Mapper | None = None,
    ) -> Queries:
        """Read queries, and compare those that are sequences or structures with the database's.

        Args:
            columns: The columns of a table that has no header.
            score: Which column of a table to use, or what it means.
            id_map: Other names that a table uses for the database's proteins.
            embeddings: The queries' own, in place of those of the database's model.
            only: The id of the one query that is wanted.
            mapper: Runs the comparison's blocks, in place of this computer.
        """
        if isinstance(queries, Queries):
            return queries if only is None else just_one(queries, only, len(self))
        work, contents = Work(backend, None, progress, mapper), self._contents
        embedder = QueryEmbedder(contents, embeddings, work)
        joint = self.options.changed(joint=joint).joint
        if (structures := as_structures(queries)) is not None:
            chains = just(only, load_structures(structures, progress))
            return embedder.embedded(from_structures(chains, contents, joint, work))
        if (given := as_sequences(queries)) is not None:
            sequences = just(only, load_sequences(given))
            return embedder.embedded(
                from_sequences(sequences, contents.searched(work), joint, Comparer(*work))
            )
        tables = load_hits(cast(Tables, queries), "sequence", columns, score)
        contents.index(work).networks.weighting.check(table.kind for table in tables if len(table))
        batch = from_tables(tables, contents, load_id_map(id_map), embedder.given)
        return embedder.embedded(batch if only is None else just_one(batch, only, len(self)))

    def search(
        self,
        queries: QueryInput,
        *,
        top: int = 100,
        max_evalue: float = 10.0,
        joint: bool | None = None,
        solver: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        columns: str | None = None,
        score: str | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        only: str | None = None,
    ) -> pa.Table:
        """Return all the hits of `stream` as one table. `.to_pandas()` converts it."""
        batches = list(Searchable.stream(**locals()))
        return pa.Table.from_batches(batches, None if batches else results.SCHEMA)

    def stream(
        self,
        queries: QueryInput,
        *,
        top: int = 100,
        max_evalue: float = 10.0,
        joint: bool | None = None,
        solver: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        columns: str | None = None,
        score: str | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        only: str | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Return the ranked hits, in the columns of the command, a block of queries at a time.

        Args:
            top: The most hits for a query.
            joint: Let the queries join the sequence network together, as in the paper.
            solver: In place of the database's own.
            scheduler: A Dask scheduler's address, or a client, to run the blocks. `backend` is then
                chosen on each worker.
            columns, score, id_map, embeddings, only: As for `read_queries`.
        """
        options = self.options.changed(joint=joint, solver=solver)
        if scheduler is not None and options.joint:
            raise InputError(
                "A joint search is one problem, which cannot be split over a cluster: leave out "
                "--scheduler, or give --no-joint."
            )
        check_cuts(top, max_evalue)
        # With a cluster, this computer needs no GPU.
        here = "auto" if scheduler is not None and backend == "cupy" else backend
        get_backend(here, 0)  # If it cannot be had, say so before reading anything.
        with ExitStack() as stack:
            cluster, subjects, contents = (
                stack.enter_context(connect(scheduler)),
                None,
                self._contents,
            )
            work = Work(here, None, progress, cluster)
            whole = options.joint or only is not None or embeddings is not None
            if whole or as_structures(queries) or (given := as_sequences(queries)) is None:
                batch = self.read_queries(
                    queries,
                    joint=joint,
                    columns=columns,
                    score=score,
                    id_map=id_map,
                    embeddings=embeddings,
                    only=only,
                    backend=here,
                    progress=progress,
                    mapper=cluster,
                )
                batches, count = iter([batch]), len(batch)
                device = self._device(work, options, count, 0)
            else:
                spool = stack.enter_context(
                    closing(Spool(r[:2] for r in described_sequences(given)))
                )
                subjects, count = contents.searched(work._replace(backend=backend)), spool.count
                residues = len(subjects.sequences.codes)
                device = self._device(work, options, count, spool.residues * residues)
                parts = spool.blocks(*block_sizes(residues, device.block_scale))
                blocks = (Queries.of(part, options.profiles) for part in parts)
                batches = map(QueryEmbedder(contents, None, work).embedded, blocks)
            first = next(batches, Queries.of({}))
            batches, index = chain([first], batches), contents.index_for(first, options, work)

            if cluster is None:
                if subjects is not None:
                    batches = map(contents.entry(subjects, index, device).compared, batches)
                ranked = contents.searcher(index, device).rank(batches, top, max_evalue)
                where = f"with {device.name} on {device.describe()}"
            else:
                from gpu_cmsearch.database.remote import Ranking

                ranking = Ranking(index, subjects, backend, top, max_evalue)
                ranked, where = (
                    ranking.run_on(cast("Cluster", cluster), batches, count),
                    "on the Dask cluster",
                )
            logger.info(
                "Searching %s %s.", "1 query" if count == 1 else f"{count:,} queries", where
            )
            naming = partial(results.to_batch, proteins=contents.names, scores=first.structure_hits)
            return _named(ranked, count, naming, progress, stack.pop_all())

    def explain(
        self,
        queries: QueryInput,
        query: str,
        target: str,
        *,
        paths: int = 5,
        backend: str = "auto",
        columns: str | None = None,
        score: str | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        joint: bool | None = None,
        progress: Progress = silent,
    ) -> "Explanation":
        """Return the paths that carry one query's score to a target, and the target's rank."""
        from gpu_cmsearch.search.explain import Explanation, find_paths

        [number] = positions(self.ids, join_ids([target], self.ids))
        work, contents = Work(backend, None, progress), self._contents
        if number not in contents.index(work).networks.targets:
            raise InputError(f"The database has no structure {target}.")
        one = self.read_queries(
            queries,
            only=query,
            backend=backend,
            columns=columns,
            score=score,
            id_map=id_map,
            embeddings=embeddings,
            joint=joint,
            progress=progress,
        )
        device = self._device(work, self.options, 1, 0)
        searcher = contents.searcher(contents.index_for(one, self.options, work), device)
        for top in _EXPLAINED_TOPS:
            [hits] = searcher.rank([one], top or len(self), np.inf)
            if len(at := np.flatnonzero(hits.target == number)):
                break
        rank, evalue = (
            (int(hits.rank[at[0]]), float(hits.evalue[at[0]])) if len(at) else (None, None)
        )
        found = find_paths(searcher.index, self.ids, one, number, paths, device)
        return Explanation(query, self.ids[number], rank, evalue, found)

    def _device(self, work: Work, options: Options, queries: int, cells: float) -> Backend:
        """Choose by the CPU's estimated time for a search, of which a cluster leaves none here."""
        networks = self._contents.index(work).networks
        entries = networks.gamma.nnz + networks.delta.nnz
        seconds = costs.aligning(cells) + costs.propagating(
            queries, entries, options.solver, len(self)
        )
        return get_backend(work.backend, 0 if work.mapper else seconds)


def _named(
    blocks: Iterator[Ranked],
    count: int,
    naming: Callable[[Ranked], pa.RecordBatch],
    progress: Progress,
    held: ExitStack,
) -> Iterator[pa.RecordBatch]:
    """Yield each block's rows, and then close what is `held` for them."""
    missed, some = 0, list[str]()
    with held:
        for hits in blocks:
            found = np.bincount(hits.query - hits.first, minlength=len(hits.ids))
            missed += int((found == 0).sum())
            some = some[:4] + [hits.ids[i] for i in np.flatnonzero(found == 0)[:4]]
            yield naming(hits)
            progress("Searching", hits.first + len(hits.ids), count)
    if missed:
        logger.info("No hit for %s of the queries: %s.", f"{missed:,}", examples(some))
