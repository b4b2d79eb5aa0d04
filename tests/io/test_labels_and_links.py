import pytest

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.io.links import read_id_map, read_links
from tests.support.hit_files import RESAVED_TABLE


@pytest.mark.parametrize("change", RESAVED_TABLE)
@pytest.mark.parametrize("header", [True, False])
def test_resaved(change, header, write):
    def saved(names, body):
        return write(RESAVED_TABLE[change](names * header + body))

    labels = saved("ID\tSCCS\tLength\n", "007\tA.1.1.2\t9\nx\tNA\t9\n#y\t1.10.490.10\t9\n")
    assert read_labels(labels) == {"007": "a.1.1.2", "#y": "1.10.490.10"}
    links = saved("Sequence\tStructure\tWeight\n", "007\ta\t0.5\n007\tb\t2\nNA\tb\t1\n")
    assert read_links(links) == [("007", "a", 0.5), ("007", "b", 2), ("NA", "b", 1)]
    assert read_id_map(saved("From\tTo\n", "s001\t1abc\nNA\t007\n")) == {
        "s001": "1abc",
        "NA": "007",
    }


@pytest.mark.parametrize(
    "content",
    [
        "length,code,id\n9,a.1.1.2,d1\n",
        ",domain,whatever\n0,d1,a.1.1.2\n",
        "a.1.1.2 d1\n",
        "# dir.cla\nd1\t1dlw\tA:\ta.1.1.2\t14982\tcl=46456,cf=46457\n",
        'Made on;1.12.2024\nd1;a.1.1.2;"two\nlines"\n',
    ],
)
def test_label_columns(content, write):
    assert read_labels(write(content)) == {"d1": "a.1.1.2"}


def test_link_columns(write):
    assert read_links(write("a\tb\n")) == [("a", "b", 1)]
    assert read_links(write("weight;structure;sequence\n0,5;b;a\n")) == [("a", "b", 0.5)]


@pytest.mark.parametrize(
    ("reader", "content", "cause"),
    [
        (read_labels, "a\ta.1.1.1\nb\ta.1.\n", "line 2: 'a.1.' is not"),
        (read_labels, "a\ta.1.1.1\na\ta.1.1.2\n", "line 2: a already has"),
        (read_labels, "a\ta.1.1.1\nb\ta.1.1.2\nc", "truncated"),
        (read_labels, "id,code\na,globin\nb,a.1.1.1\n", "line 2: 'globin' is not"),
        (read_labels, "a\tglobin\n", "no row with an id and a SCOP code"),
        (read_links, "a,b,1\na,c,-1\n", "line 2: the weight"),
        (read_links, "a,b,nan\n", "line 1: the weight"),
        (read_links, "a,b,1\na,b,2\n", "line 2: .* another weight"),
        (read_links, "a,b\nc,d\ne\n", "line 3: the structure is missing"),
        (read_links, 'a,b\nc,"d\ne,f\n', "line 2: a quoted cell"),
        (read_id_map, "a,b\na,c\n", "line 2: a already stands for b"),
    ],
)
def test_refusals(reader, content, cause, write):
    with pytest.raises(InputError, match=cause):
        reader(write(content))


def test_levels():
    codes = [
        "a.1.1.1",
        "a.1.1.2",
        "a.1.2.1",
        "a.2.1.1",
        "b.1",
        "",
        "1.10.8.10",
        "1.10.8.20",
        "1.10.9.10",
    ]
    labels = Labels.from_codes(codes)
    assert labels.klass.tolist() == [1, 1, 1, 1, 2, -1, 0, 0, 0]
    assert labels.fold.tolist() == [2, 2, 2, 3, 4, -1, 0, 0, 1]
    assert labels.superfamily.tolist() == [3, 3, 4, 5, -1, -1, 0, 1, 2]
    assert labels.family.tolist() == [0, 1, 2, 3, -1, -1, -1, -1, -1]
    assert len(Labels.from_codes([])) == 0
