import pytest

from tests.harness.run_fixture import RunFixture
from tests.simulated import set_key


@pytest.fixture
def runs(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with RunFixture(tmp_path) as runs:
        yield runs
