from dataclasses import replace

import gemmi
import numpy as np
import pandas as pd
import pytest

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.database.modelling import predict
from gpu_cmsearch.io.models import write_models
from gpu_cmsearch.modelling import Aligner, templates
from gpu_cmsearch.modelling.aligners import Query
from gpu_cmsearch.modelling.builder import Builder
from tests.support.esm import make_esm
from tests.support.proteins import (
    family,
    fused,
    inserted,
    make_families,
    moved,
    random_chain,
    random_sequence,
    random_trace,
    sequences,
)


def test_held_out_proteins_are_modelled_on_their_families(database, proteins):
    natives = {f"f{f}_m0": proteins[f"f{f}_m0"] for f in range(6)}
    scored = list(predict(database, sequences(natives), natives=natives, top=3))
    assert [prediction.query for prediction in scored] == list(natives)
    for prediction, blind in zip(scored, predict(database, sequences(natives), top=3), strict=True):
        assert len(prediction.models) == 3
        estimates = [found.model.estimate for found in prediction.models]
        assert estimates == sorted(estimates, reverse=True)
        for found, same in zip(prediction.models, blind.models, strict=True):
            assert family(found.model.template) == family(prediction.query)
            assert min(found.scores.tmscore, found.model.estimate) > 0.6
            np.testing.assert_array_equal(found.model.chain.xyz, same.model.chain.xyz)


def test_a_protein_modelled_on_itself_scores_one(build, tmp_path):
    chains = make_families(12, 4, mutation=0.1)
    rng = np.random.default_rng(7)
    for name in ("f0_m1", "f3_m2", "f9_m3"):  # Made-up relatives have steps that need mending.
        chains[name] = Chain(chains[name].sequence, random_trace(rng, len(chains[name])))
    natives = {name: chains[name] for name in ("f0_m1", "f3_m2", "f9_m3")}
    with build(tmp_path / "db.h5", chains) as database:
        predictions = list(predict(database, sequences(natives), natives=natives))
    for prediction in predictions:
        first = prediction.models[0]
        assert (first.model.template, first.model.identity) == (prediction.query, 1)
        assert first.scores.tmscore == pytest.approx(1, abs=1e-4)


def test_confidence_is_low_where_nothing_is_known(database, proteins):
    tail = random_sequence(np.random.default_rng(11), 20)
    [prediction] = predict(database, {"q": proteins["f1_m0"].sequence + tail}, top=1)
    confidence = prediction.models[0].model.confidence
    assert confidence[-10:].max() < 0.3 < 0.6 < confidence[5:-25].mean()


@pytest.mark.parametrize("aligner", ["direct", "profile", "intermediate", "consensus"])
def test_each_aligner_can_be_asked_for(database, proteins, aligner):
    native = {"q": proteins["f2_m0"]}
    [prediction] = predict(database, sequences(native), natives=native, aligner=aligner, top=2)
    for model, _, _, scores in prediction.models:
        assert (model.aligner, bool(model.via)) == (aligner, aligner == "intermediate")
        assert scores.tmscore > 0.6


def test_an_intermediate_aligns_a_template_whose_sequence_says_nothing(database, proteins):
    rng, sources, chain = np.random.default_rng(7), database.sources, proteins["f0_m1"]
    via, template = sources.ids.index("f0_m1"), sources.ids.index("f1_m1")
    chains = list(sources.chains)
    chains[template] = Chain(random_sequence(rng, len(chain) - 9), moved(rng, chain.xyz[9:]))
    builder = Builder(replace(sources, chains=chains), database.index.networks)
    model = builder.build(Query(chain.sequence, {via: 1e30}), [template])[template]
    assert model.alignment[10:].tolist() == list(range(1, len(chain) - 9))
    assert builder.build(Query(chain.sequence), [template])[template].estimate < model.estimate


def test_an_intermediate_needs_no_coordinates(database, proteins):
    sources, chain = database.sources, proteins["f0_m2"]
    via, template = sources.ids.index("f0_m1"), sources.ids.index("f0_m2")
    chains = [None if i == via else own for i, own in enumerate(sources.chains)]
    builder = Builder(replace(sources, chains=chains), database.index.networks)
    built = builder.build(Query(chain.sequence, {via: 1e9}), [via, template], Aligner.INTERMEDIATE)
    assert list(built) == [template]
    assert built[template].via == "f0_m1"
    assert (built[template].alignment == np.arange(len(chain))).mean() > 0.85


def test_embeddings_align_where_the_database_has_a_model(build, proteins, tmp_path):
    native = {"q": proteins["f4_m0"]}
    with build(tmp_path / "db.h5", embed=make_esm(tmp_path / "esm")) as database:
        [found] = predict(database, sequences(native), natives=native, aligner="embedding", top=2)
    assert [ranked.model.aligner for ranked in found.models] == ["embedding"] * 2
    assert min(ranked.scores.tmscore for ranked in found.models) > 0.6


def test_each_kind_of_none_says_why(build, database, proteins, tmp_path, monkeypatch):
    def reasons(database, **queries):
        return [prediction.reason for prediction in predict(database, queries)]

    good = proteins["f1_m0"].sequence
    assert reasons(database, a="W", b=good) == ["no hit with an E-value of at most 0.1", ""]
    with build(tmp_path / "db.h5", structures={"f0_m1": proteins["f0_m1"]}) as partly:
        assert reasons(partly, b=good) == ["no hit has coordinates"]
    monkeypatch.setattr(templates, "MAX_CELLS", 100)
    assert reasons(database, b=good) == ["too long to align with its hits: model its domains apart"]


def test_a_native_of_another_protein_is_not_scored(database, proteins, caplog):
    [found] = predict(database, {"q": proteins["f1_m0"].sequence}, natives={"q": proteins["f2_m0"]})
    assert {ranked.scores for ranked in found.models} == {None}
    assert "q is not scored" in caplog.text


