import json

import pytest

from effortlab.project import Project
from effortlab_harness.runner.options import Options
from tests.simulated import model, write_manifest


@pytest.fixture
def manifest(tmp_path, simulator):
    for name in ("project/manifests", "here", "there"):
        (tmp_path / name).mkdir(parents=True)
    return write_manifest(tmp_path / "project/manifests", [model(simulator)], prompts=2)


@pytest.mark.parametrize("first", ["here", "project"])
def test_the_same_manifest_from_another_folder_finds_its_store(
    manifest, command, simulator, tmp_path, monkeypatch, first
):
    for folder in (first, "there"):
        monkeypatch.chdir(tmp_path / folder)
        command("run", manifest)
    assert len(simulator.ledger.charges) == len(command("export", manifest).splitlines()) == 2
    assert not list((tmp_path / "there").iterdir())


def test_a_store_that_is_named_is_used_as_named(manifest, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "project")
    command("run", manifest)
    monkeypatch.chdir(tmp_path / "there")
    command("run", manifest, "--store", "cache.duckdb")
    assert (tmp_path / "there/cache.duckdb").exists()


def test_a_request_is_printed_from_the_store_that_the_plan_reads(
    manifest, command, simulator, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path / "project")
    command("run", manifest)
    query = "SELECT id, 'Again: ' || id AS prompt FROM answers WHERE run = 'test'"
    second = write_manifest(manifest.parent, [model(simulator)], prompts={"sql": query}, name="b")
    command("run", second)
    monkeypatch.chdir(tmp_path / "there")
    assert "Again: " in command("plan", second, "--request", "first")


def test_a_plan_as_json_weighs_what_is_left_against_what_the_budget_has_left(
    command, simulator, tmp_path
):
    def planned(budget_usd):
        write_manifest(tmp_path, [priced], prompts=4, budget_usd=budget_usd)
        return json.loads(command("plan", "test.toml", "--json"))

    priced = model(simulator, price={"input": 1000, "output": 1000}, max_output_tokens=100)
    assert planned(None)["decision"] == "uncapped"
    Project("test.toml").run(Options(limit=3))
    found = planned(100)
    assert found["headline"].startswith("1 of 4 requests are left to buy, for about $")
    assert (found["decision"], found["cautions"]) == ("within_budget", [])
    assert planned(2 * found["likely_usd"])["decision"] == "over_budget"
