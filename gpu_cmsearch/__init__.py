"""Remote protein homology search across a sequence network and a structure network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpu_cmsearch.core.errors import BackendError, CmsearchError, InputError, LimitError
from gpu_cmsearch.core.version import __version__

if TYPE_CHECKING:
    from gpu_cmsearch.core.hits import Hits
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.solvers import propagate
    from gpu_cmsearch.statistics.gumbel import fit_gumbel

__all__ = [
    "BackendError",
    "CmsearchError",
    "Database",
    "Hits",
    "InputError",
    "LimitError",
    "__version__",
    "fit_gumbel",
    "propagate",
]

# Imported on first use, so that `--help` does not wait for NumPy and Numba.
_MODULES = {
    "Database": "database",
    "Hits": "core.hits",
    "fit_gumbel": "statistics.gumbel",
    "propagate": "solvers",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