def test_what_cannot_work_is_refused_at_once(build, database, proteins, tmp_path):
    query = {"q": proteins["f1_m0"].sequence}
    for settings, message in [
        ({"top": 0}, "top must be"),
        ({"max_evalue": -1}, "max_evalue must be"),
        ({"aligner": "best"}, "Unknown aligner"),
        ({"aligner": "hhr"}, "needs --hhr"),
        ({"aligner": "embedding"}, "built with --embed"),
        ({"natives": {"other": proteins["f1_m0"]}}, "No native structure"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(database, query, **settings)
    with (
        build(tmp_path / "db.h5", structures=()) as bare,
        pytest.raises(InputError, match="no coo"),
    ):
        predict(bare, query)


def test_a_hit_to_the_second_domain_of_a_template_is_modelled(build, proteins, tmp_path):
    chains = {name: chain for name, chain in proteins.items() if not name.endswith("m0")}
    first, second = proteins["f0_m1"], proteins["f1_m1"]
    xyz = np.concatenate([first.xyz, second.xyz - second.xyz[0] + first.xyz[-1] + [3.8, 0, 0]])
    chains["fusion"] = Chain(first.sequence + second.sequence, xyz)
    with build(tmp_path / "db", chains) as db:
        assert db.index.networks.domains.any_cut
        [found] = db.model({"q": proteins["f1_m0"].sequence})
    assert "fusion" in {ranked.model.template for ranked in found.models}


def test_templates_are_aligned_with_the_profiles_that_searches_use(database):
    given = database.sources, database.index.networks
    plain, merged = (
        Builder(*given, profiles=p).library.profile(3) for p in (None, database.profiles)
    )
    profiles = database.profiles
    first = profiles.sequences.starts[profiles.numbers.tolist().index(3)]
    nats = profiles.rows[first:][: len(plain.gaps), :20].T * np.log(2) / 3
    np.testing.assert_allclose(merged.scores[:20], (plain.scores[:20] + nats) / 2, atol=1e-5)


def test_each_region_is_built_on_its_own_templates_and_the_rest_is_not(
    database, proteins, tmp_path
):
    rng, first, second = np.random.default_rng(11), proteins["f3_m0"], proteins["f4_m0"]
    native = fused(rng, first, random_chain(rng, 150), second)
    [found] = database.model({"q": native.sequence}, natives={"q": native}, top=2)
    own = {"f3": range(1, len(first) + 1), "f4": range(len(first) + 151, len(native) + 1)}
    assert (
        sorted(family(ranked.model.template) for ranked in found.models) == ["f3"] * 2 + ["f4"] * 2
    )
    for model, *_, scores in found.models:
        inside = np.isin(model.residues, own[family(model.template)])
        assert inside.mean() > 0.85
        assert inside.sum() > 0.9 * len(own[family(model.template)])
        assert (model.confidence[~inside] < 0.5).all()
        assert model.chain.sequence == "".join(native.sequence[n - 1] for n in model.residues)
        assert min(model.estimate, scores.tmscore) > 0.6


def test_files_number_a_region_as_the_query_does(build, tmp_path):
    chains = make_families(8, 3, lengths=(120, 140), mutation=0.2)
    host, guest = chains.pop("f5_m0"), chains.pop("f6_m0")
    text = "GS" * 6000 + inserted(np.random.default_rng(11), host, guest, len(host) // 2).sequence
    with build(tmp_path / "db", chains) as database:
        [found] = database.model({"q": text}, top=1)
    write_models(tmp_path / "out", [found])
    table = pd.read_csv(tmp_path / "out/models.tsv", sep="\t")
    assert sorted(table["template"].map(family)) == ["f5", "f6"]
    numbers = []
    for row in table.itertuples():
        chain = gemmi.read_structure(str(tmp_path / "out" / row.folder / "model.pdb"))[0][0]
        own = [residue.seqid.num for residue in chain]
        assert (own[0], own[-1]) == (row.query_start, row.query_end)
        assert gemmi.one_letter_code([r.name for r in chain]) == "".join(text[n - 1] for n in own)
        numbers += own
    assert len(numbers) == len(set(numbers)) > 0.85 * (len(host) + len(guest))


def test_only_the_matched_domain_of_a_template_is_used(build, proteins, tmp_path):
    rng, second = np.random.default_rng(11), proteins["f1_m0"]
    chains = {name: chain for name, chain in proteins.items() if not name.endswith("m0")}
    chains["f1_fusion"] = fused(rng, proteins["f0_m0"], second)
    query = fused(rng, random_chain(rng, 80), second)
    with build(tmp_path / "db", chains) as db:
        [found] = db.model({"q": query.sequence}, natives={"q": query})
    [(model, *_, scores)] = (m for m in found.models if m.model.template == "f1_fusion")
    assert abs(len(model.structure) - len(second)) < 8
    assert model.residues[0] > 70
    assert scores.tmscore > 0.85


def test_a_template_is_trusted_as_far_as_its_plddt(build, database, proteins, tmp_path):
    chains = {name: chain for name, chain in proteins.items() if not name.endswith("m0")}
    for name in ("f2_m1", "f2_m2", "f2_m3"):
        plddt = np.where(np.arange(len(chains[name])) < 30, 40, 95)
        chains[name] = replace(chains[name], plddt=plddt)
    with build(tmp_path / "db", chains) as db:
        [found] = db.model({"q": proteins["f2_m0"].sequence}, top=4)
    assert found.models[0].model.template == "f2_m4"
    for model, *_ in found.models[1:]:
        assert model.confidence[:25].max() < 0.2 < 0.6 < model.confidence[35:].mean()
