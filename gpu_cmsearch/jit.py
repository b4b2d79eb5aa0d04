"""How the kernels on the path of a search are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all of Numba's compiler, which takes 0.3 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def helper(**options: Any) -> Any:
    """Return the decorator for a function, with options of its own, that a `kernel` calls.

    It is inlined. Otherwise the run that compiles it calls one copy and later runs another, and
    where sums may be reordered the two round differently.
    """
    return njit(_nrt=False, forceinline=True, **options)  # type: ignore[call-overload]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that allocates nothing, release the GIL in it, and cache it on disk.

    Such a function needs no reference counts, which would triple the time of a panel's step, and
    none of Numba's run-time library.
    """
    options: Any = {"nogil": True, "error_model": "numpy", "_nrt": False}
    compiled: Any = njit(**options)(function)
    compiled._cache = _QuickCache(function)
    return compiled
