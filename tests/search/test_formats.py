"""What `search` writes in each format, checked against the sequences and each other."""

import io
import re
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import dijkstra

import gpu_cmsearch as cm
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.search.routes import Routes
from tests.support.proteins import family, random_sequence, write_fasta
from tests.support.regions import build, code

BLAST = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore"


@pytest.fixture(scope="module")
def queries(proteins):
    a, b, c = (proteins[f"f{n}_m0"].sequence for n in range(3))
    return {"two": a + "GS" * 10 + b, "none": "W" * 30, "one": c}


def alignments(text):
    """Return the query, the target, and each one's first residue, row and last residue."""
    found = []
    for query, body in re.findall(r"^Query (\S+),.*?\n(.*?)(?=^Query|\Z)", text, re.S | re.M):
        for target, own in re.findall(r"^  \d+\. (\S+)(.*?)(?=^  \d|\Z)", body, re.S | re.M):
            lines = (
                re.findall(rf"^    {s} +(\d+) (\S+) (\d+)$", own, re.M) for s in ("query", "target")
            )
            rows = [(int(r[0][0]), "".join(x[1] for x in r), int(r[-1][2])) for r in lines]
            found.append((query, target, *rows))
    return found


def test_the_table_says_where_and_what(db, queries, proteins):
    found = db.search(queries, top=2, max_evalue=1)
    assert found.column_names[7:] == [
        *(
            "query_start",
            "query_end",
            "target_start",
            "target_end",
            "label",
            "description",
            "copies",
        )
    ]
    for row in found.to_pylist():
        if row["query"] == "none":
            assert set(row.values()) == {"none", 0, None}
        else:
            assert (row["label"], row["description"]) == (code(row["target"]), "a protein")
            assert row["target_start"] < 15 < len(proteins[row["target"]]) - 15 < row["target_end"]


def test_domains_are_in_order_and_named_and_a_query_with_none_is_listed(db, queries):
    found = db.search(queries, format="domains").to_pydict()
    assert (found["query"], found["domain"]) == (["two", "two", "none", "one"], [1, 2, 0, 1])
    assert found["superfamily"] == ["a.1.1", "a.2.1", None, "a.3.1"]
    assert found["name"] == ["Name of a.1.1", "Name of a.2.1", None, "Name of a.3.1"]
    best = db.search(queries, top=1, max_evalue=0.1)["evalue"].drop_null().to_pylist()
    assert sorted(filter(None, found["evalue"])) == sorted(best)


@pytest.mark.parametrize("profiles", [True, False])
def test_alignments_spell_the_sequences_and_give_blasts_numbers(
    proteins, queries, tmp_path, backend, profiles
):
    with build(tmp_path / "db.h5", proteins, profiles=profiles) as db:
        text, table, hits = (
            db.search(queries, format=name, max_evalue=np.inf, backend=backend)
            for name in ("alignments", "blast", "tsv")
        )
    assert "Query none, 30 residues\n\nNo hit." in text
    hits = [row for row in hits.to_pylist() if row["rank"]]
    listed = [(r["qseqid"], r["sseqid"], r["evalue"]) for r in table.to_pylist()]
    assert sorted(listed) == sorted((r["query"], r["target"], r["evalue"]) for r in hits)
    expected = []
    for query, target, ours, theirs in alignments(text):
        for (first, row, last), whole in (
            (ours, queries[query]),
            (theirs, proteins[target].sequence),
        ):
            assert row.replace("-", "") == whole[first - 1 : last]
        pairs = list(zip(ours[1], theirs[1], strict=True))
        same, gaps = sum(a == b for a, b in pairs), sum("-" in pair for pair in pairs)
        opened = sum(letter == "-" for _, row, _ in (ours, theirs) for letter, _ in groupby(row))
        numbers = len(pairs), len(pairs) - same - gaps, opened, *ours[::2], *theirs[::2]
        expected.append((query, target, round(100 * same / len(pairs)), *numbers))
    rows = (list(row.values()) for row in table.to_pylist())
    assert sorted((*row[:2], round(row[2]), *row[3:10]) for row in rows) == sorted(expected)


