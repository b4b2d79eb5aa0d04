"""The alignments in tables of structure hits."""

import random
import shutil
import subprocess
import sys
from itertools import groupby, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.io import text
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.hits import read_hits
from tests.support.hit_files import RESAVED_TABLE, read
from tests.support.saving import TABLE_CELLS, variants

COLUMNS = "query target evalue qstart qend tstart tend"
PIECES = [(3, 8, 11, 15, "2M2I1M1D1M"), (1, 3, 1, 3, "3M"), (5, 7, 2, 5, "2D2M1I")]
CIGARS = [piece[4] for piece in PIECES]
LETTERS = ["ACDEF-G\tAC--FWG", "MKV\tMRV", "--ACD\tWWAC-"]


def table(names, cells, pieces=PIECES):
    lines = ["\t".join(f"{COLUMNS} {names}".split())]
    for i, (piece, cell) in enumerate(zip(pieces, cells, strict=True)):
        lines.append("\t".join(map(str, ["q", f"t{i}", 1e-20, *piece[:4], cell])))
    return "\n".join(lines) + "\n"


def pieces_of(path, **options):
    found = read(path, "structure", **options).pieces
    return found and [found[i] for i in range(len(found))]


def cigar_of(steps):
    return "".join(f"{len(list(run))}{step}" for step, run in groupby(steps))


STEPS = st.lists(st.tuples(st.sampled_from("MID"), st.integers(1, 120)), max_size=8).map(
    lambda runs: "".join(step * count for step, count in runs)
)
START = st.integers(1, 70_000)


@given(st.lists(st.tuples(START, START, STEPS, STEPS, st.booleans()), min_size=1, max_size=12))
def test_random_alignments(write, drawn):
    pieces, spelt, letters, expected = [], [], [], []
    for i, (first, target_first, left, right, is_given) in enumerate(drawn):
        steps = f"{left}M{right}" if is_given or not i else ""
        ours = steps.translate(str.maketrans("MID", "Ak-"))
        theirs = steps.translate(str.maketrans("MID", "W-y"))
        last = first + len(ours.replace("-", "")) - 1
        target_last = target_first + len(theirs.replace("-", "")) - 1
        pieces.append((first, last, target_first, target_last, cigar_of(steps)))
        spelt.append("".join("=XM"[at % 3] if s == "M" else s for at, s in enumerate(steps)))
        letters.append(f"{ours}\t{theirs}")
        expected.append(pieces[-1:] if steps else [])
    expected = Pieces.of(expected)
    cigars = [piece[4] for piece in pieces]
    for names, cells in [("cigar", cigars), ("cigar", spelt), ("qaln taln", letters)]:
        found = read(write(table(names, cells, pieces)), "structure").pieces
        for field, values in vars(expected).items():
            np.testing.assert_array_equal(getattr(found, field), values, strict=True)


@pytest.mark.parametrize("names", ["qaln taln", "qseq_gapped sseq_gapped", "qseq sseq"])
def test_gapped_letters(write, names):
    content = table(names, LETTERS)
    assert pieces_of(write(content)) == [[piece] for piece in PIECES]
    bare = write(content.partition("\n")[2])
    assert pieces_of(bare, columns=f"{COLUMNS} {names}") == [[piece] for piece in PIECES]


@pytest.mark.parametrize(
    "names", ["query seq, subject seq", "Query sequence with gaps, Subject sequence with gaps"]
)
def test_fields_lines_need_no_gap(write, names):
    fields = "# Fields: query id, subject id, evalue, q. start, q. end, s. start, s. end"
    path = write(f"{fields}, {names}\nq\tt\t1e-20\t1\t3\t1\t3\tMKV\tMRV\n")
    assert pieces_of(path) == [[PIECES[1]]]


