"""From each query's metrics to means, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.evaluation.metrics import ROC_SIZES, WRONG_SHARES, Scored
from gpu_cmsearch.runtime.jit import allocating_kernel
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.statistics.roc import roc_n

RESAMPLES = 512
_QUERIES_AT_ONCE = 4096


@dataclass(frozen=True)
class Estimate:
    """A figure, and its 95% percentile interval when queries are resampled. NaN if none counts."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Report:
    """Every method's figures by one truth, on one set of queries.

    Attributes:
        queries: The held-out proteins whose hits could be judged.
        with_homolog: Those that count in all but the sensitivities and the false hits.
        with_all_levels: Those that count in the sensitivities.
        methods: By method, then by metric. `auprc_difference` is the method's AUPRC less the first
            method's, query by query.
    """

    truth: str
    subset: str
    queries: int
    with_homolog: int
    with_all_levels: int
    methods: dict[str, dict[str, Estimate]]


def summarise(truth: str, subset: str, folds: Mapping[str, Sequence[Scored]], seed: int) -> Report:
    """Join each method's folds. All methods are resampled alike."""
    joined = {name: _join(parts) for name, parts in folds.items()}
    first = next(iter(joined.values()))
    weights = _resample(len(first.homologs), seed)

    def estimates(scored: Scored) -> dict[str, Estimate]:
        difference = scored.values["auprc"] - first.values["auprc"]
        means = _means(scored.values | {"auprc_difference": difference}, weights)
        return means | _named(scored, weights) | _pooled(scored, weights)

    methods = dict(zip(joined, thread_map(estimates, joined.values()), strict=True))
    counts = first.homologs, np.isfinite(first.values.get("fold", ()))
    with_homolog, with_all_levels = (int(np.count_nonzero(marks)) for marks in counts)
    return Report(truth, subset, len(first.homologs), with_homolog, with_all_levels, methods)


def _join(parts: Sequence[Scored]) -> Scored:
    """Pool the lists down to the highest cut. What lies below it is taken as not found."""
    cut = max(part.cut for part in parts)
    offsets = np.cumsum([0, *(len(part.homologs) for part in parts)], dtype=np.int32)
    query = np.concatenate([part.query + at for part, at in zip(parts, offsets, strict=False)])
    homologs, best, score, true = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("homologs", "best", "score", "true")
    )
    values = {key: np.concatenate([p.values[key] for p in parts]) for key in parts[0].values}
    kept = score >= cut
    return Scored(values, homologs, best, query[kept], score[kept], true[kept], cut)


def _resample(count: int, seed: int) -> NDArray[np.uint8]:
    """Return how often each query is drawn in each resample."""
    rng, weights = np.random.default_rng(seed), np.empty((RESAMPLES, count), np.uint8)
    for row in weights:
        row[:] = np.bincount(rng.integers(max(count, 1), size=count), minlength=count)
    return np.ascontiguousarray(weights.T)


def _totals(columns: NDArray, weights: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return the (columns, 1 + resamples) sums: over the queries as they are, then resampled."""
    sums = np.zeros((columns.shape[1], RESAMPLES))
    for at in range(0, len(columns), _QUERIES_AT_ONCE):
        part = slice(at, at + _QUERIES_AT_ONCE)
        sums += columns[part].T.astype(np.float32) @ weights[part].astype(np.float32)
    return np.column_stack([columns.sum(axis=0), sums])


def _means(values: dict[str, NDArray], weights: NDArray[np.uint8]) -> dict[str, Estimate]:
    table = np.column_stack(list(values.values()))
    counts = _totals(np.isfinite(table), weights)
    means = _totals(np.nan_to_num(table), weights) / np.where(counts > 0, counts, np.nan)
    return {key: _estimate(row[0], row[1:]) for key, row in zip(values, means, strict=True)}


def _named(scored: Scored, weights: NDArray[np.uint8]) -> dict[str, Estimate]:
    """Accept best hits down to the lowest score at which only a given share of them is false.

    A figure is the true ones among them, over the queries that have a homolog.
    """
    order = np.argsort(-scored.best)[: np.count_nonzero(scored.best > -np.inf)]
    right, best = scored.values["top_hit"][order] == 1, scored.best[order]
    cuts = np.flatnonzero(np.append(best[1:] != best[:-1], True)[: len(best)])
    samples = np.column_stack([np.ones(len(weights), np.uint8), weights])
    totals = _totals((scored.homologs > 0)[:, None], weights)[0]
    found = np.zeros((len(WRONG_SHARES), len(totals)))
    for sample, drawn in enumerate(samples[order].T):
        accepted, true = drawn.cumsum()[cuts], (drawn * right).cumsum()[cuts]
        for row, share in zip(found, WRONG_SHARES, strict=True):
            row[sample] = true.max(initial=0, where=accepted - true <= share * accepted)
    found /= np.where(totals > 0, totals, np.nan)
    return {
        f"named@{share}": _estimate(row[0], row[1:])
        for share, row in zip(WRONG_SHARES, found, strict=True)
    }


def _pooled(scored: Scored, weights: NDArray[np.uint8]) -> dict[str, Estimate]:
    """ROC_n on the pooled list, with n false hits for each query that has a homolog."""
    queries, total = _totals(np.column_stack([scored.homologs > 0, scored.homologs]), weights)
    sides = []
    for side in (scored.true, ~scored.true):
        order = np.argsort(-scored.score[side])
        sides.append((scored.query[side][order], -scored.score[side][order]))
    (true_query, true_rank), (false_query, false_rank) = sides
    before = np.searchsorted(false_rank, true_rank, side="right")
    estimates = {}
    for size in ROC_SIZES:
        room = size * queries[1:]
        areas = _resampled_areas(true_query, false_query, before, weights, room.astype(np.int32))
        value = roc_n(
            scored.score, scored.true, max(size * int(queries[0]), 1), int(total[0])
        ).value
        resampled = areas / np.where(room > 0, room * total[1:], np.nan)
        estimates[f"roc{size}"] = _estimate(value, resampled)
    return estimates


@allocating_kernel
def _resampled_areas(
    true_query: NDArray, false_query: NDArray, before: NDArray, weights: NDArray, room: NDArray
) -> NDArray:
    """Return Σ t_i of each resample: each true hit adds the counted false hits that it precedes.

    `before` is the number of false hits that precede each true one. `room` is used up.
    """
    areas, passed = np.zeros(len(room)), 0
    for i in range(len(true_query)):
        for at in range(passed, before[i]):
            drawn = weights[false_query[at]]
            for b in range(len(room)):
                room[b] -= drawn[b]
        passed, drawn = before[i], weights[true_query[i]]
        for b in range(len(room)):
            areas[b] += np.float64(np.int32(drawn[b])) * np.float64(np.int32(max(room[b], 0)))
        if i % 256 == 0 and room.max() <= 0:
            break
    return areas


def _estimate(value: float, resampled: NDArray) -> Estimate:
    resampled = resampled[np.isfinite(resampled)]
    low, high = np.quantile(resampled, [0.025, 0.975]) if len(resampled) else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high))
