"""The rules that make regions, and the stretches that are judged, on ranges alone."""

from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_cmsearch.align.excerpts import Excerpts
from gpu_cmsearch.search.grouping import group
from gpu_cmsearch.search.stretches import judged, windows


def grouped(*hits):
    """Each hit is (target, -ln E, four residues), of one query."""
    target, strength, *ranges = np.array(hits).T
    none = np.zeros(len(hits), int)
    return group(none, target, np.stack(ranges, axis=1), none, strength.astype(float))


def test_a_weaker_domain_beside_a_strong_one_has_its_own_region():
    found = grouped((0, 90, 200, 450, 1, 250), (1, 80, 190, 440, 1, 250), (2, 1, 20, 120, 1, 100))
    assert found.bounds.tolist() == [[190, 450], [20, 120]]
    assert (found.region.tolist(), found.confident.tolist()) == ([0, 0, 1], [True, False])


def test_repeats_are_apart_and_pieces_of_one_alignment_together():
    repeats = grouped(*((0, 30 - n, 100 * n + 1, 100 * n + 95, 1, 95) for n in range(3)))
    assert repeats.bounds.tolist() == [[1, 95], [101, 195], [201, 295]]
    assert len(grouped(*((0, 20, 28 * n + 1, 28 * n + 28, 1, 28) for n in range(9))).bounds) == 9
    pieces = grouped((0, 30, 1, 900, 1, 900), (0, 40, 700, 1500, 702, 1502))
    assert (pieces.bounds.tolist(), pieces.gain.tolist()) == ([[1, 1500]], [0, 0])


def test_an_inserted_domain_is_found_whichever_is_stronger():
    for guest in (10, 200):
        found = grouped(
            (0, 20, 1, 60, 1, 60), (0, 25, 181, 250, 61, 130), (1, guest, 65, 178, 1, 114)
        )
        assert found.bounds[found.region].tolist() == [[1, 250], [1, 250], [65, 178]]
        assert found.inserted[found.region].tolist() == [False, False, True]


def test_a_short_hit_within_a_domain_and_weak_hits_near_each_other_open_nothing():
    assert len(grouped((0, 90, 1, 250, 1, 248), (1, 50, 80, 160, 1, 80)).bounds) == 1
    weak = (0, 2, 1, 60, 1, 60), (1, 1, 100, 160, 1, 60), (2, 0, 600, 680, 1, 80)
    assert grouped(*weak).region.tolist() == [0, 0, 1]


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32))
def test_regions_nest_or_are_apart_and_every_alignment_is_judged_somewhere(seed):
    rng = np.random.default_rng(seed)
    lengths, count = rng.choice([30, 300, 900, 4000], 4), rng.integers(0, 80)
    query = np.sort(rng.integers(4, size=count))
    first = rng.integers(lengths[query]) + 1
    last = np.minimum(first + rng.integers(400, size=count), lengths[query])
    start = rng.integers(1, 100, count)
    ranges = np.stack([first, last, start, start + (last - first) // rng.integers(1, 3, count)], 1)
    found = group(
        query, rng.integers(6, size=count), ranges, 0 * query, rng.exponential(10, count) - 2
    )

    assert (found.query[found.region] == query).all()
    assert set(found.region.tolist()) == set(range(len(found.query)))
    assert (np.diff(found.bounds) >= 0).all()
    assert ((found.bounds >= 1) & (found.bounds <= lengths[found.query, None])).all()
    within = np.zeros(len(found.query), bool)
    for a, b in combinations(np.argsort(found.bounds[:, 0]), 2):
        (first, last), (other_first, other_last) = found.bounds[[a, b]]
        if found.query[a] == found.query[b] and other_first <= last:
            assert first < other_first <= other_last < last
            within[b] = True
    assert within.tolist() == found.inserted.tolist()

    stretches, stretch = judged(lengths, query, ranges, found)
    assert (stretches.query[stretch] == query)[stretch >= 0].all()
    for some in (stretches, windows(lengths)):
        for number, length in enumerate(lengths):
            covered = {n for a, b in some.bounds[some.query == number] for n in range(a, b + 1)}
            assert covered == set(range(1, length + 1))


@given(seed=st.integers(0, 2**32))
def test_excerpts_skip_what_they_are_told_to(seed):
    rng = np.random.default_rng(seed)
    origins, ranges = rng.integers(1000, size=5), np.sort(rng.integers(1, 60, (5, 2)))
    owners, holes = rng.integers(5, size=6), np.sort(rng.integers(1, 60, (6, 2)))
    excerpts = Excerpts.of(origins, ranges).without(owners, holes)
    for number, (first, last) in enumerate(ranges):
        own = holes[owners == number]
        kept = [n for n in range(first, last + 1) if not any(a <= n <= b for a, b in own)]
        assert np.diff(excerpts.starts)[number] == len(kept)
        assert excerpts.residues(number, np.arange(1, len(kept) + 1)).tolist() == kept
