import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.ids import join_ids, unify
from gpu_cmsearch.core.spellings import plain_name
from tests.support.hit_files import rows

SAME = [
    ("pdb/d1cg5a_.pdb", "d1cg5a_"),
    ("C:\\pdb\\d1qd6.1.ent.gz", "d1qd6.1"),
    ("AF-A0A0A7EPL0-F1-model_v4.cif.gz", "AF-A0A0A7EPL0-F1-model_v4"),
    ("1hxz-assembly1.cif.gz_D-2", "1hxz-assembly1_D-2"),
    ("x.pdb:A", "x_A"),
    ("x.pdb:1,A", "x"),
    ("d1cg5a_.pdb:_", "d1cg5a_"),
    ("d1cg5a__A", "d1cg5a_"),
    ("x_MODEL_1_A", "x"),
    ("sp|P12345|NAME_HUMAN", "P12345"),
    ("sp|P12345|NAME_HUMAN", "models/P12345.cif"),
    ("gi|12|ref|NP_1.1|", "NP_1.1"),
    ("pdb|1ABC|A", "1ABC_A"),
    ("pdb|1ABC|A", "1ABC"),
    ("gnl|db|x1", "db:x1"),
    ("gnl|db|x1", "x1"),
    ("lcl|loc1", "loc1"),
    ("ucp1_mouse", "p1_mouse"),
    ("AF-P12345-F1-model_v4.cif.gz", "sp|P12345|NAME_HUMAN"),
    ("AFDB:AF-A0A0A7EPL0-F1", "AF-A0A0A7EPL0-F1-model_v6"),
    ("AF-P12345-2-F1-model_v6", "sp|P12345-2|NAME_HUMAN"),
    ("cath|4_3_0|1oaiA00/561-619", "1oaiA00"),
    ("000123456|e1abcA1|1.1.1.1|A:1-99", "e1abcA1"),
    ("ab/pdb1abc.ent.gz_B", "1ABC_B"),
    ("pdb_00001abc_B", "1abc_B"),
    ("g1qd6.1", "d1qd6.1.ent"),
    ("my_relaxed_rank_001_alphafold2_ptm_model_3_seed_000.pdb", "my"),
    ("my_unrelaxed_rank_1_model_3_B", "my_B"),
]
OTHERS = [f"other{i}" for i in range(20)]


@pytest.mark.parametrize(("long", "short"), SAME)
@pytest.mark.parametrize("others", [[], OTHERS])
def test_either_side_may_have_the_longer_name(long, short, others):
    assert join_ids([long, *others], [short, *others]) == [short, *others]
    assert join_ids([short, *others], [long, *others]) == [long, *others]


@pytest.mark.parametrize(
    ("names", "known"),
    [
        (["x_A"], ["x_B"]),
        (["x.pdb:A"], ["x.pdb:B"]),
        (["x_A", "x_B"], ["x"]),
        (["x", "x_A"], ["x_A", "x_B"]),
        (["AF-P12345-F2-model_v4"], ["sp|P12345|NAME_HUMAN"]),
        (["AF-P12345-2-F1-model_v6"], ["sp|P12345|NAME_HUMAN"]),
        (["1abc_a"], ["1ABC_A"]),
        (["a/x.pdb", "b/x.pdb"], ["x"]),
        (["1ABC"], ["pdb|1ABC|A", "pdb|1ABC|B"]),
        (["d1qd6.1", "orf_1", "P1/12-140"], ["d1qd6", "orf", "12-140"]),
    ],
)
@pytest.mark.parametrize("others", [[], OTHERS])
def test_different_proteins_stay_apart(names, known, others):
    assert join_ids(names + others, known + others) == names + others


@pytest.mark.parametrize(
    ("names", "known"),
    [
        (["x", "x.pdb", "pdb/x.cif.gz"], "x"),
        (["x.pdb", "x.ent"], "sp|x|NAME"),
        (["1abc_MODEL_1_A", "1abc_MODEL_2_A", "1abc.cif_MODEL_10_A"], "1abc_A"),
        (["1abc-assembly1.cif.gz_A", "1abc-assembly1.cif.gz_A-2", "1abc-assembly2_A"], "1ABC_A"),
        (["d1qd6.1_A", "d1qd6.1_C"], "d1qd6.1"),
    ],
)
@pytest.mark.parametrize("others", [[], OTHERS])
def test_spellings_and_copies_are_one_protein(names, known, others):
    assert join_ids(names + others, [known, *others]) == [known] * len(names) + others


def test_the_closest_rule_decides():
    assert join_ids(["b/x.pdb", "a/x.pdb"], ["a/x", "b/x"]) == ["b/x", "a/x"]
    assert join_ids(["x.pdb:B", "x.pdb:A"], ["x_A", "x_B"]) == ["x_B", "x_A"]


def test_id_map():
    id_map = {"a": "b", "s1": "x", "s2": "y", "z": "s3", "s4": "absent"}
    names = ["a", "s1", "pdb/s2.pdb", "s3", "s4"]
    assert join_ids(names, ["a", "b", "x", "y.pdb", "z"], id_map) == ["a", "x", "y.pdb", "z", "s4"]


NAMES = st.lists(st.from_regex(r"(d/|sp\|)?[xy](\.pdb)?([_:][AB])?", fullmatch=True), unique=True)


@given(NAMES, NAMES)
def test_no_two_chains_merge_and_order_does_not_matter(names, known):
    joined = join_ids(names, known)
    chains = {}
    for name, to in zip(names, joined, strict=True):
        chains.setdefault(to, set()).add(re.sub("[^xyAB]", "", name))
    assert all(len(merged) == 1 for merged in chains.values())
    assert all(
        to == name or (to in known and name not in known)
        for name, to in zip(names, joined, strict=True)
    )
    assert join_ids(names[::-1] + OTHERS * 9, known[::-1] + OTHERS)[: len(names)] == joined[::-1]


def test_plain_name():
    assert plain_name("pdb/d1cg5a_.pdb") == "d1cg5a_"
    assert plain_name("d1qd6.1") == "d1qd6.1"


def test_unify():
    table = [
        ("sp|P1|X", "P1", 0),
        ("sp|P1|X", "1A_A", 1),
        ("pdb|1A|A", "P2", 2),
        ("sp|P2|Y", "b", 3),
        ("P2", "b", 4),
    ]
    assert [row[:2] for row in rows(unify(Hits.from_rows(Kind.EVALUE, table)))] == [
        ("sp|P1|X", "sp|P1|X"),
        ("sp|P1|X", "pdb|1A|A"),
        ("pdb|1A|A", "P2"),
        ("sp|P2|Y", "b"),
        ("P2", "b"),
    ]
