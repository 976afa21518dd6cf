import pytest

from tests.harness.desk import Desk
from tests.simulated import set_key


@pytest.fixture
def desk(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with Desk(tmp_path) as desk:
        yield desk
