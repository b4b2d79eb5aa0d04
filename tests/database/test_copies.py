"""A database with copies answers as one without them, and loses none of them."""

from dataclasses import replace

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.chains import Chain
from tests.support import proteins
from tests.support.databases import World, evalues, hits_only, tm_scores

FAMILIES = proteins.make_families(8, 5, lengths=(100, 130), seed=3)
KNOWN = {name: chain for name, chain in FAMILIES.items() if not name.endswith("m0")}
QUERIES = {name: chain.sequence for name, chain in FAMILIES.items() if name not in KNOWN}
_rng, _original = np.random.default_rng(4), KNOWN["f0_m1"]
COPIES = {
    f"f0_c{n:02}": proteins.relative(_rng, _original, mutation=0.03, noise=0.4) for n in range(30)
}
COPIES["f0_twin"] = Chain(
    COPIES["f0_c07"].sequence,
    COPIES["f0_c07"].xyz + _rng.normal(0, 0.3, (len(COPIES["f0_c07"]), 3)),
)
COPIES["f0_tagged"] = proteins.fused(_rng, proteins.random_chain(_rng, 12), COPIES["f0_c09"])
GROUP = {"f0_m1", *COPIES}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return cm.Database.build(tmp_path_factory.mktemp("plain") / "db.h5", structures=KNOWN)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    return cm.Database.build(tmp_path_factory.mktemp("copies") / "db.h5", structures=KNOWN | COPIES)


def rows(db, queries, **options):
    return hits_only(db.search(queries, **options)).to_pylist()


def test_copies_change_no_list_but_for_their_own_row(plain, crowded, backend):
    ours, theirs = (rows(db, QUERIES, backend=backend) for db in (crowded, plain))
    assert len(ours) == len(theirs)
    assert {row["copies"] for row in theirs} == {1}
    for row, other in zip(
        *(
            sorted(r, key=lambda x: (x["query"], x["target"] in GROUP, x["target"]))
            for r in (ours, theirs)
        ),
        strict=True,
    ):
        if other["target"] == "f0_m1":
            assert (row["target"] in GROUP, row["copies"]) == (True, len(GROUP))
        else:
            assert (row["target"], row["evalue"]) == (
                other["target"],
                pytest.approx(other["evalue"]),
            )


def test_all_copies_lists_each_member_with_its_groups_evalue(crowded):
    query = {"q": QUERIES["f0_m0"]}
    once, every = rows(crowded, query, top=4), rows(crowded, query, top=4, all_copies=True)
    [best] = [row for row in once if row["target"] in GROUP]
    members = [row for row in every if row["target"] in GROUP]
    assert sorted(row["target"] for row in members) == sorted(GROUP)
    assert members[0] == best
    assert {row["evalue"] for row in members} == {best["evalue"]}
    direct = [row["direct_evalue"] for row in members]
    assert direct == sorted(direct)
    assert [row["rank"] for row in every] == list(range(1, len(GROUP) + 4))


def test_each_member_finds_itself_first(crowded, backend):
    chains = {name: (KNOWN | COPIES)[name] for name in sorted(GROUP)}
    found = rows(crowded, proteins.sequences(chains), top=1, backend=backend)
    assert [row["target"] for row in found] == list(chains)
    assert [(row["target_start"], row["target_end"]) for row in found] == [
        (1, len(c)) for c in chains.values()
    ]
    near = proteins.mutate(np.random.default_rng(1), COPIES["f0_c11"].sequence, 0.01) + "A"
    assert rows(crowded, {"q": near}, top=1, backend=backend)[0]["target"] == "f0_c11"


def test_a_structure_tells_members_of_one_sequence_apart(crowded):
    found = rows(crowded, {"a": COPIES["f0_twin"], "b": COPIES["f0_c07"]}, top=1)
    assert [(row["target"], row["qtmscore"]) for row in found] == [("f0_twin", 1), ("f0_c07", 1)]


def test_a_table_may_name_any_member(crowded):
    asked = evalues([("q", "f0_c03", 1e-20), ("q", "f0_c05", 1e-30), ("r", "f0_m2", 1e-30)])
    found = [row for row in rows(crowded, asked) if row["target"] in GROUP]
    assert [(row["query"], row["target"], row["direct_evalue"]) for row in found] == [
        ("q", "f0_c05", pytest.approx(1e-30, abs=0)),
        ("r", "f0_m1", None),
    ]
    every = rows(crowded, asked, all_copies=True)[:2]
    assert [row["direct_evalue"] for row in every] == pytest.approx([1e-30, 1e-20], abs=0)


