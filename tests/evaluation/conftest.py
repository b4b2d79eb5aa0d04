import pytest

from gpu_cmsearch import Database
from gpu_cmsearch.benchmark.simulation import simulate


@pytest.fixture(scope="session")
def universe():
    return simulate(400, seed=3)


@pytest.fixture(scope="session")
def database(universe, tmp_path_factory):
    with Database.build(
        tmp_path_factory.mktemp("evaluation") / "db.h5",
        sequence_hits=universe.sequence_hits,
        structure_hits=universe.structure_hits,
        labels=dict(zip(universe.ids, universe.labels, strict=True)),
        backend="numpy",
    ) as built:
        yield built


@pytest.fixture(scope="session")
def sources(database):
    return database.sources
