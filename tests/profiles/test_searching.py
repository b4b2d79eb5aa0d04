"""Searches against profiles, as users meet them."""

import shutil

import h5py
import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.benchmark.simulation import split_universe
from gpu_cmsearch.database import upgrade
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.profiles import backgrounds, matching
from tests.support import proteins
from tests.support.databases import evalues, hits_only
from tests.support.profiles import direct_evalues

SEQUENCES, STRUCTURE_HITS, QUERIES, LABELS = split_universe(240, 80)
INPUTS = {"sequences": SEQUENCES, "structure_hits": STRUCTURE_HITS, "backend": "numpy"}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return cm.Database.build(tmp_path_factory.mktemp("profiles") / "db.h5", **INPUTS)


def test_profiles_find_more_homologs_than_blosum62(db, tmp_path):
    plain = cm.Database.build(tmp_path / "plain.h5", **INPUTS, profiles=False)
    groups = [[LABELS[name].rsplit(".", 1)[0] for name in names] for names in (QUERIES, db.ids)]
    mates = np.equal.outer(*groups)
    ours, theirs = ((direct_evalues(one, QUERIES) <= 0.01)[mates].sum() for one in (db, plain))
    assert ours > 1.3 * theirs
    assert plain.profiles is None


def test_the_best_direct_hit_leads_with_its_own_evalue(db):
    first = hits_only(db.search(QUERIES, top=1)).to_pylist()
    direct = dict(zip(QUERIES, direct_evalues(db, QUERIES), strict=True))
    assert len(first) > len(QUERIES) / 2
    for row in first:
        assert row["target"] == db.ids[direct[row["query"]].argmin()]
        assert row["evalue"] <= row["direct_evalue"] * 1.0001 or row["direct_evalue"] >= 1


def test_the_closest_of_several_near_copies_comes_first(tmp_path):
    rng = np.random.default_rng(0)
    text = proteins.random_sequence(rng, 150)
    sequences = {f"p{n}": proteins.mutate(rng, text, 0.07 * n) for n in range(6)}
    hits = evalues([(a, b, 1e-30) for a in sequences for b in sequences])
    db = cm.Database.build(tmp_path / "db.h5", sequences=sequences, structure_hits=hits)
    assert db.search({"q": text}, all_copies=True)["target"].to_pylist() == list(sequences)


@pytest.mark.parametrize("kind", proteins.KINDS_OF_JUNK)
def test_junk_stays_within_its_evalues(db, kind):
    rng = np.random.default_rng(0)
    texts = (proteins.random_sequence(rng, length) for length in rng.integers(40, 600, 300))
    junk = {f"q{n}": proteins.KINDS_OF_JUNK[kind](rng, text) for n, text in enumerate(texts)}
    found = db.search(junk)
    for column in ("evalue", "direct_evalue"):
        assert (found[column].drop_null().to_numpy() <= 0.01).sum() <= 3 + 3 * 3**0.5
        assert (found[column].drop_null().to_numpy() <= 0.1).sum() <= 30 + 3 * 30**0.5


def test_long_proteins_do_not_hit_each_other_by_chance(tmp_path, monkeypatch):
    monkeypatch.setattr(backgrounds, "_WIDENING", 0)  # As in a large database.
    rng = np.random.default_rng(0)
    sequences, queries = (
        {f"p{n}": proteins.random_sequence(rng, 2500) for n in range(count)} for count in (2, 100)
    )
    own = evalues([(name, name, 1e-30) for name in sequences])
    db = cm.Database.build(tmp_path / "db.h5", sequences=sequences, structure_hits=own)
    assert (direct_evalues(db, queries) / 2 <= 1e-3).sum() <= 2


def test_unrelated_membrane_proteins_do_not_hit_each_other(tmp_path):
    rng, make = np.random.default_rng(0), proteins.KINDS_OF_JUNK["membrane-like"]
    sequences = {f"m{n}": make(rng, "A" * 500) for n in range(3)}
    sequences |= {f"s{n}": make(rng, "A" * 70) for n in range(40)}
    own = evalues([(name, name, 1e-30) for name in sequences])
    db = cm.Database.build(tmp_path / "db.h5", sequences=sequences, structure_hits=own)
    junk = {f"q{n}": make(rng, "A" * 600) for n in range(300)}
    assert (direct_evalues(db, junk) <= 0.1).sum() <= 30 + 3 * 30**0.5
    assert direct_evalues(db, {"q": sequences["m0"][30:]})[0, 0] < 1e-20


def test_the_screen_loses_no_hit(db, monkeypatch):
    expected = direct_evalues(db, QUERIES)
    monkeypatch.setattr(matching, "least_scores", lambda a, b, p: np.zeros((len(a), len(b))))
    np.testing.assert_array_equal(direct_evalues(db, QUERIES), expected)


@pytest.mark.parametrize("pvalue", [1e-2, 1e-3, 1e-5, 1e-30])
def test_z_and_evidence_are_inverses(pvalue):
    assert backgrounds.evidence(np.array(backgrounds.z_of(pvalue))) == pytest.approx(
        -np.log(pvalue)
    )


