"""The four kinds of value in a store: arrays, sparse matrices, lists of text, and JSON."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
from scipy.sparse import csr_array

from gpu_cmsearch.core.errors import InputError

_MATRIX_PARTS = ("data", "indices", "indptr", "shape")


class Group:
    """Reads an HDF5 group. A damaged array raises ValueError, and a missing one KeyError."""

    def __init__(self, stored: h5py.Group) -> None:
        self._stored = stored

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def __getitem__(self, name: str) -> "Group":
        return Group(self._stored[name])

    def numbered(self, name: str) -> list["Group"]:
        """Return the groups `name/0`, `name/1` and so on."""
        return [self[f"{name}/{number}"] for number in range(len(self._stored[name]))]

    def array(self, name: str) -> np.ndarray:
        stored = self._stored[name]
        if zlib.crc32(value := stored[()]) != stored.attrs["crc32"]:
            raise ValueError(f"{stored.name} fails its checksum")
        return value

    def optional(self, name: str) -> Any:
        return self.array(name) if name in self else None

    def matrix(self, name: str) -> csr_array:
        data, indices, indptr, shape = map(self[name].array, _MATRIX_PARTS)
        matrix = csr_array((data, indices, indptr), shape=tuple(shape))
        matrix.check_format()  # The kernels trust these indices.
        return matrix

    def text(self, name: str) -> list[str]:
        return self.array(name).tobytes().decode().split("\n")[:-1]

    def value(self, name: str) -> Any:
        """Return a number, word or flag, or None if there is none."""
        return json.loads(self.array(name).tobytes()) if name in self else None

    def verify(self) -> None:
        """Check every array against its checksum, one at a time."""

        def check(name: str, stored: Any) -> None:
            if isinstance(stored, h5py.Dataset):
                self.array(name)

        self._stored.visititems(check)


def write(group: h5py.Group, name: str, value: Any) -> None:
    """Store a value. A mapping is a group, a tuple a numbered one, and None nothing."""
    if isinstance(value, csr_array):
        value = {part: np.asarray(getattr(value, part)) for part in _MATRIX_PARTS}
    if isinstance(value, tuple):
        value = {str(number): item for number, item in enumerate(value)}
    if isinstance(value, Mapping):
        inner = group.create_group(name)
        for member in value.items():
            write(inner, *member)
    elif isinstance(value, np.ndarray):
        # HDF5 checks its own metadata, this attribute included. Its checksum for data, Fletcher's,
        # would pass a chunk that a crash has left as zeros.
        value = np.ascontiguousarray(value)
        group.create_dataset(name, data=value).attrs["crc32"] = np.uint32(zlib.crc32(value))
    elif isinstance(value, list):  # One block of text: HDF5's own strings have no checksum.
        text = "".join(item + "\n" for item in value).encode()
        if text.count(b"\n") != len(value):
            raise InputError(f"One of the {name} has a line break in it.")
        write(group, name, np.frombuffer(text, np.uint8))
    elif value is not None:
        write(group, name, [json.dumps(value, default=np.generic.item)])
