"""Rough CPU times, from which `auto` decides whether a job repays starting a GPU.

The rates are round figures for one AVX2 core.
"""

from gpu_cmsearch.runtime.threads import thread_count

GPU_START_SECONDS = 2.0
"""Importing CuPy, making a context and loading cached kernels. Measured beside an H100."""

GPU_COMPILE_SECONDS = 40.0
"""Compiling the kernels of a search, once on each computer. Measured there too."""


def repays_gpu(cpu_seconds: float) -> bool:
    return cpu_seconds > GPU_START_SECONDS


def aligning(cells: float) -> float:
    """Return the seconds to scan so many pairs of residues."""
    return cells / 4e10 / thread_count()


def comparing_columns(cells: float) -> float:
    """Return the seconds to align profiles with so many pairs of columns."""
    return cells * 2e-9 / thread_count()


def superposing(cells: float) -> float:
    """Return the seconds to align structures with so many pairs of residues."""
    return cells * 1e-9 / thread_count()


def propagating(queries: float, entries: float, solver: str = "exact", nodes: int = 0) -> float:
    """Return the seconds to propagate and rank queries through graphs of so many entries."""
    direct = float(nodes) ** 3 * 2e-10 if solver == "bartels-stewart" else 0.0
    return (
        float(queries) * entries * (3e-8 if solver == "iterate" else 3e-9) + direct
    ) / thread_count()


def fitting(scores: float) -> float:
    """Return the seconds to fit Gumbel laws to so many scores."""
    return scores * 5e-9 / thread_count()


def embedding(residues: float, parameters: float) -> float:
    """Return the seconds to run a language model."""
    return 2.0 * residues * parameters / 5e10 / thread_count()