@pytest.mark.parametrize("names", ["qseq sseq", "qseq tseq", "query_seq subject_seq"])
def test_ungapped_letters_are_no_alignment(write, caplog, names):
    ranges = [(1, 4, 1, 4), (1, 4, 1, 3)]
    assert pieces_of(write(table(names, ["ACDE\tCDEF", "ACDE\tACE"], ranges))) is None
    assert not caplog.messages
    both = table(f"{names} cigar", ["ACDE\tCDEF\t1I3M1D", "ACDE\tACE\t2M1I1M"], ranges)
    assert pieces_of(write(both)) == [[(1, 4, 1, 4, "1I3M1D")], [(1, 4, 1, 3, "2M1I1M")]]


def test_other_spellings(write):
    cigars = ["1=1X2IMDM", "MMM", "0M2D2M1I"]
    assert pieces_of(write(table("cigar", cigars))) == [[piece] for piece in PIECES]
    letters = ["AC-DEF-G\tAC---FWG", "mk*\tMRV", "'--ACD\tWWAC-"]
    assert pieces_of(write(table("qaln taln", letters))) == [[piece] for piece in PIECES]


@pytest.mark.parametrize("empty", ["", " ", "*", "-", "NA", '"N/A"'])
def test_rows_without_an_alignment(write, caplog, empty):
    expected = [[], [PIECES[1]], []]
    assert pieces_of(write(table("cigar", [empty, "3M", empty]))) == expected
    pair = f"{empty}\t{empty}"
    assert pieces_of(write(table("qaln taln", [pair, LETTERS[1], pair]))) == expected
    assert pieces_of(write(table("cigar", [empty] * 3))) is None
    assert pieces_of(write(table("cigar", [], []))) is None
    assert not caplog.messages


BAD_CIGARS = [
    "4M",
    "3M1I",
    "3M2",
    "3",
    "3S",
    "1M 2M",
    "-3M",
    "3Mé",
    f"{2**64 + 3}M",
    f"{2**28 + 3}M",
]
BAD_LETTERS = ["MKV\tMR", "MKVA\tMRVA", "MKV\tM-V", "M1V\tMRV", "MKV\t", "#NAME?\t#NAME?"]


@pytest.mark.parametrize("bad", BAD_CIGARS + BAD_LETTERS)
def test_a_bad_alignment_costs_only_its_piece(write, caplog, bad):
    names, cells = ("qaln taln", LETTERS) if "\t" in bad else ("cigar", CIGARS)
    path = write(table(names, [cells[0], bad, cells[2]]))
    assert pieces_of(path) == [[PIECES[0]], [], [PIECES[2]]]
    (message,) = caplog.messages
    assert "1 hit " in message
    assert f"{path}, line 3" in message


def test_unknown_reversed_and_huge_ranges(write, caplog):
    ranges = [(0, 2, 1, 3), (3, 1, 1, 3), ("NA", "NA", 1, 3), (1, 2**28, 1, 2**28)]
    assert pieces_of(write(table("cigar", ["3M"] * 3 + [f"{2**28}M"], ranges))) is None
    assert "4 hits" in caplog.text


