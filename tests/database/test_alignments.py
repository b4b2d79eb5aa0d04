"""Alignments as queries, and as part of a database."""

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.families import Family
from gpu_cmsearch.io.fasta import read_alignments
from tests.support.databases import evalues, hits_only
from tests.support.families import a3m_text, diverged, stockholm_text, write_families
from tests.support.profiles import direct_evalues
from tests.support.proteins import random_sequence, write_text

RNG = np.random.default_rng(1)
TARGETS = {f"t{n:02}": random_sequence(RNG, RNG.integers(70, 130)) for n in range(40)}
OWN = evalues([(name, name, 1e-50) for name in TARGETS])


def remote(rng, sequence, rate=1.2):
    """Return homologs that each have little left of it."""
    return [row.replace("-", "A") for row in diverged(rng, sequence, 13, rate)[1:]]


def read(folder, rows):
    for name, own in rows.items():
        write_text(folder / f"{name}.a3m", a3m_text(name, own))
    return read_alignments(folder)


def build(path, **more):
    return cm.Database.build(path, **{"sequences": TARGETS, "structure_hits": OWN} | more)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    links = [(*pair, 1e-5) for pair in zip(TARGETS, list(TARGETS)[1::-1], strict=False)]
    hits = [OWN, evalues(links)]
    return build(
        tmp_path_factory.mktemp("families") / "db.h5", structure_hits=hits, backend="numpy"
    )


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    rng = np.random.default_rng(2)
    rows = {f"q{name}": remote(rng, text) for name, text in TARGETS.items()}
    return read(tmp_path_factory.mktemp("queries"), rows)


def test_an_alignment_finds_what_its_first_row_cannot(db, families):
    whole = direct_evalues(db, families)
    first = direct_evalues(db, {name: str(family) for name, family in families.items()})
    assert (whole.diagonal() < 1e-3).all()
    assert np.median(np.log10(first.diagonal() / whole.diagonal())) > 3
    assert db.search({"q": families["qt00"]})["target"].to_pylist()[:2] == ["t00", "t01"]


def test_unrelated_alignments_get_the_hits_that_their_evalues_promise(db, tmp_path):
    rng = np.random.default_rng(3)
    junk = {f"j{n}": diverged(rng, random_sequence(rng, 40 + n), 10) for n in range(200)}
    found = direct_evalues(db, read(tmp_path, junk))
    assert (found <= 0.01).sum() <= 6
    assert 4 <= (found <= 0.3).sum() <= 2 * 0.3 * len(junk)


def test_an_unknown_residue_of_the_first_row_is_filled_in(db, tmp_path):
    rows = remote(np.random.default_rng(4), TARGETS["t03"], 0.5)
    assert direct_evalues(db, read(tmp_path, {"q": ["X" * len(rows[0]), *rows]}))[0, 3] < 1e-6


def test_one_row_gives_the_hits_of_its_sequence(db, tmp_path):
    text = remote(np.random.default_rng(4), TARGETS["t03"], 0.5)[0]
    expected = db.search({"q": text})
    assert expected["target"][0].as_py() == "t03"
    for name, content in (
        ("x.a3m", f">ss_pred\n{'H' * len(text)}\n" + a3m_text("q", [text])),
        ("x.sto", stockholm_text("q", [text, text])),
    ):
        assert db.search(write_text(tmp_path / name, content)) == expected


def test_rows_do_not_depend_on_the_batch_or_the_back_end(db, families, backend):
    queries = {"a": families["qt05"], "b": TARGETS["t06"][5:], "c": families["qt07"]}
    alone = [
        row
        for item in queries.items()
        for row in db.search(dict([item]), backend="numpy").to_pylist()
    ]
    found = db.search(queries, backend=backend).to_pylist()
    for row, expected in zip(found, alone, strict=True):
        floats = [key for key, value in row.items() if type(value) is float and backend != "numpy"]
        assert row == expected | {key: pytest.approx(expected[key], rel=1e-3) for key in floats}


def test_the_domains_of_a_long_alignment_are_found_apart(db, tmp_path, cli):
    rng = np.random.default_rng(5)
    parts = TARGETS["t10"], random_sequence(rng, 1700), TARGETS["t11"], "Q" * 50, TARGETS["t12"]
    read(tmp_path, {"q": remote(rng, "".join(parts), 0.8)})
    found = db.search(tmp_path, format="domains", max_evalue=0.01).to_pylist()
    assert [row["target"] for row in found] == ["t10", "t11", "t12"]
    ends = np.cumsum([0, *map(len, parts)]).reshape(3, 2)
    assert abs([[row["query_start"], row["query_end"]] for row in found] - ends).max() < 25
    assert "t11" in cli("search", db.path, tmp_path / "q.a3m", "--format", "blast").stdout


