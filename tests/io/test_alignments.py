"""Alignments and HMMs, read whole."""

import gzip
import pickle
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import has_relatives, unpack
from gpu_cmsearch.core.sequences import AMINO_ACIDS
from gpu_cmsearch.io.alignments import rows as rows_module
from gpu_cmsearch.io.fasta import described_records, is_fasta, read_alignments, read_fasta
from gpu_cmsearch.io.query_kinds import holds_structures
from tests.support.families import a3m_text, clustal_text, diverged, stockholm_text
from tests.support.proteins import random_sequence, write_text

RNG = np.random.default_rng(1)
ROWS = diverged(RNG, random_sequence(RNG, 70), 8)
A3M = a3m_text("q", ROWS)
# The same alignment, in which two rows have residues that the first lacks.
WIDE = [row[:20] + ("GSG" if n in (2, 5) else "---") + row[20:] for n, row in enumerate(ROWS)]
INSERTED = [row[:20] + row[20:23].lower().strip("-") + row[23:] for row in WIDE]


def plain_counts(rows):
    """Henikoff's weights, and the shares and depths that they give."""
    columns = [
        [(n, row[i]) for n, row in enumerate(rows) if row[i] != "-"] for i in range(len(rows[0]))
    ]
    weights = np.zeros(len(rows))
    for column in columns:
        seen = Counter(letter for _, letter in column)
        for n, letter in column:
            residues = len(rows[n].replace("-", ""))
            weights[n] += 1 / len(seen) / seen[letter] / max(residues, min(len(columns), 30))
    counts = np.array(
        [[sum(weights[n] for n, x in c if x == a) for a in AMINO_ACIDS] for c in columns]
    )
    shares, covered = counts / counts.sum(1, keepdims=True), counts.sum(1) / counts.sum(1).max()
    entropy = np.average([-sum(p * np.log(p) for p in row if p) for row in shares], weights=covered)
    return shares, 1 + (max(np.exp(entropy), 1.1 if entropy else 1) - 1) * covered


@given(st.integers(1, 2**32), st.integers(1, 12), st.integers(6, 60))
def test_shares_and_depths_equal_a_plain_reference(write, seed, count, width):
    rng = np.random.default_rng(seed)
    rows = diverged(rng, random_sequence(rng, width), count)
    shares, depths, states = unpack(read_fasta(write(a3m_text("q", rows), "x.a3m"))["q"].columns)
    expected = plain_counts(rows)
    np.testing.assert_allclose(shares, expected[0], atol=0.51 / 255)
    np.testing.assert_allclose(depths, expected[1], atol=0.51 / 12)
    assert not states.any()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.a3m", a3m_text("q", INSERTED)),
        ("x", a3m_text("q", INSERTED)),
        (
            "x.a2m",
            a3m_text("q", [r[:20] + r[20:23].lower().replace("-", ".") + r[23:] for r in WIDE]),
        ),
        ("x.a3m", a3m_text("q", WIDE)),
        ("x.afa", a3m_text("q", WIDE)),
        ("x.aln", a3m_text("q", WIDE).lower()),
        ("x.afa", a3m_text("q", [f"{row[:30]}\n{row[30:]}" for row in WIDE])),
        ("x", stockholm_text("q", [row.replace("---", "...") for row in WIDE])),
        ("x", clustal_text("q", WIDE)),
        ("x.a3m.gz", gzip.compress(A3M.encode())),
        ("x.a3m", "\ufeff" + A3M.replace("\n", "\r\n\r\n")),
        ("x.sto", stockholm_text("q", WIDE).replace("\n", "\r\n")),
    ],
)
def test_every_format_gives_the_same_family(write, name, content):
    [(found, family)] = read_fasta(write(content, name)).items()
    assert (found, family) == ("q", ROWS[0])
    expected = read_fasta(write(A3M, "plain.a3m"))["q"].columns
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(family)).columns, expected)


def test_copies_of_a_row_add_nothing(write):
    def family(rows):
        return read_fasta(write(a3m_text("q", rows), "x.a3m"))["q"]

    assert not has_relatives(family([ROWS[0]] * 50))
    assert has_relatives(family(ROWS[:2]))
    few, many = (unpack(family([ROWS[0], *[ROWS[0][::-1]] * n]).columns)[0] for n in (1, 500))
    np.testing.assert_allclose(many, few, atol=0.07)


