import gzip
import logging
import os
import tracemalloc
from pathlib import Path

import pytest

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_DESCRIPTION_LENGTH, MAX_ID_LENGTH
from gpu_cmsearch.io import text
from gpu_cmsearch.io.fasta import described_records, is_fasta, read_fasta

A, B = "MKVLAWGHEDRSTPQNYFCI" * 2, "GSHMEELLKRAWDPTVQ"
GAPPED = "--" + A[2:]
INSERTED = "--" + A[2:9] + "gsg" + A[9:]
ROWS = f">q one\n{A}\n>h\n{GAPPED}\n>h\n{INSERTED}\n"
STOCKHOLM = (
    f"# STOCKHOLM 1.0\n#=GS q DE one\nq {A[:20]}..\nh {A[:22]}\n#=GC RF xx\n\n"
    f"q {A[20:]}\nh {A[20:]}\n//\n"
)
CLUSTAL = (
    "CLUSTAL O(1.2.4) multiple sequence alignment\n\n"
    f"q {A[:20]}-- 20\nq {A[:22]} 22\n  **:.\n\nq {A[20:]} 40\nq {A[:20]}\n"
)


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x", ROWS, {"q": A}),
        ("x.a3m", f">q\n{A}\n>h\n{A[::-1]}\n", {"q": A}),
        ("x.A2M", f">q\n{A[:9]}..{A[9:]}\n>h\n{A[:9]}gs{A[9:]}\n", {"q": A}),
        ("x", f">ss_pred\n{'C' * 40}\n>ss_conf\n{'9' * 40}\n>q_consensus\n{A}\n{ROWS}", {"q": A}),
        ("x.a3m", f">q_consensus\n{A}\n", {"q_consensus": A}),
        ("x", f"#40\t1\n>101\n{A}\n>h\n{A}\n", {"101": A}),
        ("x", f"#40,17\t1,2\n>101\t102\n{A}{B}\n>101\n{A}{'-' * 17}\n", {"101_1": A, "101_2": B}),
        ("x", f">q\n{A}\n>h\n{GAPPED}\n\0>r\n{A}\n>h\n{GAPPED}\n\0", {"q": A, "r": A}),
        ("x", f"{ROWS}//\n>r\n{A}\n>h\n{GAPPED}\n", {"q": A, "r": A}),
        ("x.a3m", f"{ROWS}>r\n{B}\n>h\n-{B[1:]}\n", {"q": A, "r": B}),
        ("x.a3m", f"#40 1\n>101\n{A}\n#17 1\n>101\n{B}\n", {"101": A, "x_101": B}),
        ("x", f"#40,17 1,1\n>101\n{A}{'-' * 17}\n>102\n{'-' * 40}{B}\n", {"101_1": A, "101_2": B}),
        ("x", STOCKHOLM + STOCKHOLM.replace("q", "r"), {"q": A, "r": A}),
        ("x", CLUSTAL, {"q": A}),
        ("x", f"MUSCLE (3.8) multiple sequence alignment\n\nq {A}\nh {GAPPED}\n", {"q": A}),
        ("x", f">P1;q\nHelicase - E. coli\n{A}*\nC;Species: x\n>F1;r\n\n{B}*\n", {"q": A, "r": B}),
        ("x", f"C; a note\n>P1;q\nstructureX:1abc:1:A:9:B::::\n{A}-/{B}*\n", {"q_1": A, "q_2": B}),
        (
            "x",
            f">P1;q\nstructure:q::\n{A}*\n>P1;r\nsequence:r::\n{GAPPED}*\n",
            {"q": A, "r": A[2:]},
        ),
        ("x", f">P1;q\nRUVA\n{A}*\n>DL;gene\nIts gene\nACGT*\n", {"q": A}),
        ("x", f">P1;q\n{A}\n{B}*\n", {"q": A + B}),
        ("x", f">P1;size=3\n{A}\n{B}\n", {"P1;size=3": A + B}),
        ("x", f">c\n{A}:\n{B}\n>d\n{B}:\n", {"c_1": A, "c_2": B, "d": B}),
        ("my protein.txt", f"{A}\n{A}\n{B}*\n", {"my_protein": A + A + B}),
        ("p.seq", f"  1 {A[:10]} {A[10:20]} {A[20:30]}\n 31 {A[30:]}\n//\n".lower(), {"p": A}),
        # Separate proteins, however much they look like an alignment.
        ("x.fasta", f">q\n{A}\n>h\n{GAPPED}\n", {"q": A, "h": A[2:]}),
        ("x", f">q\n{A}\n>h\n{A}\n>i\n{A}\n", {"q": A, "h": A, "i": A}),
        ("x", f">q\n{A.lower()}\n>h\n{B.lower()}\n>i\nmkv\n", {"q": A, "h": B, "i": "MKV"}),
        ("x", f">q\n{B}\n>h\nmhh{B}\n>i\n{B}hh\n", {"q": B, "h": f"MHH{B}", "i": f"{B}HH"}),
        ("x", ">q\nmkXv\n>h\nmXkvla\n>i\nmXk\n", {"q": "MKXV", "h": "MXKVLA", "i": "MXK"}),
        ("x", f">q\n{A}\n>consensus\n{B}\n", {"q": A, "consensus": B}),
    ],
)
def test_formats(name, content, expected, size, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    path = write(content, name)
    assert is_fasta(path)
    assert read_fasta(path) == expected


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("x", ROWS, "holds one alignment or HMM, q"),
        ("x", STOCKHOLM + STOCKHOLM.replace("q", "r"), "2 alignments"),
        ("x", f">q\n{A}\n>h\n{GAPPED}\n", "read each as a separate sequence"),
        ("x", A, "read it as one sequence"),
    ],
)
def test_notes(name, content, note, write, caplog):
    with caplog.at_level(logging.INFO, "gpu_cmsearch"):
        read_fasta(write(content, name))
    assert note in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("LOCUS       NP_1   40 aa   linear\nORIGIN\n 1 mkvlawghed\n//\n", "GenBank"),
        ("ID   X_ECOLI   Reviewed;   40 AA.\nSQ   SEQUENCE\n", "UniProt"),
        ("@read\nACGT\n+\n>III\n", "FASTQ"),
        ("@read\nACGT\n+\nIIII\n", "FASTQ"),
        ("HMMER3/f [3.3.2 | Nov 2020]\nNAME  q\n", "HMMER profile ends with"),
        ("HMMER2.0  [2.3]\nNAME  q\n", "hmmconvert"),
        (f"HHsearch 1.5\nNAME  q\nSEQ\n>q\n{A}\n", "HH-suite profile"),
        (f" 2 40\nq         {A}\nh         {A}\n", "PHYLIP"),
        (STOCKHOLM.removesuffix("//\n"), "truncated"),
        (f">P1;q\nHelicase\n{A}\n", "PIR entry q"),
        (f"{B}\n{A}\n", "several sequences"),
        (f"q helicase\n{A}\n", "must begin with '>'"),
        (f">q\n{A}\nSource: Escherichia\n", "':' in q"),
        (f">q\n{A}\n{A}\nMK\0\0\0\n>r\n{B}\n", "not an amino acid"),
        (f"#40,18\t1,1\n>101\n{A}{B}\n", "57 columns"),
    ],
)
def test_refusals(content, cause, write):
    assert is_fasta(write(content))
    with pytest.raises(InputError, match=cause):
        read_fasta(write(content))


