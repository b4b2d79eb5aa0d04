"""Back ends: the devices, and how one is chosen."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpu_cmsearch.core.choices import BackendName, choose
from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.runtime import cuda
from gpu_cmsearch.runtime.costs import GPU_COMPILE_SECONDS, GPU_START_SECONDS, repays_gpu
from gpu_cmsearch.runtime.threads import thread_count, thread_map
from gpu_cmsearch.runtime.windows import window_sums

logger = logging.getLogger(__name__)

_COMPILES = f"compiles kernels for about {GPU_COMPILE_SECONDS:g} s"


@dataclass(frozen=True)
class Backend:
    """A device. An algorithm finds its own kernels for it by `arrays.primitives`.

    Attributes:
        xp: The array module.
        describe: Names the hardware, in a few words.
        free_bytes: The device memory that a job may still take.
        map: Yields `work(block)` in order, for work that is array operations on the device.
        upload: Puts one large host array on the device.
        block_cells: How many candidates a search ranks at a time.
        block_scale: How many of a CPU's blocks of queries make one here.
    """

    name: BackendName
    xp: Any
    describe: Callable[[], str]
    free_bytes: Callable[[], int]
    map: Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
    upload: Callable[[np.ndarray], Any]
    block_cells: int
    block_scale: int


def get_backend(name: str = "auto", cpu_seconds: float = math.inf) -> Backend:
    """Return the back end `cupy` or `numpy`.

    `auto` takes a working GPU for a job whose `cpu_seconds` repay starting it. It warns if there is
    a GPU that it cannot use.

    Raises:
        BackendError: `cupy` was asked for and cannot run. The message says why.
    """
    wanted = choose(BackendName, name, "back end")
    if wanted == "cupy" or (wanted == "auto" and _repays(cpu_seconds)):
        try:
            backend = open_gpu()
        except BackendError as error:
            if wanted == "cupy":
                raise
            if cuda.has_driver():
                _say_once(logging.WARNING, f"Using the CPU. {error}")
        else:
            if not cuda.has_kernels():
                _say_once(logging.INFO, f"A first run on the GPU {_COMPILES}.")
            return backend
    return Backend(
        BackendName.NUMPY, np, _describe_cpu, _free_memory, thread_map, np.asarray, 1 << 19, 1
    )


def open_gpu() -> Backend:
    """Return the back end of the current CUDA device, once a kernel has compiled and run there.

    Raises:
        BackendError: There is no working GPU. The message says why, and what to install.
    """
    if not cuda.has_driver():
        raise _unusable(
            "no NVIDIA driver was found", "It needs an NVIDIA GPU, its driver and CuPy."
        )
    try:
        import cupy

        from gpu_cmsearch.runtime.cuda import copies, device

        _check_device(cupy)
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
    # A block costs the host about 40 ms of launches whatever its size, so blocks are large.
    return Backend(
        BackendName.CUPY, cupy, device.describe, device.free_bytes, map, copies.upload, 1 << 21, 4
    )


def describe_backends() -> dict[str, str]:
    """Return each back end's hardware or why it cannot run, and the one that `auto` takes."""
    try:
        gpu = get_backend("cupy").describe()
        auto = f"cupy for jobs of over {GPU_START_SECONDS:g} s on the CPU, else numpy"
    except BackendError as error:
        gpu, auto = str(error), "numpy"
    return {"cupy": gpu, "numpy": get_backend("numpy").describe(), "auto": auto}


def _repays(cpu_seconds: float) -> bool:
    if not repays_gpu(cpu_seconds):
        return False
    if cpu_seconds > GPU_COMPILE_SECONDS or not cuda.has_driver() or cuda.has_kernels():
        return True
    _say_once(
        logging.INFO,
        f"Using the CPU, since a first run on the GPU {_COMPILES}. Give --backend cupy once, and "
        "later runs will take the GPU.",
    )
    return False


@cache
def _say_once(level: int, message: str) -> None:
    logger.log(level, "%s", message)


def _check_device(cupy: Any) -> None:
    """Raise unless a kernel runs. CuPy loads the newest NVRTC, which may be PyTorch's."""
    if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 2):
        raise BackendError(f"CuPy is {cupy.__version__}, and must be 14.2 or later")
    built, compiler = cupy.cuda.runtime.runtimeGetVersion() // 1000, cupy.cuda.nvrtc.getVersion()[0]
    if built != compiler:
        raise BackendError(
            f"CuPy is for CUDA {built} but has found the NVRTC of CUDA {compiler}, which another "
            "package, such as PyTorch, has installed"
        )
    if window_sums(cupy.asarray(np.array([1, 3, 0, 2], np.uint8)), 0, 2).tolist() != [4, 3, 2, 3]:
        raise RuntimeError("a kernel gave a wrong answer")


def _unusable(cause: str, needs: str) -> BackendError:
    return BackendError(
        f"The cupy back end cannot run: {cause}. {needs} In the source folder, run `pip install "
        '".[cuda13]"` or, where nvidia-smi shows CUDA 12, `pip install ".[cuda12]"`; never both. '
        "For a language model too, the extras are cuda13-embed and cuda12-embed."
    )


def _describe_cpu() -> str:
    from llvmlite.binding import get_host_cpu_name

    threads = thread_count()
    return f"CPU ({get_host_cpu_name()}), {threads} thread{'s' * (threads > 1)}"


def _free_memory() -> int:
    import psutil

    return psutil.virtual_memory().available
