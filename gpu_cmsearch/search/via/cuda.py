"""`Tracer`'s primitive on a CUDA device."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.arrays import DeviceCsr
from gpu_cmsearch.runtime.cuda.device import scratch_bytes
from gpu_cmsearch.runtime.cuda.kernel import Kernel

TRACE = Kernel(
    "via.cu",
    "trace_via",
    "int32* int32* T* " * 4 + "int32* int32 int32 T* int32* int32 T int32*",
    [np.float64],
)


def trace(
    seeds: DeviceCsr,
    sequence: DeviceCsr,
    links: DeviceCsr,
    structure: DeviceCsr,
    columns: cupy.ndarray,
) -> cupy.ndarray:
    size = structure.shape[0]
    blocks = min(len(columns), max(scratch_bytes() // (12 * size), 1))
    best, origin = cupy.full(blocks * size, np.inf), cupy.empty(blocks * size, np.int32)
    out, matrices = cupy.empty(columns.shape, np.int32), (seeds, sequence, links, structure)
    parts = (part for m in matrices for part in (m.indptr, m.indices, m.data))
    TRACE[np.float64](blocks, 32, *parts, columns, *columns.shape, best, origin, size, np.inf, out)
    return out
