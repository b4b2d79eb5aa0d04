"""The tools' output on 24 SCOP domains, with values and counts that were read off it."""

from collections import Counter

import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.ids import join_ids, unify
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.core.spellings import plain_name
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.labels import read_labels
from tests.support.hit_files import read, rows

PAIR = ("d1cg5a_", "d2w72b_")
CUSTOM = "6 sseqid qseqid bitscore evalue qlen slen pident stitle"


@pytest.mark.parametrize(
    ("name", "options", "forward", "reverse"),
    [
        ("blast.outfmt6.tsv", {}, 2.85e-21, 1.34e-16),
        ("blast.outfmt7.tsv", {"score": "bits"}, 74.3, 62),
        ("blast.custom6.tsv", {"columns": CUSTOM}, 2.85e-21, 1.34e-16),
        ("blast.custom7.tsv", {}, 2.85e-21, 1.34e-16),
        ("diamond.tsv", {}, 1.05e-19, 2.77e-20),
        ("diamond.header.tsv", {}, 1.05e-19, 2.77e-20),
        ("mmseqs.m8", {}, 3.961e-19, 2.522e-19),
        ("mmseqs.mode4.tsv", {}, 3.961e-19, 2.522e-19),
        ("phmmer.tblout", {}, 6.5e-19, 6.7e-19),
        ("phmmer.domtblout", {}, 6.5e-19, 6.7e-19),
        ("phmmer.domtblout", {"score": "i-evalue"}, 7.2e-19, 7.2e-19),
        ("hmmscan.tblout", {}, 2.3e-19, 9e-20),
        ("hmmsearch.tblout", {}, 9e-20, 2.3e-19),
        ("hhalign.hhr.gz", {}, 0.983, 0.9808),
        ("hhalign.three_queries.hhr", {"score": "evalue"}, 4.1e-13, 2.7e-12),
        ("tmalign.txt.gz", {"score": "tm1"}, 0.91533, 0.88603),
        ("tmalign.one_pair.txt", {}, (0.91533 + 0.88603) / 2, None),
        ("foldseek.m8", {"side": "structure"}, 1.515e-7, None),
        ("foldseek.tmalign.m8", {"side": "structure", "score": "tmscore"}, 0.9007, None),
        ("foldseek.mode4.tsv", {"side": "structure"}, (0.924 + 0.8937) / 2, None),
    ],
)
def test_reference_pair(shared, name, options, forward, reverse):
    best = read(shared / "formats" / name, **options).best()
    values = {(plain_name(q), plain_name(t)): value for q, t, value in rows(best)}
    assert values[PAIR] == pytest.approx(forward, rel=1e-9, abs=0)
    assert reverse is None or values[PAIR[::-1]] == pytest.approx(reverse, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("blast.outfmt6.tsv", (126, 119, 7, 9, 33)),
        ("diamond.tsv", (42, 42, 0, 0, 18)),
        ("mmseqs.m8", (49, 49, 0, 7, 22)),
        ("phmmer.tblout", (441, 441, 0, 47, 39)),
        ("phmmer.domtblout", (376, 343, 31, 53, 39)),
        ("hmmscan.tblout", (451, 451, 0, 45, 36)),
        ("hmmsearch.tblout", (451, 451, 0, 45, 36)),
        ("hhalign.hhr.gz", (649, 576, 73, 0, 22)),
    ],
)
def test_counts(shared, name, counts):
    hits = read(shared / "formats" / name, score="evalue")
    pairs = Counter(row[:2] for row in rows(hits))
    repeated = sum(count > 1 for count in pairs.values())
    one_way = sum(pair[::-1] not in pairs for pair in pairs)
    strong = sum(q != t and value <= 1e-3 for q, t, value in rows(hits.best()))
    assert (len(hits), len(pairs), repeated, one_way, strong) == counts


@pytest.mark.parametrize("side", ["sequence", "structure"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("blast.custom6.tsv", "--columns"),
        ("foldseek.tmalign.m8", "--score"),
        ("traps/long_path.tmalign.txt", "50 characters"),
    ],
)
def test_refusals(shared, name, cause, side):
    with pytest.raises(InputError, match=cause):
        read(shared / "formats" / name, side)


def test_awkward_ids(shared):
    known = list(read_fasta(shared / "formats/traps/ids.fasta"))
    paths = set(shared.glob("formats/traps/ids.*")) - {shared / "formats/traps/ids.fasta"}
    assert len(paths) == 6
    for path in paths:
        hits = unify(read(path))
        assert sorted(join_ids(hits.ids, known)) == sorted(known)
        assert len(hits) == (12 if path.suffix == ".hhr" else 144)


def test_evalue_zero(shared):
    paths = set(shared.glob("formats/traps/repeat.*")) - {shared / "formats/traps/repeat.fasta"}
    assert len(paths) == 6
    for path in paths:
        assert ("long", "long", 0) in rows(read(path, score="evalue"))


def test_fasta_and_labels(shared):
    for path in (shared / "formats/traps/fasta").iterdir():
        if path.stem == "dup":
            with pytest.raises(InputError, match="used twice"):
                read_fasta(path)
        else:
            assert [(name, len(s)) for name, s in read_fasta(path).items()] == [("x", 154)]
    labels = Labels.from_codes(list(read_labels(shared / "formats/labels.tsv").values()))
    assert sum(n * (n - 1) for n in Counter(labels.superfamily.tolist()).values()) == 102
