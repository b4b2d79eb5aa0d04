import re
import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest

from gpu_cmsearch.align.structure.tmscore import best_scores
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.similarity import structure
from gpu_cmsearch.similarity.structure import SMALL_SET, compare_structures
from tests.support.proteins import family, fused, make_families, moved, random_chain, write_pdbs

FEW = make_families(3, 2)
MANY = make_families(12, 3, seed=1)


def scores(hits):
    rows = zip(hits.query, hits.target, hits.value, strict=True)
    table = {frozenset((hits.ids[q], hits.ids[t])): value for q, t, value in rows}
    assert len(table) == len(hits)
    return table


def related(names):
    return {frozenset(p) for p in combinations(names, 2) if family(p[0]) == family(p[1])}


def test_a_small_set_has_every_pair_once():
    hits = compare_structures(FEW)
    assert hits.kind == Kind.TMSCORE
    assert set(scores(hits)) == set(map(frozenset, combinations(FEW, 2)))
    assert {pair for pair, score in scores(hits).items() if score > 0.6} == related(FEW)


@pytest.mark.skipif(not shutil.which("TMalign"), reason="TM-align is not installed")
def test_scores_are_the_mean_of_the_programs_two(tmp_path):
    found = scores(compare_structures(read_structures([write_pdbs(tmp_path, FEW)])))
    for pair in related(FEW):
        files = [f"{name}.pdb" for name in pair]
        text = subprocess.check_output(["TMalign", *files], cwd=tmp_path, text=True)
        both = [float(score) for score in re.findall(r"TM-score= *([\d.]+)", text)]
        assert found[pair] == pytest.approx(np.mean(both), abs=5e-3)  # Another search.


@pytest.mark.parametrize("new", [None, ["whole"]])
def test_a_domain_within_a_longer_chain(new):
    rng = np.random.default_rng(0)
    whole = random_chain(rng, 150)
    part = Chain(whole.sequence[70:130], moved(rng, whole.xyz[70:130]))
    hits = compare_structures({"whole": whole, "part": part}, new=new)
    assert hits.value[0] == pytest.approx((1 + 60 / 150) / 2, abs=1e-4)
    spans = {
        hits.ids[hits.query[0]]: hits.ranges[0, :2],
        hits.ids[hits.target[0]]: hits.ranges[0, 2:],
    }
    assert {name: span.tolist() for name, span in spans.items()} == {
        "whole": [71, 130],
        "part": [1, 60],
    }
    assert hits.pieces[0] == [(*hits.ranges[0].tolist(), "60M")]
    assert sorted(hits.tmscores[0, :2]) == pytest.approx([60 / 150, 1], abs=1e-4)
    assert hits.ids[(hits.query[0], hits.target[0])[hits.tmscores[0, :2].argmax()]] == "part"


def test_the_filter_finds_a_domain_in_a_chain_ten_times_as_long():
    rng = np.random.default_rng(0)
    parts = [random_chain(rng, 90) for _ in range(9)]
    long = fused(rng, *parts[:6], MANY["f3_m0"], *parts[6:])
    hits = compare_structures(MANY | {"long": long}, new=["long"])
    sure = hits.select(hits.tmscores[:, 1] > 0.7)
    assert {hits.ids[i] for i in sure.target} == {"f3_m0", "f3_m1", "f3_m2"}
    assert np.abs(sure.ranges[:, :2] - [541, 540 + len(MANY["f3_m0"])]).max() <= 4


@pytest.mark.parametrize("new", [None, ["f0_m0", "f1_m1"]])
def test_the_stored_alignment_gives_the_stored_scores(new):
    hits = compare_structures(FEW, new=new)
    for row in range(len(hits)):
        [(i, last, j, target_last, cigar)] = hits.pieces[row]
        pairs = []
        for step in "".join(step * int(size) for size, step in re.findall(r"(\d+)(.)", cigar)):
            pairs += [(i - 1, j - 1)] * (step == "M")
            i, j = i + (step != "D"), j + (step != "I")
        assert (i, j) == (last + 1, target_last + 1)
        ends = FEW[hits.ids[hits.query[row]]], FEW[hits.ids[hits.target[row]]]
        a, b = (
            chain.xyz[list(at)] for chain, at in zip(ends, zip(*pairs, strict=True), strict=True)
        )
        expected = [best_scores(a, b, len(chain), 1).tmscore for chain in ends]
        assert hits.tmscores[row, :2] == pytest.approx(expected, abs=0.01)


def test_back_ends_agree(cupy, monkeypatch):
    monkeypatch.setattr(structure, "SMALL_SET", 2)
    chains = make_families(2, 2, lengths=(30, 45))
    ours, theirs = (compare_structures(chains, backend=name) for name in ("numpy", "cupy"))
    assert scores(theirs) == pytest.approx(scores(ours), abs=1e-4)
    assert related(chains) <= set(scores(ours))
    assert [theirs.pieces[i] for i in range(len(ours))] == [
        ours.pieces[i] for i in range(len(ours))
    ]
    assert theirs.ranges.tolist() == ours.ranges.tolist()


def test_the_filter_keeps_the_related_pairs_and_few_others():
    assert len(MANY) > SMALL_SET
    found = scores(compare_structures(MANY))
    assert related(MANY) <= set(found)
    assert len(found) < 2 * len(related(MANY))


@pytest.mark.parametrize("chains", [FEW, MANY], ids=["all pairs", "filtered"])
def test_adding_gives_the_same_scores_for_new_pairs_only(chains):
    new = {"f0_m0", "f0_m1", "f2_m1"}
    hits = compare_structures(dict(reversed(chains.items())), new=new)
    assert {hits.ids[i] for i in hits.searched} == new
    assert scores(hits) == {p: s for p, s in scores(compare_structures(chains)).items() if p & new}


def test_nothing_to_compare():
    assert len(compare_structures({})) == 0
    assert len(compare_structures(MANY, new=[])) == 0
    assert compare_structures({"one": FEW["f0_m0"]}).ids == ["one"]


def test_degenerate_chains_do_no_harm():
    line = np.arange(60)[:, None] * [3.8, 0, 0]
    shapes = {
        "line": line,
        "line2": line + 1,
        "scattered": line * 2,
        "point": line * 0,
        "tiny": line[:6],
    }
    odd = {name: Chain("A" * len(xyz), xyz) for name, xyz in shapes.items()}
    for others in (FEW, MANY):
        found = scores(compare_structures(odd | others, new=odd))
        assert all(0 <= score <= 1.0001 for score in found.values())
        assert found[frozenset(("line", "line2"))] > 0.9


def test_bad_input_is_named():
    with pytest.raises(InputError, match="stranger"):
        compare_structures(FEW, new=["stranger"])
    with pytest.raises(InputError, match="short has 3"):
        compare_structures({"short": Chain("AAA", np.eye(3))})
    with pytest.raises(LimitError, match="long has 10,001"):
        compare_structures({"long": Chain("A" * 10_001, np.zeros((10_001, 3)))})
    with pytest.raises(InputError, match="2 residues"):
        Chain("AA", np.eye(3))
    with pytest.raises(InputError, match="not numbers"):
        Chain("AAA", np.full((3, 3), np.nan))


def test_real_reference_pair(shared):
    files = [shared / f"formats/structures/{name}.pdb.gz" for name in ("d1cg5a_", "d2w72b_")]
    hits = compare_structures(read_structures(files))
    assert hits.value == pytest.approx([(0.91533 + 0.88603) / 2], abs=2e-3)
