import pytest

import effortlab
from effortlab.testing import Simulator
from tests.effortlab.viewer.viewing import review_answer, viewing, write_reviews


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    with Simulator(answer=review_answer) as simulator:
        effortlab.run(write_reviews(folder, simulator), store=folder / "cache.duckdb")
    return folder / "cache.duckdb"


@pytest.fixture(scope="session")
def viewer(store):
    with viewing(store) as viewer:
        yield viewer
