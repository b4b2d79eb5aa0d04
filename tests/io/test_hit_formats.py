"""Native output of the search tools: see samples/make.sh."""

import gzip
import logging
import os
import re
import subprocess
import sys
import threading

import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.io import text
from gpu_cmsearch.io.fasta import is_fasta
from gpu_cmsearch.io.hits import read_hits
from tests.support.hit_files import RESAVED, SAMPLES, read, rows

# Rows, and the kind, value and ranges of f0_m0 against f0_m1, as the files print them.
NATIVE = {
    "blast6.tsv": (8, Kind.EVALUE, 1.29e-14, [3, 74, 3, 73]),
    "blast7.tsv": (8, Kind.EVALUE, 1.29e-14, [3, 74, 3, 73]),
    "mmseqs.tsv": (8, Kind.EVALUE, 1.335e-12, [3, 74, 3, 73]),
    "phmmer.tblout": (8, Kind.EVALUE, 2e-13, None),
    "phmmer.domtblout": (8, Kind.EVALUE, 2e-13, [3, 74, 3, 73]),
    "hmmscan.domtblout": (8, Kind.EVALUE, 2.3e-16, [3, 74, 3, 73]),
    "hhalign.hhr": (4, Kind.PROB, 0.9768, [2, 74, 2, 73]),
    "tmalign.txt": (2, Kind.TMSCORE, (0.78877 + 0.81389) / 2, [1, 75, 1, 74]),
}


def sample(name):
    return (SAMPLES / name).read_text()


@pytest.mark.parametrize("name", NATIVE)
def test_native_output(name):
    count, kind, value, ranges = NATIVE[name]
    hits = read(SAMPLES / name)
    (row,) = [i for i, (q, t, _) in enumerate(rows(hits)) if "f0_m0" in q and "f0_m1" in t]
    assert (len(hits), hits.kind) == (count, kind)
    assert hits.value[row] == pytest.approx(value, rel=1e-12, abs=0)
    assert (None if hits.ranges is None else hits.ranges[row].tolist()) == ranges


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("change", RESAVED)
def test_resaved(name, change, write):
    assert rows(read(write(RESAVED[change](sample(name))))) == rows(read(SAMPLES / name))


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("size", [1, 97])
def test_joined_runs_across_blocks(name, size, write, monkeypatch):
    expected = rows(read(SAMPLES / name)) * 2
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    monkeypatch.setattr("gpu_cmsearch.io.hits.cells._PENDING_NAMES", 1)
    assert rows(read(write(sample(name).replace("\n", "\r\n") * 2))) == expected


@pytest.mark.parametrize("name", ["blast7.tsv", "phmmer.tblout", "hhalign.hhr", "tmalign.txt"])
def test_a_cut_anywhere_is_an_error_unless_between_runs(name, write):
    whole = sample(name)
    for end in range(25, len(whole), 7):
        if re.match(r"\s*($|Query   | \*{70}\n \* +TM-align)", whole[end:]):
            continue
        if name == "tmalign.txt" and not whole[whole.rfind("\n", 0, end) : end].strip():
            continue
        with pytest.raises(InputError):
            read(write(whole[:end]))


def test_a_cut_run_in_the_middle(write):
    whole = sample("phmmer.tblout")
    with pytest.raises(InputError, match="truncated"):
        read(write(whole[: whole.index("f1_m0")] + whole))


def test_cut_gzip(write):
    with pytest.raises(InputError, match="truncated"):
        read(write(gzip.compress(sample("blast6.tsv").encode())[:-9]))


def test_queries_with_no_hit_are_searched(write):
    hitless = "".join(f"# BLASTP 2.12.0+\n# Query: q{i} x\n# 0 hits found\n" for i in range(3000))
    hits = read(write(hitless + sample("blast7.tsv")))
    assert (len(hits), len(hits.searched)) == (8, 3005)
    assert read(write(hitless + "# BLAST processed 3000 queries\n")).searched.size == 3000
    report = sample("hhalign.hhr")
    hits = read(write(report[: report.index("  1 f0_m1")] + "\n"))
    assert (len(hits), hits.ids, hits.searched.tolist()) == (0, ["f0_m0"], [0])


def test_no_rows(write):
    comments = "".join(re.findall(r"(?m)^#.*\n", sample("phmmer.domtblout")))
    for content in ("", "\n", "query,target,evalue\n", comments):
        assert len(read(write(content))) == 0
    assert len(read(write(""), score="mine=score")) == 0


def test_diamond_fields():
    hits = read(SAMPLES / "diamond.tsv")
    assert rows(hits)[0] == ("f0_m0", "f0_m0", 1.91e-53)
    assert hits.ranges[0].tolist() == [1, 77, 1, 77]


@pytest.mark.parametrize(
    "columns", ["6 sseqid qseqid evalue stitle", "target,query,evalue,theader"]
)
def test_custom_columns(columns):
    with pytest.raises(InputError, match="--columns"):
        read(SAMPLES / "custom6.tsv")
    assert rows(read(SAMPLES / "custom6.tsv", columns=columns)) == rows(
        read(SAMPLES / "blast6.tsv")
    )
    with pytest.raises(InputError, match="4 columns, but 13 are named"):
        read(SAMPLES / "custom6.tsv", columns="std qlen")