@pytest.mark.parametrize("at", [1, 4, 7])
@pytest.mark.parametrize(
    "change", [lambda row: row[:-3], lambda row: row + "KK", lambda row: "M" * 9]
)
@pytest.mark.parametrize(
    ("name", "form"),
    [("x.a3m", a3m_text), ("x.afa", a3m_text), ("x", stockholm_text), ("x", clustal_text)],
)
def test_a_ragged_alignment_is_an_error(write, name, form, change, at):
    rows = [row[:45] for row in ROWS]
    rows[at] = change(rows[at])
    with pytest.raises(InputError, match=r"line \d+: the alignment is ragged: the row row\d has"):
        read_fasta(write(form("q", rows), name))


def test_a_strange_sign_or_too_many_rows_are_refused(write, monkeypatch):
    with pytest.raises(InputError, match=r"line 17: '\?' in h is not an amino acid"):
        read_fasta(write(f"{A3M}>h\n?{ROWS[0][1:]}\n", "x.a3m"))
    monkeypatch.setattr(rows_module, "MAX_ALIGNMENT_ROWS", 5)
    for name, form in ("x.a3m", a3m_text), ("x", stockholm_text):
        with pytest.raises(LimitError, match="may have 5 rows"):
            read_fasta(write(form("q", ROWS), name))


def test_secondary_structure_comes_with_its_confidence(write):
    rows = ">q\nMK-VL\n>h\nMRAVI\n"
    text = f">ss_pred\nHH-EC\n>ss_conf\n90-99\n{rows}"
    states = unpack(read_fasta(write(text))["q"].columns)[2]
    assert states.argmax(axis=1).tolist() == [0, 0, 1, 2]
    np.testing.assert_allclose(states.max(axis=1), [0.96, 0.42, 0.96, 0.96], atol=0.01)
    states = unpack(read_fasta(write(f">ss_dssp\nE----\n{text}"))["q"].columns)[2]
    assert states.argmax(axis=1).tolist() == [1, 0, 1, 2]
    text = "# STOCKHOLM 1.0\nq MK.VL\nh MRAVI\n#=GC SS_cons GTTB.\n//\n"
    states = unpack(read_fasta(write(text))["q"].columns)[2]
    assert (states[:3].argmax(axis=1).tolist(), states[3].sum()) == ([0, 2, 1], 0)


def test_each_chain_of_a_complex_has_its_own_columns(write):
    first, second = [row[:40] for row in ROWS], [row[40:] for row in ROWS]
    rows = [ROWS[0], *(row + "-" * 30 for row in first[1:]), *("-" * 40 + r for r in second[1:])]
    found = read_fasta(write("#40,30\t1,1\n" + a3m_text("101", rows)))
    for family, own in zip(found.values(), (first, second), strict=True):
        np.testing.assert_allclose(unpack(family.columns)[0], plain_counts(own)[0], atol=0.01)


def hmm_text(name, shares, consensus):
    lines = [
        "HMMER3/f [3.3.2 | Nov 2020]",
        f"NAME  {name}",
        "DESC  A family",
        f"LENG  {len(shares)}",
    ]
    lines += [
        "ALPH  amino",
        "CONS  yes",
        "CS    yes",
        "HMM  " + "  ".join(AMINO_ACIDS),
        " m->m m->i",
    ]
    between = ["  ".join(["2.99573"] * 20), " 0.01 4.8 5.5 0.6 0.7 0.00000 *"]
    lines += [f"  COMPO {between[0]}", *between]
    for node, (row, letter) in enumerate(zip(shares, consensus, strict=True), 1):
        cells = " ".join(f"{-np.log(p):.5f}" if p else "*" for p in row)
        lines += [f"{node:7} {cells} {node} {letter} - - H", *between]
    return "\n".join([*lines, "//\n"])


def test_hmms_give_their_emissions(write):
    shares = np.random.default_rng(1).dirichlet(np.ones(20), 5)
    shares[0] = np.eye(20)[3]
    text = hmm_text("one", shares, "Ekvla")
    found = read_fasta(write(text + hmm_text("two", shares[:3], "mkw")))
    assert found == {"one": "EKVLA", "two": "MKW"}
    read, depths, states = unpack(found["one"].columns)
    np.testing.assert_allclose(read, shares, atol=0.003)
    assert depths.min() > 5
    assert (states[:, 0] > 0.9).all()
    for old, new, cause in (
        ("LENG  5", "LENG  6", "5 match states"),
        ("-0.00000", "3.0", "sum to 1"),
        ("-0.00000", "oops", "sum to 1"),
        ("//\n", "", "truncated"),
        ("amino", "DNA", "nucleic acid"),
    ):
        with pytest.raises(InputError, match=cause):
            read_fasta(write(text.replace(old, new)))


