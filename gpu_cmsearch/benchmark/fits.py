"""Times the Gumbel fits, and checks them against SciPy's."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.benchmark.hardware import Device
from gpu_cmsearch.benchmark.timing import Timing, first_use, transfer_time
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.timing import best_time
from gpu_cmsearch.statistics.gumbel import GumbelFit, fit_gumbel

TASK = "gumbel"
LARGEST_ERROR = 1e-4

_CHECKED_ROWS = 4


def time_fits(scores: NDArray, backend: Backend, device: Device, seconds: float) -> Timing:
    """Time the fit of every row: streamed from the host for the rate, and resident for `compute`.

    A streamed fit overlaps its copies with its kernels, so it can take less than their sum.
    """
    fit = partial(fit_gumbel, backend=backend.name)
    compiling = first_use(partial(fit, scores[:2]))
    wall = best_time(partial(fit, scores), seconds)
    transfer = transfer_time(backend, [scores], [np.empty((len(scores), 3))])
    resident = backend.xp.asarray(scores)
    compute = wall if resident is scores else best_time(partial(fit, resident), seconds)
    reference = scipy_fits(scores[:_CHECKED_ROWS])
    error = float(np.max([difference(fit(source), reference) for source in (scores, resident)]))
    return Timing(
        task=TASK,
        size=scores.shape[1],
        backend=backend.name,
        precision=scores.dtype.name,
        items=len(scores),
        rate=len(scores) / wall,
        compile=compiling,
        setup=0.0,
        transfer=transfer,
        compute=compute,
        bytes_moved=scores.nbytes,
        bandwidth_share=scores.nbytes / compute / device.bandwidth,
        error=error,
        agrees=error < LARGEST_ERROR,
    )


def scipy_fits(scores: NDArray) -> NDArray:
    """Return SciPy's μ and 1 / λ for each row."""
    from scipy.stats import gumbel_r

    return np.array([gumbel_r.fit(row.astype(np.float64)) for row in scores])


def difference(fit: GumbelFit, reference: NDArray) -> float:
    """Return the largest relative difference from the first rows' μ and 1 / λ."""
    ours = np.column_stack([fit.mu, 1 / fit.lam])[: len(reference)]
    return float(np.abs(ours / reference - 1).max())
