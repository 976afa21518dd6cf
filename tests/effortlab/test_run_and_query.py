import io
import json
import subprocess
import sys

import duckdb
import pytest

import effortlab
from effortlab.output.sql import write_result
from effortlab_harness.errors import InputError
from tests.harness.run_fixture import RunFixture
from tests.simulated import KEY_ENV, model, write_manifest


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    with RunFixture(tmp_path_factory.mktemp("answered")) as runs:
        runs.answer = lambda *_: "=cmd()\x1b[2J"
        runs.run(runs.manifest(prompts=3))
    return runs.store


def result(store, query, form):
    out = io.StringIO()
    write_result(store, query, form, out)
    return out.getvalue()


def test_a_models_words_stay_words_in_each_format(answered):
    query = "SELECT text, -1.5 AS n FROM answers LIMIT 1"
    assert json.loads(result(answered, query, "json")) == [{"text": "=cmd()\x1b[2J", "n": -1.5}]
    assert result(answered, query, "csv") == "text,n\n'=cmd()\x1b[2J,-1.5\n"
    assert r"=cmd()\x1b[2J" in result(answered, query, "table")
    assert json.loads(result(answered, "FROM answers LIMIT 0", "json")) == []


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM log_attempts", "SELECT 1; SELECT 2", "COPY answers TO 'x.csv'", "FROM no"],
)
def test_sql_only_reads_and_says_what_is_wrong(answered, query):
    with pytest.raises(InputError):
        result(answered, query, "table")


def test_plan_prints_the_very_bytes_that_run_sends(tmp_path, cli):
    with RunFixture(tmp_path) as runs:
        manifest = runs.manifest(runs.model("openai", efforts=["low"]), prompts=2)
        printed = cli("plan", manifest, "--request", "q0").stdout
        assert not runs.ledger.calls
        assert (
            "1 valid, 1 pending" in cli("run", manifest, "--limit", 1, env=KEY_ENV, code=3).stderr
        )
    assert json.loads(printed) == runs.ledger.calls[0].body
    [run] = json.loads(cli("status", "--json").stdout)["runs"]
    assert (run["valid"], run["pending"], run["running"], run["simulated"]) == (1, 1, False, True)


@pytest.mark.slow
def test_plan_counts_what_a_rehearsal_has_answered(tmp_path, cli, simulator):
    manifest = write_manifest(tmp_path, [model(simulator)], prompts=3)
    cli("run", manifest, "--rehearse", "--limit", 2, code=3)
    assert effortlab.plan(manifest, tmp_path / "cache.duckdb").cached == 0
    assert json.loads(cli("plan", manifest, "--rehearse", "--json").stdout)["cached"] == 2


@pytest.mark.skipif(duckdb.__version__ < "2", reason="DuckDB 1 itself imports pandas")
def test_a_prompts_run_never_imports_pandas(tmp_path):
    script = (
        "import sys, effortlab.cli, effortlab.output.display;"
        "from effortlab.project import Project;"
        "print(Project(*sys.argv[1:]).run().pending, 'pandas' in sys.modules)"
    )
    with RunFixture(tmp_path) as runs:
        command = [sys.executable, "-c", script, runs.manifest(prompts=2), runs.store]
        assert subprocess.check_output(command, text=True) == "0 False\n"


def test_bad_input_exits_2_and_leaves_no_store(tmp_path, cli):
    assert "nothing.toml" in cli("run", "nothing.toml", code=2).stderr
    assert "no store here" in cli("status", code=2).stderr
    assert not list(tmp_path.iterdir())