def test_targets_that_are_cut_or_have_copies(tmp_path, backend):
    rng, (one, other) = np.random.default_rng(7), (TARGETS[name] for name in ("t20", "t21"))
    sequences = TARGETS | {"fused": remote(rng, one + other, 0.2)[0], "copy": one[1:]}
    for n, text in enumerate([*remote(rng, one, 0.3)[:3], *remote(rng, other, 0.3)[:3]]):
        sequences[f"half{n}"] = text
    own = evalues([("t20", "copy", 1e-50), *((name, name, 1e-50) for name in sequences)])
    with build(tmp_path / "db.h5", sequences=sequences, structure_hits=own, backend="numpy") as db:
        assert db.index.networks.domains.cut[db.ids.index("fused")]
        queries = read(tmp_path / "in", {"q": remote(rng, random_sequence(rng, 50) + other + one)})
        found = db.search(queries, max_evalue=0.01, backend=backend).to_pylist()
    starts = sorted(
        (row["query_start"], row["target_start"]) for row in found if row["target"] == "fused"
    )
    np.testing.assert_allclose(starts, [(50, len(one)), (50 + len(other), 0)], atol=20)
    assert [row["copies"] for row in found if row["target"] in ("t20", "copy")] == [2]


def test_a_database_with_no_profiles_says_that_it_takes_first_rows(tmp_path, families, caplog):
    with build(tmp_path / "db.h5", profiles=False) as plain:
        assert plain.search({"q": families["qt00"]}) == plain.search({"q": str(families["qt00"])})
    assert caplog.text.count("only first rows") == 1


def test_a_databases_alignments_improve_its_profiles_and_are_kept(db, tmp_path, caplog):
    """Each target is itself remote from its family, of which the queries are too."""
    rng, rows, queries = np.random.default_rng(6), {}, {}
    for name, text in TARGETS.items():
        queries[name], *others = remote(rng, remote(rng, text, 0.6)[0], 0.6)
        rows[name] = [text, *others]
    rows["t00"] = [row[5:] + "GSHMAS" for row in rows["t00"]]
    rows["unnamed"], rows["stranger"] = rows.pop("t01"), remote(rng, random_sequence(rng, 50))
    rows["t02"] = rows["stranger"][1:]
    given = read(tmp_path / "in", rows)
    with build(tmp_path / "db.h5", alignments=tmp_path / "in") as better:
        assert "of no protein, and are left out: stranger" in caplog.text
        assert "are not their proteins' sequences, so they are left out: t02" in caplog.text
        found = [direct_evalues(one, queries).diagonal().clip(max=1) for one in (db, better)]
        assert np.median(np.log10(found[0] / found[1])) > 1
        profiles = better.profiles.rows
        better.add(sequences=TARGETS)
        np.testing.assert_array_equal(better.profiles.rows, profiles)
        stored = better.sources.sequences
        assert stored == list(TARGETS.values())
        np.testing.assert_array_equal(stored[0].columns[5:], given["t00"].columns[:-6])
        np.testing.assert_array_equal(stored[1].columns, given["unnamed"].columns)
        held = better.sources.split(np.arange(len(stored)) < 5)[1]
        assert not any(isinstance(text, Family) for text in held.sequences)
    with build(tmp_path / "later.h5") as later:
        assert later.add(alignments=given) == 0
        np.testing.assert_array_equal(later.profiles.rows, profiles)
    with pytest.raises(cm.InputError, match="No alignment's first row"):
        build(tmp_path / "none.h5", alignments={"stranger": given["stranger"]})


def test_alignments_supply_the_sequences_that_a_database_lacks(tmp_path, cli):
    codes = write_families(tmp_path / "in", tmp_path / "labels.tsv", folds=4)
    (tmp_path / "hits.tsv").write_text(
        "query target evalue\n" + "".join(f"{n} {n} 0\n" for n in codes)
    )
    path = tmp_path / "db.h5"
    with build(path, sequences=tmp_path / "in", structure_hits=tmp_path / "hits.tsv") as built:
        assert built.describe()["Database"]["stored alignments"] == len(codes)
    cli("build", path, "--alignments", tmp_path / "in", "--structure-hits", tmp_path / "hits.tsv")
    with cm.Database.open(path) as built:
        assert built.describe()["Database"]["stored alignments"] == len(codes)
        found = hits_only(built.search(tmp_path / "in", top=1))
    assert found["target"].to_pylist() == list(codes)


def test_long_subjects_get_no_more_chance_hits(shared, tmp_path):
    """The subjects are twelve real domains each, and the queries real alignments backwards."""
    folder, rng = shared / "data/scop40", np.random.default_rng(1)
    real = list(read_alignments(folder / "alignments.tar.gz").items())[::10]
    queries = {name: Family.packed(family[::-1], family.columns[::-1]) for name, family in real}
    domains = rng.permutation(list(read_alignments(folder / "sequences.fasta.gz").values()))
    long = {name: "".join(domains[12 * n : 12 * n + 12]) for n, name in enumerate(TARGETS)}
    with build(tmp_path / "db.h5", sequences=long) as built:
        assert (direct_evalues(built, queries) <= 0.1).sum() <= 0.2 * len(queries)
