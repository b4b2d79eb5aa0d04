import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tmtools import tm_align

from gpu_cmsearch.align.structure.shapes import UNIT, describe, interleave, scan
from gpu_cmsearch.align.structure.superposition import align_structures, centred, superpose
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.similarity import prefilter
from gpu_cmsearch.similarity.blocks import BlockRunner
from tests.support.proteins import family, make_families, moved, random_chain, relative

SEEDS = st.integers(0, 1 << 30)


def test_descriptors_ignore_motion_but_not_mirroring():
    rng = np.random.default_rng(0)
    xyz = random_chain(rng, 80).xyz

    def cosines(other):
        mine, theirs = (describe(x.astype(np.float32))[0] / UNIT for x in (xyz, other))
        return (mine * theirs).sum(axis=0)

    assert cosines(moved(rng, xyz))[1:-1].min() > 0.98  # The end residues have no frame.
    assert cosines(-xyz).mean() < 0.8


@given(SEEDS)
def test_the_scan_is_smith_waterman(seed):
    rng = np.random.default_rng(seed)
    letters = rng.normal(size=(24, 4))
    letters = np.rint(UNIT * letters / np.linalg.norm(letters, axis=0)).astype(np.int8)
    words = [letters[:, rng.integers(4, size=rng.integers(1, 12))].copy() for _ in range(5)]
    queries, targets = words[:2], words[2:]
    starts = np.cumsum([0] + [query.shape[1] for query in queries])
    found = scan(np.concatenate(queries, axis=1), starts, interleave(targets))
    for q, t in np.ndindex(2, 3):
        match = (queries[q].T / UNIT) @ (targets[t] / UNIT) - 0.3
        h = np.zeros(np.add(match.shape, 1))
        for i, j in np.ndindex(match.shape):
            h[i + 1, j + 1] = max(0, h[i, j] + match[i, j], h[i, j + 1] - 0.2, h[i + 1, j] - 0.2)
        assert found[q, t] == pytest.approx(h.max(), abs=1e-4)


@given(SEEDS)
def test_the_fit_is_scipys(seed):
    rng = np.random.default_rng(seed)
    a = rng.normal(0, 10, (20, 3))
    b, weights = moved(rng, a) + rng.normal(0, 2, a.shape), rng.random(20)
    centre_a, centre_b = (np.average(x, axis=0, weights=weights) for x in (a, b))
    rotation = Rotation.align_vectors(b - centre_b, a - centre_a, weights)[0].as_matrix()
    motion = superpose(*(np.ascontiguousarray(x.T, np.float32) for x in (a, b, weights)))
    np.testing.assert_allclose(motion[:, :3], rotation, atol=1e-4)
    np.testing.assert_allclose(motion[:, 3], centre_b - rotation @ centre_a, atol=1e-3)


@pytest.mark.parametrize("noise", [0.5, 1.5, 2.5])
@pytest.mark.parametrize("extra", [0, 80])
def test_the_estimate_is_near_tm_align(noise, extra):
    rng = np.random.default_rng(extra)
    chain = random_chain(rng, 100 + extra)
    x, y = chain.xyz[extra:], relative(rng, chain, noise=noise).xyz
    result = tm_align(x, y, "A" * len(x), "A" * len(y))
    estimate = align_structures(centred(x), describe(x)[0], centred(y), describe(y)[0])[0]
    assert estimate == pytest.approx((result.tm_norm_chain1 + result.tm_norm_chain2) / 2, abs=0.02)


def test_shortlists_find_relatives_across_blocks_and_lengths(monkeypatch):
    monkeypatch.setattr(prefilter, "_SHORTLIST_LIMITS", (8, 8))
    monkeypatch.setattr(prefilter, "_BLOCK_QUERIES", 10)
    chains = make_families(24, 3, lengths=(30, 220), noise=0.7)
    names = sorted(chains, key=lambda name: len(chains[name]))

    def remote(work, items):
        return (work(pickle.loads(pickle.dumps(item))) for item in items)

    pairs = prefilter.choose_pairs(
        [chains[name].xyz for name in names], np.ones(72, bool), BlockRunner(None, silent, remote)
    )
    assert (pairs[:, 0] < pairs[:, 1]).all()
    assert sum(family(names[i]) == family(names[j]) for i, j in pairs) == 72
    assert len(pairs) < 100


@given(SEEDS)
def test_selection_keeps_the_alike_and_each_chains_nearest(seed):
    rng = np.random.default_rng(seed)
    pairs = np.transpose(np.triu_indices(40, 1))
    estimates = rng.uniform(0.3, 0.6, len(pairs))
    expected = estimates >= 0.58
    for chain in range(40):
        own = np.flatnonzero((pairs == chain).any(axis=1) & (estimates >= 0.44))
        expected[own[np.argsort(-estimates[own])[:10]]] = True
    chosen = prefilter._select(pairs, estimates, np.ones(40, bool))
    np.testing.assert_array_equal(chosen, pairs[expected])
