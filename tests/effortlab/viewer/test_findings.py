"""Every return leads to its holdings, and every holding to the replies that chose it."""

import json
from pathlib import Path

import pandas as pd
import pytest

import effortlab
from effortlab.viewer.findings import find
from effortlab.workspace import write_workspace
from effortlab_harness.store.reader import connect
from tests.harness.studies.walk_forward.studies import bars, run_study

pytestmark = pytest.mark.slow


def replies(store):
    query = """SELECT id, concat_ws('/', model, effort, nullif(variant, 'default')), text
        FROM results WHERE generation = 1"""
    with connect(store) as con:
        return {(id, arm): text for id, arm, text in con.execute(query).fetchall()}


def traced(found, panel, date):
    """The day's holdings, once they are seen to add up to each portfolio's return."""
    held = found.holdings(panel, date)
    for day in (day for day in found.days(panel) if day["date"] == date):
        own = [one["gross_bps"] for one in held if one["portfolio"] == day["portfolio"]]
        assert sum(own) == pytest.approx(day["gross_bps"]) and own == sorted(own)
    return held


@pytest.mark.parametrize("trade_at", ["next_open", "close"])
def test_a_walk_forward_holding_names_each_date_that_chose_it(tmp_path, trade_at):
    store = run_study(tmp_path, bars(), trade_at=trade_at, horizons=[5])
    found, said = find(store, "test", tmp_path), replies(store)
    shown = sum(day["net_bps"] for panel in found.portfolios for day in found.days(panel))
    totals = pd.read_csv(tmp_path / "pnl_daily.csv").groupby("trade_at")["net_bps"].sum()
    assert totals.nunique() == 2
    assert shown == pytest.approx(totals[trade_at])

    panel = next(iter(found.portfolios))
    held = [one for one in traced(found, panel, found.days(panel)[-1]["date"]) if one["weight"]]
    for name in found.portfolios[panel]:
        own = [
            (one["ticker"], c) for one in held if one["portfolio"] == name for c in one["choices"]
        ]
        assert len({choice["chosen_on"] for _, choice in own}) == 5
        for ticker, choice in own:
            assert bool(choice["id"]) == name.startswith("m")
            assert not choice["id"] or ticker in said[choice["id"], choice["arm"]]


def test_with_named_templates_a_holding_leads_to_the_reply_that_scored_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    list(write_workspace(tmp_path, Path("cache.duckdb")))
    manifest = Path("manifests/own-study.toml")
    text = manifest.read_text(encoding="utf-8").replace("end = 2024-12-20", "end = 2024-03-22")
    text = text.replace("[study.templates]", "bootstrap_draws = 200\n[study.templates]")
    manifest.write_text(text, encoding="utf-8")
    run, store = effortlab.run(manifest, rehearse=True).run, tmp_path / "cache.rehearsal.duckdb"
    found, said = find(store, run, tmp_path), replies(store)
    assert len(found.portfolios) == 2
    for panel in found.portfolios:
        for one in traced(found, panel, found.days(panel)[20]["date"]):
            for choice in one["choices"]:
                items = json.loads(said[choice["id"], choice["arm"]])["items"]
                assert choice["asset"] in [item["asset"] for item in items]
                assert choice["arm"].endswith(panel.partition("/")[2])