@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_a_folder_or_an_archive(tmp_path, packing, caplog):
    (path := tmp_path / "all" / "deeper").mkdir(parents=True)
    (path / "job.a3m").write_text(a3m_text("101", ROWS))
    (path / "b.fasta").write_text(a3m_text("b", WIDE))
    (path / "c.sto.gz").write_bytes(gzip.compress(stockholm_text("c", ROWS).encode()))
    (path / "._c.sto").write_bytes(b"\0")
    (path / "notes.txt").write_text("notes")
    path = path.parent
    if packing:
        path = tmp_path / shutil.make_archive(str(tmp_path / "packed"), packing, path)
    assert is_fasta(path)
    assert not holds_structures(path)
    with caplog.at_level("INFO"):
        found = read_fasta(path)
    assert found == dict.fromkeys(["job", "b", "c"], ROWS[0])
    assert all(map(has_relatives, found.values()))
    assert "notes.txt" in caplog.text


def test_a_predictors_download_is_its_structures_and_a_cut_archive_an_error(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "job.zip", "w") as archive:
        archive.writestr("job.a3m", A3M)
        archive.writestr("job_rank_001.pdb", "ATOM")
    assert holds_structures(path)
    assert list(read_alignments(path)) == ["q"]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cut or damaged"):
        read_alignments(path)
    with pytest.raises(InputError, match="holds no alignment"):
        read_alignments(tmp_path)


def test_a_proteins_deepest_alignment_is_taken_and_named_by_its_folder(tmp_path):
    other = [row[::-1] for row in ROWS]
    for name, text in {
        "a/a.fasta": f">a\n{ROWS[0]}\n",
        "a/msas/few.a3m": a3m_text("query", ROWS[:2]),
        "a/msas/many.a3m": a3m_text("query", ROWS),
        "b/msas/few.a3m": a3m_text("query", other),
        "b/msas/many.a3m": a3m_text("query", other[:3]),
        "c.a3m": a3m_text("101", ROWS),
        "c_env/uniref.a3m": a3m_text("101", ROWS[:2]),
    }.items():
        write_text(tmp_path / name, text)
    found = read_fasta(tmp_path)
    assert sorted(found) == ["a", "b", "c"]
    np.testing.assert_array_equal(found["a"].columns, found["c"].columns)
    np.testing.assert_array_equal(found["b"].columns[::-1], found["c"].columns)
    files = [tmp_path / "a/a.fasta", write_text(tmp_path / "a.sto", stockholm_text("a", ROWS))]
    assert has_relatives(read_alignments(*files)["a"])
    with pytest.raises(InputError, match="a came earlier"):
        list(described_records(files))


def test_a_folder_of_hits_or_of_fasta_is_told_by_what_it_holds(tmp_path):
    write_text(tmp_path / "hits/result.aln", "a\tb\t1e-5\n")
    write_text(tmp_path / "plain/one.fa", f">a\n{ROWS[0]}\n")
    write_text(tmp_path / "plain/README.txt", "notes")
    assert (is_fasta(tmp_path / "hits"), is_fasta(tmp_path / "plain")) == (False, True)


def test_a_fragment_as_the_first_row(write, caplog):
    text = stockholm_text("part", ["-" * 50 + ROWS[0][50:], *ROWS])
    assert read_fasta(write(text)) == {"part": ROWS[0][50:]}
    assert "has only 30% of" in caplog.text
    published = text.replace("\n\n", "\n#=GF ID Trx\n#=GF AC PF00085.1\n", 1)
    assert read_fasta(write(published)) == {"Trx": ROWS[0]}


def test_a_deep_alignment(write):
    rows = diverged(np.random.default_rng(1), ROWS[0], 100_000)
    shares = unpack(read_fasta(write(a3m_text("q", rows), "x.a3m"))["q"].columns)[0]
    assert (
        np.mean([AMINO_ACIDS[row.argmax()] == a for row, a in zip(shares, ROWS[0], strict=True)])
        > 0.95
    )
