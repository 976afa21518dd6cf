import json

import pytest
from typer.testing import CliRunner

from effortlab.cli import app
from tests.harness.run_fixture import NUMBER
from tests.simulated import KEY, model, set_key, write_manifest


@pytest.fixture
def check(tmp_path, monkeypatch):
    set_key(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def call(models, *options):
        manifest = write_manifest(tmp_path, models, prompts=50, schema=NUMBER)
        return CliRunner().invoke(app, ["check", str(manifest), *options], catch_exceptions=False)

    return call


def test_each_arm_gets_one_call_with_the_schema_and_none_of_the_data(check, simulator, tmp_path):
    simulator.set_faults(requests_per_minute=500, tokens_per_minute=90_000)
    simulator.script("openai", ["overloaded"])
    models = [model(simulator, name, efforts=["low", "high"]) for name in ("openai", "anthropic")]
    result = check(models, "--json")
    arms = json.loads(result.stdout)
    assert (result.exit_code, len(simulator.ledger.charges)) == (0, 4)
    assert {(a["schema_met"], a["requests_per_minute"], a["tokens_per_minute"]) for a in arms} == {
        (True, 500, 90_000)
    }
    assert "question q0" not in str(simulator.ledger.calls)
    assert not list(tmp_path.glob("*.duckdb*"))


def test_a_bad_key_a_retired_model_and_an_ignored_effort_are_each_named(check, simulator):
    simulator.set_faults("anthropic", api_key="another")
    simulator.set_faults("gemini", retired_models={"gemini-3.1-flash-lite"})
    simulator.set_faults("openai", ignores_effort=True)
    names = ("anthropic", "gemini", "openai", "deepseek")
    result = check([model(simulator, name, efforts=["high"]) for name in names])
    assert result.exit_code == 1 and KEY not in result.output
    for words in ("anthropic at high: HTTP 401", "gemini at high: HTTP 404", 'effort "none"'):
        assert words in result.stdout
    assert "3 of 4 arms failed" in result.stdout


def test_a_rehearsed_check_calls_no_provider(check, simulator):
    result = check([model(simulator, "openai")], "--rehearse")
    assert (result.exit_code, simulator.ledger.calls) == (0, [])
    assert "simulated" in result.stdout
