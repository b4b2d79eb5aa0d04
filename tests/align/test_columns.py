"""Columns against columns, beside their formula and a plain aligner."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_cmsearch.align import columns
from gpu_cmsearch.align.columns import ColumnPairs, Columns
from gpu_cmsearch.align.sequence import align_pairs
from gpu_cmsearch.runtime.arrays import offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from tests.support.alignment import best_alignment

LENGTHS = st.lists(st.sampled_from([1, 2, 7, 8, 9, 15, 16, 17, 33]), min_size=1, max_size=3)


def random_columns(rng, lengths):
    places = rng.permutation(sum(lengths) + 3)[3:].astype(np.int32)
    features = rng.integers(-30, 31, (sum(lengths) + 3, 44)).astype(np.int8)
    return Columns(features, places, offsets(np.array(lengths)))


def all_pairs(rng, heights, widths):
    query, subject = np.indices((len(heights), len(widths))).reshape(2, -1)
    scale, shift = rng.integers(100, 900, len(query)), rng.integers(-(2**18), 0, len(query))
    sides = random_columns(rng, heights), random_columns(rng, widths)
    return ColumnPairs(*sides, query, subject, scale, shift, int(rng.integers(17)), 20, 3)


def plain_table(pairs, n):
    """Return (subject's columns, query's columns)."""
    a, b = (
        side.features[side.places[side.starts[i] : side.starts[i + 1]]].astype(int)
        for side, i in ((pairs.queries, pairs.query[n]), (pairs.subjects, pairs.subject[n]))
    )
    r = np.pad(b[:, :40] @ a[:, :40].T, 1)
    total = b @ a.T + np.minimum(r[:-2, :-2], r[2:, 2:]).clip(0) * pairs.motif // 16
    return ((total * pairs.scale[n] + pairs.shift[n]) // 2**16).clip(-60, 60)


@settings(max_examples=8)
@given(st.integers(0, 2**32), LENGTHS, LENGTHS)
def test_scores_and_alignments_equal_a_plain_reference(backend, seed, heights, widths):
    pairs, device = all_pairs(np.random.default_rng(seed), heights, widths), get_backend(backend)
    there, everyone = to_device(pairs, device.xp), device.xp.arange(len(pairs.query))
    jobs = there.written(everyone)
    found, tables = to_host((align_pairs(*jobs, 2**30 + 0 * everyone), jobs[1]))
    scores = to_host(there.scores(device))
    for n in range(len(pairs.query)):
        table = plain_table(pairs, n)
        written = tables.rows[tables.starts[n] : tables.starts[n + 1], : table.shape[1]]
        np.testing.assert_array_equal(written, table)
        score, path = best_alignment(range(table.shape[1]), table, 20, 3)
        assert scores[n] == score
        for at in np.flatnonzero(found.pair == n):
            partners = found.partners[found.starts[at] : found.starts[at + 1]].tolist()
            assert [(i, j) for j, i in enumerate(partners, found.ranges[at, 2]) if i] == path


def test_long_profiles_and_any_size_of_sheet(backend, monkeypatch):
    pairs, device = (
        all_pairs(np.random.default_rng(1), [300, 5, 131], [3, 290]),
        get_backend(backend),
    )
    there = to_device(pairs, device.xp)
    expected = [
        best_alignment(range((table := plain_table(pairs, n)).shape[1]), table, 20, 3)[0]
        for n in (0, 1, 3)
    ]
    whole = to_host(there.scores(device))
    assert whole[[0, 1, 3]].tolist() == expected
    monkeypatch.setattr(columns, "_SHEET_CELLS", 1)
    assert to_host(there.scores(device)).tolist() == whole.tolist()
