import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from effortlab.cli import app
from effortlab_harness.simulator.server import Simulator

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.external)


@pytest.fixture(scope="session")
def shared():
    """Market data and provider recordings, which belong to others and live outside the project."""
    if not SHARED.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for name in list(os.environ):
        if name.endswith("_API_KEY"):
            monkeypatch.delenv(name)


@pytest.fixture
def cli(tmp_path):
    """Run the real command in `tmp_path` and check its exit code."""

    def call(*arguments, code=0, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "effortlab", *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return call


@pytest.fixture
def simulator():
    with Simulator() as serving:
        yield serving


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in this process, in `tmp_path`, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return call
