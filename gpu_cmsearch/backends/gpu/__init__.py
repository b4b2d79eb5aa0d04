"""The CuPy back end. CuPy is imported only once a driver has been found."""

import ctypes
import os
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from gpu_cmsearch.errors import BackendError

if TYPE_CHECKING:
    from gpu_cmsearch.backends.base import Backend

_CACHED_KERNELS = 100  # A search from a table uses about this many, and one from FASTA twice that.

INSTALL = (
    'In the source folder, run `pip install ".[cuda13]"` or, where nvidia-smi shows CUDA 12, '
    '`pip install ".[cuda12]"`; never both. For a language model too, the extras are '
    "cuda13-embed and cuda12-embed."
)


def open_gpu() -> "Backend":
    """Return the back end of the current CUDA device, once a kernel has compiled and run there.

    Raises:
        BackendError: There is no working GPU. The message says why, and what to install.
    """
    if not has_driver():
        raise _unusable(
            "no NVIDIA driver was found", "It needs an NVIDIA GPU, its driver and CuPy."
        )
    try:
        from gpu_cmsearch.backends.gpu.backend import CudaBackend

        return CudaBackend()
    except BackendError as error:
        raise _unusable(str(error), "It needs a new environment.") from None
    except Exception as error:  # Import, driver, runtime and compiler errors share no base.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise _unusable("CuPy is not installed", "It needs CuPy.") from error
        cause = " ".join(str(error).split()).rstrip(".")
        raise _unusable(
            f"a trial run failed with {type(error).__name__}: {cause}",
            "It needs a visible GPU with free memory, and the CuPy that suits its driver.",
        ) from error


def has_driver() -> bool:
    """Tell whether an NVIDIA driver is installed, without starting it."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def has_kernels() -> bool:
    """Tell whether CuPy's cache is full enough to hold a search's kernels, without starting it."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    return len(list(islice(folder.glob("*.cubin"), _CACHED_KERNELS))) == _CACHED_KERNELS


def _unusable(cause: str, needs: str) -> BackendError:
    return BackendError(f"The cupy back end cannot run: {cause}. {needs} {INSTALL}")
