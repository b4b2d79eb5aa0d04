"""Writing a database file: a new one, or one with more proteins."""

import logging
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database.assemble import assemble
from gpu_cmsearch.database.embeddings import LazyModel
from gpu_cmsearch.database.inputs import Inputs
from gpu_cmsearch.io.store import InputFile, Record, Store, check_replaceable, write_store
from gpu_cmsearch.runtime.atomic import atomic_path, check_output
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.search.index import derive, deriving_seconds
from gpu_cmsearch.similarity.sequence import Comparer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Writer:
    """Writes `inputs` to `path`, whole or not at all, while other writers of `path` wait."""

    path: Path
    inputs: Inputs
    backend: str
    progress: Progress
    mapper: Mapper | None

    def build(self, options: Options) -> None:
        """Write a new database."""
        self._check()
        with atomic_path(self.path, self._remove_checkpoints) as partial:
            self._write(partial, options, None)

    def add(self) -> int:
        """Extend the file as the last writer left it, and return the number of new proteins."""
        self._check()
        with (
            atomic_path(self.path, self._remove_checkpoints) as partial,
            closing(Store(self.path)) as store,
        ):
            added = self._write(partial, store.read("index/options", Options), store)
            if not store.is_current():  # Not every file system has locks, nor does `mv` ask.
                raise InputError(
                    f"{self.path} was replaced by another process meanwhile: run `add` again."
                )
        return added

    @property
    def _checkpoints(self) -> Path:
        return self.path.with_name(self.path.name + ".resume")

    def _check(self) -> None:
        # A database may lie in an input folder: it is not read from there, and no other file of
        # the folder is replaceable.
        check_output(self.path, (file for _, file in self.inputs.files() if not file.is_dir()))
        check_replaceable(self.path)

    def _write(self, partial: Path, options: Options, store: Store | None) -> int:
        """Write the inputs, with what `store` holds, and return how many proteins they add."""
        get_backend(self.backend, 0)  # If it cannot be had, say so before reading anything.
        running = self._checkpoints, self.progress, self.mapper
        comparer, old, files = Comparer(self.backend, *running), None, []
        if store is not None:
            old, files = store.read("sources", Sources), [*store.read("record", Record).inputs]
            if (subjects := store.subjects()) is not None:
                comparer.remember(subjects, old.sequences)
        model = None if options.embed is None else LazyModel(options.embed, self.backend)
        sources = assemble(self.inputs, old, model, comparer, *running)
        subjects = comparer.subjects(sources.sequences) if any(sources.sequences) else None
        files += [InputFile.of(*file) for file in self.inputs.files()]
        device = get_backend(self.backend, deriving_seconds(sources))
        logger.info("Calibrating with %s on %s.", device.name, device.describe())
        index = derive(sources, options, device, self.progress)
        write_store(partial, Record.of(sources, files), sources, index, subjects)
        return len(sources) - len(old or ())

    def _remove_checkpoints(self) -> None:
        """Remove the comparers' folders, and nothing else that has been put beside them."""
        for job in self._checkpoints.glob("[0-9a-f]" * 32):
            shutil.rmtree(job, ignore_errors=True)
        with suppress(OSError):
            self._checkpoints.rmdir()
