"""The public names stay where the released manual shows them, and take named keywords."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

import gpu_cmsearch as cm
from gpu_cmsearch.cli.app import make_app
from gpu_cmsearch.database.modelling import predict
from gpu_cmsearch.evaluation import compare, evaluate

RELEASED = """
    Database Hits propagate fit_gumbel CmsearchError InputError LimitError BackendError
    solvers.prepare evaluation.evaluate benchmark.suite.benchmark statistics.mixture.fit_mixtures
    statistics.mixture.tabulate calibration.assess.assess calibration.fit.calibrate
    calibration.relations.LabelRelations calibration.scores.ScoreMatrix io.labels.read_labels
    io.score_matrix.open_scores io.structures.read_structures io.models.write_models
    io.calibration.read_calibration io.calibration.write_calibration
    similarity.sequence.compare_sequences similarity.structure.compare_structures
"""


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD)}


@pytest.mark.parametrize("name", RELEASED.split())
def test_a_released_name_is_defined_where_it_was(name):
    module, _, member = f"gpu_cmsearch.{name}".rpartition(".")
    assert getattr(import_module(module), member).__module__.startswith(module)


@pytest.mark.parametrize("name", ["build", "add", "search", "explain", "model"])
def test_a_method_takes_its_commands_options_by_name(name):
    found = keywords(getattr(cm.Database, name))
    assert all(p.kind == p.KEYWORD_ONLY and p.annotation != p.empty for p in found.values())
    options = {
        p.name
        for p in typer.main.get_command(make_app()).commands[name].params
        if p.opts[0][0] == "-"
    }
    assert options - {"output", "plot"} <= found.keys()


@pytest.mark.parametrize(
    ("method", "function"),
    [
        ("search", cm.Database.stream),
        ("model", predict),
        ("evaluate", evaluate),
        ("compare", compare),
    ],
)
def test_a_method_has_the_keywords_of_what_it_calls(method, function):
    ours, theirs = keywords(getattr(cm.Database, method)), keywords(function)
    assert ours.keys() == theirs.keys()
    assert all(p.default in (None, theirs[name].default) for name, p in ours.items())


def test_build_takes_columns_and_score_for_both_sides(tmp_path):
    (table := tmp_path / "hits.tsv").write_text("a\tb\t0.9\nb\tc\t0.8\n")
    inputs = {"sequence_hits": table, "structure_hits": table, "columns": "query,target,x"}
    with cm.Database.build(
        tmp_path / "db", **inputs, score="x=prob", structure_score="x=tmscore"
    ) as db:
        assert [t.kind for t in db.sources.sequence_pairs + db.sources.structure_pairs] == [
            "prob",
            "tmscore",
        ]


def test_no_two_classes_share_a_name():
    files = Path(cm.__file__).parent.rglob("*.py")
    names = [n for f in files for n in re.findall(r"^class ([A-Z]\w+)", f.read_text("utf-8"), re.M)]
    assert {name for name in names if names.count(name) > 1} == set()
