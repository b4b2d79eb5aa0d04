"""The `Backend` for the CPU."""

from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.backends.base import Runner
from gpu_cmsearch.backends.program import Program
from gpu_cmsearch.threads import thread_count, thread_map

if TYPE_CHECKING:
    from gpu_cmsearch.backends.gumbel import GumbelKernels


class CpuBackend:
    """NumPy for dense algebra, and threaded Numba kernels for the rest."""

    name = "numpy"
    substitutes = True
    block_cells = 1 << 19
    block_scale = 1

    @property
    def xp(self) -> ModuleType:
        return np

    def describe(self) -> str:
        from llvmlite.binding import get_host_cpu_name

        threads = thread_count()
        return f"CPU ({get_host_cpu_name()}), {threads} thread{'s' * (threads > 1)}"

    def free_bytes(self) -> int:
        import psutil

        return psutil.virtual_memory().available

    def map(self, work: Callable[[Any], Any], blocks: Iterable[Any]) -> Iterator[Any]:
        return thread_map(work, blocks)

    def select_top(self, scores: NDArray, k: int, floor: float) -> tuple[NDArray, NDArray]:
        best = np.argsort(-scores, kind="stable")[:, :k].astype(np.int32)
        values = np.take_along_axis(scores, best, 1)
        above = values > scores.dtype.type(floor)
        return np.where(above, best, -1), np.where(above, values, 0)

    def eigh(self, matrix: NDArray) -> tuple[NDArray, NDArray]:
        # SciPy's, because NumPy's takes float32 up to float64.
        from scipy.linalg import eigh

        return eigh(matrix.T, driver="evd", check_finite=False)

    def load(self, program: Program, dtype: np.dtype) -> Runner:
        from gpu_cmsearch.backends.cpu.runner import CpuRunner

        return CpuRunner(program, dtype)

    def gumbel(self) -> "GumbelKernels":
        from gpu_cmsearch.backends.cpu.gumbel import NumbaGumbel

        return NumbaGumbel()
