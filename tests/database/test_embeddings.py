import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.search.index import derive
from gpu_cmsearch.search.searcher import rank
from gpu_cmsearch.similarity.alignment import pair_log_pvalues
from gpu_cmsearch.similarity.language_model import load_model
from tests.support import proteins
from tests.support.databases import World, evalues, hits_only, tm_scores, write_table
from tests.support.esm import make_esm


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """Vectors whose superfamily shows in weak directions, beneath loud ones that mean nothing."""
    world, rng = World(1700, 1500, seed=2), np.random.default_rng(0)
    groups = np.unique([code.split(".")[2] for code in world.labels.values()], return_inverse=True)[
        1
    ]
    signal = rng.normal(size=(groups.max() + 1, 120))[groups] + 0.7 * rng.normal(size=(1700, 120))
    rows = np.hstack([signal, 8 * rng.normal(size=(1700, 40))]) @ rng.normal(size=(160, 160)) / 10
    known, asked = (
        dict(zip(world.ids[part], rows[part], strict=True))
        for part in (slice(1500), slice(1500, None))
    )
    db = cm.Database.build(tmp_path_factory.mktemp("db") / "db", **world.inputs(), embeddings=known)
    return world, db, known, asked


def test_the_learned_metric_finds_what_hits_and_plain_cosines_miss(embedded):
    world, db, known, asked = embedded

    def right_first(table):
        return world.same_fold(hits_only(table)).sum()

    units = [np.array(list(side.values())) for side in (asked, known)]
    nearest = (units[0] @ (units[1] / np.linalg.norm(units[1], axis=1)[:, None]).T).argmax(axis=1)
    fold = np.array([world.labels[name].split(".")[1] for name in world.ids])
    plain_cosines = (fold[1500:] == fold[nearest]).sum()
    hits_alone = right_first(db.search(evalues(world.asked), top=1))
    both = right_first(db.search(evalues(world.asked), embeddings=asked, top=1))
    assert both > hits_alone > plain_cosines
    assert right_first(db.search(evalues([]), embeddings=asked, top=1)) > 150


def test_unrelated_vectors_get_no_confident_hit(embedded):
    _, db, known, _ = embedded
    rows = np.array(list(known.values()))
    drawn = np.random.default_rng(1).multivariate_normal(rows.mean(axis=0), np.cov(rows.T), 500)
    found = hits_only(
        db.search(evalues([]), embeddings={f"q{i}": row for i, row in enumerate(drawn)})
    )
    for evalue in (0.1, 1):
        assert (np.array(found["evalue"]) <= evalue).sum() / 500 <= 2 * evalue


def test_a_querys_hits_do_not_depend_on_its_batch(embedded):
    _, db, _, asked = embedded
    together = db.search(evalues([]), embeddings=asked, top=5).to_pylist()
    name = together[-1]["query"]
    alone = db.search(evalues([]), embeddings={name: asked[name]}, top=5).to_pylist()
    assert alone == [row for row in together if row["query"] == name]


def test_held_out_structures_take_no_part_in_the_metric(embedded):
    sources, backend = embedded[1].sources, get_backend("numpy")
    held = np.arange(len(sources)) % 10 == 0
    [table] = sources.structure_pairs
    scrambled = np.where(held[table.query] | held[table.target], 1 - table.value, table.value)
    scores = []
    for version in (sources, replace(sources, structure_pairs=(replace(table, value=scrambled),))):
        rest, queries, _ = version.split(held)
        blocks = rank(
            derive(rest, embedded[1].options, backend), queries, backend, top=5, max_evalue=10
        )
        scores.append(np.concatenate([block.score for block in blocks]))
    assert np.array_equal(*scores)


