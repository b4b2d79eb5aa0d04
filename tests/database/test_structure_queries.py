"""Searching with structures."""

import io
import os
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace

import h5py
import numpy as np
import pytest

from gpu_cmsearch import Database, Hits
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.database import upgrade
from gpu_cmsearch.io.query_kinds import holds_structures
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.packing import write_foldseek
from tests.support.proteins import (
    family,
    fused,
    make_families,
    pdb_text,
    random_chain,
    random_sequence,
    sequences,
    write_fasta,
    write_pdbs,
    write_text,
)

RNG = np.random.default_rng(7)
ALL = make_families(12, 5, lengths=(90, 120))
KNOWN = {name: chain for name, chain in ALL.items() if not name.endswith("m4")}
# Only their shapes can find these queries' families.
QUERIES = {
    name: Chain(random_sequence(RNG, len(ALL[name])), ALL[name].xyz) for name in ("f3_m4", "f0_m4")
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with Database.build(tmp_path_factory.mktemp("db") / "db.h5", structures=KNOWN) as opened:
        yield opened


def listed(table, limit=0.1):
    rows = (row for row in table.to_pylist() if row["rank"] and row["evalue"] <= limit)
    return {(row["query"], row["target"]) for row in rows}


RELATIVES = {(q, t) for q in QUERIES for t in KNOWN if family(q) == family(t)}


def test_a_structure_finds_what_its_sequence_cannot(db):
    found = db.search(QUERIES)
    assert listed(found) == RELATIVES
    assert not listed(db.search(sequences(QUERIES)))
    assert list(dict.fromkeys(found["query"].to_pylist())) == list(QUERIES)


def test_structures_have_columns_of_tm_scores(db):
    rows = db.search(QUERIES, max_evalue=np.inf).to_pylist()
    assert list(rows[0])[6:10] == ["via", "qtmscore", "ttmscore", "query_start"]
    for row in rows[:4]:
        pair = {"query": QUERIES[row["query"]], "target": KNOWN[row["target"]]}
        expected = compare_structures(pair, new=["query"]).tmscores[0, :2]
        assert [row["qtmscore"], row["ttmscore"]] == pytest.approx(expected, abs=2e-3)
    assert all(
        row["qtmscore"] is None for row in rows if (row["query"], row["target"]) not in RELATIVES
    )


def test_its_sequence_counts_too(db):
    misfolded = {"f5_q": Chain(ALL["f5_m4"].sequence, random_chain(RNG, len(ALL["f5_m4"])).xyz)}
    rows = db.search(misfolded).to_pylist()[:4]
    assert all(family(r["target"]) == "f5" and r["direct_evalue"] < 1e-6 for r in rows)


def test_new_folds_stay_within_their_e_values(db):
    found = db.search({f"new{i}": random_chain(RNG, 100) for i in range(40)})
    assert len(listed(found, 0.1)) <= 2 * 0.1 * 40
    assert len(listed(found, 1)) <= 2 * 40


def test_each_domain_of_a_long_query_is_found(db):
    long = fused(RNG, random_chain(RNG, 150), *QUERIES.values(), random_chain(RNG, 150))
    assert listed(db.search({"long": long}), 1) == {("long", target) for _, target in RELATIVES}


def test_a_querys_rows_do_not_depend_on_its_batch(db):
    alone = [row for q, c in QUERIES.items() for row in db.search({q: c}).to_pylist()]
    assert db.search(QUERIES).to_pylist() == alone
    assert db.search(QUERIES, only="f0_m4").to_pylist() == [
        r for r in alone if r["query"] == "f0_m4"
    ]
    assert db.search(db.read_queries(QUERIES)).to_pylist() == alone


def test_files_folders_and_archives(db, tmp_path):
    folder = write_pdbs(tmp_path / "folder", QUERIES, ".pdb.gz")
    (folder / "notes.txt").write_text("Predicted on Monday.")
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as archive:
        archive.add(folder, "folder")
    bare = [write_text(tmp_path / name, pdb_text(chain)) for name, chain in QUERIES.items()]
    for given in (folder, str(tmp_path / "all.tar.gz"), sorted(folder.glob("*.gz")), bare):
        assert listed(db.search(given)) == RELATIVES


def test_sequences_and_tables_are_not_taken_for_structures(tmp_path):
    write_fasta(tmp_path / "query.pdb", {"data_1": "ACDEFGHIK"})
    (tmp_path / "against.pdb").write_text("HEADER\tdata_1\t1e-5\n")
    (tmp_path / "hits.csv").write_text("query,target,evalue\ndata_1,d1mbaa_,1e-20\n")
    (tmp_path / "bare.pdb").write_text("ACDEFGHIKLMNPQ\n")
    (tmp_path / "empty").write_text("")
    assert not any(map(holds_structures, [tmp_path, *tmp_path.iterdir()]))


def test_bad_queries_are_explained(db, tmp_path):
    pdb = write_text(tmp_path / "a.pdb", pdb_text(KNOWN["f0_m0"]))
    fasta, page = write_fasta(tmp_path / "b.fasta", {"b": "ACDEFGHIK"}), tmp_path / "page.pdb"
    page.write_text("<html>Not found</html>\n")
    for given, message in [
        ([pdb, fasta], "a.pdb holds structures, but not all"),
        (page, "no protein chain"),
        (tmp_path / "missing.cif", "no file or folder"),
        ({"a": KNOWN["f0_m0"], "b": "ACD"}, "must be a Chain"),
        ({"a\tb": KNOWN["f0_m0"]}, "unprintable"),
    ]:
        with pytest.raises(InputError, match=message):
            db.search(given)
    hits = Hits.from_rows("tmscore", [("a", "b", 0.9)])
    tables = Database.build(tmp_path / "tables.h5", structure_hits=hits)
    with tables, pytest.raises(InputError, match="no coordinates"):
        tables.search(pdb)


def test_a_piped_structure_is_refused_with_advice(db, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[pdb_text(KNOWN["f0_m0"])], daemon=True).start()
    with pytest.raises(InputError, match="save it as a file"):
        db.search(pipe)


def test_a_doubtful_prediction_is_searched_by_its_sequence(db, caplog):
    chain = ALL["f2_m4"]
    rows = db.search({"q": replace(chain, plddt=np.full(len(chain), 20))}).to_pylist()
    assert (family(rows[0]["target"]), rows[0]["qtmscore"]) == ("f2", None)
    assert "compared with no structure: q" in caplog.text


def test_explain_starts_with_a_structure_hit(db):
    found = db.explain(QUERIES, "f3_m4", "f3_m1")
    assert found.rank <= 4
    assert sum(path.share for path in found.paths) > 0.95
    assert {path.steps[0].network for path in found.paths} == {"structure"}


@pytest.mark.parametrize(
    "options", [{"preset": "paper"}, {"solver": "bartels-stewart"}, {"joint": True}]
)
def test_other_settings(tmp_path, options):
    with Database.build(tmp_path / "db.h5", structures=KNOWN, **options) as other:
        assert listed(other.search(QUERIES, top=4, max_evalue=np.inf), np.inf) == RELATIVES


def test_a_database_whose_structure_hits_came_from_a_table(db, tmp_path):
    pairs = [(a, b, 1e-9) for a in KNOWN for b in KNOWN if family(a) == family(b)]
    hits = Hits.from_rows("evalue", pairs)
    with Database.build(tmp_path / "db.h5", structures=KNOWN, structure_hits=hits) as other:
        assert listed(other.search(QUERIES)) == RELATIVES


def test_missing_caches_are_made_again_and_upgrade_stores_them(db, tmp_path, caplog):
    caplog.set_level("INFO")
    with h5py.File(image := io.BytesIO(db.path.read_bytes()), "r+") as file:
        del file["cache/spelling"], file["cache/structure_ranker"]
    (path := tmp_path / "old.h5").write_bytes(image.getvalue())
    for stored in (False, True):
        caplog.clear()
        with Database.open(path) as old:
            assert old.search(QUERIES) == db.search(QUERIES)
        assert ("gpu-cmsearch upgrade" in caplog.text) != stored
        assert upgrade(path) != stored


def test_structures_with_no_coordinates_are_counted(tmp_path, caplog):
    hits = Hits.from_rows("tmscore", [(name, name[:-1] + "0", 0.9) for name in KNOWN])
    given = {"structures": {"f3_m0": KNOWN["f3_m0"]}, "sequences": sequences(KNOWN)}
    with Database.build(tmp_path / "db.h5", structure_hits=hits, **given) as other:
        other.search(QUERIES)
    assert "Only 1 of the database's 48 structures have coordinates" in caplog.text


@pytest.mark.parametrize("added", [8, 30])
def test_a_grown_database_is_the_fresh_one(db, tmp_path, added):
    names = sorted(KNOWN)
    with Database.build(
        tmp_path / "db.h5", structures={n: KNOWN[n] for n in names[added:]}
    ) as grown:
        grown.add(structures={name: KNOWN[name] for name in names[:added]})
        assert (grown.index.networks.delta != db.index.networks.delta).nnz == 0
        assert grown.search(QUERIES) == db.search(QUERIES)


def test_back_ends_agree(db, cupy):
    queries = db.read_queries(QUERIES, backend="numpy")
    ours, theirs = (db.search(queries, backend=name, top=4) for name in ("numpy", "cupy"))
    assert theirs["target"] == ours["target"]
    np.testing.assert_allclose(theirs["evalue"], ours["evalue"], rtol=1e-3)


def test_evaluate_holds_structures_out(db):
    codes = {name: f"a.{family(name)[1:]}.1.1" for name in KNOWN}
    [report] = db.evaluate(structures=True, labels=codes, folds=4).reports
    assert report.methods["CMsearch"]["top_hit"].value == 1
    assert report.methods["by TM-score"]["top_hit"].value == 1
    with pytest.raises(InputError, match="needs labels"):
        db.evaluate(structures=True)


def test_the_command_takes_a_foldseek_database_and_spares_its_files(db, tmp_path):
    write_foldseek(tmp_path / "fs", QUERIES)
    command = [sys.executable, "-m", "gpu_cmsearch", "search", db.path, tmp_path / "fs", "-o"]
    refused = subprocess.run([*command, tmp_path / "fs_ca"], capture_output=True, text=True)
    assert (refused.returncode, "is also an input" in refused.stderr) == (1, True)
    subprocess.run([*command, tmp_path / "fs.tsv"], check=True, capture_output=True)
    header, first, *_ = (
        line.split("\t") for line in (tmp_path / "fs.tsv").read_text().splitlines()
    )
    assert header[7:9] == ["qtmscore", "ttmscore"]
    assert (first[0], family(first[1]), float(first[8]) > 0.7) == ("f3_m4", "f3", True)


def test_a_database_with_embeddings(tmp_path, caplog):
    centres = np.random.default_rng(1).normal(size=(12, 16))
    vectors = {name: centres[int(family(name)[1:])] + RNG.normal(0, 0.3, 16) for name in ALL}
    known, asked = ({name: vectors[name] for name in names} for names in (KNOWN, QUERIES))
    with Database.build(tmp_path / "db.h5", structures=KNOWN, embeddings=known) as other:
        assert listed(other.search(QUERIES, embeddings=asked)) == RELATIVES
        assert listed(other.search(QUERIES)) == RELATIVES
    assert caplog.text.count("no embeddings: fitting E-values without them") == 1
