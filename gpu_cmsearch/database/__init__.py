"""A database of proteins, and what can be done with one."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import fields
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pyarrow as pa

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.database.embeddings import LazyModel as LazyModel
from gpu_cmsearch.database.embeddings import QueryEmbedder as QueryEmbedder
from gpu_cmsearch.database.inputs import (
    File,
    Inputs,
    Tables,
    as_sequences,
    load_hits,
    load_id_map,
    load_sequences,
    sequence_records,
)
from gpu_cmsearch.database.prepared import Prepared
from gpu_cmsearch.database.queries import from_sequences, from_tables, just_one
from gpu_cmsearch.io import results
from gpu_cmsearch.io.spool import Spool
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.runtime import costs as costs
from gpu_cmsearch.runtime.backends import Backend as Backend
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.candidates import POOL
from gpu_cmsearch.search.index import Index as Index
from gpu_cmsearch.search.index import derive as derive
from gpu_cmsearch.search.index import deriving_seconds as deriving_seconds
from gpu_cmsearch.search.searcher import Ranked, check_cuts
from gpu_cmsearch.search.searcher import Searcher as Searcher
from gpu_cmsearch.search.sequences import SequenceEntry as SequenceEntry
from gpu_cmsearch.search.sequences import block_sizes
from gpu_cmsearch.similarity.matching import Subjects as Subjects
from gpu_cmsearch.similarity.sequence import Comparer

if TYPE_CHECKING:
    from gpu_cmsearch.evaluation import Comparison, Evaluation
    from gpu_cmsearch.modelling.prediction import Prediction
    from gpu_cmsearch.runtime.cluster import Scheduler
    from gpu_cmsearch.search.explain import Explanation

logger = logging.getLogger(__name__)

QueryInput = Tables | Mapping[str, str] | Queries
"""A FASTA file, sequences by id, hit tables against the database, or what `read_queries` gave."""


class Database(Prepared):
    """An open database. Its parts are read when first needed.

    Use `Database.build` or `Database.open` to get one. It is also a context manager.
    """

    @classmethod
    def build(
        cls,
        path: File,
        *,
        preset: str = Preset.SENSITIVE,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        mapper: Mapper | None = None,
        **settings: Any,
    ) -> Self:
        """Write a database, whole or not at all, and open it.

        Args:
            settings: The fields of `Inputs`, such as `sequence_hits`, `sequences`, `structures`
                and `labels`, and any fields of `Options` that differ from the preset.
            scheduler: A Dask scheduler's address, or a client, to run the built-in comparisons.
            mapper: Another way to run them, like `map`.
        """
        from gpu_cmsearch.database.writing import Writer

        changes = {f.name: settings.pop(f.name) for f in fields(Options) if f.name in settings}
        if (model := changes.get("embed")) is not None and Path(model).exists():
            changes["embed"] = str(Path(model).resolve())
        options = Options.of(preset, **changes)
        with _connect(scheduler, mapper) as mapper:
            Writer(Path(path), Inputs(**settings), backend, progress, mapper).build(options)
        return cls.open(path)

    def add(
        self,
        *,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        mapper: Mapper | None = None,
        **inputs: Any,
    ) -> int:
        """Extend the database with the fields of `Inputs`, and return how many proteins are new.

        Only new pairs are compared. What others have added since the file was opened is kept.
        """
        from gpu_cmsearch.database.writing import Writer

        path = self.path if self.path.absolute() == self._store.absolute else self._store.absolute
        with _connect(scheduler, mapper) as mapper:
            added = Writer(path, Inputs(**inputs), backend, progress, mapper).add()
        self.close()
        vars(self).clear()
        Database.__init__(self, Store(path))
        return added

    def describe(self) -> dict[str, dict[str, Any]]:
        """Check the whole file, and return what `info` prints, section by section."""
        from gpu_cmsearch.database.description import describe

        return describe(self._store)

    def read_queries(
        self,
        queries: QueryInput,
        *,
        joint: bool | None = None,
        columns: str | None = None,
        score: str | None = None,
        id_map: File | Mapping[str, str] | None = None,
        embeddings: File | Mapping[str, Any] | None = None,
        only: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        mapper: Mapper | None = None,
    ) -> Queries:
        """Read queries, and compare them with the database's sequences if they are sequences.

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
        embedder = self._embedder(embeddings, backend, progress)
        if (given := as_sequences(queries)) is not None:
            sequences = load_sequences(given)
            if only is not None:
                one = just_one(Queries.of(sequences), only, len(self))
                sequences = {only: one.sequences[0]}
            comparer = Comparer(backend, None, progress, mapper)
            joint = self.options.changed(joint=joint).joint
            return embedder.embedded(
                from_sequences(sequences, self._subjects(comparer), joint, comparer)
            )
        tables = load_hits(cast(Tables, queries), "sequence", columns, score)
        self.index.networks.weighting.check(table.kind for table in tables if len(table))
        batch = from_tables(tables, self.ids, load_id_map(id_map), embedder.given)
        return embedder.embedded(batch if only is None else just_one(batch, only, len(self)))

    def search(self, queries: QueryInput, **settings: Any) -> pa.Table:
        """Return all the hits of `stream` as one table. `.to_pandas()` converts it."""
        return pa.Table.from_batches(self.stream(queries, **settings), results.SCHEMA)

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
        id_map: File | Mapping[str, str] | None = None,
        embeddings: File | Mapping[str, Any] | None = None,
        only: str | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Return the ranked hits, a block of queries at a time. docs/search.md has the columns.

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
            cluster, subjects = stack.enter_context(_connect(scheduler)), None
            whole = options.joint or only is not None or embeddings is not None
            if whole or (given := as_sequences(queries)) is None:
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
                batches, count, cells = iter([batch]), len(batch), 0
            else:
                spool = stack.enter_context(closing(Spool(sequence_records(given))))
                subjects = self._subjects(Comparer(backend, None, progress, cluster))
                embedder = self._embedder(None, here, progress)
                residues = len(subjects.sequences.codes)
                count, cells = spool.count, spool.residues * residues
                seconds = self._seconds(options, count, cells)
                scale = 1 if cluster else get_backend(backend, seconds).block_scale
                blocks = spool.blocks(*block_sizes(residues, scale))
                batches = map(embedder.embedded, map(Queries.of, blocks))
            first = next(batches, Queries.of({}))
            batches = chain([first], batches)

            if cluster is None:
                device = get_backend(backend, self._seconds(options, count, cells))
                searcher = self._searcher(first, options, device, progress)
                if subjects is not None:
                    batches = map(self._entry(subjects, device).compared, batches)
                ranked = searcher.rank(batches, top, max_evalue)
                where = f"with {device.name} on {device.describe()}"
            else:
                from gpu_cmsearch.database.remote import Ranking

                index = self._index_for(first, options, here, progress)
                ranking = Ranking(index, subjects, backend, top, max_evalue)
                ranked, where = ranking.run_on(cluster, batches, count), "on the Dask cluster"
            logger.info(
                "Searching %s %s.", "1 query" if count == 1 else f"{count:,} queries", where
            )
            return _named(ranked, count, self._names, progress, stack.pop_all())

    def explain(
        self,
        queries: QueryInput,
        query: str,
        target: str,
        *,
        paths: int = 5,
        backend: str = "auto",
        **reading: Any,
    ) -> "Explanation":
        """Return the paths that carry one query's score to a target, and the target's rank."""
        from gpu_cmsearch.search.explain import Explanation, find_paths

        [number] = positions(self.ids, join_ids([target], self.ids))
        if number not in self.index.networks.targets:
            raise InputError(f"The database has no structure {target}.")
        one = self.read_queries(queries, only=query, backend=backend, **reading)
        device = get_backend(backend, self._seconds(self.options, 1, 0))
        searcher = self._searcher(one, self.options, device, silent)
        [hits] = searcher.rank([one], POOL, np.inf)
        at = np.flatnonzero(hits.target == number)
        rank, evalue = (
            (int(hits.rank[at[0]]), float(hits.evalue[at[0]])) if len(at) else (None, None)
        )
        found = find_paths(searcher.index, self.ids, one, number, paths, device)
        return Explanation(query, self.ids[number], rank, evalue, found)

    def model(self, queries: File | Mapping[str, str], **settings: Any) -> list["Prediction"]:
        """Align and model each sequence: see `modelling.predict.predict`, which streams them."""
        from gpu_cmsearch.database.modelling import predict

        return list(predict(self, queries, **settings))

    def evaluate(self, options: Options | None = None, **settings: Any) -> "Evaluation":
        """Cross-validate: see `evaluation.evaluate`. `options` take the place of the database's."""
        from gpu_cmsearch.evaluation import evaluate

        return evaluate(self.sources, options or self.options, **settings)

    def compare(self, options: Options | None = None, **settings: Any) -> "Comparison":
        """Compare the solvers: see `evaluation.compare`."""
        from gpu_cmsearch.evaluation import compare

        return compare(self.sources, options or self.options, **settings)

    @cached_property
    def _names(self) -> pa.Array:
        return results.strings(self.ids)


def _connect(
    scheduler: "Scheduler | None", local: Mapper | None = None
) -> AbstractContextManager[Any]:
    """`cluster.connect`, which is not even imported unless there is a scheduler."""
    if scheduler is None:
        return nullcontext(local)
    from gpu_cmsearch.runtime.cluster import connect

    return connect(scheduler, local)


def _named(
    blocks: Iterator[Ranked], count: int, proteins: pa.Array, progress: Progress, held: ExitStack
) -> Iterator[pa.RecordBatch]:
    """Yield each block's rows, and then close what is `held` for them."""
    missed, some = 0, list[str]()
    with held:
        for hits in blocks:
            found = np.bincount(hits.query - hits.first, minlength=len(hits.ids))
            missed += int((found == 0).sum())
            some = some[:4] + [hits.ids[i] for i in np.flatnonzero(found == 0)[:4]]
            yield results.to_batch(hits, proteins)
            progress("Searching", hits.first + len(hits.ids), count)
    if missed:
        logger.info("No hit for %s of the queries: %s.", f"{missed:,}", examples(some))
