"""The primitives on a CUDA device."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import cupy
import cupyx
import numpy as np

from gpu_cmsearch.backends.base import Runner
from gpu_cmsearch.backends.gpu.device import free_bytes, properties
from gpu_cmsearch.backends.gpu.runner import CudaRunner
from gpu_cmsearch.backends.gpu.selection import select_top
from gpu_cmsearch.backends.program import Program
from gpu_cmsearch.errors import BackendError

if TYPE_CHECKING:
    from gpu_cmsearch.backends.gumbel import GumbelKernels


class CudaBackend:
    """The current CUDA device. Making one raises unless our kernels work on it."""

    name = "cupy"
    substitutes = False
    block_cells = 1 << 21
    block_scale = 4  # A block costs the host about 40 ms of launches, whatever its size.

    def __init__(self) -> None:
        _check_versions()
        _trial_run(cupy.cuda.Device().id)

    @property
    def xp(self) -> ModuleType:
        return cupy

    def describe(self) -> str:
        device = properties()
        return f"{device.name}, {device.memory_bytes / 2**30:.0f} GiB"

    def free_bytes(self) -> int:
        return free_bytes()

    def map(self, work: Callable[[Any], Any], blocks: Iterable[Any]) -> Iterator[Any]:
        return map(work, blocks)

    def select_top(self, scores: Any, k: int, floor: float) -> tuple[Any, Any]:
        return select_top(scores, k, floor)

    def eigh(self, matrix: Any) -> tuple[Any, Any]:
        with cupyx.errstate(linalg="raise"):  # Otherwise a failure is silent.
            return cupy.linalg.eigh(matrix)

    def load(self, program: Program, dtype: np.dtype) -> Runner:
        return CudaRunner(program, np.dtype(dtype))

    def gumbel(self) -> "GumbelKernels":
        from gpu_cmsearch.backends.gpu.gumbel import CudaGumbel

        return CudaGumbel()


def _check_versions() -> None:
    """CuPy loads the newest NVRTC that is installed, which may be PyTorch's."""
    if tuple(map(int, cupy.__version__.split(".")[:2])) < (14, 2):
        raise BackendError(f"CuPy is {cupy.__version__}, and must be 14.2 or later")
    built, compiler = cupy.cuda.runtime.runtimeGetVersion() // 1000, cupy.cuda.nvrtc.getVersion()[0]
    if built != compiler:
        raise BackendError(
            f"CuPy is for CUDA {built} but has found the NVRTC of CUDA {compiler}, which another "
            "package, such as PyTorch, has installed"
        )


@cache
def _trial_run(device: int) -> None:
    """Compile and run a kernel that a search needs anyway, and check its answer."""
    columns, _ = select_top(cupy.asarray(np.array([[1, 3, 0, 2]], np.float32)), 2, 0.0)
    if columns.get().tolist() != [[1, 3]]:
        raise RuntimeError(f"a kernel gave a wrong answer on device {device}")