@pytest.mark.parametrize("layout", ["npz", "matrix", "by id"])
def test_files_of_embeddings(embedded, tmp_path, layout):
    _, db, _, asked = embedded
    path = tmp_path / ("e.npz" if layout == "npz" else "e.h5")
    whole = {"ids": np.array(list(asked), "S"), "embeddings": np.array(list(asked.values()))}
    if layout == "npz":
        np.savez(path, **whole)
    else:
        with h5py.File(path, "w") as file:
            file.update(
                whole if layout == "matrix" else {n: [row, row] for n, row in asked.items()}
            )
    assert db.search(evalues([]), embeddings=path) == db.search(evalues([]), embeddings=asked)


def test_wrong_embeddings_are_refused(embedded, tmp_path):
    world, db, _, asked = embedded
    (tmp_path / "text").write_text("1 2 3")
    for given, cause in (
        (tmp_path / "text", "not an HDF5 or .npz"),
        ({name: row[:9] for name, row in asked.items()}, "not of the same model"),
        ({"sim1500": asked["sim1500"]}, "queries have no embedding"),
        ({"sim1500": [np.nan]}, "must be numbers"),
    ):
        with pytest.raises(cm.InputError, match=cause):
            db.search(evalues(world.asked), embeddings=given)


def test_smith_waterman_scores_a_worked_case():
    # BLOSUM62 gives W 11, C 9 and H 8; the second pair also opens a gap of two, for 11 + 2.
    found = pair_log_pvalues(
        ["WCH", "WWWCCC", ""], ["AWCHA", "WWWGGCCC"], np.arange(3), np.array([0, 1, 0])
    )
    expected = np.log(0.041 * np.array([15, 48])) - 0.267 * np.array([28, 60 - 13])
    np.testing.assert_allclose(found, [*expected, np.inf])


def test_build_add_and_search_embed_sequences_themselves(tmp_path):
    model = make_esm(tmp_path / "esm")
    sequences = proteins.sequences(proteins.make_families(4, 5, seed=1))
    queries = {name: sequences.pop(name) for name in list(sequences) if name.endswith("m4")}
    similar = tm_scores([(a, b, 0.8) for a in sequences for b in sequences if a[:2] == b[:2]])
    last = dict([sequences.popitem()])
    db = cm.Database.build(
        tmp_path / "db", sequences=sequences, structure_hits=similar, embed=model
    )
    db.add(sequences=last)
    assert db.sources.embeddings.any(axis=1).all()
    found = db.search(queries, top=4).to_pylist()
    assert [row["target"][:2] for row in found] == [name[:2] for name in queries for _ in range(4)]

    make_esm(tmp_path / "esm", seed=1)
    load_model.cache_clear()
    with pytest.raises(cm.InputError, match=r"not what .*esm@\w+ gives"):
        db.search(queries)


def test_a_long_sequence_is_windowed_and_not_cut(tmp_path):
    model = load_model(make_esm(tmp_path))
    long = proteins.random_sequence(np.random.default_rng(0), 2400)
    whole, *thirds = model.embed([long, long[:800], long[800:1600], long[1600:]]).astype(float)
    np.testing.assert_allclose(whole, np.mean(thirds, axis=0), atol=2e-3)


def test_weights_that_are_pickled_are_refused(tmp_path):
    torch, name = pytest.importorskip("torch"), make_esm(tmp_path)
    from safetensors.torch import load_file

    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(cm.InputError, match="safetensors"):
        load_model(name)


def test_a_hub_models_revision_is_recorded_and_loaded_again(tmp_path, cli):
    """The hub's cache, offline, whose main branch moves on after the build."""
    folder, commits = tmp_path / "hub" / "models--lab--tiny", ["a" * 40, "b" * 40]
    for seed, commit in enumerate(commits):
        make_esm(folder / "snapshots" / commit, seed)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(commits[0])
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    chains = proteins.make_families(2, 3)
    fasta = proteins.write_fasta(tmp_path / "db.fasta", proteins.sequences(chains))
    table = write_table(tmp_path / "tm.tsv", "tmscore", [(a, a, 1) for a in chains])
    inputs = "--sequences", fasta, "--structure-hits", table, "--embed", "lab/tiny"
    cli("build", tmp_path / "db", *inputs, env=env)
    assert cm.Database.open(tmp_path / "db").options.embed == f"lab/tiny@{commits[0]}"
    (folder / "refs" / "main").write_text(commits[1])
    assert cli("search", tmp_path / "db", fasta, env=env).stdout.count("\n") > len(chains)


