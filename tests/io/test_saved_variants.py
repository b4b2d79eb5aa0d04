"""A file gives the same result however it was saved."""

import random

import pytest

from gpu_cmsearch.io.fasta import is_fasta, read_fasta
from gpu_cmsearch.io.labels import read_classification
from tests.support import label_files
from tests.support.hit_files import SAMPLES, read, rows
from tests.support.saving import SEQUENCE_CELLS, TABLE_CELLS, WORD_CELLS, variants

TABLE = TABLE_CELLS | WORD_CELLS


def sequences(path):
    assert is_fasta(path)
    return read_fasta(path)


def labels(path):
    return read_classification([path])


def hits(path):
    assert not is_fasta(path)
    found = read(path)
    return found.ids, rows(found), None if found.ranges is None else found.ranges.tolist()


def sample(name):
    return (SAMPLES / name).read_text()


CASES = {
    "fasta": (sample("db.fasta"), sequences, WORD_CELLS | SEQUENCE_CELLS),
    "labels": ("id\tsccs\tlength\nd1\ta.1.1.2\t9\nd2\tNA\t8\nd3\tb.2.1.1\t7\n", labels, TABLE),
    "ecod codes": ("ecod_domain_id\tf_id\nx\t2.10.1.1\ny\t1.1.1\n", labels, TABLE),
    "dir.des": (label_files.SCOP_DES, labels, TABLE_CELLS),
    "cath list": (label_files.CATH_LIST, labels, WORD_CELLS),
    "cath names": (label_files.CATH_NAMES, labels, {}),
    "old ecod": (label_files.OLD_ECOD, labels, TABLE_CELLS),
    "new ecod": (label_files.NEW_ECOD, labels, TABLE_CELLS),
    **{name: (sample(name), hits, TABLE) for name in ("blast6.tsv", "mmseqs.tsv")},
    **{name: (sample(name), hits, TABLE_CELLS) for name in ("blast7.tsv", "diamond.tsv")},
    **{name: (sample(name), hits, WORD_CELLS) for name in ("phmmer.tblout", "hmmscan.domtblout")},
    **{name: (sample(name), hits, {}) for name in ("hhalign.hhr", "tmalign.txt")},
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_result(case, write):
    content, reader, cells = CASES[case]
    expected = reader(write(content))
    for name, saved in variants(content, cells, random.Random(case)):
        assert reader(write(saved, f"{name}.txt")) == expected, name