def test_one_family_does_not_fill_the_panel(tmp_path):
    rng = np.random.default_rng(0)
    text = proteins.random_sequence(rng, 61)
    sequences = {f"p{n}": proteins.mutate(rng, text, 0.4) for n in range(60)}
    own = evalues([(name, name, 1e-30) for name in sequences])
    db = cm.Database.build(tmp_path / "db.h5", sequences=sequences, structure_hits=own)
    assert np.count_nonzero(np.diff(db.profiles.panel.starts) == 61) < 8
    assert (direct_evalues(db, {"q": proteins.mutate(rng, text, 0.4)}) < 1e-3).mean() > 0.9


def test_back_ends_agree(db, cupy):
    queries = dict(sorted(QUERIES.items(), key=lambda item: len(item[1]))[:2])
    cpu, gpu = (db.read_queries(queries, backend=name).pairs[0] for name in ("numpy", "cupy"))
    assert cpu.target.tolist() == gpu.target.tolist() != []
    np.testing.assert_allclose(gpu.value, cpu.value, rtol=1e-9)
    np.testing.assert_array_equal(gpu.ranges, cpu.ranges)


def test_missing_profiles_are_made_again_until_upgrade(db, tmp_path, caplog):
    path = shutil.copy(db.path, tmp_path)
    with h5py.File(path, "a") as file:
        del file["cache/profiles"]
    with cm.Database.open(path) as opened, caplog.at_level("INFO"):
        assert opened.search(QUERIES) == opened.search(QUERIES) == db.search(QUERIES)
    assert caplog.text.count("Making the profiles again") == 1
    assert [upgrade(path), upgrade(path)] == [True, False]


def test_letters_are_read_from_fasta_stored_and_added_to(tmp_path, cli):
    chains = proteins.make_families(2, 3)
    sequences = proteins.sequences(chains)
    letters = {name: text[::-1] for name, text in sequences.items()}
    files = [
        proteins.write_fasta(tmp_path / f"{n}.fasta", {k: v.lower() for k, v in part})
        for n, part in enumerate((list(letters.items())[:4], list(letters.items())[4:]))
    ]
    hits = evalues([(a, b, 1e-9) for a in chains for b in chains if a[:2] == b[:2]])
    inputs = {"sequences": sequences, "structure_hits": hits}
    path = cm.Database.build(tmp_path / "a.h5", **inputs, structure_letters=files[0]).path
    cli("add", path, "--structure-letters", files[1])
    grown, bare = cm.Database.open(path), cm.Database.build(tmp_path / "b.h5", **inputs)
    assert grown.sources.letters == list(letters.values())
    fresh = cm.Database.build(tmp_path / "c.h5", **inputs, structure_letters=letters)
    np.testing.assert_array_equal(grown.profiles.rows, fresh.profiles.rows)
    assert (grown.profiles.rows != bare.profiles.rows).any()


def test_letters_that_do_not_fit_are_named(tmp_path, caplog):
    sequences = {"a": "MKVLAAGIWDE", "b": "MKVLSAGIWDE"}
    inputs = {"sequences": sequences, "structure_hits": evalues([("a", "b", 1e-9)])}
    for letters, message in (
        (sequences, "holds the amino acids of a, b, not 3Di"),
        ({"a": "DDVV"}, r"no sequence of their length in the database \(a\)"),
        ({"c": "DDVV"}, "No 3Di string matches a protein"),
    ):
        with pytest.raises(cm.InputError, match=message):
            cm.Database.build(tmp_path / "db.h5", **inputs, structure_letters=letters)
    db = cm.Database.build(
        tmp_path / "db.h5", **inputs, structure_letters={"a": "D", "b": "V" * 11}
    )
    assert db.sources.letters == ["", "V" * 11]
    assert "(a), and are left out" in caplog.text


def test_ten_real_proteins_do_no_worse_than_by_blosum62(shared, tmp_path):
    folder = shared / "data" / "scop40"
    sequences, groups = read_fasta(folder / "sequences.fasta.gz"), {}
    for name, code in read_labels(folder / "labels.tsv").items():
        if int(code.split(".")[1]) % 2 == 0:
            groups.setdefault(code.rsplit(".", 1)[0], []).append(name)
    groups = [group for group in groups.values() if len(group) > 30][:10]
    targets = {group[0]: sequences[group[0]] for group in groups}
    queries = {name: sequences[name] for group in groups for name in group[1:31]}
    own, found = evalues([(name, name, 1e-30) for name in targets]), []
    for profiles in (True, False):
        db = cm.Database.build(
            tmp_path / "db.h5", sequences=targets, structure_hits=own, profiles=profiles
        )
        mates = np.equal.outer(np.repeat(list(targets), 30), db.ids)
        hits = direct_evalues(db, queries) <= 0.01
        found.append(hits[mates].sum())
        assert hits[~mates].sum() <= 12
    assert found[0] >= found[1] > 30
