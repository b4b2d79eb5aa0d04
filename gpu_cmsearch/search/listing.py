"""Lists the members of groups of copies in place of their leaders."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.pairs import Pairs, stacked
from gpu_cmsearch.runtime.arrays import expand_ranges
from gpu_cmsearch.search.ranked import Ranked

_OF_A_HIT = (
    "region",
    "node",
    "score",
    "evalue",
    "direct_evalue",
    "via",
    "seed",
    "ranges",
    "tmscores",
)


def by_members(
    hits: Ranked, own: Pairs | None, copies: Copies, cut: NDArray[np.bool_], everyone: bool
) -> Ranked:
    """List each group's best member, or `everyone` from the best on.

    A member shows its group's direct hit unless it has one of its own.

    Args:
        own: `Queries.members`, of these queries.
        cut: The proteins of several domains. A member's own range may span those.
    """
    own = _by_region(own or stacked(Kind.SCORE, []), hits)
    groups = own.query.astype(np.int64) << 32 | copies.leaders[own.target]
    wanted = everyone | np.isin(hits.region.astype(np.int64) << 32 | hits.target, groups)
    first, sizes = copies.starts[hits.target], copies.structures[hits.target]
    hit, at = expand_ranges(first, first + np.where(wanted, sizes, 1))
    member = copies.members[at]
    best, known = _best_rows(own, hits.region[hit], member)
    merits = np.full(len(hit), -np.inf)
    merits[known] = best.value
    order = np.lexsort((-merits, hit))
    order = order if everyone else order[np.diff(hit, prepend=-1) != 0]
    hit, member = hit[order], member[order]

    found = {name: array[hit] for name in _OF_A_HIT if (array := getattr(hits, name)) is not None}
    region, ranges = found["region"], found["ranges"]
    ranges[:, 2:] = copies.in_members(member[:, None], ranges[:, 2:])
    if own.reported is not None:
        best, known = _best_rows(own.select(np.isfinite(own.reported)), region, member)
        found["direct_evalue"][known] = best.reported
    if own.tmscores is not None:
        best, known = _best_rows(own.select(own.tmscores[:, 0] > 0), region, member)
        found["tmscores"][known] = np.asarray(best.tmscores)[:, :2]
    if own.ranges is not None:
        usable = (own.ranges[:, 2] > 0) & ~cut[copies.leaders[own.target]]
        best, known = _best_rows(own.select(usable), region, member)
        ranges[known] = best.ranges
    rank = (np.arange(1, len(hit) + 1) - np.searchsorted(region, region)).astype(np.int32)
    return replace(hits, target=member, copies=sizes[hit], rank=rank, **found)


def _by_region(own: Pairs, hits: Ranked) -> Pairs:
    """Give a query's row to those of its regions that hold half of it, or of which it has half."""
    row, region = expand_ranges(
        *(np.searchsorted(hits.owners, own.query, s) for s in ("left", "right"))
    )
    own = replace(own.select(row), query=region.astype(own.query.dtype))
    if own.ranges is None:
        return own
    ours, theirs = np.sort(own.ranges[:, :2]), hits.bounds[region]
    shared = np.minimum(ours[:, 1], theirs[:, 1]) - np.maximum(ours[:, 0], theirs[:, 0])
    shorter = np.minimum(np.diff(ours), np.diff(theirs))[:, 0]
    return own.select((2 * shared >= shorter) | (ours[:, 0] == 0) | (theirs[:, 0] == 0))


def _best_rows(own: Pairs, region: NDArray, member: NDArray) -> tuple[Pairs, NDArray[np.bool_]]:
    """Return the best rows of the members that have any in their regions, and mark those."""
    own, asked = own.best(), region.astype(np.int64) << 32 | member
    keys = np.append(own.query.astype(np.int64) << 32 | own.target, np.iinfo(np.int64).max)
    row = np.searchsorted(keys, asked)
    return own.select(row[keys[row] == asked]), keys[row] == asked
