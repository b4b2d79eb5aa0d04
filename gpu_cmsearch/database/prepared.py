"""What an open database keeps ready for its searches, on each device."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import Any

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.database.embeddings import LazyModel, QueryEmbedder
from gpu_cmsearch.database.stored import Stored
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.search.index import Index, derive, deriving_seconds
from gpu_cmsearch.search.searcher import Searcher
from gpu_cmsearch.search.sequences import SequenceEntry
from gpu_cmsearch.similarity.matching import Subjects
from gpu_cmsearch.similarity.sequence import Comparer

logger = logging.getLogger(__name__)


class Prepared(Stored):
    """Each part is made when a search first needs it, and kept for the next."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._indexes: dict[tuple[Options, str | None], Index] = {}
        self._searchers: dict[tuple[Index, str], Searcher] = {}
        self._entries: dict[str, SequenceEntry] = {}

    @cached_property
    def _stored_subjects(self) -> Subjects | None:
        return self._store.subjects()

    def _subjects(self, comparer: Comparer) -> Subjects:
        """Return the sequences, ready to be searched. A file may lack their backgrounds."""
        if self._stored_subjects is None:
            sequences = self._store.read("sources/sequences", list[str])
            if not any(sequences):
                raise InputError(
                    "The database holds no sequences to compare FASTA queries with. Build it with "
                    "--sequences, or give the queries as a table of hits."
                )
            logger.info("Fitting the sequences' backgrounds, which `build` and `add` store.")
            self._stored_subjects = comparer.subjects(sequences)
        return self._stored_subjects

    def _entry(self, subjects: Subjects, device: Backend) -> SequenceEntry:
        if device.name not in self._entries:
            self._entries[device.name] = SequenceEntry(subjects, self.index.networks, device)
        return self._entries[device.name]

    def _embedder(self, given: Any, backend: str, progress: Progress) -> QueryEmbedder:
        name = self.options.embed
        model = None if name is None else LazyModel(name, backend)
        return QueryEmbedder(self._store, self.index.networks.space, model, given, progress)

    def _seconds(self, options: Options, queries: int, cells: float) -> float:
        """Estimate the CPU's time for a search."""
        entries = self.index.networks.gamma.nnz + self.index.networks.delta.nnz
        return costs.aligning(cells) + costs.propagating(
            queries, entries, options.solver, len(self)
        )

    def _searcher(
        self, batch: Queries, options: Options, device: Backend, progress: Progress
    ) -> Searcher:
        key = self._index_for(batch, options, device.name, progress), device.name
        if key not in self._searchers:
            self._searchers[key] = Searcher(key[0], device)
        return self._searchers[key]

    def _index_for(
        self, batch: Queries, options: Options, backend: str, progress: Progress
    ) -> Index:
        """Return an index whose E-values hold for these queries and options."""
        space, lacking = self.index.networks.space, None
        if space is not None and batch.embeddings is None:
            lacking = "embeddings"
        elif space is not None and any(space.sequences) and not any(batch.sequences):
            lacking = "sequences"
        if (key := (options, lacking)) not in self._indexes:
            ours, theirs, sources = self.options.settings(), options.settings(), None
            if lacking:
                logger.warning(
                    "The queries have no %s: calibrating E-values without them.", lacking
                )
                blank: Any = [""] * len(self) if lacking == "sequences" else None
                sources = replace(self.sources, **{lacking: blank})
            elif (ours.sylvester, ours.external) != (theirs.sylvester, theirs.external):
                logger.info("Calibrating E-values for these settings, which `build` can store.")
                sources = self.sources
            self._indexes[key] = (
                replace(self.index, options=options)
                if sources is None
                else derive(
                    sources, options, get_backend(backend, deriving_seconds(sources)), progress
                )
            )
        return self._indexes[key]
