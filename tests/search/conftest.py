import pytest

from tests.support.proteins import make_families
from tests.support.regions import build


@pytest.fixture(scope="session")
def proteins():
    return make_families(12, 6, lengths=(90, 130), mutation=0.3)


@pytest.fixture(scope="session")
def db(proteins, tmp_path_factory):
    with build(tmp_path_factory.mktemp("regions") / "db.h5", proteins) as built:
        yield built
