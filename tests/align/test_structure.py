"""The whole structure aligner, against TM-align and the TMscore program."""

import shutil
from itertools import combinations

import numpy as np
import pytest

from gpu_cmsearch.align.structure import best_score
from gpu_cmsearch.align.structure.letters import alphabet, describe, spell
from gpu_cmsearch.align.tables import LARGEST
from gpu_cmsearch.core.chains import Chain
from tests.support.backends import require
from tests.support.proteins import fused, make_families, moved, random_chain, relative
from tests.support.structures import aligned, confirmed, tm_align

CHAINS = list(make_families(4, 4, lengths=(40, 160), noise=2.5).values())
PAIRS = list(combinations(range(len(CHAINS)), 2))


def rows(found, alignment):
    return found.residues[found.starts[alignment] : found.starts[alignment + 1]]


def test_scores_are_as_high_as_tm_aligns():
    pytest.importorskip("tmtools")
    ours = aligned(CHAINS, PAIRS).tmscores[:, :2]
    theirs = np.array([tm_align(CHAINS[a], CHAINS[b]) for a, b in PAIRS])
    alike = theirs.mean(axis=1) >= 0.5
    assert alike.sum() >= 15
    np.testing.assert_allclose(ours[alike], theirs[alike], atol=0.02)
    assert abs((ours - theirs)[alike].mean()) < 0.005
    assert abs((ours - theirs)[~alike].mean()) < 0.02


def test_each_score_is_that_of_the_alignment(tmp_path):
    require(shutil.which("TMscore"), "The TMscore program")
    pairs = [(0, 1), (5, 4), (8, 11), (2, 13), (14, 7)]
    found = aligned(CHAINS, pairs)
    for k, (a, b) in enumerate(pairs):
        assert (np.diff(rows(found, k), axis=0) > 0).all()
        first = confirmed(tmp_path, CHAINS[b], CHAINS[a], rows(found, k)[:, ::-1])
        second = confirmed(tmp_path, CHAINS[a], CHAINS[b], rows(found, k))
        # The program's search is by cut-offs, which end a little below the true maximum.
        np.testing.assert_allclose(found.tmscores[k, :2], [first, second], atol=0.006)
        shorter = min(len(CHAINS[a]), len(CHAINS[b]))
        closeness = found.closeness[found.starts[k] : found.starts[k + 1]]
        assert closeness.sum() / shorter == pytest.approx(found.tmscores[k, :2].max(), abs=0.005)


def test_a_pairs_result_depends_on_no_other_pair():
    whole = aligned(CHAINS, PAIRS)
    for k in range(0, len(PAIRS), 7):
        alone = aligned([CHAINS[i] for i in PAIRS[k]], [(0, 1)])
        assert alone.tmscores.tolist() == whole.tmscores[k : k + 1].tolist()
        assert rows(alone, 0).tolist() == rows(whole, k).tolist()


def test_the_order_of_a_pair_only_swaps_the_result():
    one, other = (aligned(CHAINS, [pair]) for pair in ((0, 5), (5, 0)))
    assert one.tmscores.tolist() == other.tmscores[:, [1, 0, 2]].tolist()
    assert one.ranges.tolist() == other.ranges[:, [2, 3, 0, 1]].tolist()
    assert one.residues.tolist() == other.residues[:, ::-1].tolist()


def test_a_floor_drops_the_pairs_below_it_and_changes_no_other():
    whole, found = aligned(CHAINS, PAIRS), aligned(CHAINS, PAIRS, 0.55)
    assert found.pair.tolist() == np.flatnonzero(best_score(whole.tmscores) >= 0.55).tolist()
    assert found.tmscores.tolist() == whole.tmscores[found.pair].tolist()
    assert len(aligned(CHAINS, PAIRS, 0.999).pair) == len(aligned(CHAINS, []).pair) == 0


def test_long_chains_that_share_one_domain():
    rng = np.random.default_rng(5)
    shared, *others = (random_chain(rng, 130) for _ in range(9))
    first = fused(rng, *others[:3], shared, others[3])
    second = fused(rng, others[4], relative(rng, shared), *others[5:])
    found = aligned([first, second], [(0, 1)], 0.45)
    assert found.tmscores[0, :2].max() < 0.4 < 0.7 < found.tmscores[0, 2]
    np.testing.assert_allclose(found.ranges[0], [391, 520, 131, 258], atol=8)


@pytest.mark.parametrize("least", [0, 0.45])
def test_back_ends_agree(cupy, least):
    chains, pairs = list(make_families(2, 2, lengths=(30, 70)).values()), [(0, 1), (3, 2), (1, 2)]
    ours, theirs = (aligned(chains, pairs, least, xp) for xp in (np, cupy))
    np.testing.assert_allclose(theirs.tmscores, ours.tmscores, atol=1e-4)
    for name in ("pair", "ranges", "residues", "starts"):
        assert getattr(theirs, name).tolist() == getattr(ours, name).tolist()
    assert len(aligned(chains, pairs, 0.999, cupy).pair) == 0


def test_letters_ignore_motion_but_not_mirroring():
    rng = np.random.default_rng(0)
    xyz = random_chain(rng, 120).xyz
    other = Chain("A" * 120, moved(rng, xyz)).xyz
    # The end residues have no frame, and a root magnifies the rounding of a sum near zero.
    np.testing.assert_allclose(describe(other)[1:-1], describe(xyz)[1:-1], atol=0.01)
    assert (spell(other) == spell(xyz)).mean() > 0.97 > 0.5 > (spell(-xyz) == spell(xyz)).mean()


def test_the_matrix_suits_the_sequence_aligner():
    matrix = alphabet().matrix
    assert (matrix == matrix.T).all()
    assert np.abs(matrix).max() <= LARGEST
