"""The metrics of one method on one fold's queries.

Hits of unknown relation are passed over, and so are those of the query's fold but another
superfamily, except in the fold's own sensitivity. A tie never favours the method.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.evaluation.listing import Listing
from gpu_cmsearch.evaluation.truth import LEVELS, Truth
from gpu_cmsearch.runtime.jit import allocating_kernel

CUTOFFS = (1, 3, 5, 10, 25, 50, 100)
ROC_SIZES = (1, 50)
WRONG_SHARES = (0.01, 0.05)
EVALUES = tuple(float(f"{value:.3g}") for value in np.logspace(-2, 1, 13))
# A fold keeps several times its share of the pooled list's false hits, and small folds keep all.
_FALSE_KEPT_PER_QUERY = 3 * max(ROC_SIZES)
_FALSE_KEPT = 30_000


@dataclass(frozen=True, eq=False)
class Scored:
    """What the summary needs of some queries' lists.

    Attributes:
        values: Each metric's value for each query; NaN where the query does not count.
        homologs: The homologs that each query has in the database.
        best: The score of each query's best hit that is true or false, or -inf.
        query, score, true: The pooled list of the queries that have a homolog: true and false hits.
        cut: The pooled list is complete from this score up.
    """

    values: dict[str, NDArray]
    homologs: NDArray[np.int64]
    best: NDArray[np.float64]
    query: NDArray[np.integer]
    score: NDArray[np.floating]
    true: NDArray[np.bool_]
    cut: float


def score_listing(
    listing: Listing, truth: Truth, queries: NDArray, targets: NDArray, counted: NDArray[np.bool_]
) -> Scored:
    """Judge a listing.

    Args:
        listing: Its queries are places in `queries`, and its targets are protein numbers.
        queries: The protein number of each query.
        targets: The proteins that could have been listed.
        counted: Marks the queries to judge. The result has those alone.
    """
    if not counted.all():
        listing = listing.select(counted[listing.query])
    query, queries = (np.cumsum(counted, dtype=np.int32) - 1).take(listing.query), queries[counted]
    relation = truth.relations(queries.take(query), listing.target)
    totals = truth.totals(queries, targets)
    homologs = totals[:, Relation.SIMILAR :].sum(axis=1)

    area, found = np.zeros(len(queries)), np.zeros((len(queries), len(CUTOFFS)))
    ahead = np.zeros_like(totals)
    starts = np.searchsorted(query, np.arange(len(queries) + 1, dtype=np.int32))
    _walk(starts, listing.score.astype(np.float64), relation, area, found, ahead)

    exist = np.where(homologs > 0, homologs, np.nan)
    counts = exist / exist
    values: dict[str, NDArray] = {"auprc": area / exist}
    values["top_hit"] = ahead[:, Relation.SIMILAR :].any(axis=1) * counts
    values |= {f"precision@{k}": found[:, i] / k * counts for i, k in enumerate(CUTOFFS)}
    values |= {f"recall@{k}": found[:, i] / exist for i, k in enumerate(CUTOFFS)}
    complete = totals[:, [LEVELS[name] for name in truth.levels]].all(axis=1)
    for name in truth.levels:
        values[name] = ahead[:, LEVELS[name]] / np.where(complete, totals[:, LEVELS[name]], np.nan)
    false = relation == np.int8(Relation.DISSIMILAR)
    if listing.evalue is not None:
        for limit in EVALUES:
            chance = query[false & (listing.evalue <= limit)]
            values[false_hits_key(limit)] = np.bincount(chance, minlength=len(queries))

    true, best = relation >= np.int8(Relation.SIMILAR), np.full(len(queries), -np.inf)
    np.maximum.at(best, query[true | false], listing.score[true | false].astype(np.float64))
    false &= (homologs > 0).take(query)
    room, cut = max(_FALSE_KEPT, _FALSE_KEPT_PER_QUERY * len(queries)), -np.inf
    if np.count_nonzero(false) > room:
        cut = float(np.partition(listing.score[false], -room)[-room])
    pooled = np.flatnonzero((true | false) & (listing.score >= cut))
    return Scored(values, homologs, best, query[pooled], listing.score[pooled], true[pooled], cut)


def false_hits_key(evalue: float) -> str:
    """Name the metric that counts a query's false hits up to an E-value."""
    return f"false@E={evalue:g}"


@allocating_kernel
def _walk(
    starts: NDArray,
    score: NDArray,
    relation: NDArray,
    area: NDArray,
    found: NDArray,
    ahead: NDArray,
) -> None:
    """Go down each query's list, one run of equal scores at a time.

    Adds to `area` the precision at the end of each homolog's run; to `found` the homologs within
    each cutoff, a run's false hits going first; and to `ahead` the hits of each relation that
    come before the first run with a false hit.
    """
    for query in range(len(starts) - 1):
        first, true, false = starts[query], 0, 0
        while first < starts[query + 1]:
            end, gained = first, 0
            while end < starts[query + 1] and (end == first or score[end] == score[first]):
                gained += relation[end] >= Relation.SIMILAR.value
                false += relation[end] == Relation.DISSIMILAR.value
                end += 1
            if not false:
                for at in range(first, end):
                    ahead[query, relation[at]] += 1
            if gained:
                for i, cutoff in enumerate(CUTOFFS):
                    found[query, i] += max(0, min(gained, cutoff - true - false))
                true += gained
                area[query] += gained * true / (true + false)
            first = end
