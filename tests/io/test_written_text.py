import csv
import io

import numpy as np
import pyarrow as pa
import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.calibration import evalue_lines
from gpu_cmsearch.io.models import write_models
from gpu_cmsearch.io.report import read_ids
from gpu_cmsearch.io.results.text import to_lines, to_text
from gpu_cmsearch.modelling.prediction import Prediction
from tests.support.hit_files import SAMPLES, read, rows

PLAIN = ["d1mbaa_", "AF-P1-F1", "sp|P1|X", "5'end", "'a"]
QUOTES = ['"open', 'a"b', '"both"', 'end"', '"']
FORMULAS = ["=1+1", "+a", "-1", "@a", '=HYPERLINK("x")', "'=a"]
IDS = PLAIN + QUOTES + FORMULAS
AS_READ = PLAIN + QUOTES + ["'" + name for name in FORMULAS]


def batch(ids):
    size = len(ids)
    columns = [ids, ids, [1] * size, [-0.5] * size, [3.0] * size, [0.25] * size, [*ids[1:], None]]
    kinds = [pa.string()] * 2 + [pa.int32(), pa.float32(), pa.float64(), pa.float64(), pa.string()]
    names = ["query", "target", "rank", "score", "evalue", "direct_evalue", "via"]
    return pa.RecordBatch.from_arrays(columns, schema=pa.schema(zip(names, kinds, strict=True)))


def parsed(text):
    return list(csv.reader(io.StringIO(text), delimiter="\t", strict=True))


def test_search_rows():
    text = bytes(to_text(batch(IDS))).decode()
    assert [row[:2] for row in parsed(text)] == [[name, name] for name in AS_READ]
    assert [row[6] for row in parsed(text)] == [*AS_READ[1:], ""]
    assert text.startswith("d1mbaa_\td1mbaa_\t1\t-0.5\t3\t0.25\tAF-P1-F1\n")
    for i, line in enumerate(text.splitlines(keepends=True)):
        assert bytes(to_text(batch(IDS)[i : i + 1])).decode() == line
        assert parsed(bytes(to_text(batch([IDS[i]]))).decode())[0][0] == AS_READ[i]


def test_pandas_reads_every_row():
    pandas = pytest.importorskip("pandas")
    text = b"".join(to_lines([batch(IDS)]))
    assert pandas.read_csv(io.BytesIO(text), sep="\t")["target"].tolist() == AS_READ


def test_the_table_of_models(tmp_path):
    write_models(tmp_path, [Prediction(name, [], "no hit") for name in IDS])
    assert [row[0] for row in parsed((tmp_path / "models.tsv").read_text())[1:]] == AS_READ


def test_evalues_are_read_back(write):
    text = "".join(evalue_lines((name, IDS, np.full(len(IDS), -50.0)) for name in IDS))
    assert [row[1] for row in parsed(text)[1 : len(IDS) + 1]] == AS_READ
    as_csv = io.StringIO()
    csv.writer(as_csv).writerows(parsed(text))
    for content in (text, as_csv.getvalue()):
        assert [row[:2] for row in rows(read(write(content)))] == [(a, b) for a in IDS for b in IDS]
        assert read_ids(write(content))[:: len(IDS)] == IDS


def test_a_tools_bare_quote_is_part_of_an_id(write):
    assert read(write('query\ttarget\tevalue\n"a\tb"\t1e-9\n')).ids == ['"a', 'b"']


def test_a_long_id_in_a_table(write):
    with pytest.raises(InputError, match=r"line 2: the id 'x{76}\.\.\. has 5,000 characters"):
        read(write(f"query\ttarget\tevalue\na\t{'x' * 5000}\t1e-9\n"))


@pytest.mark.parametrize(
    ("name", "score"),
    [("hhalign.hhr", None), ("blast6.tsv", "bits"), ("phmmer.domtblout", "score")],
)
def test_evalues_beside_another_value(name, score):
    evalues = read(SAMPLES / name, score="evalue")
    assert evalues.reported is None
    assert read(SAMPLES / name, score=score).reported.tolist() == evalues.value.tolist()


def test_a_missing_evalue_beside_a_score(write):
    path = write("query;target;evalue;bits\na;b;NA;5\na;c;0,5;6\na;d;-1;7\n")
    assert read(path, score="bits").reported.tolist() == [np.inf, 0.5, np.inf]
    assert read(path, score="bits", evalues=False).reported is None
