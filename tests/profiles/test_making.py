"""From relatives to scores, against plain arithmetic, and what must not get into a profile."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cmsearch.core.sequences import SHARES, UNKNOWN, Sequences
from gpu_cmsearch.profiles import columns, making
from gpu_cmsearch.profiles.model import REACH, fitted, log_odds
from gpu_cmsearch.profiles.relatives import Relatives
from tests.support import proteins
from tests.support.databases import evalues
from tests.support.profiles import listed, relatives_of


@pytest.fixture(scope="module")
def family():
    return proteins.make_families(1, 5, mutation=0.5)


@pytest.fixture(scope="module")
def relatives(family, tmp_path_factory):
    return relatives_of(tmp_path_factory.mktemp("relatives"), structures=family)


def first_profile(relatives):
    return making.scores(making.realigned(relatives, fitted()), fitted())[
        : relatives.sequences.starts[1]
    ]


def test_the_network_is_its_definition():
    model, rng = fitted(), np.random.default_rng(0)
    features = (rng.random((12, columns.FEATURES)) < 0.05).astype(np.float32)
    hidden = (features.astype(float) @ model.first).clip(0)
    around = model.around.reshape(2 * REACH + 1, -1, model.around.shape[1])
    for row, found in enumerate(log_odds(features, model)):
        total = hidden[row] @ model.own
        for other in range(max(row - REACH, 0), min(row + REACH + 1, 12)):
            total += hidden[other, : around.shape[1]] @ around[other - row + REACH]
        chances = SHARES * np.exp(total.clip(0) @ model.last)
        np.testing.assert_allclose(found, np.log(chances / chances.sum() / SHARES), atol=1e-4)


def test_each_band_counts_the_residues_that_are_paired(relatives):
    votes, starts = columns.weigh(relatives), relatives.sequences.starts
    protein, length = 2, relatives.sequences.lengths[2]
    counts, paths = np.zeros((length, UNKNOWN + 1, columns.BANDS)), listed(relatives.paths)
    assert votes.starts[protein + 1] - votes.starts[protein] == 4
    for vote in range(votes.starts[protein], votes.starts[protein + 1]):
        pairs = {pair[:: 1 - 2 * votes.side[vote]] for pair in paths[votes.pair[vote]]}
        for i, j in pairs:
            whole = [k for k in (1, 2, 3) if {(i - k, j - k), (i + k, j + k)} <= pairs]
            reach = next(k for k in (1, 2, 3, 4) if k not in whole)
            code = relatives.sequences.codes[starts[votes.relative[vote]] + j]
            counts[i, code] += votes.weights[vote] * reach / 4
    counts = counts[:, :UNKNOWN]
    found = columns.describe(relatives, votes, np.array([protein]), np.array([3]), length + 5)
    expected = np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + 1)).reshape(length, -1)
    np.testing.assert_allclose(found[3:-2, : expected.shape[1]], expected, atol=1e-5)
    assert not found[[0, 1, 2, -2, -1]].any()


def test_a_profile_does_not_depend_on_its_block(relatives, monkeypatch):
    together = making.scores(relatives, fitted()).astype(int)
    monkeypatch.setattr(making, "_BLOCK_ROWS", 1)
    assert np.mean(making.scores(relatives, fitted()) != together) < 1e-3  # BLAS may round anew.


def test_relatives_residues_score_higher_than_without_them(relatives):
    lone = replace(Relatives.alone(relatives.sequences), letters=relatives.letters)
    ours, theirs = np.transpose(listed(relatives.paths)[0])
    codes = relatives.sequences.codes[relatives.sequences.starts[1] + theirs]
    assert (
        first_profile(relatives)[ours, codes].mean() > first_profile(lone)[ours, codes].mean() + 1
    )


def test_a_homolog_with_no_structure_adds_to_a_profile(family, tmp_path):
    rng, text = np.random.default_rng(0), family["f0_m0"].sequence
    sequences, own = {"a": text, "b": proteins.mutate(rng, text, 0.4)}, evalues([("a", "a", 1e-30)])
    found = relatives_of(tmp_path, sequences=sequences, structure_hits=own)
    changed = np.flatnonzero([a != b for a, b in zip(*sequences.values(), strict=True)])
    cells = changed, Sequences.of([sequences["b"]]).codes[changed]
    alone = first_profile(Relatives.alone(found.sequences))
    assert first_profile(found)[cells].mean() > alone[cells].mean() + 1


def test_copies_of_a_relative_share_one_vote(family, tmp_path):
    copies = {f"g{n}": family["f0_m1"] for n in range(12)}
    found = relatives_of(tmp_path, structures={"a": family["f0_m0"]} | copies, preset="paper")
    votes = columns.weigh(found)
    assert votes.starts[1] == 12
    assert 0.7 < votes.weights[:12].sum() < 1.3


def test_neither_a_fusion_partner_nor_a_tag_enters_a_profile(family, tmp_path):
    rng, (one, other, *_) = np.random.default_rng(0), proteins.sequences(family).values()
    other = proteins.mutate(rng, one, 0.3)[:-6] + one[-6:]
    profiles = []
    for end in ("", proteins.random_sequence(rng, 90), "LEHHHHHH"):
        inputs = {"sequences": {"a": one, "b": other + end}}
        found = relatives_of(tmp_path, **inputs, structure_hits=evalues([("a", "b", 1e-20)]))
        profiles.append(first_profile(found))
    np.testing.assert_array_equal(profiles[1], profiles[0])
    np.testing.assert_array_equal(profiles[2], profiles[0])


@pytest.mark.parametrize("spelt", [False, True])
def test_false_neighbours_are_left_out(tmp_path, spelt):
    rng = np.random.default_rng(0)
    sequences, letters = (
        {f"p{n:02}": proteins.random_sequence(rng, 120) for n in range(80)} for _ in range(2)
    )
    hits = evalues([(f"p{n:02}", f"p{n + 1:02}", 1e-20) for n in range(0, 80, 2)])
    inputs = {"sequences": sequences, "structure_letters": letters if spelt else None}
    found = making.realigned(relatives_of(tmp_path, **inputs, structure_hits=hits), fitted())
    assert (found.trust == 1).sum() == 40
    assert found.support.mean() < 0.05
