import pytest

from effortlab_harness.batch import limits
from effortlab_harness.simulator.server import Simulator
from tests.harness.batch.world import World
from tests.simulated import set_key


@pytest.fixture
def world(tmp_path, monkeypatch):
    set_key(monkeypatch)
    monkeypatch.setattr(limits, "VISIBLE_WITHIN_SECONDS", 0.1)
    with Simulator() as simulator:
        yield World(simulator, tmp_path)
