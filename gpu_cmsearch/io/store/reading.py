"""Opens HDF5 files that are never changed in place.

Given a Python file, HDF5 takes no lock, and shares nothing with other handles that this process has
on the same file, whose flags it would otherwise have to match.
"""

import io
import os
import traceback
from pathlib import Path
from typing import Any, BinaryIO

import h5py


class _OwnPlace(io.FileIO):
    """Keeps its own place in the file. Forked processes share the system's."""

    _place = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, os.fstat(self.fileno()).st_size)[whence]
        return self._place

    def tell(self) -> int:
        return self._place

    def readinto(self, buffer: Any) -> int:
        view, done = memoryview(buffer), 0
        while count := os.preadv(self.fileno(), [view[done:]], self._place + done):
            done += count
        self._place += done
        return done


def open_for_hdf5(path: Path) -> BinaryIO:
    """Return what to give `as_hdf5` in place of the path."""
    return _OwnPlace(path) if hasattr(os, "fork") else path.open("rb")


def as_hdf5(raw: BinaryIO) -> h5py.File:
    """Open a Python file for reading."""
    try:
        return h5py.File(raw, "r")
    except Exception as error:
        # h5py's frames hold the file for HDF5, which crashes if it still has one as Python ends.
        traceback.clear_frames(error.__traceback__)
        raise
