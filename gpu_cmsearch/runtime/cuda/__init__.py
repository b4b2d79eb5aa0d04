"""CUDA devices. This module says what is installed without CuPy, which the others import."""

import ctypes
import os
import sys
from itertools import islice
from pathlib import Path

_CACHED_KERNELS = 100  # A search from a table uses about this many, and one from FASTA twice that.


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
