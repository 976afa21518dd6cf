import pytest

from effortlab.testing import Simulator
from tests.effortlab.cascade.inbox import Inbox, respond
from tests.simulated import set_key


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    set_key(monkeypatch)
    with Simulator(answer=respond) as simulator:
        yield Inbox(simulator, tmp_path)
