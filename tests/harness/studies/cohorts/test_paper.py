"""The shipped manifest of "The Price of Thought", on the real US prices and news."""

import csv
import json
import shutil

import pytest

from effortlab.project import Project
from effortlab_harness.shipped import MANIFESTS
from effortlab_harness.studies.manifest import load_manifest


@pytest.fixture
def manifest(shared, tmp_path):
    shutil.copytree(shared / "data" / "us", tmp_path / "data")
    # The one jump that the study asks about: Dexcom fell after its results.
    (tmp_path / "data" / "actions.csv").write_text("ticker,date,kind\nDXCM,2024-07-26,real\n")
    text = (MANIFESTS / "price-of-thought.toml").read_text(encoding="utf-8")
    path = tmp_path / "price-of-thought.toml"
    path.write_text(text.replace("# corporate_actions", "corporate_actions"), encoding="utf-8")
    return path


def test_the_manifest_has_the_papers_arms():
    models = load_manifest(MANIFESTS / "price-of-thought.toml").models
    assert {model.name: model.efforts for model in models} == {
        "deepseek": ("none", "low", "high", "max"),
        "gpt": ("none", "low"),
        "gemini": ("minimal", "low"),
    }


@pytest.mark.slow
def test_the_manifest_plans_the_papers_counts(manifest):
    tasks = [len(task.check.assets) for task in Project(load_manifest(manifest)).job().tasks()]
    assert (4 * len(tasks), 8 * sum(tasks)) == (16_176, 808_800)


@pytest.mark.slow
def test_the_manifest_is_rehearsed_through_to_a_report(manifest, cli, tmp_path):
    store = ["--store", "paper.rehearsal.duckdb"]
    cli("run", manifest, "--rehearse", *store)
    query = "SELECT model, count(*) AS n FROM scores GROUP BY model ORDER BY model"
    counts = json.loads(cli("sql", query, "--format", "json", *store).stdout)
    assert [row["n"] for row in counts] == [404_400, 202_200, 202_200]

    cli("analyze", manifest, "--out", "report", *store)
    with (tmp_path / "report" / "effects.csv").open(encoding="utf-8") as file:
        effects = list(csv.DictReader(file))
    assert sum(row["effort"] == "low" for row in effects) == 9
    assert {row["return_dates"] for row in effects} == {"241"}
    assert "simulated" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8").lower()