def test_many_blocks_and_files(write, caplog, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    cells = ["MKV\tMRV"] * 40 + ["MKV\tMR", "MKV-\tM-RV"]
    first = write(table("qseq sseq", cells, [PIECES[1]] * 42) + "# A note\n" * 60, "a.tsv")
    plain = write("query\ttarget\tevalue\nx\ty\t1e-30\n", "b.tsv")
    last = write(table("cigar", ["9M"], PIECES[:1]), "c.tsv")
    (hits,) = read_hits([first, plain, last], side="structure")
    expected = [[PIECES[1]]] * 40 + [[], [(1, 3, 1, 3, "1M1I1M1D")], [], []]
    assert [hits.pieces[i] for i in range(len(hits))] == expected
    (message,) = caplog.messages
    assert "2 hits" in message
    assert "a.tsv, line 42" in message


@pytest.mark.parametrize(("names", "cells"), [("cigar", CIGARS), ("qaln taln", LETTERS)])
def test_resaved(write, names, cells):
    clean = table(names, cells)
    saved = {name: resave(clean) for name, resave in RESAVED_TABLE.items()}
    for name, content in (saved | dict(variants(clean, TABLE_CELLS, random.Random(0)))).items():
        assert pieces_of(write(content)) == [[piece] for piece in PIECES], name


def test_a_short_last_cigar_is_no_sign_of_a_cut(write):
    pieces = [PIECES[0]] * 20 + [PIECES[1]]
    content = table("cigar", [piece[4] for piece in pieces], pieces).rstrip()
    assert pieces_of(write(content)) == [[piece] for piece in pieces]


def test_the_best_row_does_not_depend_on_order(write):
    rows = [f"q\tt\t1e-20\t1\t4\t1\t3\t{cigar}\n" for cigar in ("1M1I2M", "2M1I1M", "*")]
    rows.append("q\tt\t1e-10\t1\t4\t1\t3\t3M1I\n")
    kept = set()
    for order in permutations(rows):
        hits = read(write(table("cigar", [], []) + "".join(order)), "structure")
        assert hits.pieces[order.index(rows[3])] == [(1, 4, 1, 3, "3M1I")]
        kept.add(hits.best().pieces[0][0][4])
    assert kept in ({"1M1I2M"}, {"2M1I1M"})


def test_other_tables_have_no_pieces_and_load_no_compiler(write):
    aligned = write(table("cigar", CIGARS), "aligned.tsv")
    plain = write(table("note", CIGARS), "plain.tsv")
    rangeless = write("query\ttarget\tevalue\tcigar\nq\tt\t1e-20\t3M\n", "rangeless.tsv")
    code = (
        "import sys; from gpu_cmsearch.io.hits import read_hits;"
        "print(read_hits(sys.argv[1:2], side='sequence')[0].pieces,"
        "read_hits(sys.argv[2:], side='structure')[0].pieces, 'numba' in sys.modules)"
    )
    command = [sys.executable, "-c", code, aligned, plain, rangeless]
    assert subprocess.check_output(command, text=True).split() == ["None", "None", "False"]


@pytest.mark.parametrize("tool", ["mmseqs", "diamond"])
def test_what_the_tools_write(shared, tmp_path, caplog, tool):
    """Each piece, laid over the sequences, gives the gapped letters that the tool printed."""
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    fasta, out = shared / "formats" / "domains.fasta", tmp_path / "hits.tsv"
    if tool == "mmseqs":
        names = f"{COLUMNS} cigar qaln taln"
        options = ["-s", "4", "-k", "5", "--format-output", names.replace(" ", ",")]
        commands = [["easy-search", fasta, fasta, out, tmp_path / "work", *options]]
    else:
        names = "qseqid sseqid evalue qstart qend sstart send cigar qseq_gapped sseq_gapped"
        commands = [
            ["makedb", "--in", fasta, "-d", tmp_path / "db"],
            ["blastp", "-q", fasta, "-d", tmp_path / "db", "-o", out, "-f", "6", *names.split()],
        ]
    for command in commands:
        subprocess.run([tool, *command, "--threads", "1"], check=True, capture_output=True)
    found = pieces_of(out, columns=names)
    assert found == pieces_of(out, columns=names.replace("cigar", "unread"))
    assert not caplog.messages
    assert {"I", "D"} <= set("".join(piece[4] for (piece,) in found))
    sequences = read_fasta(fasta)
    for (piece,), line in zip(found, out.read_text().splitlines(), strict=True):
        cells = line.split("\t")
        runs = Pieces.of([[piece]]).runs
        steps = np.repeat(runs & 15, runs >> 4)
        for name, first, gap, printed in zip(cells, piece[:4:2], (2, 1), cells[8:], strict=False):
            residues = iter(sequences[name][first - 1 :])
            assert "".join("-" if step == gap else next(residues) for step in steps) == printed
