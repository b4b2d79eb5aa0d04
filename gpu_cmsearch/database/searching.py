"""Searching an open database."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from gpu_cmsearch.core.choices import CONFIDENT_EVALUE, LISTED_EVALUE, Format, choose
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import join_ids
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.database.contents import Contents
from gpu_cmsearch.database.formats import formatted
from gpu_cmsearch.database.inputs import File, Named, Vectors
from gpu_cmsearch.database.queries import Asking, QueryInput, read
from gpu_cmsearch.database.running import Search, device_for
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.scheduler import Scheduler
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.candidates import POOL
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.regions import cut
from gpu_cmsearch.similarity.comparisons import Work

if TYPE_CHECKING:
    from gpu_cmsearch.search.explain import Explanation

# A longer list has more candidates, so `explain` ranks in the shortest one that has the target.
_EXPLAINED_TOPS = POOL, 1000, None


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
        return self._contents.profiles(Work())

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
        asking, joint = (
            Asking(columns, score, id_map, embeddings, only),
            self.options.changed(joint=joint).joint,
        )
        return read(queries, asking, joint, self._contents, Work(backend, None, progress, mapper))

    def search(
        self,
        queries: QueryInput,
        *,
        format: str = Format.TSV,
        top: int = 100,
        max_evalue: float | None = None,
        all_copies: bool = False,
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
    ) -> Any:
        """Return all of `stream` as a `pyarrow.Table`, or for a format of text as a `str`."""
        parts = list(Searchable.stream(**locals()))
        return "".join(parts) if isinstance(parts[0], str) else pa.Table.from_batches(parts)

    def stream(
        self,
        queries: QueryInput,
        *,
        format: str = Format.TSV,
        top: int = 100,
        max_evalue: float | None = None,
        all_copies: bool = False,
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
    ) -> Iterator[Any]:
        """Return what the command writes, a block of queries at a time.

        Args:
            format: `tsv`, `domains` and `blast` are record batches; `alignments` and `html`, text.
            top: The most hits for a region of a query.
            max_evalue: By default 10, or 0.1 for `domains`.
            all_copies: List every member of a group of copies, and not only the best.
            joint: Let the queries join the sequence network together, as in the paper.
            solver: In place of the database's own.
            scheduler: A Dask scheduler's address, or a client, to run the blocks. `backend` is then
                chosen on each worker.
            columns, score, id_map, embeddings, only: As for `read_queries`.
        """
        form, asking = (
            choose(Format, format, "format"),
            Asking(columns, score, id_map, embeddings, only),
        )
        if max_evalue is None:
            max_evalue = CONFIDENT_EVALUE if form == Format.DOMAINS else LISTED_EVALUE
        options = self.options.changed(joint=joint, solver=solver)
        search = Search(options, top, max_evalue, backend, progress, scheduler, all_copies)
        return formatted(form, search.start(self._contents, queries, asking, form))

    def ranked(
        self, queries: Queries, top: int, max_evalue: float, backend: str
    ) -> Iterator[Ranked]:
        """Return the hits of queries that have been read, by number, for `model`."""
        search = Search(self.options, top, max_evalue, backend, silent)
        return search.start(self._contents, queries, Asking()).blocks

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
        if number < 0 or not contents.copies.listed[number]:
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
        device = device_for(contents, work, self.options, 1, 0)
        searcher = contents.searcher(contents.index_for(one, self.options, work), device)
        for top in _EXPLAINED_TOPS:
            [hits] = searcher.rank([one], top or len(self), np.inf, all_copies=True)
            if len(rows := np.flatnonzero(hits.target == number)):
                break
        rank = evalue = where = None
        region = 0
        if len(rows):
            best = rows[hits.score[rows].argmax()]
            rank, evalue, region = int(hits.rank[best]), float(hits.evalue[best]), hits.region[best]
            where = tuple(hits.bounds[region].tolist()) if hits.bounds[region, 0] else None
        regions = cut(one, searcher.index.networks).rows
        alone = regions.select(np.arange(len(regions)) == region, len(self))
        leader = int(contents.copies.leaders[number])
        found = find_paths(searcher.index, self.ids, alone, leader, paths, device)
        return Explanation(query, self.ids[number], rank, evalue, found, where)
