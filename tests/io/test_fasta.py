import pytest

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.io import text
from gpu_cmsearch.io.fasta import is_fasta, read_fasta
from tests.support.hit_files import RESAVED, SAMPLES

FASTA = ">z a > b\nmk-v.\n\n;note\n 11 LA*G uobzj*\n  > 007\nACGT\n"


@pytest.mark.parametrize("change", RESAVED)
@pytest.mark.parametrize("size", [1, 1 << 20])
def test_resaved(change, size, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    path = write(RESAVED[change](FASTA))
    assert is_fasta(path)
    assert list(read_fasta(path).items()) == [("z", "MKVLAGUOBZJ"), ("007", "ACGT")]


def test_skipped_records_are_named(write, caplog):
    assert read_fasta(write(f">e\n>a\nMKV\n>a\nMKV\n>gene\n{'ACGT' * 30}\n")) == {"a": "MKV"}
    for note in ("e: it has no residues", "a: it repeats", "gene: it is DNA"):
        assert f"skipped {note}" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (">a\nMKV\n>a\nMKL\n", "line 3: the id a is used twice"),
        (">a\nMKV\n>\nMKL\n", "line 3: an id is empty"),
        (">a\nMKV\nMKV>b\n", "line 3: '>' in a"),
        ("MKV" * 10 + "\n>a\nMKV\n", "before the first"),
        ("MKV\n", "not FASTA"),
        (">a\n", "no protein sequence"),
    ],
)
def test_refusals(content, cause, write):
    with pytest.raises(InputError, match=cause):
        read_fasta(write(content))


def test_length_limit(write):
    assert read_fasta(write(">a\n" + "M" * MAX_SEQUENCE_LENGTH))
    with pytest.raises(LimitError):
        read_fasta(write(">a\nK" + "M" * MAX_SEQUENCE_LENGTH))


def test_hit_files_are_not_fasta():
    assert {path.name for path in SAMPLES.iterdir() if is_fasta(path)} == {
        "db.fasta",
        "queries.fasta",
    }
    assert not is_fasta(SAMPLES)


def test_too_many_records_are_refused_before_any_is_read(write, monkeypatch):
    monkeypatch.setattr("gpu_cmsearch.io.fasta.MAX_PROTEINS", 3)
    three = "".join(f">s{i} a > b\nMKV\n" for i in range(3))
    assert len(read_fasta(write(three))) == 3
    with pytest.raises(LimitError, match="more than 3 sequences"):
        read_fasta(write(">first\nMK?V\n" + three))
