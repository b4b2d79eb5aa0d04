"""Maximum-likelihood fits of the Gumbel law, P(X <= x) = exp(-exp(-λ (x - μ))), one for each row.

Let a row have observed scores x with weights w, of total N and mean m, and let a weight c be
censored: known only to lie at or below a threshold t. With

    Z(λ) = Σ w exp(-λx) + c exp(-λt),

the likelihood is largest where 1/λ = m + Z'(λ)/Z(λ) and μ = -log(Z(λ)/N) / λ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import namespace, primitives, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.transpose import row_spans
from gpu_cmsearch.statistics.gumbel.method import Samples, Status

MIN_SCORES = 3


@dataclass(frozen=True, eq=False)
class GumbelFit:
    """A fit for each row. Where `status` is not `Status.OK`, `mu` and `lam` are NaN."""

    mu: NDArray[np.float64]
    lam: NDArray[np.float64]
    status: NDArray[np.uint8]

    @classmethod
    def from_columns(cls, fits: NDArray) -> "GumbelFit":
        """Take a kernel's result, whose first columns are μ, λ and the status."""
        return cls(fits[:, 0].copy(), fits[:, 1].copy(), fits[:, 2].astype(np.uint8))

    @classmethod
    def concatenate(cls, parts: Sequence["GumbelFit"]) -> "GumbelFit":
        """Put the rows of `parts` one after another."""
        return cls.from_columns(np.hstack([(p.mu, p.lam, p.status) for p in parts]).T)

    def select(self, rows: NDArray) -> "GumbelFit":
        """Keep the rows that a mask or an index array picks."""
        return GumbelFit(self.mu[rows], self.lam[rows], self.status[rows])

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Which rows were fitted."""
        return self.status == Status.OK

    def reason(self, row: int) -> str:
        """Say why a row was not fitted, or "fitted"."""
        return Status(self.status[row]).reason

    def log_sf(self, scores: ArrayLike, rows: ArrayLike | None = None) -> NDArray[np.float64]:
        """Return log P(X > score), which keeps its order far below the smallest float.

        Args:
            scores: One score for all rows, one for each row, or (rows, columns).
            rows: Instead, the row that each score belongs to; broadcast against `scores`.
        """
        scores = np.asarray(scores, np.float64)
        at = (slice(None), *[None] * (scores.ndim - 1)) if rows is None else np.asarray(rows)
        return log_tail(-self.lam[at] * (scores - self.mu[at]))


def log_tail(log_rate: NDArray) -> NDArray[np.float64]:
    """Return log(1 - exp(-r)) from log r: the chance of any event, where r are expected."""
    rate = np.exp(np.clip(log_rate, -40, 6.5))  # Below e^-40, 1 - exp(-r) is r to the last bit.
    with np.errstate(divide="ignore"):
        exact = np.where(rate < 1, np.log(-np.expm1(-rate)), np.log1p(-np.exp(-rate)))
    return np.where(log_rate < -40, log_rate, exact)


def fit_gumbel(
    scores: Any,
    mask: Any = None,
    *,
    weights: Any = None,
    threshold: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    tail: ArrayLike | None = None,
    min_scores: int = MIN_SCORES,
    backend: str = "auto",
    progress: Progress = silent,
) -> GumbelFit:
    """Fit a Gumbel law to each row of `scores`, to a relative error of about 1e-6.

    Rows are read in chunks, so the matrix need not fit in memory.

    Args:
        scores: (rows, columns) real numbers: an array, an HDF5 dataset or, with the `cupy` back
            end, a device array. A vector is one row.
        mask: True where a score is used. Shaped as `scores`, or one row that serves all.
        weights: How many times each score counts; 0 leaves it out. Shaped as `mask`.
        threshold: Scores at or below this, -inf included, are censored: only their number
            counts. One value, or one for each row.
        censored: The number of further scores at or below `threshold`, for rows that hold only
            their top scores. One value, or one for each row.
        tail: Instead of `threshold`, censor all but this share of a row's used scores, whatever
            their weights. One value, or one for each row.
        min_scores: The fewest uncensored scores that make a fit; at least 2.
    """
    scores = _as_array(scores)
    if len(scores.shape) == 1:
        scores = scores[:][None]
    if len(scores.shape) != 2 or scores.dtype.kind not in "fiu":
        raise InputError(
            f"Scores must be a matrix of real numbers, not {scores.dtype} of shape {scores.shape}."
        )
    if isinstance(scores, np.ma.MaskedArray):
        unmasked = ~np.ma.getmaskarray(scores)
        scores, mask = scores.data, unmasked if mask is None else unmasked & np.asarray(mask, bool)
    mask, weights = (
        _beside(scores, mask, "mask", "biu"),
        _beside(scores, weights, "weights", "fiub"),
    )
    if tail is not None and threshold is not None:
        raise InputError("Give a threshold or a tail share, not both.")
    if censored is not None and threshold is None:
        raise InputError("A number of censored scores needs the threshold that they lie below.")
    if min_scores < 2:
        raise InputError(f"A fit takes at least 2 scores, so min_scores cannot be {min_scores}.")
    rows = scores.shape[0]
    shares = tail_shares(tail, rows)
    thresholds = _per_row(np.nan if threshold is None else threshold, rows, "threshold")
    counts = _per_row(0 if censored is None else censored, rows, "censored")
    if threshold is not None and np.isnan(thresholds).any():
        raise InputError("A threshold is NaN.")
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise InputError("Numbers of censored scores must be finite and not negative.")

    on_gpu = any(hasattr(a, "__cuda_array_interface__") for a in (scores, mask, weights))
    device = get_backend(backend, np.inf if on_gpu else costs.fitting(rows * scores.shape[1]))
    kernels = primitives(__name__, device.xp)
    resident = device.xp is not np and isinstance(scores, device.xp.ndarray)
    if on_gpu and not resident:
        raise InputError("Device arrays need the cupy back end, with the scores on the device.")
    xp = device.xp if resident else np

    def fit(span: slice) -> NDArray:
        used, weighted = (a if a is None or len(a.shape) == 1 else a[span] for a in (mask, weights))
        samples = make_samples(scores[span], used, weighted, thresholds[span], counts[span], xp)
        there = Samples(*(a if resident or a is None else device.upload(a) for a in samples))
        return to_host(kernels.fit(cut_tails(there, shares[span]), min_scores))

    fits = np.empty((rows, 3))
    chunk = kernels.CHUNK_BYTES
    if device.xp is not np:  # Weights, masks and the sort of a tail take several times as much.
        chunk = min(chunk, device.free_bytes() // 16)
    spans = [slice(0, rows)] if resident else row_spans(scores, chunk)
    for span, result in zip(spans, device.map(fit, spans), strict=True):
        fits[span] = result
        progress("Fitting backgrounds", span.stop, rows)
    return GumbelFit.from_columns(fits)


def tail_shares(tail: ArrayLike | None, rows: int) -> NDArray[np.float64]:
    """Return each row's tail share, which is 1 for a complete fit."""
    shares = _per_row(1.0 if tail is None else tail, rows, "tail")
    if not ((shares > 0) & (shares <= 1)).all():
        raise InputError(f"The tail share must be above 0 and at most 1, not {tail!r}.")
    return shares


