import numpy as np
import pytest

from gpu_cmsearch.calibration.relations import LabelRelations
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import Classification, Labels, Relation
from gpu_cmsearch.io.labels import read_classification, read_labels
from gpu_cmsearch.io.links import read_id_map
from tests.support.label_files import CATH_LIST, CATH_NAMES, NEW_ECOD, OLD_ECOD, SCOP_DES

ECOD_CODES = {"e9xyzA1": "ecod:1.1.1.3", "e9xyz.1": "ecod:11.1.1"}
ECOD_UIDS = {"000000007": "e9xyzA1", "000000012": "e9xyz.1"}


def test_scope(write):
    names = {"a": "All alpha", "a.1": "Bundle, closed", "a.1.1": "Carriers"}
    expected = Classification({"d9xyza_": "a.1.1.2"}, names | {"a.1.1.2": "Small carriers"}, {})
    cla = write("d9xyza_\t9xyz\tA:1-5,A:7-9\ta.1.1.2\t6\tcl=1,cf=2,sf=3\n", "cla")
    assert read_classification([write(SCOP_DES)]) == expected
    assert read_classification([cla, write(SCOP_DES)]) == expected


def test_cath(write):
    names = {"1": "Mainly Alpha", "1.10.490": "Bundle, closed", "1.10.490.10": "Carriers"}
    codes = {"9xyzA01": "1.10.490.10", "9xyzA02": "3.40.50.300"}
    files = [write(CATH_NAMES, "names"), write(CATH_LIST, "list")]
    assert read_classification(files) == Classification(codes, names, {})
    assert read_classification(files[:1]) == Classification({}, names, {})
    with pytest.raises(InputError, match="no protein's code"):
        read_labels(files[0])


@pytest.mark.parametrize("content", [OLD_ECOD, NEW_ECOD, OLD_ECOD.replace("f_id", "t_id")])
def test_ecod(content, write):
    names = {"1": "Loop, cradle", "1.1.1": "Acid", "1.1.1.3": "RVP"}
    names |= {"11": "Ig", "11.1": "Ig-like", "11.1.1": "Fn3"}
    names = {f"ecod:{code}": name for code, name in names.items()}
    assert read_classification([write(content)]) == Classification(ECOD_CODES, names, ECOD_UIDS)


def test_ecod_without_a_header(write):
    found = read_classification([write(OLD_ECOD.split("\n", 2)[2])])
    assert (found.codes, found.aliases) == (ECOD_CODES, ECOD_UIDS)


def test_a_domain_that_ecod_lists_twice_is_unlabelled(write, caplog):
    assert list(read_labels(write(NEW_ECOD + "8\te9xyzA1\tTRUE\t2.1.1.3\n"))) == ["e9xyz.1"]
    assert "two codes" in caplog.text


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("id,f_id\nx,2.10.1.1\n", "ecod:2.10.1.1"),
        ("# From ECOD\nx,2.10.1.1\n", "ecod:2.10.1.1"),
        ("e9xyzA1,2.10.1.1\n", "ecod:2.10.1.1"),
        ("P12345_F1_nD2,2.10.1.0\n", "ecod:2.10.1"),
        ("x,101.1.1.2\n", "ecod:101.1.1.2"),
        ("x,1.1.1.3\n", "ecod:1.1.1.3"),
        ("9xyzA01,101.1.1.2\n", "ecod:101.1.1.2"),
        ("x,ECOD:2.10\n", "ecod:2.10"),
        ("id,cath\nx,1.1.1.3\n", "1.1.1.3"),
        ("9xyzA01,1.1.1.3\n", "1.1.1.3"),
        ("e9xyzA1,1.10.490.10\n", "1.10.490.10"),
        ("x,1.10.8.10\n", "1.10.8.10"),
    ],
)
def test_ecod_or_cath(content, code, write, caplog):
    assert list(read_labels(write(content)).values()) == [code]
    assert "may be" not in caplog.text


def test_ambiguous_codes(write, caplog):
    assert read_labels(write("x,2.10.1.1\n")) == {"x": "2.10.1.1"}
    assert "may be ECOD's" in caplog.text
    with pytest.raises(InputError, match="can only be ECOD's"):
        read_labels(write("x,1.10.490.10\ny,3.40.50.300\nz,101.1.1.2\n"))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([CATH_LIST + "9xyzA03 1 10\n"], "line 5: this is not a row of CATH's domain list"),
        ([CATH_LIST + "9xyzA03 1 10 490 1"], "truncated"),
        (["x 1 2 3 4\n"], "no row with an id"),
        (["x,a.1.1.1\n", "x,a.1.1.2\n"], "an earlier file gives it a.1.1.1"),
        ([f"x,a.1.1.1\ny,{'z' * 9000}\n"], r"'z{77}\.\.\.' is not"),
        ([""], "no row with an id"),
    ],
)
def test_refusals(contents, cause, write):
    with pytest.raises(InputError, match=cause):
        read_classification([write(content, str(i)) for i, content in enumerate(contents)])


def test_the_levels_of_ecod():
    codes = ["1.1.1.1", "1.1.1.1", "1.1.1.2", "1.1.2", "1.2.1.1", "2.1.1.1"]
    labels = Labels.from_codes([*(f"ecod:{code}" for code in codes), "1.1.1.1"])
    assert labels.relations(np.zeros(6, int), np.arange(1, 7)).tolist() == [
        *(Relation.SAME_FAMILY, Relation.SIMILAR, Relation.SIMILAR, Relation.SAME_FOLD),
        *(Relation.DISSIMILAR, Relation.DISSIMILAR),
    ]
    assert LabelRelations({"x": "ecod:1.1.1", "y": "a.1"}).classes(["x", "y"]) == ["", "a"]


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("cath-domain-list.txt", "cath_ids.tsv"),
        ("ecod.domains.txt", "ecod_ids.tsv"),
        ("ecod_codes.tsv", "ecod_ids.tsv"),
        ("dir.des.scope.txt", None),
        ("dir.cla.scope.txt", None),
    ],
)
def test_downloads(name, ids, shared):
    folder, right = shared / "formats/downloads/labels", read_labels(shared / "formats/labels.tsv")
    renamed = read_id_map(folder / ids) if ids else {}
    codes = {renamed.get(key, key): code for key, code in read_labels(folder / name).items()}
    ours, theirs = (Labels.from_codes([found[key] for key in right]) for found in (codes, right))
    for level in ("fold", "superfamily"):
        a, b = getattr(ours, level), getattr(theirs, level)
        assert ((a[:, None] == a) == (b[:, None] == b)).all()
