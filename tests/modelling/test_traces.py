import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.modelling.scores import residue_scores, score_model
from gpu_cmsearch.modelling.trace import build_trace
from tests.support.proteins import atom_lines, moved, random_chain, write_text
from tests.support.tmscore import run_tmscore

TEMPLATE = random_chain(np.random.default_rng(0), 120)


def steps(xyz, apart=1):
    return np.linalg.norm(xyz[apart:] - xyz[:-apart], axis=1)


def random_alignment(rng, length, pairs):
    alignment = np.full(length, -1, np.int32)
    rows = np.sort(rng.choice(length, pairs, replace=False))
    alignment[rows] = np.sort(rng.choice(len(TEMPLATE), pairs, replace=False))
    return alignment


@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from([0, 1e-3, 1, 30]))
def test_any_alignment_on_any_points_gives_an_unbroken_chain(seed, length, scale):
    rng = np.random.default_rng(seed)
    alignment = random_alignment(rng, length, rng.integers(min(length, 120)) + 1)
    xyz = build_trace(alignment, TEMPLATE.xyz * scale)
    assert xyz.shape == (length, 3)
    assert (np.abs(steps(xyz) - 3.8) < 0.28).all()


def test_a_protein_on_itself_is_a_copy_and_scores_one():
    xyz = build_trace(np.arange(120, dtype=np.int32), TEMPLATE.xyz)
    np.testing.assert_array_equal(xyz, TEMPLATE.xyz)
    model = Chain(TEMPLATE.sequence, moved(np.random.default_rng(0), xyz))
    assert score_model(model, TEMPLATE) == pytest.approx((1, 1, 0), abs=1e-3)


@pytest.mark.parametrize("at", [20, 45, 70, 95])
@pytest.mark.parametrize(("inserted", "deleted"), [(9, 0), (0, 7), (3, 12)])
def test_a_gap_is_closed_nearby_with_sound_geometry(at, inserted, deleted):
    tail = [-1] * 15
    alignment = np.r_[tail, 0:at, [-1] * inserted, at + deleted : 120, tail].astype(np.int32)
    xyz = build_trace(alignment, TEMPLATE.xyz)
    far = (alignment >= 0) & (np.abs(alignment - at - deleted / 2) > deleted / 2 + 6)
    assert np.linalg.norm(xyz[far] - TEMPLATE.xyz[alignment[far]], axis=1).max() < 1
    assert 4.9 < steps(xyz, 2).min() < steps(xyz, 2).max() < 7.5
    assert pdist(xyz).min() > min(pdist(TEMPLATE.xyz).min(), 3.5) - 0.1


def test_the_longest_tails_fit_in_a_pdb_file():
    alignment = np.r_[[-1] * 4000, 0:120, [-1] * 5879].astype(np.int32)
    xyz = build_trace(alignment, TEMPLATE.xyz)
    assert np.abs(xyz).max() < 500
    assert (np.abs(steps(xyz) - 3.8) < 0.28).all()


def test_a_cis_peptide_and_a_chain_break_are_mended():
    xyz = np.delete(TEMPLATE.xyz, np.s_[80:84], axis=0)
    xyz[31:] -= (xyz[31] - xyz[30]) * 0.9 / 3.8
    built = build_trace(np.arange(116, dtype=np.int32), xyz)
    assert (np.abs(steps(built) - 3.8) < 0.28).all()
    assert residue_scores(built, xyz).mean() > 0.97


def test_a_mirror_image_is_not_the_structure():
    scores = score_model(Chain(TEMPLATE.sequence, -TEMPLATE.xyz), TEMPLATE)
    assert scores.tmscore < 0.5
    assert scores.rmsd > 5


def test_another_protein_is_not_scored():
    assert score_model(random_chain(np.random.default_rng(1), 120), TEMPLATE) is None


@pytest.mark.skipif(not shutil.which("TMscore"), reason="TMscore is not installed")
def test_scores_agree_with_tmscore_on_a_hundred_models(tmp_path):
    rng, found, expected = np.random.default_rng(0), [], []
    for _ in range(100):
        length = int(rng.integers(20, 121))
        shifts = np.cumsum(rng.choice([0, 1, 2, 5], length, p=[0.97, 0.01, 0.01, 0.01]))
        alignment = np.arange(length) + shifts
        alignment[(alignment >= 120) | (np.diff(shifts, prepend=shifts[0]) < 0)] = -1
        xyz = build_trace(alignment.astype(np.int32), TEMPLATE.xyz)
        noisy = moved(rng, xyz + rng.normal(0, rng.uniform(0, 1.5), xyz.shape))
        model = Chain(TEMPLATE.sequence[:length], noisy.round(3))
        first, last = rng.integers(4), length - rng.integers(-3, 4)  # Either may lack an end.
        native = Chain(TEMPLATE.sequence[first:last], TEMPLATE.xyz[first:last].round(3))
        found.append(score_model(model, native))
        expected.append(
            run_tmscore(
                write_text(tmp_path / "m.pdb", "".join(atom_lines(model))),
                write_text(tmp_path / "n.pdb", "".join(atom_lines(native, first=first + 1))),
            )
        )
    assert np.ptp(np.array(expected)[:, 0]) > 0.6
    assert (np.abs(np.subtract(found, expected)).max(axis=0) < [0.005, 0.02, 0.01]).all()