def test_a_missing_model_is_named(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(cm.InputError, match="Cannot load the language model"):
        load_model(str(tmp_path))


def test_the_kept_layers_are_the_models_hidden_states(tmp_path):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    name, text = make_esm(tmp_path), "MKVLAAGIW"
    tokens = transformers.EsmTokenizer.from_pretrained(name)(text, return_tensors="pt")
    with torch.inference_mode():
        network = transformers.EsmModel.from_pretrained(name, add_pooling_layer=False).eval()
        hidden = network(**tokens, output_hidden_states=True).hidden_states
    expected = torch.stack(hidden[1:], dim=2)[0, 1:-1].numpy()
    model = load_model(name, "numpy")
    np.testing.assert_allclose(model.residues([text])[0], expected, atol=1e-5)
    np.testing.assert_allclose(model.embed([text])[0], expected.mean(axis=0).ravel(), atol=2e-3)


def test_the_back_end_numpy_never_touches_cuda(tmp_path, monkeypatch):
    torch, model = pytest.importorskip("torch"), make_esm(tmp_path / "esm")
    load_model(model, "numpy")  # Importing transformers looks for CUDA in ways that start nothing.

    def touch(*arguments):
        raise AssertionError("CUDA was touched")

    for name in ("is_available", "_lazy_init", "empty_cache"):
        monkeypatch.setattr(torch.cuda, name, touch)
    monkeypatch.setattr("gpu_cmsearch.runtime.cuda.has_driver", touch)
    monkeypatch.setattr("gpu_cmsearch.runtime.costs.GPU_START_SECONDS", -1)
    chains, cpu = proteins.make_families(2, 4), {"backend": "numpy"}
    similar = tm_scores([(a, b, 0.8) for a in chains for b in chains if a[:2] == b[:2]])
    inputs = {"structures": chains, "structure_hits": similar, "embed": model}
    db, query = cm.Database.build(tmp_path / "db", **inputs, **cpu), {"q": chains["f0_m0"].sequence}
    assert db.search(query, **cpu)["target"][0].as_py() == "f0_m0"
    assert db.explain(query, "q", "f0_m1", **cpu).rank
    assert db.model(query, top=1, **cpu)[0].models
    assert db.evaluate(raw=True, folds=2, **cpu).reports
    with pytest.raises(AssertionError, match="touched"):
        db.search(query)


def test_a_gpu_gets_half_precision_and_smaller_batches_when_it_runs_out(tmp_path, monkeypatch):
    """PyTorch is told that the CPU is a GPU with room for three short sequences."""
    torch, name = pytest.importorskip("torch"), make_esm(tmp_path)
    texts = [proteins.random_sequence(np.random.default_rng(n), 30) for n in range(10)]
    expected, model = load_model(name, "numpy").embed(texts), load_model(name, "cupy")
    tensor, room = torch.tensor, [3]

    def upload(tokens, device):
        assert device == "cuda"
        if len(tokens) > room[0]:
            raise torch.OutOfMemoryError
        return tensor(tokens)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "tensor", upload)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    move = model._model.to
    monkeypatch.setattr(model._model, "to", lambda device, dtype: move(dtype))
    np.testing.assert_allclose(model.embed(texts), expected, atol=0.01)
    assert model._model.dtype == torch.float16
    room[0] = 0
    with pytest.raises(cm.LimitError, match="Use the back end numpy"):
        model.embed(texts)
