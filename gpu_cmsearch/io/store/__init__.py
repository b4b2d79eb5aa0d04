"""The database file: HDF5, with the user's record and the caches that are derived from it."""

import errno
import io
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.version import CACHE_VERSIONS
from gpu_cmsearch.io.store.caches import (
    pack_backgrounds,
    pack_copies,
    pack_index,
    pack_profiles,
    pack_ranker,
    pack_spelling,
    read_backgrounds,
    read_copies,
    read_index,
    read_profiles,
    read_ranker,
    read_spelt,
)
from gpu_cmsearch.io.store.group import Group, write
from gpu_cmsearch.io.store.reading import as_hdf5, open_for_hdf5
from gpu_cmsearch.io.store.record import (
    PLACES,
    pack_hits,
    pack_record,
    read_aliases,
    read_chains,
    read_column,
    read_group_names,
    read_hits,
    read_record,
    read_settings,
)
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.ranker import Ranker
from gpu_cmsearch.similarity.comparisons import Comparisons
from gpu_cmsearch.similarity.matching import Subjects
from gpu_cmsearch.similarity.spelling import Spelt

Value = TypeVar("Value")

FORMAT = b"gpu-cmsearch database"
VERSION = max(PLACES)

_HDF5 = b"\x89HDF"
# Caches that rest on others, each after those that it rests on.
_RESTS_ON = {
    **{n: {"copies"} for n in ("sequence_hits", "structure_hits", "embeddings", "backgrounds")},
    "spelling": {"copies"},
    "index": {"copies", "sequence_hits", "structure_hits", "embeddings"},
    "structure_ranker": {"index", "spelling"},
    "profiles": {"index", "spelling", "backgrounds"},
}


