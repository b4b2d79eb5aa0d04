"""Arrow's arrays, made without `pa.array`, which would import pandas and take long."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def strings(items: Sequence[str]) -> pa.Array:
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(items), buffers)


def numbers(values: NDArray, valid: NDArray | None = None) -> pa.Array:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind, values = pa.from_numpy_dtype(values.dtype), np.ascontiguousarray(values)
    return pa.Array.from_buffers(kind, len(values), [bits, pa.py_buffer(values)])


def picked(items: Sequence[str], places: NDArray) -> pa.Array:
    """Return the items at some places. One is missing where it is "", or its place is -1."""
    distinct, at = np.unique(places, return_inverse=True)
    texts = [items[place] if place >= 0 else "" for place in distinct.tolist()]
    return strings(texts).take(numbers(at, np.fromiter(map(bool, texts), bool)[at]))