def test_blasts_rows_of_a_target_are_together_and_the_best_come_first(db, queries):
    found = db.search({"q": queries["one"] + queries["two"] + queries["one"]}, format="blast")
    runs = [list(run) for _, run in groupby(found.to_pylist(), lambda row: row["sseqid"])]
    assert len(runs) == len(set(found["sseqid"].to_pylist())) < len(found)
    assert [run[0]["evalue"] for run in runs] == sorted(
        min(r["evalue"] for r in run) for run in runs
    )


def test_an_inferred_hit_is_aligned_on_demand(proteins, queries, tmp_path):
    rng, chain = np.random.default_rng(11), proteins["f2_m5"]
    remote = {"f2_m5": Chain(random_sequence(rng, len(chain)), chain.xyz)}
    with build(tmp_path / "db.h5", proteins | remote, profiles=False) as db:
        [hit] = (r for r in db.search(queries).to_pylist() if r["target"] == "f2_m5")
        [row] = (
            r for r in db.search(queries, format="blast").to_pylist() if r["sseqid"] == "f2_m5"
        )
    assert (hit["direct_evalue"], hit["target_start"], family(hit["via"])) == (None, None, "f2")
    assert hit["query_start"] <= row["qstart"] < row["qend"] <= hit["query_end"]


def test_a_tagged_protein_is_aligned_with_itself_from_end_to_end(proteins, tmp_path):
    chain = proteins["f0_m1"]
    text = "MGSSHHHHHHSSGLVPRGSH" + chain.sequence[20:]
    with build(tmp_path / "db.h5", proteins | {"f0_m1": Chain(text, chain.xyz)}) as db:
        row = db.search({"q": text}, format="blast").to_pylist()[0]
    assert (row["sseqid"], row["pident"], row["qstart"]) == ("f0_m1", 100, 1)
    assert row["length"] >= len(text) - 2


def test_the_command_writes_what_python_gives(db, queries, tmp_path, cli):
    fasta = write_fasta(tmp_path / "q.fasta", queries)
    for name in ("alignments", "html"):
        assert cli("search", db.path, fasta, "--format", name).stdout == db.search(
            fasta, format=name
        )
    text = cli("search", db.path, fasta, "--format", "domains").stdout
    assert pd.read_csv(io.StringIO(text), sep="\t")["domain"].tolist() == [1, 2, 0, 1]
    cli("search", db.path, fasta, "--format", "blast", "-o", out := tmp_path / "hits.m8")
    table = db.search(fasta, format="blast")
    assert table.column_names == BLAST.split()
    [hits] = read_hits([out], side="sequence")
    assert hits.ranges[:, 0].tolist() == table["qstart"].to_pylist()


@pytest.mark.parametrize("name", ["tsv", "domains", "blast", "alignments", "html"])
def test_no_query_and_no_hit(db, name):
    empty, missed = (db.search(queries, format=name) for queries in ({}, {"q": "W"}))
    if name in ("tsv", "domains", "blast"):
        assert (len(empty), len(missed)) == (0, name != "blast")
        assert empty.schema == missed.schema
    else:
        assert len(empty) < len(missed)


def test_what_a_format_cannot_show_is_refused(db, queries, monkeypatch):
    table = cm.Hits.from_rows("evalue", [("q", "f0_m1", 1e-9)])
    for name in ("blast", "alignments"):
        with pytest.raises(cm.InputError, match="needs the queries' sequences"):
            db.stream(table, format=name)
    assert db.search(table, format="domains")["superfamily"].to_pylist() == ["a.1.1"]
    with pytest.raises(cm.InputError, match="Unknown format"):
        db.stream(queries, format="xml")
    monkeypatch.setattr("gpu_cmsearch.database.running.MAX_PAGE_QUERIES", 2)
    with pytest.raises(cm.LimitError, match="at most 2 queries"):
        db.stream(queries, format="html")


def test_paths_are_the_strongest_that_scipy_finds(db):
    routes, size = Routes(db.index), len(db)
    seeds, nodes = np.divmod(np.arange(size * size), size)
    costs = routes._costs
    expected = dijkstra(costs, indices=np.arange(size))[:, routes.structures :].ravel()
    found = [costs[p[:-1], p[1:]].sum() if p else np.inf for p in routes.between(seeds, nodes)]
    np.testing.assert_allclose(found, expected)
