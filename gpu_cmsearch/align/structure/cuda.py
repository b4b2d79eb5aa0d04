"""The structure aligner's primitives on a CUDA device. The kernels are `fit.cu` and `paths.cu`."""

import cupy
import numpy as np

from gpu_cmsearch.runtime.arrays import offsets
from gpu_cmsearch.runtime.cuda.device import in_scratch
from gpu_cmsearch.runtime.cuda.kernel import Kernel

_THREADS = 128
_GROUP, _STRIP = 8, 64  # As in the kernel.

FIT = Kernel(
    "fit.cu",
    "fit",
    "float32* int64* int64 int32* float32* float32* int32 int32 float32* float32*",
    (False, True),
)
PAIR_UP = Kernel("paths.cu", "pair_up", "T* int64* int64 T* T* int64* T* int32*", [np.float32])
TRIM = Kernel("paths.cu", "trim", "T* int64* int64 T* T* T* T int32* T* int32*", [np.float32])


def fit(
    points: cupy.ndarray,
    jobs: cupy.ndarray,
    partners: cupy.ndarray,
    squares: cupy.ndarray,
    windows: cupy.ndarray,
    fits: int,
    motions: cupy.ndarray,
) -> cupy.ndarray:
    sums = cupy.empty(len(jobs), np.float32)
    given = jobs, len(jobs), partners, squares, windows, len(windows), fits
    FIT[bool(len(windows))](-(-len(jobs) // _THREADS), _THREADS, points, *given, motions, sums)
    return sums


def pair_up(
    points: cupy.ndarray,
    jobs: cupy.ndarray,
    motions: cupy.ndarray,
    squares: cupy.ndarray,
    partners: cupy.ndarray,
) -> None:
    strips, width = (jobs[:, 1] + _STRIP - 1) // _STRIP, jobs[:, 3]
    starts = offsets(width + strips * (width + _GROUP - 1) * (_GROUP // 2))
    for first, last, words in in_scratch(starts):
        PAIR_UP[np.float32](
            -(-(last - first) * _GROUP // _THREADS),
            _THREADS,
            *(points, jobs[first:], last - first, motions[first:], squares[first:]),
            *(starts[first:], cupy.empty(words, np.float32), partners),
        )


def trim(
    points: cupy.ndarray,
    jobs: cupy.ndarray,
    motions: cupy.ndarray,
    squares: cupy.ndarray,
    least: cupy.ndarray,
    cost: float,
    partners: cupy.ndarray,
) -> tuple[cupy.ndarray, cupy.ndarray]:
    terms, stretches = cupy.empty(len(partners), np.float32), cupy.empty((len(jobs), 4), np.int32)
    given = jobs, len(jobs), motions, squares, least, cost, partners
    TRIM[np.float32](-(-len(jobs) // _THREADS), _THREADS, points, *given, terms, stretches)
    return terms, stretches
