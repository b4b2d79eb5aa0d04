from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.align import posterior as module
from gpu_cmsearch.align.posterior import decode, posterior, same_residues
from gpu_cmsearch.io.model_files import aligned_rows
from gpu_cmsearch.modelling.parameters import fitted
from gpu_cmsearch.modelling.templates import Shape, encode, match, structure_profile
from tests.support.proteins import Chain, moved, mutate, random_chain, random_sequence

SEEDS = st.integers(0, 2**32)


def all_alignments(n, m):
    for count in range(1, min(n, m) + 1):
        for rows in combinations(range(n), count):
            for columns in combinations(range(m), count):
                yield list(zip(rows, columns, strict=True))


def weight(pairs, scores, gaps):
    n, m = scores.shape
    total = np.exp(sum(scores[pair] for pair in pairs))
    for (i, j), (k, l) in pairwise(pairs):  # noqa: E741
        if skipped := k - i + l - j - 2:
            total *= gaps[j] * gaps[l] * module._EXTENSION ** (skipped - 1)
    inner_ends = (min(pairs[0]) > 0) + (pairs[-1][0] < n - 1 and pairs[-1][1] < m - 1)
    return total * module._INNER_END**inner_ends


@given(SEEDS, st.integers(1, 5), st.integers(1, 5))
def test_probabilities_and_their_best_path_match_an_enumeration(seed, n, m):
    rng = np.random.default_rng(seed)
    scores, gaps = rng.normal(0, 2, (n, m)), rng.uniform(0.05, 0.9, m)
    expected, total = np.zeros((n, m)), 0
    for pairs in all_alignments(n, m):
        total += (own := weight(pairs, scores, gaps))
        expected[*np.transpose(pairs)] += own
    found = posterior(scores, gaps)
    np.testing.assert_allclose(found, expected / total, rtol=1e-4, atol=1e-9)

    gain = found - module._LEAST_PROBABILITY
    best = max(sum(gain[pair] for pair in pairs) for pairs in all_alignments(n, m))
    chosen = sum(gain[i, j] for i, j in enumerate(decode(found)) if j >= 0)
    assert chosen == pytest.approx(best, abs=1e-5)


def test_a_score_of_thousands_of_nats_does_not_overflow():
    scores = np.where(np.eye(900, dtype=bool), 4.0, -3.0)
    found = posterior(scores, np.full(900, 0.1))
    np.testing.assert_allclose(found.diagonal(), 1, atol=0.02)
    assert decode(found).tolist() == list(range(900))


def test_two_versions_of_a_sequence_are_paired_and_strangers_are_not():
    rng = np.random.default_rng(0)
    whole = random_sequence(rng, 120)
    seen = [*range(8, 50), *range(75, 112)]
    chain = "".join(whole[i] for i in seen)
    pairs = same_residues("HHHHHH" + chain[:20] + "W" + chain[21:], whole)
    assert (pairs[6:] == seen).mean() > 0.97
    assert same_residues(whole[30:60], whole).tolist() == list(range(30, 60))
    assert (same_residues(random_sequence(rng, 100), whole) == -1).all()


def test_structures_are_aligned_across_a_deletion():
    rng = np.random.default_rng(1)
    chain, kept = random_chain(rng, 90), np.r_[3:40, 45:90]
    other = Chain("A" * len(kept), moved(rng, chain.xyz[kept]))
    [(tmscore, ours, theirs, closeness)] = match([(Shape.of(chain), Shape.of(other))])
    assert (ours == kept[theirs]).all()
    assert tmscore == pytest.approx((1 + len(kept) / 90) / 2, abs=1e-3)
    assert closeness.min() > 0.99


def test_relatives_let_a_sequence_align_that_is_nothing_like_the_template():
    rng = np.random.default_rng(2)
    ancestor = random_chain(rng, 90)
    template = Shape.of(Chain(random_sequence(rng, 90), ancestor.xyz))
    relatives = [
        Shape.of(Chain(mutate(rng, ancestor.sequence, 0.5), moved(rng, ancestor.xyz)))
        for _ in range(6)
    ]
    kept = np.r_[10:45, 50:90]
    codes = encode(mutate(rng, "".join(ancestor.sequence[i] for i in kept), 0.3))

    def right(relatives):
        matches = match([(template, relative) for relative in relatives])
        profile = structure_profile(template, zip(relatives, matches, strict=True), fitted())
        return (decode(posterior(profile.scores[codes], profile.gaps)) == kept).mean()

    assert right([]) < 0.5 < 0.85 < right(relatives)


def test_rows_hold_both_whole_sequences():
    rows = aligned_rows("MKVLAW", "GGKLAAWEE", [-1, 2, -1, 3, 5, 6])
    assert rows == ("M--KVL-AW--", "-GGK-LAAWEE")
