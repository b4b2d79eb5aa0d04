"""How Numba compiles and caches the CPU's kernels."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit

logger = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (gpu_cmsearch[\w.]+) import", re.MULTILINE)

Decorator = Callable[[Callable[..., Any]], Any]


def compiled(**options: Any) -> Decorator:
    """Return a decorator that compiles with Numba's options, releases the GIL, and caches on disk.

    Numba notices an edit to a function's own file alone. It files code under the function's name,
    so the name gets a digest of every module that the file's helpers and constants can come from.
    """
    options |= {"nogil": True, "error_model": "numpy"}

    def decorate(function: Callable[..., Any]) -> Any:
        function.__qualname__ += "_" + _digest(function.__module__)
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package nor the user's cache folder can be written.
            _warn_of_no_cache()
            return njit(**options)(function)

    return decorate


kernel = compiled(_nrt=False)
"""For a function that allocates nothing. Reference counts would triple a panel step's time."""

allocating_kernel = compiled()

fast_math_kernel = compiled(fastmath=True)
"""For one that may allocate, and whose sums may be reordered."""


def helper(**options: Any) -> Decorator:
    """Return the decorator for a function, with options of its own, that a `kernel` calls.

    It is inlined. Otherwise the run that compiles it calls one copy and later runs another, and
    where sums may be reordered the two round differently.
    """
    return njit(_nrt=False, forceinline=True, **options)  # type: ignore[call-overload]


@cache
def _digest(module: str) -> str:
    """Digest a module's source and, in turn, those of the package's modules that it imports."""
    path = _ROOT.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imported = "".join(_digest(name.decode()) for name in _IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:12]


@cache
def _warn_of_no_cache() -> None:
    logger.warning(
        "Compiling afresh on every run: set NUMBA_CACHE_DIR to a folder that you can write."
    )
