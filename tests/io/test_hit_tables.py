"""Tables as people and spreadsheets write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.io import text
from tests.support.hit_files import RESAVED_TABLE, SAMPLES, read, rows

ROWS = [("#a", "007", 6.39e-301), ("1e10", "NA", 0.0), ("NA", "#a", 2.5), ("NA", "#a", 0.125)]
BODY = "".join(f"{query}\t{target}\t{value}\n" for query, target, value in ROWS)
TABLE = "query\ttarget\tevalue\n" + BODY


def foldseek(values, self_hit):
    """Foldseek's default columns, for one query."""
    return "".join(
        f"0\t{i + (not self_hit)}\t0.2\t90\t70\t0\t1\t90\t2\t91\t{value:.3E}\t{99 - i}\n"
        for i, value in enumerate(values)
    )


@pytest.mark.parametrize("change", RESAVED_TABLE)
def test_resaved(change, write):
    resave = RESAVED_TABLE[change]
    assert rows(read(write(resave(TABLE)))) == ROWS
    assert rows(read(write(resave(BODY)), score="evalue")) == ROWS
    for name in ("blast6.tsv", "blast7.tsv"):
        clean, changed = read(SAMPLES / name), read(write(resave((SAMPLES / name).read_text())))
        assert rows(changed) == rows(clean)
        assert (changed.ranges == clean.ranges).all()
        assert changed.ids == clean.ids


@pytest.mark.parametrize(
    "content",
    [
        "Query ID\tSubject\tE-Value\n" + BODY,
        "# query target evalue\n" + BODY,
        TABLE.replace("\t", ";").replace(".", ","),
        "".join(f"{i}\t{line}\n" for i, line in enumerate(TABLE.splitlines()))[1:],
        "".join(f'"{i}"\t{line}\n' for i, line in enumerate(TABLE.splitlines()))[4:],
        "".join(BODY.splitlines(True)[:2])
        + "query\ttarget\tevalue\n"
        + "".join(BODY.splitlines(True)[2:]),
        TABLE.replace("\n", '\t5" long \xe9\n').encode("latin-1"),
    ],
    ids=["words", "commented", "decimal comma", "pandas", "R", "sorted", "description"],
)
def test_headers_and_extra_columns(content, write):
    assert rows(read(write(content))) == ROWS


@given(
    st.lists(
        st.tuples(
            *[st.from_regex(r"#?[A-Z0-9|_.:/é-]{1,8}", fullmatch=True)] * 2,
            st.floats(allow_nan=False, allow_infinity=False),
        )
    ),
    st.sampled_from("\t;, "),
)
def test_any_rows_come_back(write, monkeypatch, table, separator):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    lines = [("query", "target", "score"), *table]
    path = write("".join(separator.join(map(str, line)) + "\n" for line in lines))
    assert rows(read(path)) == table


@pytest.mark.parametrize(
    ("columns", "side", "kind", "value"),
    [
        ("bits,prob,evalue", "sequence", Kind.EVALUE, 1e-9),
        ("bits,prob,x", "sequence", Kind.PROB, 0.25),
        ("bits,Prob (%),x", "sequence", Kind.PROB, 0.0025),
        ("Z-score,x,y", "structure", Kind.SCORE, 0.75),
        ("score,P-value,y", "sequence", Kind.PVALUE, 0.25),
        ("qtmscore,ttmscore,evalue", "structure", Kind.TMSCORE, 0.5),
        ("alntmscore,qtmscore,evalue", "structure", Kind.EVALUE, 1e-9),
    ],
)
def test_preference(columns, side, kind, value, write):
    hits = read(write(f"query,target,{columns}\na,b,0.75,0.25,1e-9\n"), side)
    assert (hits.kind, hits.value[0]) == (kind, value)


def test_the_unit_is_never_guessed(write):
    path = write("query,target,prob\na,b,0.35\na,c,98\n")
    with pytest.raises(InputError, match=r"line 3.*--score percent"):
        read(path)
    assert read(path, score="percent").value.tolist() == [0.35 / 100, 0.98]


def test_an_unknown_column_needs_a_meaning(write):
    path = write("query,target,alntmscore\na,b,0.35\n")
    for score in (None, "alntmscore"):
        with pytest.raises(InputError, match="=MEANING"):
            read(path, "structure", score=score)
    assert read(path, "structure", score="alntmscore=tmscore").kind == Kind.TMSCORE
    with pytest.raises(InputError, match="--columns"):
        read(write(BODY))


@pytest.mark.parametrize("side", ["sequence", "structure"])
@pytest.mark.parametrize("self_hit", [True, False])
def test_similarities_in_foldseeks_evalue_column(side, self_hit, write):
    path = write(foldseek([1, 0.8, 0.3, 0.0002], self_hit))
    with pytest.raises(InputError, match=r"--score.*evalue, tmscore or lol"):
        read(path, side)
    assert read(path, side, score="tmscore").kind == Kind.TMSCORE
    assert read(path, side, score="lol").kind == Kind.SCORE
    assert read(write(foldseek([1e-20, 1e-3, 0.5], self_hit)), side).kind == Kind.EVALUE


def test_weak_hits_are_ambiguous_only_between_structures(write):
    path = write(foldseek([0.01, 0.5], self_hit=False))
    assert read(path).kind == read(path, "structure", score="evalue").kind == Kind.EVALUE
    with pytest.raises(InputError, match="--score"):
        read(path, "structure")


@pytest.mark.parametrize(
    "row",
    [
        "a,b,nan",
        "a,b,-1",
        "a,b,inf",
        "a,b,",
        "a,b,x",
        "a,,1",
        "a,b",
        "a,b,1,2",
        'a,"b,1',
        "\xe9,b,1",
        'a,b,"1,234"',
    ],
)
@pytest.mark.parametrize("size", [40, 1 << 20])
def test_a_bad_row_is_named(row, size, write, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    content = "query,target,evalue\n" + "a,b,2\n\n# note\n" * 100 + row + "\na,b,2\n"
    with pytest.raises(InputError, match="line 302: "):
        read(write(content.encode("latin-1")))


def test_a_cut_last_row(write):
    whole = "query\ttarget\tevalue\n" + "a\tb\t1.515E-17\n" * 20
    assert len(read(write(whole[:-1]))) == 20
    for cut in range(2, 14):
        with pytest.raises(InputError, match=r"truncated|line 21"):
            read(write(whole[:-cut]))
    assert len(read(write(whole.replace("\n", "\r\n") + "a\tb\t1"))) == 21


def test_what_is_not_a_hit_table(write, tmp_path):
    for content, cause in [
        (">a\nMKV\n", "holds sequences"),
        ("ATOM      1  CA  MET A   1       0.0 0.0 0.0\n", "holds a structure"),
        (TABLE.encode("utf-16"), "UTF-8"),
        ("query,target,evalue,E-value\na,b,1,2\n", "two columns"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(write(content))
    with pytest.raises(InputError, match="Cannot read"):
        read(tmp_path / "absent")
    with pytest.raises(LimitError):
        read(write("x" * 3_000_000))
