import subprocess
import sys
from importlib import metadata

import pytest

import effortlab
from effortlab import testing


@pytest.mark.parametrize("module", [effortlab, testing])
def test_each_public_name_resolves(module):
    assert {"run", "Simulator"} & set(module.__all__)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__


def test_the_version_is_the_installed_one(command):
    assert command("--version") == f"effortlab {metadata.version('effortlab')}\n"


@pytest.mark.parametrize("faults", ["{", "[]", '{"latensy": 1}'])
def test_simulate_explains_faults_that_it_cannot_read(command, faults):
    with pytest.raises(effortlab.InputError, match="--faults takes a JSON object"):
        command("simulate", "--faults", faults)


def test_the_command_line_starts_without_the_heavy_libraries():
    heavy = {"pandas", "pyarrow", "duckdb", "numpy", "aiohttp", "pydantic", "jinja2"}
    script = "import sys, effortlab.cli; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert heavy.isdisjoint(done.stdout.decode().split())
