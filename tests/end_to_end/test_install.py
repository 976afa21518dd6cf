"""The project as a user gets it: installed into a fresh environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# Python puts a script's own folder first on its path, ahead of what is installed.
USERS_SCRIPT = """
assert __name__ == "__main__", "the wrong analysis was imported"
from effortlab import *
from effortlab.testing import *
print(len(answers("manifests/reviews.toml", rehearse=True)))
"""


def call(folder, *command):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()[-4000:]
    return done.stdout.decode()


@pytest.fixture(scope="module")
def uv():
    found = shutil.which("uv") or shutil.which("uv", path=ROOT / ".tools" / "bin")
    return found or pytest.skip("needs uv")


def wheel(uv, folder):
    call(ROOT, uv, "build", "--wheel", "--out-dir", folder / "dist")
    return next((folder / "dist").glob("*.whl"))


def git_url(uv, folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_init_the_demo_and_a_users_script_work_once_installed(source, uv, tmp_path):
    venv, work = tmp_path / "venv", tmp_path / "a new folder"
    work.mkdir()
    call(work, uv, "venv", "--python", sys.executable, venv)
    call(work, uv, "pip", "install", "--python", venv, source(uv, tmp_path))
    effortlab = venv / ("Scripts" if os.name == "nt" else "bin") / "effortlab"

    call(work, effortlab, "init")
    call(work, effortlab, "run", "manifests/reviews.toml", "--rehearse")
    exported = call(work, effortlab, "export", "manifests/reviews.toml", "--rehearse")
    assert exported.count('"state":"valid"') == 12
    assert "simulated" in call(work, effortlab, "demo").lower()
    assert next(work.rglob("report.html")).stat().st_size > 10_000

    (work / "harness.py").write_text("raise SystemExit('the wrong harness was imported')")
    (work / "analysis.py").write_text(USERS_SCRIPT)
    assert call(work, effortlab.with_name("python"), "analysis.py").split() == ["12"]
    assert call(work, effortlab, "--version").startswith("effortlab ")
