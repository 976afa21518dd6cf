"""The paper's calendar on real prices, from `run` to the files that `analyze` writes."""

import json

import pandas as pd
import pytest

from effortlab_harness.market.panel import load_panel
from effortlab_harness.studies.manifest import load_manifest
from tests.reference.cases import PUBLISHED
from tests.simulated import write_manifest

PRINTED = {check["id"]: check["printed"] for check in PUBLISHED["chen_wang"]["checks"]}


@pytest.mark.slow
def test_the_papers_year_has_the_papers_counts_and_the_markets_returns(shared, cli, tmp_path):
    prices = shared / "data" / "us" / "prices.parquet"
    # A rehearsal replaces this address with its own simulator's.
    model = {
        "name": "gpt",
        "provider": "openai",
        "model": "gpt-5.6-luna",
        "base_url": "http://127.0.0.1:9/v1",
        "efforts": ["none", "low"],
    }
    study = {
        "design": "cohorts",
        "prices": prices,
        "start": "2024-01-10",
        "end": "2024-12-23",
        "audit": {},
        "bootstrap_draws": 1000,
    }
    manifest = write_manifest(tmp_path, [model], study=study)
    cli("run", manifest, "--rehearse", "--limit", 10, code=3)
    assert "2,676 pending tasks" in cli("analyze", manifest, "--rehearse", code=2).stderr
    cli("run", manifest, "--rehearse")
    printed = cli("analyze", manifest, "--rehearse", "--out", "out", "--draws").stdout
    assert printed.startswith("Simulated: ")
    assert printed.rstrip().endswith("report.html")

    def table(name):
        return pd.read_csv(tmp_path / "out" / f"{name}.csv")

    daily = table("daily").query("effort == 'low'").set_index("return_date")
    assert (daily.index[0], daily.index[-1]) == ("2024-01-17", "2024-12-30")
    assert len(table("bootstrap_draws")) == 1000
    later, by_arm = table("audit_failures")["tasks"].sum(), table("usage")["tasks"][0]
    query = "SELECT count(*) AS records FROM features"
    store = ["--store", "cache.rehearsal.duckdb"]
    [features] = json.loads(cli("sql", query, "--format", "json", *store).stdout)
    bars = pd.read_parquet(prices).assign(date=lambda rows: rows["date"].astype(str))
    panel = load_panel(load_manifest(manifest).study)
    counts = {
        "panel_dates": len(panel.close.loc["2021-01-04":"2024-12-31"]),
        "formation_dates": table("design")["formation_dates"][0],
        "return_dates": len(daily),
        "audit_return_dates": table("audit_effects")["return_dates"][0],
        "tasks_per_cell": table("failures")["tasks"][0],
        "tasks_per_audit_generation": later / 2,
        "tasks_two_generations": later,
        # The paper has three conditions, and eight efforts of which four are DeepSeek's.
        "deepseek_tasks": by_arm * 3 * 4,
        "deepseek_rows": by_arm * 3 * 4 * 25,
        "all_rows": by_arm * 3 * 8 * 25,
        "numerical_values": features["records"] * 64,
    }
    assert counts == {name: PRINTED[name] for name in counts}

    # One day's gross return, straight from the price file.
    day, week = "2024-06-10", ["2024-06-04", "2024-06-05", "2024-06-06", "2024-06-07", "2024-06-10"]
    before, today = (bars[bars["date"] == date].set_index("ticker") for date in week[-2:])
    held = table("holdings").query("effort == 'low' and generation == 1")
    held = held[held["formation_date"].isin(week)]
    moves = held["ticker"].map(today["adj_close"] / before["adj_close"] - 1)
    moves[held["formation_date"] == day] = held["ticker"].map(today["close"] / today["open"] - 1)
    assert daily["gross_bps"][day] == pytest.approx(
        1e4 * (held["weight"] * moves).sum() / 5, abs=0.01
    )
