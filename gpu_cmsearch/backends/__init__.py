"""Back ends: the devices, and how one is chosen."""

import logging
import math
from functools import cache
from typing import TYPE_CHECKING

from gpu_cmsearch.choices import BackendName, choose
from gpu_cmsearch.errors import BackendError
from gpu_cmsearch.runtime.costs import GPU_START_SECONDS, repays_gpu

if TYPE_CHECKING:
    from gpu_cmsearch.backends.base import Backend

logger = logging.getLogger(__name__)


def get_backend(name: str = "auto", cpu_seconds: float = math.inf) -> "Backend":
    """Return the back end `cupy` or `numpy`.

    `auto` takes a working GPU for a job whose `cpu_seconds` repay starting it. It warns if there is
    a GPU that it cannot use.

    Raises:
        BackendError: `cupy` was asked for and cannot run. The message says why.
    """
    wanted = choose(BackendName, name, "back end")
    if wanted == "cupy" or (wanted == "auto" and repays_gpu(cpu_seconds)):
        from gpu_cmsearch.backends import gpu

        try:
            return gpu.open_gpu()
        except BackendError as error:
            if wanted == "cupy":
                raise
            if gpu.has_driver():
                _warn_once(f"Using the CPU. {error}")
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


@cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)