class Store:
    """An open database file, of any version. It goes on reading it if the path is replaced.

    Attributes:
        stale: The caches that are stored, but are of another version or rest on one that is.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.absolute = path, path.absolute()
        if not path.exists():
            raise InputError(f"There is no database {path}: make one with `build`.")
        if not is_database(path):
            what = "an HDF5 file, but not" if _head(path).startswith(_HDF5) else "not"
            raise InputError(f"{path} is {what} a gpu-cmsearch database.")
        opened = ExitStack()
        self.close = weakref.finalize(self, opened.close)
        raw = opened.enter_context(open_for_hdf5(path))
        self._stat = os.fstat(raw.fileno())
        with self._reading():
            file = opened.enter_context(as_hdf5(raw))
            self._file, self.version = Group(file), int(file.attrs["version"])
        if self.version not in PLACES:
            self.close()
            raise InputError(
                f"{path} has format version {self.version}, and this program reads versions up to "
                f"{VERSION}: upgrade gpu-cmsearch."
            )
        self._places = PLACES[self.version]
        with self._reading():
            found = {
                n: self._file[at]
                for n in CACHE_VERSIONS
                if (at := self._places.cache + n) in self._file
            }
            # Version 1 has an index alone, with no number of its own.
            stale = {
                n
                for n, group in found.items()
                if (group.value("version") or 1) != CACHE_VERSIONS[n]
            }
        for name, under in _RESTS_ON.items():
            stale |= {name} & found.keys() if stale & under or "copies" not in found else set()
        self.stale = sorted(stale)
        self._caches = {name: group for name, group in found.items() if name not in self.stale}

    def record(self) -> Record:
        with self._reading():
            return read_record(self._file, self._places)

    def settings(self) -> Options:
        with self._reading():
            return read_settings(self._file[self._places.settings])

    def column(self, name: str) -> list[str]:
        """Return a text of each protein, such as its id, without the rest of the record."""
        with self._reading():
            return read_column(self._file[self._places.proteins], name)

    def chains(self, wanted: NDArray[np.bool_]) -> list[Chain | None]:
        with self._reading():
            return read_chains(self._file[f"{self._places.proteins}/chains"], wanted)

    def group_names(self) -> dict[str, str]:
        with self._reading():
            return read_group_names(self._file)

    def aliases(self) -> dict[str, str]:
        with self._reading():
            return read_aliases(self._file)

    def comparisons(self) -> Comparisons:
        """Return those that are stored and not stale. Likewise the other caches."""
        hits = [self._cache(name, read_hits) for name in ("sequence_hits", "structure_hits")]
        embeddings = self._cache("embeddings", lambda group: group.array("rows"))
        return Comparisons(self.copies(), hits[0], hits[1], embeddings)

    def copies(self) -> Copies | None:
        proteins = self._places.proteins
        return self._cache("copies", lambda group: read_copies(group, self._file[proteins]))

    def index(self) -> Index | None:
        return self._cache(
            "index",
            lambda group: read_index(group, self.settings(), self._file[self._places.proteins]),
        )

    def backgrounds(self) -> Subjects | None:
        return self._cache("backgrounds", read_backgrounds)

    def spelt(self) -> Spelt | None:
        chains = f"{self._places.proteins}/chains"
        return self._cache("spelling", lambda group: read_spelt(group, self._file[chains]))

    def structure_ranker(self) -> Ranker | None:
        return self._cache("structure_ranker", read_ranker)

    def profiles(self) -> Profiles | None:
        return self._cache("profiles", read_profiles)

    def profile_ranker(self) -> Ranker | None:
        return self._cache("profiles", lambda group: read_ranker(group["ranker"]))

    def verify(self) -> str:
        """Check the whole file against its checksums, and name the program that wrote it."""
        with self._reading():
            self._file.verify()
            return self._file.value("record/program")

    def is_current(self) -> bool:
        """Tell whether the path still leads to the file that is open."""
        return self.absolute.exists() and os.path.samestat(self._stat, self.absolute.stat())

    def _cache(self, name: str, read: Callable[[Group], Value]) -> Value | None:
        with self._reading():
            return read(self._caches[name]) if name in self._caches else None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if not self.close.alive:
            raise InputError(f"The database {self.path} has been closed.")
        try:
            yield
        except InputError:
            raise
        except (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            if getattr(error, "errno", None) == errno.ESTALE:  # NFS does not keep a replaced file.
                raise InputError(
                    f"{self.path} was replaced while it was read: try again."
                ) from None
            raise InputError(
                f"{self.path} is damaged: build it again or restore a copy. ({error})"
            ) from None


def is_database(path: Path) -> bool:
    """Recognise a database by its first bytes, even a damaged one."""
    return (head := _head(path)).startswith(_HDF5) and FORMAT in head


def check_replaceable(path: Path) -> None:
    """Refuse to write a database over a file that is something else."""
    if path.exists() and not (is_database(path) or (path.is_file() and not path.stat().st_size)):
        raise InputError(f"{path} exists and is not a database: choose another name, or delete it.")


def write_store(
    path: Path,
    record: Record,
    made: Comparisons,
    index: Index,
    subjects: Subjects | None,
    spelt: Spelt,
    structure_ranker: Ranker | None,
    profiles: tuple[Profiles, Ranker] | None,
) -> None:
    """Write a database to a path that `atomic_path` gave."""
    caches: dict[str, Any] = {
        "copies": made.copies and pack_copies(made.copies),
        "sequence_hits": None if made.sequence_hits is None else pack_hits(made.sequence_hits),
        "structure_hits": None if made.structure_hits is None else pack_hits(made.structure_hits),
        "embeddings": None if made.embeddings is None else {"rows": made.embeddings},
        "backgrounds": None if subjects is None else pack_backgrounds(subjects),
        "spelling": pack_spelling(spelt.spelling) if len(spelt.spelling) else None,
        "index": pack_index(index),
        "structure_ranker": None if structure_ranker is None else pack_ranker(structure_ranker),
        "profiles": None if profiles is None else pack_profiles(*profiles),
    }
    # Made in memory, because HDF5 cannot be trusted to close a file cleanly on a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=np.bytes_(FORMAT), version=VERSION)
        write(file, "record", pack_record(record))
        for name, cache in caches.items():
            write(file, f"cache/{name}", cache and cache | {"version": CACHE_VERSIONS[name]})
    path.write_bytes(image.getbuffer())


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)
