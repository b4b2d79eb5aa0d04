"""The pair labeller, and what takes its labels."""

import sys

import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.calibration.labeller import label_pairs
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.io.relations import read_relations
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.similarity.pair_scores import describe_pairs
from gpu_cmsearch.similarity.spelling import spell_chains
from tests.support.proteins import family, make_families, write_pdbs

CHAINS = make_families(12, 4, lengths=(50, 70))
TRUTH = {name: f"{'ab'[int(family(name)[1:]) % 2]}.{family(name)[1:]}.1.1" for name in CHAINS}
CODES = {name: code for name, code in TRUTH.items() if family(name) not in ("f0", "f1")}


@pytest.fixture(scope="module")
def table(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("labelled")
    (folder / "codes.tsv").write_text("".join(f"{name}\t{code}\n" for name, code in CODES.items()))
    given = write_pdbs(folder / "pdb", CHAINS), "--labels", folder / "codes.tsv"
    assert "model-labelled" in cli("label", *given, "-o", folder / "relations.tsv").stderr
    return folder / "relations.tsv"


def test_unlabelled_families_are_recognised_and_a_tenth_is_unknown(table):
    names = [*CHAINS, "stranger"]
    found = read_relations(table).between(names, names)(np.arange(len(names)))
    assert (found[-1] == Relation.UNKNOWN).all()
    pairs = np.triu_indices(len(CHAINS), 1)
    found, mates = found[pairs], np.equal.outer(*[list(TRUTH.values())] * 2)[pairs]
    assert (found[mates] == Relation.SIMILAR).all()
    assert (found[~mates] == Relation.SIMILAR).mean() < 0.01
    assert (found == Relation.UNKNOWN).mean() == pytest.approx(0.1, abs=0.01)
    assert "similar\tmodel\t" in table.read_text()


def test_evaluate_judges_by_them(table, tmp_path, cli):
    with cm.Database.build(tmp_path / "db.h5", structures=CHAINS, profiles=False) as db:
        reports = db.evaluate(
            labels=TRUTH, relations=table, tm_thresholds=[], raw=True, folds=4
        ).reports
    assert [report.truth for report in reports] == ["labels", "model-labelled pairs"]
    ours, theirs = (report.methods["CMsearch raw"]["auprc"].value for report in reports)
    assert theirs == pytest.approx(ours, abs=0.05)
    printed = cli(
        "evaluate", tmp_path / "db.h5", "--relations", table, "--raw", "--folds", "2"
    ).stdout
    assert "Truth: model-labelled pairs" in printed


def test_scores_are_the_same_on_each_back_end(backend):
    spelt, pairs = spell_chains(list(CHAINS.values())[:5]), np.array([[0, 1], [0, 4], [2, 3]])
    ours, expected = (
        describe_pairs(spelt, pairs, get_backend(name)) for name in (backend, "numpy")
    )
    np.testing.assert_allclose(ours, expected, atol=0.03)
    assert (ours > 0).all()


def test_too_few_labels_or_no_scikit_learn(monkeypatch):
    with pytest.raises(cm.InputError, match="0 of the 48 structures have a code"):
        label_pairs(CHAINS, {"other": "a.1.1.1"})
    monkeypatch.setitem(sys.modules, "sklearn.svm", None)
    with pytest.raises(cm.InputError, match=r"\[label\]"):
        label_pairs(CHAINS, CODES)
