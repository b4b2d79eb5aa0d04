"""Arrays on either kind of device.

Logic that runs on both back ends takes its array module from its arguments, by `namespace`. What
cannot be said in array operations is a primitive, with twins `cpu.py` and `cuda.py` in a package.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array

Array: TypeAlias = Any
"""A NumPy array, or a CuPy array."""

Csr: TypeAlias = Any
"""SciPy's `csr_array`, or a `DeviceCsr`."""

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class DeviceCsr:
    """The arrays of a CSR matrix on a GPU, by SciPy's names. The indices are int32."""

    data: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    @property
    def nnz(self) -> int:
        return len(self.data)


def csr(data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Csr:
    """Return the matrix of these arrays, on their device."""
    if namespace(data) is np:
        return csr_array((data, indices, indptr), shape)
    return DeviceCsr(data, indices, indptr, shape)


def namespace(array: Array) -> Any:
    """Return the module that an array belongs to: NumPy or CuPy."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["cupy"]


def primitives(package: str, where: Array | ModuleType) -> Any:
    """Return the one of a package's modules `cpu` and `cuda` that suits an array or its module."""
    xp = where if isinstance(where, ModuleType) else namespace(where)
    return import_module(f"{package}.{'cpu' if xp is np else 'cuda'}")


def to_device(value: Value, xp: ModuleType) -> Value:
    """Return an array or a matrix, or tuples and dataclasses of them, on `xp`'s device."""
    return to_host(value) if xp is np else _mapped(value, xp.asarray)


def to_host(value: Value) -> Value:
    """Return an array or a matrix, or tuples and dataclasses of them, on the host."""
    return _mapped(value, lambda array: array if namespace(array) is np else array.get())


def _mapped(value: Any, move: Callable[[Array], Array]) -> Any:
    if isinstance(value, tuple):
        return tuple(_mapped(item, move) for item in value)
    if isinstance(value, csr_array | DeviceCsr):
        pattern = (
            move(part.astype(np.int32, copy=False)) for part in (value.indices, value.indptr)
        )
        return csr(move(value.data), next(pattern), next(pattern), value.shape)
    if is_dataclass(value) and not isinstance(value, type):
        moved = {field.name: _mapped(getattr(value, field.name), move) for field in fields(value)}
        return replace(value, **moved)
    return move(value) if getattr(value, "ndim", 0) else value


def raise_to(target: Array, places: Array, values: Array) -> None:
    """Raise `target[places]`, floats from 0 up, to `values`. A place may come many times.

    They are compared by their bits, because CuPy's own maximum rounds float64 to float32.
    """
    xp, bits = namespace(target), f"u{target.itemsize}"
    values = xp.where(values > 0, values, 0).astype(target.dtype, copy=False)
    xp.maximum.at(target.view(bits), places, values.view(bits))


def offsets(counts: Array) -> Array:
    """Return where each of some consecutive runs starts, and where the last one ends."""
    xp = namespace(counts)
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts, dtype=np.int64)])


def run_of_each(starts: Array) -> Array:
    """Return the run that each item is in, given `offsets` of the runs."""
    xp = namespace(starts)
    if xp is np:
        return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    items = xp.arange(int(starts[-1]), dtype=starts.dtype)
    return (xp.searchsorted(starts, items, "right") - 1).astype(np.int32)


def expand(starts: Array, picked: Array) -> tuple[Array, Array]:
    """List the items of the `picked` runs: the place in `picked` of each, and its own number."""
    return expand_ranges(starts[picked], starts[picked + 1])


def expand_ranges(first: Array, stop: Array) -> tuple[Array, Array]:
    """List the numbers of each `range(first[i], stop[i])` in turn: each one's i, and itself."""
    new = offsets(stop - first)
    place = run_of_each(new)
    return place, namespace(first).arange(len(place)) + (first - new[:-1])[place]
