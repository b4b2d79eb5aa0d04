"""Queries of several domains, from FASTA, from structures and from tables."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.search.repeats import novel_shares
from tests.support.proteins import family, fused, inserted, mutate, random_sequence
from tests.support.regions import build, code


def held(proteins, *families):
    return [proteins[f"f{number}_m0"] for number in families]


def true_ranges(parts):
    ends = np.cumsum([len(part) for part in parts])
    return list(zip(ends - [len(part) for part in parts] + 1, ends, strict=True))


def assert_domains(found, ranges, families):
    assert [family(name) for name in found["target"].to_pylist()] == [f"f{n}" for n in families]
    for row, (first, last) in zip(found.to_pylist(), ranges, strict=True):
        assert abs(row["query_start"] - first) + abs(row["query_end"] - last) < 30


@pytest.mark.parametrize("families", [(0, 1), (2, 3, 2, 2), (*range(12),) * 4])
def test_each_domain_is_found_where_it_lies(db, proteins, families, backend):
    if backend == "emulated" and len(families) > 4:
        families = families[:16]  # Still two windows.
    parts = held(proteins, *families)
    query = {"q": "".join(part.sequence for part in parts)}
    found = db.search(query, format="domains", max_evalue=1e-3, backend=backend)
    assert_domains(found, true_ranges(parts), families)


def test_each_region_has_its_own_top_and_about_the_evalues_that_it_has_alone(db, proteins):
    parts = [part.sequence for part in held(proteins, 4, 5, 6)]
    alone = db.search(dict(zip("abc", parts, strict=True)), top=3).to_pandas()
    found = db.search({"q": "".join(parts)}, top=3, max_evalue=3).to_pandas()
    assert found["rank"].tolist() == [1, 2, 3] * 3
    assert found["evalue"][0] == found["evalue"].min()
    both = alone.merge(found, on="target")
    assert len(both) >= 8
    for column in ("evalue", "direct_evalue"):
        ratios = np.log10(both[f"{column}_y"] / both[f"{column}_x"] / 3)
        assert abs(ratios.median()) < 0.7


def test_an_inserted_domain(db, proteins):
    host, guest = held(proteins, 7, 8)
    chain = inserted(np.random.default_rng(11), host, guest, 50)
    found = db.search({"q": chain.sequence}, format="domains", max_evalue=1e-3)
    assert_domains(found, [(1, len(chain)), (51, 50 + len(guest))], (7, 8))
    rows = db.search({"q": chain.sequence}, format="blast", top=1).to_pylist()
    [outer] = (row for row in rows if family(row["sseqid"]) == "f7")
    assert outer["qend"] - outer["qstart"] > len(chain) - 20
    assert outer["length"] - outer["mismatch"] > len(guest) + 30


def test_a_weak_repeat_does_not_borrow_the_score_of_a_strong_one(db, proteins):
    own, host = proteins["f7_m1"].sequence, proteins["f7_m0"].sequence
    found = db.search({"q": host[:50] + own[1:] + host[50:]}).to_pandas()
    strongest, *others = sorted(found["direct_evalue"][found["target"] == "f7_m1"])
    assert others
    assert strongest < 1e-40 < min(others)


def test_a_close_homolog_does_not_run_on_through_the_next_domain(proteins, tmp_path):
    """The target's second half has no relative, so nothing cuts it."""
    rng, first = np.random.default_rng(3), proteins["f0_m1"]
    second, other = held(proteins, 1)[0], proteins["f11_m0"]
    thin = mutate(rng, (second.sequence * 2)[: len(other)], 0.78)
    known = {n: c for n, c in proteins.items() if family(n) not in ("f0", "f11")}
    known["f0_m1"] = fused(rng, first, replace(other, sequence=thin))
    with build(tmp_path / "db.h5", known) as db:
        found = db.search({"q": first.sequence + second.sequence}, format="domains")
    assert [family(name) for name in found["target"].to_pylist()] == ["f0", "f1"]


def test_a_structure_is_cut_too(db, proteins):
    rng, parts = np.random.default_rng(11), held(proteins, 9, 3)
    chain = fused(rng, *parts)
    chain = replace(chain, sequence=random_sequence(rng, len(chain)))
    assert_domains(
        db.search({"q": chain}, format="domains", max_evalue=1), true_ranges(parts), (9, 3)
    )


