"""Runs the `sh`, `python` and `sql` blocks of each page, in that order, with no key.

Each page gets its own copy of a folder in which `effortlab init` and `effortlab demo` have run.
Queries go to a store that holds the demo and a rehearsal of the example prompts.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import effortlab

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")]

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# A pilot and a detached run leave work pending on purpose, and say so with exit code 3.
SHELL = """set -eo pipefail
effortlab() {
    local code=0
    command effortlab "$@" || code=$?
    if [[ $code == 3 && " $* " =~ \\ --(limit|sample|detach)[\\ =] ]]; then code=0; fi
    [[ $code == 0 ]] || echo "exit $code: effortlab $*" >&2
    return $code
}
"""
# Each block is a cell of a notebook, in a real kernel.
NOTEBOOK = """import json, sys, nbclient, nbformat.v4 as v4
cells = list(map(v4.new_code_cell, json.load(sys.stdin)))
nbclient.execute(v4.new_notebook(cells=cells), timeout=900)
"""


def blocks(page, language):
    fenced = rf"^ *```{language}\n(.*?)^ *```"
    found = re.findall(fenced, page.read_text(encoding="utf-8"), re.M | re.S)
    return [textwrap.dedent(block) for block in found]


def pages_with(*languages):
    chosen = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def execute():
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        kept = {k: v for k, v in os.environ.items() if not k.upper().endswith(("_KEY", "_PROXY"))}
        env = kept | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HTTPS_PROXY": proxy,
            "http_proxy": proxy,
            "NO_PROXY": "127.0.0.1",
        }

        def call(folder, *command, script=""):
            done = subprocess.run(
                command,
                cwd=folder,
                env=env,
                input=script.encode(),
                capture_output=True,
                timeout=900,
            )
            assert done.returncode == 0, done.stderr.decode()[-4000:]

        yield call


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, execute):
    folder = tmp_path_factory.mktemp("workspace")
    execute(folder, "bash", "-c", SHELL + "effortlab init\neffortlab demo")
    return folder


@pytest.fixture(scope="module")
def store(workspace, tmp_path_factory, execute):
    folder = shutil.copytree(workspace, tmp_path_factory.mktemp("queries") / "workspace")
    filling = (
        "effortlab run manifests/reviews.toml --rehearse\n"
        "effortlab merge cache.rehearsal.duckdb effortlab-demo/*.duckdb"
    )
    execute(folder, "bash", "-c", SHELL + filling)
    return folder / "cache.duckdb"


@pages_with("sh", "python")
def test_the_commands_and_code_of_a_page_run(page, workspace, execute, tmp_path):
    folder = shutil.copytree(workspace, tmp_path / "workspace")
    execute(folder, "bash", "-c", SHELL + "\n".join(blocks(page, "sh")))
    if cells := blocks(page, "python"):
        execute(folder, sys.executable, "-c", NOTEBOOK, script=json.dumps(cells))


@pages_with("sql")
def test_the_queries_of_a_page_run(page, store):
    with effortlab.connect(store) as con:
        for query in blocks(page, "sql"):
            assert con.execute(query).df().shape[1], query
