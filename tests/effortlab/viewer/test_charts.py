"""A chart is true at its edges and across gaps."""

from datetime import datetime, timedelta

import pytest

from effortlab.viewer.overview import timeline
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.reader import connect


def charts_of(folder, attempts):
    """Each chart's values by line, for attempts given as (second, model, other columns)."""
    with Journal(folder / "s.duckdb") as journal:
        for number, (second, model, more) in enumerate(attempts):
            row = {"attempt": str(number), "run": "r", "model": model, "outcome": "answered"}
            received_at = datetime(2026, 1, 1) + timedelta(seconds=second)
            journal.append("attempts", row | {"received_at": received_at, "seconds": 1} | more)
    with connect(folder / "s.duckdb") as con:
        return {chart.title: chart for chart in timeline(con, "r", running=False)}


def values(chart, line=0):
    cells = (strip.values.split("|")[line].lstrip("$").replace(",", "") for strip in chart.strips)
    return [float(cell) if cell else None for cell in cells]


def test_a_steady_rate_is_drawn_level_to_both_ends(tmp_path):
    chart = charts_of(tmp_path, [(n / 2, "m", {"seconds": 0}) for n in range(1234)])
    assert values(chart["Answers a minute"]) == pytest.approx([120] * 60, rel=0.1)
    assert len(chart["Answers a minute"].axis.ticks) > 2


def test_latency_has_a_gap_where_nothing_was_answered(tmp_path):
    charts = charts_of(tmp_path, [(n, "m", {}) for n in range(600) if not 200 < n < 400])
    assert charts["Seconds a call, median"].lines["m"].count("M") == 2
    assert min(values(charts["Answers a minute"])) == 0


def test_a_batch_is_no_rate_and_an_unknown_price_is_not_zero(tmp_path):
    live = [(n, "free", {}) for n in range(100)]
    collected = [(50, "batched", {"batch": "b", "cost_usd": 0.01})] * 100
    charts = charts_of(tmp_path, live + collected)
    assert not charts["Answers a minute"].lines["batched"]
    assert values(charts["Answers collected from batches"])[-1] == 100
    spent = charts["Dollars spent, without free (no price)"]
    assert values(spent)[-1] == 1 and not spent.lines["free"]
