"""Back ends: the devices, and how one is chosen."""

import logging
import math
from functools import cache
from typing import TYPE_CHECKING

from gpu_cmsearch.backends import gpu
from gpu_cmsearch.choices import BackendName, choose
from gpu_cmsearch.errors import BackendError
from gpu_cmsearch.runtime.costs import GPU_COMPILE_SECONDS, GPU_START_SECONDS, repays_gpu

if TYPE_CHECKING:
    from gpu_cmsearch.backends.base import Backend

logger = logging.getLogger(__name__)

_COMPILES = f"compiles kernels for up to about {GPU_COMPILE_SECONDS:g} s"


def get_backend(name: str = "auto", cpu_seconds: float = math.inf) -> "Backend":
    """Return the back end `cupy` or `numpy`.

    `auto` takes a working GPU for a job whose `cpu_seconds` repay starting it. It warns if there is
    a GPU that it cannot use.

    Raises:
        BackendError: `cupy` was asked for and cannot run. The message says why.
    """
    wanted = choose(BackendName, name, "back end")
    if wanted == "cupy" or (wanted == "auto" and _repays(cpu_seconds)):
        try:
            backend = gpu.open_gpu()
        except BackendError as error:
            if wanted == "cupy":
                raise
            if gpu.has_driver():
                _say_once(logging.WARNING, f"Using the CPU. {error}")
        else:
            if not gpu.has_kernels():
                _say_once(logging.INFO, f"A first run on the GPU {_COMPILES}.")
            return backend
    from gpu_cmsearch.backends.cpu.backend import CpuBackend

    return CpuBackend()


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
    if cpu_seconds > GPU_COMPILE_SECONDS or not gpu.has_driver() or gpu.has_kernels():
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