def test_each_region_has_its_own_member_and_direct_evalue(crowded):
    asked = evalues([("q", "f0_c03", 1e-50), ("q", "f0_c05", 1e-12), ("q", "f0_c06", 1e-9)])
    ranges = np.array([[1, 100, 1, 100], [151, 250, 2, 101], [151, 250, 1, 100]], np.int32)
    found = rows(crowded, replace(asked, ranges=ranges), top=1)
    assert [(r["target"], r["query_start"], r["target_start"]) for r in found] == [
        ("f0_c03", 1, 1),
        ("f0_c05", 151, 2),
    ]
    assert [row["direct_evalue"] for row in found] == pytest.approx([1e-50, 1e-12], abs=0)
    both = COPIES["f0_c03"].sequence + COPIES["f0_c05"].sequence
    found = crowded.search({"q": both}, format="domains")
    assert found["target"].to_pylist() == ["f0_c03", "f0_c05"]


def test_a_member_of_two_domains_is_numbered_as_itself(tmp_path):
    rng = np.random.default_rng(1)
    two = proteins.fused(rng, FAMILIES["f1_m0"], FAMILIES["f2_m0"])
    tagged = proteins.fused(rng, proteins.random_chain(rng, 20), two)
    given = KNOWN | {"two": two, "tag1": tagged, "tag2": tagged}
    with cm.Database.build(tmp_path / "db.h5", structures=given) as db:
        own = db.search({"q": two.sequence}, format="domains").to_pydict()
        aligned = db.search({"q": QUERIES["f2_m0"]}, format="blast", top=1, all_copies=True)
    assert (own["target"], own["copies"]) == (["two"] * 2, [3, 3])
    assert (own["query_start"], own["query_end"]) == (own["target_start"], own["target_end"])
    assert abs(own["query_start"][1] - len(FAMILIES["f1_m0"])) < 8
    assert (own["query_start"][0], own["query_end"][1]) == (1, len(two))
    assert len(set(aligned["length"].to_pylist())) == 1


def test_a_new_leader_from_a_table_is_compared_in_the_old_ones_place(tmp_path):
    sequences = proteins.sequences(KNOWN) | {"twin": _original.sequence}
    own = evalues([(name, name, 1e-50) for name in sequences])
    shapes = tm_scores([(a, b, 0.9) for a in sequences for b in sequences])
    inputs = {"sequences": sequences, "sequence_hits": own, "structure_hits": shapes}
    with cm.Database.build(tmp_path / "db.h5", **inputs) as db:
        db.add(sequences={"new": QUERIES["f0_m0"]})
        db.add(structure_letters={"twin": "V" * len(_original)})
        twin, sources = db.ids.index("twin"), db.sources
    assert sources.copies.sizes[twin] == 2
    table = sources.sequence_pairs[1]
    assert twin in table.target[table.query == sources.ids.index("new")]


def test_alignments_models_and_paths_are_of_the_member(crowded):
    chain = COPIES["f0_tagged"]
    query = {"q": chain.sequence}
    first = crowded.search(query, format="blast").to_pylist()[0]
    assert (first["sseqid"], first["pident"], first["send"]) == ("f0_tagged", 100, len(chain))
    assert f"one of {len(GROUP)} copies" in crowded.search(query, format="alignments")
    assert crowded.search(query, format="domains")["copies"].to_pylist() == [len(GROUP)]
    [found] = crowded.model(query, natives={"q": chain})
    assert found.models[0].model.template == "f0_tagged"
    assert found.models[0].scores.tmscore > 0.85  # The tag is not bonded to the rest.
    explained = crowded.explain(query, "q", "f0_c20")
    assert (explained.target, explained.evalue < 1e-9, bool(explained.paths)) == (
        "f0_c20",
        True,
        True,
    )


@pytest.mark.parametrize("first", ["copies", "others"])
def test_add_gives_the_groups_and_hits_of_a_fresh_build(crowded, tmp_path, first):
    parts = [COPIES, KNOWN] if first == "copies" else [KNOWN, COPIES]
    with cm.Database.build(tmp_path / "db.h5", structures=parts[0]) as db:
        db.add(structures=parts[1])
        assert db.sources.copies.leaders.tolist() == crowded.sources.copies.leaders.tolist()
        ours, theirs = rows(db, QUERIES), rows(crowded, QUERIES)
    assert [row["target"] for row in ours] == [row["target"] for row in theirs]
    assert [r["evalue"] for r in ours] == pytest.approx([r["evalue"] for r in theirs], rel=1e-3)