def working_type(dtype: np.dtype) -> type[np.floating]:
    """Return the narrower of float32 and float64 that holds scores of this type."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def make_samples(
    scores: Any,
    mask: Any,
    weights: Any,
    threshold: NDArray,
    censored: NDArray,
    xp: ModuleType = np,
) -> Samples:
    """Put a chunk of rows into the kernels' form."""

    def whole(array: Any, dtype: Any) -> Any:
        if array is None:
            return None
        return xp.ascontiguousarray(xp.broadcast_to(xp.asarray(array, dtype), scores.shape))

    scores = whole(scores, working_type(scores.dtype))
    mask, weights = whole(mask, bool), whole(weights, np.float64)
    if weights is not None and weights.size and not 0 <= weights.min() <= weights.max() < np.inf:
        raise InputError("Weights must be finite and not negative.")
    return Samples(scores, mask, weights, xp.asarray(threshold), xp.asarray(censored))


def cut_tails(samples: Samples, tail: NDArray) -> Samples:
    """Turn each row's tail share into a threshold, on the samples' device."""
    scores, mask, weights, *_ = samples
    if not (scores.size and (tail < 1).any()):
        return samples
    used = mask if weights is None else weights > 0 if mask is None else mask & (weights > 0)
    return samples._replace(threshold=_tail_thresholds(scores, used, tail, namespace(scores)))


def _tail_thresholds(scores: Any, used: Any, tail: NDArray, xp: ModuleType) -> Any:
    """Cut each row midway between its highest censored score and its lowest observed one.

    Tied scores stay on one side, the censored one, and the midpoint is the right cut for scores
    that were rounded to whole numbers. A row whose tail is all of it gets NaN.
    """
    rows, columns = scores.shape
    count = xp.full(rows, columns) if used is None else used.sum(axis=1)
    observed = xp.rint(count * xp.asarray(tail)).astype(np.int64)
    ordered = xp.sort(scores if used is None else xp.where(used, scores, -np.inf), axis=1)
    top = ordered[:, max(columns - 1 - int(observed.max()), 0) :]
    below = ordered[xp.arange(rows), xp.maximum(columns - 1 - observed, 0)]
    above = xp.where(top > below[:, None], top, np.inf).min(axis=1)
    above = xp.where(xp.isfinite(above), above, below).astype(np.float64)
    # Where the cut falls among scores of -inf, all that is known is that they lie below the rest.
    middle = xp.where(below == -np.inf, above, below.astype(np.float64) / 2 + above / 2)
    return xp.where(observed < count, middle, np.nan)


def _as_array(values: Any) -> Any:
    """Leave alone whatever can be read in chunks; make an array of anything else."""
    if isinstance(getattr(values, "dtype", None), np.dtype) and not hasattr(values, "iloc"):
        if hasattr(values, "toarray"):
            raise InputError("A sparse matrix does not say what its missing scores are.")
        return np.asarray(values) if isinstance(values, np.matrix) else values
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError("Rows differ in length: pad them, and mask the padding.") from error


def _beside(scores: Any, values: Any, what: str, kinds: str) -> Any:
    if values is None:
        return None
    values = _as_array(values)
    if values.shape not in (scores.shape, scores.shape[1:]) or values.dtype.kind not in kinds:
        raise InputError(
            f"Scores have shape {scores.shape}, so {what} cannot be {values.dtype} of shape "
            f"{values.shape}."
        )
    return values


def _per_row(values: ArrayLike, rows: int, what: str) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.shape not in ((), (rows,)):
        raise InputError(f"Give one {what} value or {rows}, not an array of shape {array.shape}.")
    return np.full(rows, array)
