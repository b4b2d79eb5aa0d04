"""The terms of the column score, and secondary structure."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cmsearch.align.structure.letters import spell
from gpu_cmsearch.core.families import HELIX, STRAND, unpack
from gpu_cmsearch.core.sequences import SHARES, Sequences
from gpu_cmsearch.io.fasta import read_alignments
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.profiles.model import FIRST_OWN_LETTER
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.profiles.scoring import Described, Side, Terms, paired
from gpu_cmsearch.profiles.secondary import predictor, refitted
from gpu_cmsearch.runtime.arrays import to_host
from gpu_cmsearch.runtime.backends import get_backend
from tests.support.families import write_families
from tests.support.proteins import random_sequence


def cells(profiles, terms, backend="numpy"):
    """Return the scores of the first profile's columns against the second's."""
    device = get_backend(backend)
    sides, first = (
        [Side.of(profiles, terms, device, asking=a) for a in (True, False)],
        device.xp.arange(1),
    )
    tables = to_host(paired(*sides, first, first + 1, terms, device).written(first)[1])
    return tables.rows[tables.positions].T


def in_floats(profiles, terms):
    """The formula of the manual, with nothing rounded."""
    sides = []
    for own in (profiles.select(np.array([n])) for n in (0, 1)):
        thirds = own.rows[:, :20].astype(float)
        sharp = SHARES * 2 ** (terms.sharpness * thirds / 3)
        f = (1 - terms.observed) * sharp / sharp.sum(1, keepdims=True)
        f += terms.observed * unpack(own.columns)[0]
        nats = (SHARES * 2 ** (thirds / 3) * thirds * np.log(2) / 3).sum(1, keepdims=True)
        c, (h, e, coil) = (
            1 + terms.conservation * np.tanh(3 * (nats - nats.mean())),
            own.states.T / 255,
        )
        sides.append((c * f, c * thirds, np.stack([h - e, 1.5 * (coil - 0.42)], 1)))
    (f, w, s), (g, v, t) = sides
    r = f @ v.T + w @ g.T
    total, padded = r + 2 * terms.structure * s @ t.T, np.pad(r, 1)
    mean, spread = total.mean(), total.std()
    total += terms.motifs * np.minimum(padded[:-2, :-2], padded[2:, 2:]).clip(0)
    return 8 * ((total - mean) / spread + min(0.7 * mean / spread + terms.shift, -0.3))


@pytest.mark.parametrize("terms", [Terms(), Terms(1.5, 0.2, 0.3, 0.25, 2.0, -0.1)])
def test_column_scores_equal_the_formula(tmp_path, backend, terms):
    write_families(tmp_path, tmp_path / "labels.tsv", folds=1, members=2)
    profiles = Described.of(list(read_alignments(tmp_path).values()), predictor())
    errors = cells(profiles, terms, backend) - in_floats(profiles, terms).clip(-60, 60)
    assert abs(errors).max() < 3  # Features are whole numbers, as are the scores.
    assert errors.std() < 0.5
    assert abs(errors.mean()) < 0.15


def test_masked_columns_gain_nothing():
    rng = np.random.default_rng(1)
    profiles = Described.of([random_sequence(rng, 60) + "Q" * 40] * 2, predictor())
    found = cells(profiles, Terms())
    assert found.diagonal()[:55].mean() > 10
    assert max(found[65:].max(), found[:, 65:].max()) < 0


def test_states_of_a_globin_and_an_immunoglobulin(shared):
    chains = read_structures(
        [shared / f"formats/structures/{n}.pdb.gz" for n in ("d1mbaa_", "d1tvdb_")]
    )
    for chain, state in zip(chains.values(), (HELIX, STRAND), strict=True):
        for letters, least in (spell(chain.xyz) + FIRST_OWN_LETTER, 5), (None, 2):
            shares = Described.of([chain.sequence], predictor(), letters).states.mean(axis=0)
            assert shares[state] > least * shares[HELIX + STRAND - state]


def test_the_predictor_leans_to_what_a_database_has():
    rng = np.random.default_rng(1)
    texts = [random_sequence(rng, 100) for _ in range(101)]
    plain, order = Relatives.alone(Sequences.of(texts[1:])), np.arange(100)
    assert refitted(plain, order) is predictor()
    helical = predictor().letters.sum(axis=0)[:, HELIX].argmax()
    model = refitted(replace(plain, letters=np.full_like(plain.letters, helical)), order)
    before, after = (
        Described.of(texts[:1], m).states[:, HELIX].mean() for m in (predictor(), model)
    )
    assert after > before + 50
