import pytest

from effortlab_harness.simulator.server import Simulator
from tests.harness.studies.cohorts.forward.mornings import Clock, Desk
from tests.simulated import set_key


@pytest.fixture
def desk(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with Simulator() as simulator:
        yield Desk(tmp_path, simulator, Clock(monkeypatch))
