import re
from pathlib import Path

import numpy as np
import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.hits.hhr_alignments import read_alignments
from gpu_cmsearch.modelling.given import by_pair, carry_over

SAMPLES = Path(__file__).parents[1] / "io" / "samples"
REPORT = SAMPLES / "hhalign.hhr"
QUERY = read_fasta(SAMPLES / "queries.fasta")["f0_m0"]
TEMPLATE = read_fasta(SAMPLES / "db.fasta")["f0_m1"]


def test_a_report_of_hhalign_is_read():
    first, second, *_ = read_alignments(REPORT)
    assert first[:3] == ("f0_m0", "f0_m1", pytest.approx(0.9768))
    assert second[3:] == (("KIVIVFFRLQ", "KFDLVFNRAA"), (48, 12), "4445565543")
    alignment, _, confidence = carry_over(first, QUERY, TEMPLATE)
    expected = [-1, *range(1, 53), -1, -1, *range(53, 60), *range(61, 73), -1, -1, -1]
    assert alignment.tolist() == expected
    assert confidence[:4] == pytest.approx([0, 0.5, 0.8, 0.9])


def test_residues_that_the_chain_lacks_are_left_unaligned():
    first = next(read_alignments(REPORT))
    whole = carry_over(first, QUERY, TEMPLATE).alignment
    seen = np.r_[4:24, 33:74]
    found = carry_over(first, "GSHM" + QUERY, "".join(TEMPLATE[j] for j in seen)).alignment[4:]
    assert np.where(found < 0, -1, seen[found]).tolist() == [j if j in seen else -1 for j in whole]


def test_an_alignment_of_other_sequences_is_left_out(caplog):
    assert carry_over(next(read_alignments(REPORT)), QUERY, TEMPLATE[::-1]) is None
    assert "not theirs" in caplog.text


def test_structure_rows_and_line_ends_change_nothing(tmp_path):
    text = re.sub(
        r"^([QT]) Consensus +\d+ (\S+) .*\n",
        lambda row: f"{row[0]}{row[1]} ss_pred             {'C' * len(row[2])}\n",
        REPORT.read_text(),
        flags=re.MULTILINE,
    )
    (tmp_path / "a.hhr").write_bytes(text.replace("\n", "\r\n").encode())
    (tmp_path / "notes.txt").write_text("Not a report.")
    assert list(read_alignments(tmp_path)) == list(read_alignments(REPORT))


def test_bad_reports_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no \.hhr file"):
        list(read_alignments(tmp_path))
    with pytest.raises(InputError, match=r"not an \.hhr report"):
        list(read_alignments(SAMPLES / "blast6.tsv"))
    (tmp_path / "cut.hhr").write_text(REPORT.read_text()[:900])
    with pytest.raises(InputError, match="truncated"):
        list(read_alignments(tmp_path))
    with pytest.raises(InputError, match=r"No \.hhr alignment is of one of the queries"):
        by_pair(read_alignments(REPORT), ["other"], ["f0_m1"])


def test_real_wrapped_alignments_spell_their_sequences(shared):
    sequences = read_fasta(shared / "formats" / "domains.fasta")
    rows = list(read_alignments(shared / "formats" / "hhalign.hhr.gz"))
    assert len(rows) == 649 - 85  # The others have one column, and are printed with no residues.
    assert max(len(row.confidence) for row in rows) > 200
    for row in rows:
        for name, text, start in zip(row[:2], row.rows, row.starts, strict=True):
            assert sequences[name].startswith(text.replace("-", ""), start)
            assert len(text) == len(row.confidence)
