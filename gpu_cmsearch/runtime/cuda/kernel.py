"""Loading the sources in `kernels/`, and launching them with checked arguments."""

import operator
import re
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy
import numpy as np

OPTIONS = ("--std=c++17",)
FLOATS = (np.float32, np.float64)

_PACKAGE = Path(__file__).parents[2]
# Inside the package when installed, and beside it in a source tree.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "long long"}
_C_TYPES |= {"bool": "bool", "uint8": "unsigned char"}


def read_source(file: str) -> str:
    """Return a CUDA source with its headers pasted in, so that CuPy's cache key covers them."""
    text = (FOLDER / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda found: read_source(found[1]), text, flags=re.M)


@cache
def _function(file: str, name: str) -> Any:
    module = cupy.RawModule(code=read_source(file), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


class Kernel:
    """A `__global__` function template, and the types that it takes.

    CuPy trusts a raw kernel's arguments and ignores strides, so they are checked here.

        AXPY = Kernel("axpy.cu", "axpy", "T T* T* int64")
        AXPY[np.float32](grid, block, 2.0, x, y, len(x), shared=0)

    Indexing compiles the instantiation, once. The launch goes to the current stream.

    Args:
        signature: A NumPy type for each parameter, with `*` for an array. `T` stands for the first
            template argument. Scalars are converted; arrays must match, or be None for null.
        variants: The template arguments of each instantiation: a NumPy type, or a tuple of types,
            ints and bools.
    """

    def __init__(self, file: str, name: str, signature: str, variants: Iterable = FLOATS) -> None:
        self.file = file
        self.name = name
        self._parameters = {
            self._expression(variant): [
                (np.dtype(variant[0] if kind == "T" else kind), bool(star))
                for kind, star in re.findall(r"(\w+)(\*?)", signature)
            ]
            for variant in map(_as_tuple, variants)
        }

    @property
    def instantiations(self) -> list[str]:
        """The C++ name of each instantiation."""
        return list(self._parameters)

    def __getitem__(self, variant: Any) -> Callable[..., None]:
        name = self._expression(_as_tuple(variant))
        return partial(_launch, _function(self.file, name), name, self._parameters[name])

    def _expression(self, variant: tuple) -> str:
        words = (
            str(item).lower() if isinstance(item, int) else _C_TYPES[np.dtype(item).name]
            for item in variant
        )
        return f"{self.name}<{', '.join(words)}>"


def _as_tuple(value: Any) -> tuple:
    return value if isinstance(value, tuple) else (value,)


def _launch(
    function: Any,
    name: str,
    parameters: list[tuple[np.dtype, bool]],
    grid: int | tuple[int, ...],
    block: int | tuple[int, ...],
    *arguments: Any,
    shared: int = 0,
) -> None:
    values = []
    for place, ((dtype, is_array), value) in enumerate(zip(parameters, arguments, strict=True)):
        if not is_array:
            # Through a Python int, so that a value too large for the type raises.
            value = dtype.type(operator.index(value) if dtype.kind in "iu" else value)
        elif value is not None and not (
            isinstance(value, cupy.ndarray) and value.dtype == dtype and value.flags.c_contiguous
        ):
            raise TypeError(
                f"Argument {place} of {name} must be a contiguous {dtype} device array."
            )
        values.append(value)
    if shared and shared > function.max_dynamic_shared_size_bytes:
        function.max_dynamic_shared_size_bytes = shared
    if all(grid := _as_tuple(grid)):  # CUDA refuses an empty grid.
        function(grid, _as_tuple(block), tuple(values), shared_mem=shared)