def test_each_row_of_a_table_counts_so_repeats_are_found(db):
    rows = [("q", "f0_m1", 1e-20), ("q", "f0_m1", 1e-12), ("q", "f1_m1", 1e-9)]
    ranges = np.int32([[1, 90, 1, 90], [101, 190, 1, 90], [301, 390, 1, 90]])
    hits = replace(cm.Hits.from_rows("evalue", rows), ranges=ranges)
    found = db.search(hits, top=1).to_pydict()
    assert found["query_start"] == [1, 101, 301]
    assert found["direct_evalue"] == pytest.approx([1e-20, 1e-12, 1e-9], rel=1e-9, abs=0)
    found = db.search(replace(hits, ranges=None), top=1).to_pylist()
    assert [(row["query_start"], row["target_start"]) for row in found] == [(None, None)]


@pytest.mark.parametrize("length", [600, 4000])
def test_evalues_count_false_hits_for_the_whole_query(db, proteins, length):
    rng, (first, second) = np.random.default_rng(11), held(proteins, 0, 1)
    junk = (random_sequence(rng, length) for _ in range(150))
    queries = {str(n): first.sequence + text + second.sequence for n, text in enumerate(junk)}
    found = db.search(queries).to_pandas()
    false = found["evalue"][~found["target"].map(family).isin(["f0", "f1"])]
    for level in (0.1, 1, 10):
        assert (false <= level).sum() <= 2 * level * len(queries)


def test_copies_of_a_stretch_count_once():
    unit = random_sequence(np.random.default_rng(11), 20)
    texts = Sequences.of([unit * 10, "X" * 50 + unit, unit])
    ranges = np.array([[1, 200], [11, 50], [171, 190], [1, 70], [1, 20]])
    shares = novel_shares(texts, np.array([0, 0, 0, 1, 2]), ranges)
    assert shares == pytest.approx([0.1, 0.5, 1, 1, 1])


def test_a_querys_rows_do_not_depend_on_its_batch(db, proteins):
    rng = np.random.default_rng(1)
    groups = [rng.integers(12, size=rng.integers(1, 5)) for _ in range(20)]
    queries = {
        str(n): "".join(p.sequence for p in held(proteins, *g)) for n, g in enumerate(groups)
    }
    singly = [row for item in queries.items() for row in db.search(dict([item])).to_pylist()]
    assert db.search(queries).to_pylist() == singly
    assert db.search(db.read_queries(queries)).to_pylist() == singly


def test_joint_queries_help_each_other_region_by_region(db, proteins):
    a, b, c = (part.sequence for part in held(proteins, 0, 1, 2))
    found = db.search({"ab": a + b, "bc": b + c}, joint=True, max_evalue=1).to_pandas()
    for _, own in found.groupby(["query", "query_start"]):
        assert own["target"].map(family).nunique() == 1


def test_explain_is_of_the_region_that_lists_the_target(db, proteins):
    a, b = held(proteins, 0, 1)
    found = db.explain({"q": a.sequence + b.sequence}, "q", "f1_m2")
    assert abs(found.region[0] - len(a)) < 15
    assert found.rank <= 5
    assert {family(path.steps[0].protein) for path in found.paths} == {"f1"}


@pytest.mark.parametrize("join", [fused, partial(inserted, at=50)])
def test_a_protein_of_two_domains_finds_itself_first_in_both(proteins, tmp_path, join):
    rng = np.random.default_rng(11)
    both = join(rng, proteins["f0_m0"], proteins["f1_m0"])
    with build(tmp_path / "db.h5", proteins | {"f0_both": both}) as db:
        found = db.search({"q": both.sequence}, format="domains").to_pydict()
    assert found["target"] == ["f0_both"] * 2
    assert found["query_start"] == pytest.approx(found["target_start"], abs=3)
    assert found["label"] == [code("f0"), None]
    assert found["superfamily"] == ["a.1.1", "a.2.1"]


def test_a_kinase_hides_no_other_domain(shared, tmp_path):
    """Each is listed about as surely as alone, allowing for the longer query."""
    folder, data = shared / "formats/downloads/queries", shared / "data/scop40"
    given = {"sequence_hits": data / "phmmer.tblout.gz", "structure_hits": data / "foldseek.tsv.gz"}
    with cm.Database.build(tmp_path / "db", sequences=data / "sequences.fasta.gz", **given) as db:
        whole, alone = (
            db.search(folder / f"{name}_domains.fasta").to_pandas() for name in ("two", "weak")
        )
    for name, target in (
        ("SKM1", "d1eaza_"),
        ("DUN1", "d1g6ga_"),
        ("MEK1", "d1g6ga_"),
        ("7LESS", "d1x5ha1"),
    ):
        joined, single = (
            t[t["query"].str.contains(name) & (t["target"] == target)].min(numeric_only=True)
            for t in (whole, alone)
        )
        assert joined["direct_evalue"] < 1e-5
        assert joined["evalue"] < single["evalue"] * (8 if name == "7LESS" else 3)
