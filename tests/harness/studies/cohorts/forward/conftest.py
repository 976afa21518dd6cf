import pytest

from effortlab_harness.simulator.server import Simulator
from tests.harness.studies.cohorts.forward.mornings import Clock, ForwardFixture
from tests.simulated import set_key


@pytest.fixture
def runs(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with Simulator() as simulator:
        yield ForwardFixture(tmp_path, simulator, Clock(monkeypatch))
