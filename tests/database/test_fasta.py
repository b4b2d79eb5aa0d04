"""The main job: sequences in, hits out."""

import shutil
import tracemalloc

import h5py
import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.benchmark.simulation import split_universe
from gpu_cmsearch.core.version import CACHE_VERSIONS
from gpu_cmsearch.similarity import sequence
from tests.support import proteins
from tests.support.databases import hits_only, tm_scores

SEQUENCES, STRUCTURE_HITS, QUERIES, LABELS = split_universe(300, 60)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """A third of its proteins carry tags."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("fasta") / "db.h5"
    tagged = {name: proteins.tagged(rng, SEQUENCES[name]) for name in list(SEQUENCES)[::3]}
    return cm.Database.build(
        path, sequences=SEQUENCES | tagged, structure_hits=STRUCTURE_HITS, backend="numpy"
    )


@pytest.fixture(scope="module")
def fused(tmp_path_factory):
    """Two families, a chain that joins a member of each, and a further member of each."""
    members = proteins.sequences(proteins.make_families(2, 5, lengths=(60, 70)))
    queries = {name: members.pop(name) for name in ("f0_m4", "f1_m4")}
    similar = [(a, b, 0.8) for a in members for b in members if a[:2] == b[:2]]
    members["both"] = members["f0_m0"] + members["f1_m0"]
    path, hits = tmp_path_factory.mktemp("fused") / "db.h5", [*similar, ("both", "both", 1)]
    built = cm.Database.build(path, sequences=members, structure_hits=tm_scores(hits))
    assert built.index.networks.domains.any_cut
    return built, queries


def test_the_first_hit_is_a_homolog(db):
    first = hits_only(db.search(QUERIES, top=1, max_evalue=0.1)).to_pylist()
    assert len(first) > 40
    folds = [{LABELS[row[end]].split(".")[1] for end in ("query", "target")} for row in first]
    assert sum(len(fold) > 1 for fold in folds) <= 0.1 * len(QUERIES)  # As the E-value promises.


def test_a_tag_adds_no_hit(db):
    rng = np.random.default_rng(1)
    junk = [proteins.random_sequence(rng, 120) for _ in range(3000)]  # False hits come in clumps.
    found = db.search({str(n): proteins.tagged(rng, text) for n, text in enumerate(junk)})
    for column in ("evalue", "direct_evalue"):
        evalues = found[column].drop_null().to_numpy()
        assert (evalues <= 0.01).sum() <= 30 + 3 * 30**0.5
        assert (evalues <= 0.1).sum() <= 300 + 3 * 300**0.5


def test_hits_do_not_depend_on_the_blocks_the_order_or_the_route(db, tmp_path, monkeypatch):
    expected = db.search(QUERIES)
    assert db.search(db.read_queries(QUERIES)) == expected
    monkeypatch.setattr("gpu_cmsearch.search.sequences._MOST_QUERIES", 7)
    monkeypatch.setattr("gpu_cmsearch.similarity.matching._SHEET_CELLS", 1)
    monkeypatch.setattr("gpu_cmsearch.io.spool._IN_MEMORY_BYTES", 100)
    backwards = proteins.write_fasta(tmp_path / "q.fasta", dict(reversed(QUERIES.items())))
    found = db.search(backwards)
    assert found["query"].unique().to_pylist() == list(QUERIES)[::-1]
    assert found.sort_by("query") == expected


def test_a_hit_to_one_domain_does_not_lead_to_the_others_family(fused, backend):
    db, queries = fused
    for row in db.search(queries, backend=backend, max_evalue=0.3).to_pylist():
        assert row["target"] == "both" or row["target"][:2] == row["query"][:2]


def test_the_back_ends_agree(fused, cupy):
    db, queries = fused
    cpu, gpu = (db.search(queries, backend=name, top=4).to_pydict() for name in ("numpy", "cupy"))
    for column in ("query", "target", "via"):
        assert cpu[column] == gpu[column]
    np.testing.assert_allclose(cpu["score"], gpu["score"], rtol=1e-4)


def test_sequences_go_to_the_device_and_only_hits_come_back(db, emulated):
    query = {"q": min(QUERIES.values(), key=len)}
    with cm.Database.open(db.path) as opened:
        opened.search(query, backend="cupy")
        emulated.sent = emulated.fetched = 0
        rows = len(opened.search(query, backend="cupy", top=3))
    assert 30 * rows < emulated.fetched < 5_000  # The direct hits' alignments, and the list.
    assert emulated.sent < 20_000  # The residues, and some small tables.


def test_memory_does_not_grow_with_the_queries(db, tmp_path, monkeypatch):
    """Only the ids are kept, to tell whether one is used twice."""
    monkeypatch.setattr("gpu_cmsearch.search.sequences._MOST_QUERIES", 50)
    monkeypatch.setattr("gpu_cmsearch.io.spool._IN_MEMORY_BYTES", 1000)
    monkeypatch.setattr("gpu_cmsearch.io.spool._RECORDS", 50)
    monkeypatch.setattr("gpu_cmsearch.io.text.BLOCK_BYTES", 4096)
    monkeypatch.setattr("gpu_cmsearch.runtime.backends.thread_map", map)  # A steady peak.
    # Two blocks under way double it only if their own peaks happen to meet.
    monkeypatch.setattr(
        "gpu_cmsearch.database.running.behind", lambda work, items, _: map(work, items)
    )
    texts, peaks = list(QUERIES.values()), []
    for count in (300, 300, 2400):
        records = {f"q{n}": texts[n % len(texts)] for n in range(count)}
        path = proteins.write_fasta(tmp_path / "q.fasta", records)
        tracemalloc.start()
        assert sum(len(batch) for batch in db.stream(path, top=1)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_fault_at_the_end_of_a_file_shows_before_any_hit(db, tmp_path):
    path = proteins.write_fasta(tmp_path / "q.fasta", QUERIES | {"last": "MKV?"})
    with pytest.raises(cm.InputError, match="in last is not an amino acid"):
        db.stream(path)


@pytest.mark.parametrize("stale", [False, True])
def test_backgrounds_that_are_absent_or_stale_are_fitted_again(tmp_path, monkeypatch, stale):
    inputs = {"sequences": SEQUENCES, "structure_hits": STRUCTURE_HITS, "profiles": False}
    db = cm.Database.build(tmp_path / "plain.h5", **inputs)
    path = shutil.copy(db.path, tmp_path / "copy.h5")
    if stale:
        monkeypatch.setitem(CACHE_VERSIONS, "backgrounds", -1)
    else:
        with h5py.File(path, "a") as file:
            del file["cache/backgrounds"]
    fitted, fit = [], sequence._fit
    monkeypatch.setattr(sequence, "_fit", lambda block: fitted.append(block) or fit(block))
    with cm.Database.open(path) as opened:
        assert opened.search(QUERIES) == opened.search(QUERIES) == db.search(QUERIES)
    assert sum(len(block.sequences) for block in fitted) == len(SEQUENCES)


def test_add_fits_only_new_backgrounds_and_equals_a_fresh_build(tmp_path, monkeypatch):
    def build(name, sequences):
        return cm.Database.build(
            tmp_path / name, sequences=sequences, structure_hits=STRUCTURE_HITS
        )

    fresh, grown = build("fresh", SEQUENCES), build("grown", dict(list(SEQUENCES.items())[20:]))
    fitted, fit = [], sequence._fit
    monkeypatch.setattr(sequence, "_fit", lambda block: fitted.append(block) or fit(block))
    grown.add(sequences=SEQUENCES)
    assert grown.search(QUERIES) == fresh.search(QUERIES)
    assert sum(len(block.sequences) for block in fitted) == 20
