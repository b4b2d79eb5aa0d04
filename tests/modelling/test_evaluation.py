import json
from dataclasses import replace

import numpy as np
import pytest

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.evaluation.models import BEST, FIRST, evaluate_models, rescues
from gpu_cmsearch.evaluation.validation import deal
from tests.support.proteins import random_trace


def test_rescues_are_counted_on_either_side():
    ours = np.array([0.9, 0.7, 0.65, 0.5, 0.3, 0.6])
    theirs = np.array([0.8, 0.4, 0.0, 0.62, 0.25, 0.4])
    found = rescues(ours, theirs)
    assert (found.ours, found.theirs) == (2, 1)
    assert (found.our_mean, found.their_mean) == pytest.approx((1.85 / 3, 1.02 / 3))
    # The one loss has rank 3, and 5 of the 64 sets of ranks sum to 3 or less.
    assert found.p_value == pytest.approx(2 * 5 / 64)
    assert rescues(ours, ours).p_value == 1


def test_templates_that_only_the_network_reaches_rescue_queries(database):
    """Half the proteins lose their coordinates, and the others can be hit by no sequence."""
    sources = database.sources
    hidden = np.array([name[-1] in "12" for name in sources.ids])
    chains = [chain if keep else None for chain, keep in zip(sources.chains, hidden, strict=True)]
    [pairs] = sources.sequence_pairs
    sources = replace(sources, chains=chains, sequence_pairs=(pairs.select(~hidden[pairs.target]),))
    result = evaluate_models(sources, database.options.changed(profiles=False), raw=True, folds=8)
    assert sorted(result.queries) == [name for name in sources.ids if name[-1] in "12"]
    ours, direct, _ = result.outcomes[BEST].values()
    assert (direct.modelled, direct.mean["tmscore"], direct.rescues.theirs) == (0, 0, 0)
    assert direct.rescues.ours == sum(score > 0.6 for score in ours.tmscores) > 20
    assert direct.rescues.p_value < 1e-4
    first = result.outcomes[FIRST]["CMsearch raw"]
    assert (np.array(ours.tmscores) >= first.tmscores).all()


def test_a_held_out_structure_takes_no_part_in_its_model(database):
    sources, rng = database.sources, np.random.default_rng(0)
    chains = [
        Chain(chain.sequence, random_trace(rng, len(chain))) if fold == 0 else chain
        for chain, fold in zip(sources.chains, deal(sources, 8, 0), strict=True)
    ]
    true, false = (
        evaluate_models(given, database.options, raw=True, folds=8, first_folds=1)
        for given in (sources, replace(sources, chains=chains))
    )
    assert len(true.queries) == 8
    assert true.estimates == false.estimates
    means = [result.outcomes[BEST]["CMsearch raw"].mean["tmscore"] for result in (true, false)]
    assert means[0] > 0.7 > 0.4 > means[1]


def test_coordinates_are_needed(database):
    with pytest.raises(InputError, match="--structures"):
        evaluate_models(replace(database.sources, chains=[None] * len(database)), database.options)


def test_the_command_gives_the_table_and_the_figure(cli, database, tmp_path):
    outputs = ["--json", tmp_path / "models.json", "--plots", tmp_path]
    result = cli("evaluate", database.path, "--models", "--folds", 4, "--first-folds", 1, *outputs)
    for word in ("16 queries", BEST, FIRST, "ENTS-style", "direct search", "Wilcoxon"):
        assert word in result.stdout
    saved = json.loads((tmp_path / "models.json").read_text())
    assert f"{saved['outcomes'][BEST]['CMsearch']['mean']['tmscore']:.3f}" in result.stdout
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")
