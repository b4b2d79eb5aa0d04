import pytest

from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.database import Database
from tests.support.proteins import family, make_families, sequences


@pytest.fixture(scope="session")
def proteins():
    """Sixteen families of five. Member 0 of each is left out of the database."""
    return make_families(16, 5, mutation=0.25)


@pytest.fixture(scope="session")
def build(proteins):
    """Build a database of the chains given, or of the usual ones, without running TM-align."""
    usual = {name: chain for name, chain in proteins.items() if not name.endswith("m0")}

    def run(path, chains=usual, **settings):
        rows = [(a, b, 0.8) for a in chains for b in chains if family(a) == family(b)]
        inputs = {"structures": chains, "sequences": sequences(chains)} | settings
        return Database.build(path, structure_hits=Hits.from_rows(Kind.TMSCORE, rows), **inputs)

    return run


@pytest.fixture(scope="session")
def database(build, tmp_path_factory):
    with build(tmp_path_factory.mktemp("modelling") / "db.h5") as built:
        yield built
