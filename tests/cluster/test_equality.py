"""What a cluster gives is what this computer gives."""

import os

import h5py
import numpy as np
import psutil
import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.cli.app import make_app
from gpu_cmsearch.database import remote
from tests.support import proteins
from tests.support.databases import World, evalues

REMOTE = ("Searching", "Comparing sequences", "Cross-validating")


class Killer:
    """A `Progress` that kills some of the cluster's workers, at the first finished block."""

    def __init__(self, client, workers):
        self.client, self.workers, self.killed_at = client, workers, None

    def __call__(self, stage, done, total):
        if self.killed_at is None and stage in REMOTE and 0 < done < total:
            self.killed_at = stage
            for pid in list(self.client.run(os.getpid).values())[: self.workers]:
                psutil.Process(pid).kill()


def stored(path):
    with h5py.File(path, locking=False) as file:
        names = []
        file.visit(names.append)
        return {n: file[n][()].tobytes() for n in names if isinstance(file[n], h5py.Dataset)}


def test_search_prints_the_same(cli, client, files):
    there = cli("search", *files, "--scheduler", client.scheduler.address)
    assert there.stdout == cli("search", *files).stdout
    assert "on the Dask cluster" in there.stderr
    assert "Warning" not in there.stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_search_is_the_same_when_workers_are_killed(client, files, monkeypatch, workers):
    monkeypatch.setattr(remote, "_MOST_QUERIES", 32)
    client.wait_for_workers(2, timeout=120)
    killer = Killer(client, workers)
    with cm.Database.open(files[0]) as db:
        assert db.search(files[1], scheduler=client, progress=killer) == db.search(files[1])
    assert killer.killed_at == "Searching"


def test_copies_are_listed_as_they_are_here(client, tmp_path):
    chains = proteins.make_families(3, 40, mutation=0.02, noise=0.3)
    queries = proteins.sequences(chains)
    with cm.Database.build(tmp_path / "db.h5", structures=chains) as db:
        for given in queries, db.read_queries(queries):
            there = db.search(given, scheduler=client, all_copies=True, max_evalue=0.01)
            assert there == db.search(given, all_copies=True, max_evalue=0.01)
            assert len(there) == 120 * 40


def test_another_solver_and_a_bad_option_act_as_they_do_here(client, files):
    options = {"solver": "two-step", "top": 3, "max_evalue": 1}
    with cm.Database.open(files[0]) as db:
        assert db.search(files[1], scheduler=client, **options) == db.search(files[1], **options)
        with pytest.raises(cm.InputError, match="top must be"):
            db.stream(files[1], scheduler=client, top=0)


def test_queries_with_embeddings_but_no_sequences_are_calibrated_for(client, tmp_path, caplog):
    world, rng = World(300, 200), np.random.default_rng(0)
    known, asked = (
        {name: rng.normal(size=24) for name in ids} for ids in (world.ids[:200], world.ids[200:])
    )
    sequences = {name: proteins.random_sequence(rng, 30) for name in known}
    inputs, queries = world.inputs() | {"embeddings": known}, evalues(world.asked)
    with (
        cm.Database.build(tmp_path / "with.h5", **inputs, sequences=sequences) as db,
        cm.Database.build(tmp_path / "without.h5", **inputs) as without,
    ):
        expected = without.search(queries, embeddings=asked)
        assert "no sequences" not in caplog.text
        assert db.search(queries, embeddings=asked, scheduler=client) == expected
        assert "no sequences" in caplog.text


def test_a_joint_search_cannot_be_split(client, files):
    with cm.Database.open(files[0]) as db, pytest.raises(cm.InputError, match="cannot be split"):
        db.search(files[1], scheduler=client, joint=True)


def test_evaluate_is_the_same_when_a_worker_is_killed(client, files):
    client.wait_for_workers(2, timeout=120)
    killer = Killer(client, 1)
    with cm.Database.open(files[0]) as db:
        there = db.evaluate(folds=4, top=50, scheduler=client, progress=killer)
        assert repr(there) == repr(db.evaluate(folds=4, top=50))  # As text, NaN equals itself.
    assert killer.killed_at == "Cross-validating"


def test_evaluate_prints_the_same(client, files, capsys):
    command = ["evaluate", str(files[0]), "--folds", "2", "--raw", "--baselines", "--top", "20"]
    make_app()(command, standalone_mode=False)
    here = capsys.readouterr().out
    before = client.cluster.scheduler.transition_counter
    make_app()([*command, "--scheduler", client.scheduler.address], standalone_mode=False)
    assert capsys.readouterr().out == here
    assert client.cluster.scheduler.transition_counter > before


def test_a_search_with_structures_is_the_same(client, tmp_path):
    chains = proteins.make_families(12, 4)
    queries = {name: chains.pop(name) for name in list(chains) if name.endswith("m3")}
    with cm.Database.build(tmp_path / "db", structures=chains) as db:
        assert db.search(queries, scheduler=client) == db.search(queries)


def test_build_add_and_a_fasta_search_are_the_same(client, tmp_path, monkeypatch):
    monkeypatch.setattr("gpu_cmsearch.similarity.structure.SMALL_SET", 8)  # So the filter runs.
    chains = proteins.make_families(4, 3)
    new = {name: chains.pop(name) for name in ("f0_m0", "f1_m0")}
    old_folder, new_folder = tmp_path / "old", tmp_path / "new"
    for folder, some in ((old_folder, chains), (new_folder, new)):
        folder.mkdir()
        proteins.write_pdbs(folder, some)
    client.wait_for_workers(2, timeout=120)
    killer = Killer(client, 1)
    with (
        cm.Database.build(tmp_path / "here.h5", structures=old_folder, mapper=map) as here,
        cm.Database.build(
            tmp_path / "there.h5", structures=old_folder, scheduler=client, progress=killer
        ) as there,
    ):
        assert killer.killed_at
        assert stored(there.path) == stored(here.path)
        queries = proteins.sequences(new)
        assert there.search(queries, scheduler=client) == here.search(queries)
        here.add(structures=new_folder)
    arguments = ["add", there.path, "--structures", new_folder]
    make_app()(
        [*map(str, arguments), "--scheduler", client.scheduler.address], standalone_mode=False
    )
    assert stored(there.path) == stored(here.path)


def test_a_local_search_loads_nothing_of_the_cluster(cli, files):
    imports = cli("search", *files, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "gpu_cmsearch.search.searcher" in modules
    assert modules.isdisjoint({"dask", "distributed", "gpu_cmsearch.runtime.cluster"})
