"""A held-out protein takes no part in any profile, weight or background."""

import numpy as np
import pytest

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.evaluation.fold import Fold, ranked
from gpu_cmsearch.networks.build import build_networks
from gpu_cmsearch.profiles import relatives
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.search import fit
from gpu_cmsearch.search.index import for_profiles
from tests.support import proteins
from tests.support.databases import evalues
from tests.support.profiles import material_of, sources_of

CHAINS = proteins.make_families(6, 7, mutation=0.55, lengths=(50, 60))
HELD = [name for name in CHAINS if name.endswith("m0")]
CPU = get_backend("numpy")


@pytest.fixture(autouse=True)
def few_relatives(monkeypatch):
    """So that a held-out protein could also leak by taking another's place."""
    monkeypatch.setattr(relatives, "MOST_RELATIVES", 3)


def inputs(kind, altered, residues_too=False):
    """An altered protein gets the shape, letters and hits of another family."""
    rng, chains = np.random.default_rng(0), dict(CHAINS)
    shapes = {name: proteins.family(name) for name in chains}
    for name in altered:
        shapes[name] = "f0" if shapes[name] != "f0" else "f1"
        text = chains[name].sequence
        xyz = CHAINS[f"{shapes[name]}_m3"].xyz
        xyz = np.vstack([xyz, xyz[-1] + 3.8 * np.outer(np.arange(1, 30), [1, 0, 0])])[: len(text)]
        chains[name] = Chain(proteins.mutate(rng, text, 0.5 * residues_too), xyz)
    if kind == "coordinates":
        return {"structures": chains}
    hits = [
        (a, b, 1e-30 if a in altered else 1e-6 * (1 + int(a[-1]) + int(b[-1])))
        for a in chains
        for b in chains
        if shapes[a] == shapes[b]
    ]
    given = {"sequences": proteins.sequences(chains), "structure_hits": evalues(hits)}
    if kind == "letters":
        spelt = {name: CHAINS[f"{shapes[name]}_m1"].sequence[::-1] * 2 for name in chains}
        given["structure_letters"] = {name: spelt[name][: len(chains[name])] for name in chains}
    return given


def arrays(profiles):
    return profiles.rows, profiles.backgrounds, *vars(profiles.panel).values()


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("kind", ["coordinates", "letters", "sequences alone"])
def test_altering_held_out_proteins_changes_nothing_in_evaluate(tmp_path, kind):
    def fold(*changes, held=HELD):
        sources = sources_of(tmp_path, **inputs(kind, *changes))
        marks = np.isin(sources.ids, held)
        return Fold(sources, marks, Options.of(), CPU, 100, material=material_of(sources))

    plain = fold(())
    assert_same(vars(ranked(fold(HELD))).values(), vars(ranked(plain)).values())
    assert_same(arrays(fold(HELD, True).profiles), arrays(plain.profiles))
    # The same change to proteins that stay does show.
    assert (
        fold(HELD, held=["f5_m6"]).profiles.rows != fold((), held=["f5_m6"]).profiles.rows
    ).any()


def test_nor_in_the_fold_of_builds_calibration_that_holds_them_out(tmp_path, monkeypatch):
    folds, search = [], fit.by_profiles

    def spy(queries, profiles, *rest):
        folds.append((queries := search(queries, profiles, *rest), profiles))
        return queries

    def first_fold(altered):
        folds.clear()
        sources = sources_of(tmp_path, **inputs("coordinates", altered))
        networks = build_networks(sources, Options.of())
        for_profiles(sources, networks, Options.of(), material_of(sources), CPU)
        return folds[0]

    monkeypatch.setattr(fit, "by_profiles", spy)
    queries, profiles = first_fold(())
    assert len(profiles) == len(CHAINS) - len(queries) < len(CHAINS)
    again, same = first_fold(queries.ids)
    assert_same(arrays(same), arrays(profiles))
    assert_same(*((q.pairs[0].target, q.pairs[0].value) for q in (again, queries)))