def test_only_leaders_are_compared_and_nothing_given_is_lost(crowded):
    sources = crowded.sources
    for table in (*sources.sequence_pairs, *sources.structure_pairs):
        assert sources.copies.leading[np.append(table.query, table.target)].all()
    for name, chain in zip(sources.ids, sources.chains, strict=True):
        np.testing.assert_array_equal(chain.xyz, (KNOWN | COPIES)[name].xyz)


def test_members_embeddings_are_kept_but_count_once(tmp_path):
    rng = np.random.default_rng(1)
    vectors = {name: rng.normal(size=16) + 3 * np.eye(16)[int(name[1])] for name in FAMILIES}
    asked, found = {name: vectors[name] for name in QUERIES}, []
    for chains in KNOWN, KNOWN | COPIES:
        known = {name: vectors.get(name, vectors["f0_m1"]) for name in chains}
        with cm.Database.build(tmp_path / "db.h5", structures=chains, embeddings=known) as db:
            assert db.sources.embeddings.any(axis=1).all()
            found.append(
                [r["evalue"] for r in rows(db, QUERIES, embeddings=asked) if r["query"] != "f0_m0"]
            )
    assert found[1] == pytest.approx(found[0], rel=0.01)


def test_a_group_is_held_out_whole(plain, crowded):
    ours, theirs = (db.evaluate(raw=True, folds=4).reports[0] for db in (crowded, plain))
    assert ours.queries == theirs.queries == len(KNOWN)
    assert crowded.index.ranker.queries == len(KNOWN)


def test_build_and_info_tell_of_groups_and_checks(tmp_path, cli):
    folder, path = proteins.write_pdbs(tmp_path / "pdb", KNOWN | COPIES), tmp_path / "db.h5"
    said = cli("build", path, "--structures", folder).stderr
    assert f"make {len(KNOWN)} groups" in said
    assert f"only roughly checked on {len(KNOWN)} held-out proteins" in " ".join(said.split())
    facts = " ".join(cli("info", path).stdout.split())
    assert f"groups {len(KNOWN)} largest group {len(GROUP)}" in facts
    assert "with no labels" in facts
    fasta = proteins.write_fasta(tmp_path / "q.fasta", {"q": _original.sequence})
    lines = cli("search", path, fasta, "--all-copies", "--top", 1).stdout.splitlines()
    assert sorted(line.split("\t")[1] for line in lines[1:]) == sorted(GROUP)


def test_a_dense_family_that_is_not_grouped_costs_the_others_nothing(tmp_path):
    world = World(2400, 2000)
    degrees = np.unique([row[1] for row in world.structure], return_counts=True)
    hub, crowd = degrees[0][degrees[1].argmax()], [f"x{n:03}" for n in range(300)]

    def with_crowd(table, own, close):
        rows = [(a, name, v) for a, b, v in table if b == hub != a for name in crowd]
        rows += [(name, b, v) for a, b, v in table if a == hub != b for name in crowd]
        among = [(a, b, own if a == b else close) for a in [hub, *crowd] for b in [hub, *crowd]]
        return [row for row in table if row[:2] != (hub, hub)] + rows + among * (own is not None)

    dense = {
        "sequence_hits": evalues(with_crowd(world.sequence, 1e-100, 1e-70)),
        "structure_hits": tm_scores(with_crowd(world.structure, 1.0, 0.9)),
    }
    mates = []
    for inputs, asked in (
        (world.inputs(), world.asked),
        (dense, with_crowd(world.asked, None, None)),
    ):
        with cm.Database.build(tmp_path / "db.h5", **inputs) as db:
            found = hits_only(db.search(evalues(asked), top=1000, max_evalue=1))
        found = found.filter([not name.startswith("x") for name in found["target"].to_pylist()])
        mates.append(world.same_fold(found).sum())
    assert mates[1] == pytest.approx(mates[0], rel=0.05)


def test_an_evalue_does_not_depend_on_top(tmp_path):
    world = World(6200, 6000)
    with cm.Database.build(tmp_path / "db.h5", **world.inputs()) as db:
        short, long = (rows(db, evalues(world.asked), top=t, max_evalue=np.inf) for t in (50, 3000))
    longer = {(row["query"], row["target"]): row["evalue"] for row in long}
    assert max(row["rank"] for row in long) > 400
    assert [row["evalue"] for row in short] == [
        longer[row["query"], row["target"]] for row in short
    ]
