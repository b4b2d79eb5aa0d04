"""The contents of an open database, each part read when it is first needed."""

from functools import cached_property
from pathlib import Path
from typing import Self

from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database.inputs import File
from gpu_cmsearch.io.store import Record, Store
from gpu_cmsearch.search.index import Index


class Stored:
    """What a database file held when it was opened. It is also a context manager."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @classmethod
    def open(cls, path: File) -> Self:
        """Open a database file."""
        return cls(Store(Path(path)))

    @property
    def path(self) -> Path:
        return self._store.path

    @cached_property
    def record(self) -> Record:
        """The inputs, their checksums, and counts."""
        return self._store.read("record", Record)

    @cached_property
    def ids(self) -> list[str]:
        """Every protein, sorted."""
        return self._store.read("sources/ids", list[str])

    @cached_property
    def options(self) -> Options:
        return self._store.read("index/options", Options)

    @cached_property
    def sources(self) -> Sources:
        """The raw hits, labels, sequences and coordinates."""
        return self._store.read("sources", Sources)

    @cached_property
    def index(self) -> Index:
        """The networks and the calibrated ranking."""
        return self._store.read("index", Index)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"