def test_a_bare_sequence_from_a_pipe():
    out, into = os.pipe()
    os.write(into, A.encode())
    os.close(into)
    path = Path(f"/dev/fd/{out}")
    assert is_fasta(path)
    assert read_fasta(path) == {"query": A}
    os.close(out)


def test_descriptions_of_several_files(write):
    files = [
        write(f">a  two\twords\x01more \n{A}\n>b\n{B}\n>long {'x' * 5000}\n{B}\n", "1"),
        write(f">b again\n{B}\n", "2"),
        write(STOCKHOLM, "3"),
        write(f">P1;p\nA title\n{A}*\n", "4"),
    ]
    assert {name: words for name, _, words in described_records(files)} == {
        "a": "two words more",
        "b": "",
        "long": "x" * MAX_DESCRIPTION_LENGTH,
        "q": "one",
        "p": "A title",
    }
    with pytest.raises(InputError, match="earlier file"):
        list(described_records([files[0], write(f">a\n{B}\n")]))


def test_nucleic_acids_of_the_pdb_get_one_warning(write, caplog):
    short = "".join(f">{i}_B mol:na length:4  DNA (5'-D(*CP*G)-3')\nCG(I)\n" for i in range(3000))
    huge = ">1_C mol:na length:9000000  RNA\n" + ("ACGU" * 25 + "\n") * 90_000
    content = f"{short}{huge}>1_A mol:protein length:40  X\n{A}\n"
    assert read_fasta(write(content)) == {"1_A": A}
    (record,) = caplog.records
    assert "and 2,998 more" in record.getMessage()


@pytest.mark.parametrize("start", [">q\n", "#40 1\n>q\n", "", ">P1;q\nTitle\n"])
def test_a_huge_record_is_not_read_whole(start, write):
    part = gzip.compress((A + "\n").encode() * 100_000)
    path = write(gzip.compress(start.encode()) + part * 100)
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="100,000 residues"):
            read_fasta(path)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_the_limit_of_an_id(write):
    assert read_fasta(write(f">{'x' * MAX_ID_LENGTH}\n{A}\n"))
    with pytest.raises(InputError, match="500,000 characters; the limit is 1,000") as error:
        read_fasta(write(f">{'x' * 500_000}\n{A}\n"))
    assert "x" * 81 not in str(error.value)


def test_downloads(shared):
    folder = shared / "formats/downloads/queries"
    ruva = read_fasta(folder / "complex.fasta")["complex_1"]
    for path in (p for p in folder.iterdir() if p.suffix in (".a3m", ".pir", ".sto", ".aln")):
        assert read_fasta(path) == {"101" if path.stem == "nul" else "ruva": ruva}, path
    assert len(read_fasta(folder / "bare.txt")["bare"]) == 146
