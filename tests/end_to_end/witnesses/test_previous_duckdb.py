"""Users open the store with the DuckDB client that they have, which is often a release behind."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

READ_EVERY_VIEW = """
import duckdb, json, sys
con = duckdb.connect(sys.argv[1], read_only=True, config={"autoinstall_known_extensions": False})
views = con.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
counts = {name: con.execute(f"FROM {name}").to_arrow_table().num_rows for (name,) in views}
print(json.dumps([duckdb.__version__, counts]))
"""


def test_every_view_gives_the_same_rows(previous_duckdb, cli, tmp_path):
    cli("demo")
    store = tmp_path / "effortlab-demo" / "cache.duckdb"

    def read(**env):
        command = [sys.executable, "-c", READ_EVERY_VIEW, store]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    (previous, theirs), (current, ours) = read(PYTHONPATH=str(previous_duckdb)), read()
    assert previous.split(".")[0] < current.split(".")[0]
    assert theirs == ours
    assert min(ours[view] for view in ("answers", "results", "attempts", "scores")) > 0
