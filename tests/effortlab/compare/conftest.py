import pytest

from effortlab.testing import Simulator
from tests.effortlab.compare.quiz import Quiz, respond
from tests.simulated import set_key


@pytest.fixture
def quiz(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with Simulator(answer=respond) as simulator:
        yield Quiz(simulator, tmp_path)
