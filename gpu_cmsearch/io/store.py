"""The database file: HDF5, with the raw sources, what is derived from them, and a record."""

import errno
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.core.version import __version__
from gpu_cmsearch.io import tree
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.similarity.backgrounds import METHOD
from gpu_cmsearch.similarity.matching import Subjects

FORMAT = b"gpu-cmsearch database"
VERSION = 1
"""The layout follows the fields of `Record`, `Sources` and `Index`: changing them changes it."""

_HDF5 = b"\x89HDF"


@dataclass(frozen=True)
class InputFile:
    """A file or folder that went into a database. A pipe has no checksum."""

    role: str
    name: str
    sha256: str | None

    @classmethod
    def of(cls, role: str, path: Path) -> "InputFile":
        """Take a file's SHA-256, or that of the sorted SHA-256s of a folder's visible files."""
        if path.is_dir():
            digests = sorted(_digest(file) for file in path.rglob("[!.]*") if file.is_file())
            digest = hashlib.sha256("".join(digests).encode()).hexdigest()
            return cls(role, path.resolve().name, digest)
        return cls(role, path.name, _digest(path) if path.is_file() else None)


@dataclass(frozen=True)
class Record:
    """Where a database came from, and a summary that can be read without its bulk."""

    program: str
    inputs: tuple[InputFile, ...]
    counts: dict

    @classmethod
    def of(cls, sources: Sources, inputs: Iterable[InputFile]) -> "Record":
        counts = {
            "proteins": len(sources),
            "with a sequence": int(sources.has_sequence.sum()),
            "with a structure": int(sources.has_structure.sum()),
            "stored sequences": sum(map(bool, sources.sequences)),
            "stored coordinates": sum(map(bool, sources.chains)),
            "labels": sum(map(bool, sources.labels)),
        }
        counts |= {f"sequence hits ({t.kind})": len(t) for t in sources.sequence_pairs}
        counts |= {f"structure hits ({t.kind})": len(t) for t in sources.structure_pairs}
        return cls(f"gpu-cmsearch {__version__}", tuple(inputs), counts)


class Store:
    """An open database file. It keeps reading the same contents if the path is replaced."""

    def __init__(self, path: Path) -> None:
        self.path, self.absolute = path, path.absolute()
        if not path.exists():
            raise InputError(f"There is no database {path}: make one with `build`.")
        head = _head(path)
        if not head.startswith(_HDF5):
            raise InputError(f"{path} is not a gpu-cmsearch database.")
        self._stat = path.stat()
        with self._reading():
            # No lock is needed, since a file is never changed in place.
            self._file = h5py.File(path, "r", "sec2", locking=False)
            if os.name == "posix":  # The path may lead elsewhere by now.
                self._stat = os.fstat(self._file.id.get_vfd_handle())
            attributes = dict(self._file.attrs) if FORMAT in head else {}
        name, version = attributes.get("format"), attributes.get("version")
        if not (isinstance(name, bytes) and name == FORMAT and isinstance(version, np.integer)):
            self.close()
            raise InputError(f"{path} is an HDF5 file, but not a gpu-cmsearch database.")
        self.version = int(version)
        if self.version != VERSION:
            self.close()
            remedy = "upgrade gpu-cmsearch" if self.version > VERSION else "build it again"
            raise InputError(
                f"{path} has format version {self.version}, and this program reads version "
                f"{VERSION}: {remedy}."
            )

    def read(self, name: str, kind: Any) -> Any:
        """Return `record`, `sources`, `index`, or a part such as `sources/ids`."""
        if not self._file:
            raise InputError(f"The database {self.path} has been closed.")
        with self._reading():
            return tree.read(self._file, name, kind)

    def subjects(self) -> Subjects | None:
        """Return the sequences as made ready for searching, unless absent or of another method."""
        current = self.read("subjects/method", int | None) == METHOD
        return self.read("subjects", Subjects) if current else None

    def verify(self) -> None:
        """Check every stored array against its checksum, one at a time."""

        def check(name: str, stored: Any) -> None:
            if isinstance(stored, h5py.Dataset):
                tree.array(stored)

        with self._reading():
            self._file.visititems(check)

    def is_current(self) -> bool:
        """Tell whether the path still leads to the file that is open."""
        return self.absolute.exists() and os.path.samestat(self._stat, self.absolute.stat())

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
            if getattr(error, "errno", None) == errno.ESTALE:  # NFS does not keep a replaced file.
                raise InputError(
                    f"{self.path} was replaced while it was read: try again."
                ) from None
            raise InputError(
                f"{self.path} is damaged: build it again or restore a copy. ({error})"
            ) from None


def check_replaceable(path: Path) -> None:
    """Refuse to write a database over a file that is something else."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    head = _head(path)  # Even a damaged database is recognised, so that it can be built again.
    if not (head.startswith(_HDF5) and FORMAT in head):
        raise InputError(f"{path} exists and is not a database: choose another name, or delete it.")


def write_store(
    path: Path, record: Record, sources: Sources, index: Index, subjects: Subjects | None
) -> None:
    """Write a database to a path that `atomic_path` gave."""
    # Made in memory, because HDF5 cannot be trusted to close a file cleanly on a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(format=np.bytes_(FORMAT), version=VERSION)
        parts = {"record": record, "sources": sources, "index": index, "subjects": subjects}
        for name, value in parts.items():
            tree.write(file, name, value, type(value))
    path.write_bytes(image.getbuffer())


def _head(path: Path) -> bytes:
    """Return the start of a file, which in a database holds `FORMAT`."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
