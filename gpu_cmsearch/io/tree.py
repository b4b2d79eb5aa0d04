"""Dataclasses of arrays as HDF5 groups. A field's annotation says how it is stored."""

import dataclasses
import json
import zlib
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError

_CSR_PARTS = ("data", "indices", "indptr", "shape")


def write(group: h5py.Group, name: str, value: Any, kind: Any) -> None:
    """Store `value`, of the annotated type `kind`. None is stored as nothing."""
    if value is None:
        return
    kind = _without_none(kind)
    if kind == list[str]:  # One block of text: HDF5's own strings have no checksum.
        text = "".join(item + "\n" for item in value).encode()
        if text.count(b"\n") != len(value):
            raise InputError(f"One of the {name} has a line break in it.")
        write(group, name, np.frombuffer(text, np.uint8), np.ndarray)
    elif isinstance(value, np.ndarray):
        # HDF5 checks its own metadata, this attribute included. Its checksum for data, Fletcher's,
        # would pass a chunk that a crash has left as zeros.
        value = np.ascontiguousarray(value)
        group.create_dataset(name, data=value).attrs["crc32"] = np.uint32(zlib.crc32(value))
    elif parts := _parts(value, kind):
        inner = group.create_group(name)
        for part in parts:
            write(inner, *part)
    elif get_origin(kind) is tuple:
        group.create_group(name)
    else:
        write(group, name, [json.dumps(value, default=np.generic.item)], list[str])


def read(group: h5py.Group, name: str, kind: Any) -> Any:
    """Return what `write` stored."""
    if kind is not _without_none(kind) and name not in group:
        return None
    kind, stored = _without_none(kind), group[name]
    if kind == list[str]:
        return array(stored).tobytes().decode().split("\n")[:-1]
    if kind is csr_array:
        data, indices, indptr, shape = (array(stored[part]) for part in _CSR_PARTS)
        matrix = csr_array((data, indices, indptr), shape=tuple(shape))
        matrix.check_format()  # The kernels trust these indices.
        return matrix
    if kind == list[Chain | None]:
        sequences = read(stored, "sequences", list[str])
        traces = np.split(array(stored["xyz"]), np.cumsum(list(map(len, filter(None, sequences)))))
        next_trace = iter(traces).__next__
        return [Chain(sequence, next_trace()) if sequence else None for sequence in sequences]
    if get_origin(kind) is tuple:
        return tuple(read(stored, str(i), get_args(kind)[0]) for i in range(len(stored)))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{part: read(stored, part, hint) for part, hint in _fields(kind).items()})
    if np.ndarray in (kind, get_origin(kind)) or get_origin(kind) is NDArray:
        return array(stored)
    return kind(json.loads(array(stored).tobytes()))


def array(stored: h5py.Dataset) -> np.ndarray:
    """Return a stored array, or raise ValueError if it is not what was written."""
    value = stored[()]
    if zlib.crc32(value) != stored.attrs["crc32"]:
        raise ValueError(f"{stored.name} fails its checksum")
    return value


def _parts(value: Any, kind: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, value and type of each member of a value that is stored as a group."""
    if kind is csr_array:
        return [(part, np.asarray(getattr(value, part)), np.ndarray) for part in _CSR_PARTS]
    if kind == list[Chain | None]:
        xyz = np.concatenate([np.zeros((0, 3), np.float32), *(c.xyz for c in value if c)])
        sequences = [chain.sequence if chain else "" for chain in value]
        return [("sequences", sequences, list[str]), ("xyz", xyz, np.ndarray)]
    if get_origin(kind) is tuple:
        return [(str(i), item, get_args(kind)[0]) for i, item in enumerate(value)]
    if dataclasses.is_dataclass(value):
        return [(part, getattr(value, part), hint) for part, hint in _fields(kind).items()]
    return []


def _fields(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _without_none(kind: Any) -> Any:
    if isinstance(kind, UnionType) or type(None) in get_args(kind):
        return get_args(kind)[0]
    return kind