@pytest.mark.parametrize(
    ("name", "score", "value"),
    [
        ("blast6.tsv", "bitscore", 154),
        ("phmmer.tblout", "bits", 156.3),
        ("phmmer.domtblout", "i-evalue", 1.5e-50),
        ("hhalign.hhr", "evalue", 4.2e-12),
        ("hhalign.hhr", "score", 62.78),
        ("tmalign.txt", "tm2", 0.81389),
    ],
)
def test_another_column(name, score, value):
    assert read(SAMPLES / name, score=score).value[0] == value


@pytest.mark.parametrize("name", ["phmmer.tblout", "hhalign.hhr", "blast6.tsv"])
def test_evalues_cannot_be_called_tm_scores(name):
    with pytest.raises(InputError, match="--score"):
        read(SAMPLES / name, score="tmscore")


def test_only_the_best_domain_has_the_value_of_the_whole_sequence(write):
    lines = sample("phmmer.domtblout").splitlines(keepends=True)
    weak = "f0_m1 - 74 f0_m0 - 77 2e-13 38.8 0.1 1 2 3 5 -1.5 0.1 1 2 1 2 1 2 0.5 -\n"
    path = write("".join([*lines[:4], weak, *lines[4:]]))
    for score, own in ((None, 5), ("score", -1.5)):
        hits = read(path, score=score)
        assert hits.ranges[1:3].tolist() == [[1, 2, 1, 2], [3, 74, 3, 73]]
        assert hits.value[1:3].tolist() == [own, 38.8 if score else 2e-13]


def test_hhr_rows_with_no_alignment(write):
    report = sample("hhalign.hhr")
    limited = report[: report.index("No 2")].replace(" -v 0", " -B 1")
    assert [row[1:] for row in rows(read(write(limited), score="score"))] == [
        ("f0_m1", 62.78),
        ("f1_m1", 8.1),
    ]
    with pytest.raises(InputError, match="may be cut"):
        read(write(limited.replace("f1_m1".ljust(30), "x" * 30)))


def test_hhr_names_come_from_the_alignments(write):
    report = (
        sample("hhalign.hhr").replace("f0_m1".ljust(30), "x" * 30).replace(">f0_m1", ">" + "x" * 40)
    )
    assert rows(read(write(report + "\0")))[0][1] == "x" * 40


def test_tmalign_cut_path(write):
    with pytest.raises(InputError, match="50 characters"):
        read(write(sample("tmalign.txt").replace("pdb/f0_m1.pdb".ljust(50), "d" * 50)))


def test_usalign(write):
    report = re.sub(r"\(if (.*)\)", r"(\1: L=77, d0=3.11)", sample("tmalign.txt"))
    report = re.sub(r"(Name of Chain_1: \S+)", r"\1:A (to be superimposed onto Chain_2)", report)
    hits = read(write(report.replace("Chain_", "Structure_")), "structure")
    assert rows(hits)[0] == ("pdb/f0_m0.pdb:A", "pdb/f0_m1.pdb", (0.78877 + 0.81389) / 2)
    header = "#PDBchain1\tPDBchain2\tTM1\tTM2\tRMSD\tID1\tID2\tIDali\tL1\tL2\tLali\n"
    run = header + "a.pdb:A\tb.pdb:_\t0.5\t0.75\t2\t0\t0\t0\t9\t8\t7\n#Total CPU time is 1 s\n"
    assert rows(read(write(run * 2), "structure")) == [("a.pdb:A", "b.pdb:_", 0.625)] * 2


def test_a_folder_gives_one_table_of_each_kind(write, tmp_path, caplog):
    for name in ("blast6.tsv", "phmmer.tblout", "hhalign.hhr"):
        write(sample(name), name)
    write(b"\0\0", ".DS_Store")
    write("", "nothing.tsv")
    with caplog.at_level(logging.INFO):
        tables = read_hits([tmp_path], side="sequence")
    assert [(hits.kind, len(hits)) for hits in tables] == [(Kind.EVALUE, 16), (Kind.PROB, 4)]
    assert re.search(r"4 rows from .*hhalign.hhr \(HH-suite .hhr; Probab", caplog.text)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_can_be_peeked_at_and_then_read(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    content = gzip.compress(sample("phmmer.tblout").encode())
    threading.Thread(target=pipe.write_bytes, args=(content,), daemon=True).start()
    assert not is_fasta(pipe)
    assert len(read(pipe)) == 8


def test_reading_imports_nothing_heavy(write):
    paths = [str(SAMPLES / name) for name in NATIVE] + [str(write("query;target;score\na;b;1,5\n"))]
    code = (
        "import sys; from gpu_cmsearch.io.hits import read_hits;"
        f"read_hits({paths}, side='sequence');"
        "print([name for name in ('pandas', 'scipy', 'numba') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=SAMPLES.parents[2]) == b"[]\n"
