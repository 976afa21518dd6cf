"""Thirty mornings against the simulator, whose ledger says what was bought."""

import numpy as np
import pandas as pd
import pytest

import effortlab
from effortlab import forward_results, verify_chain
from tests.harness.studies.cohorts.forward.mornings import DAYS, EACH_MORNING
from tests.wording import wording

pytestmark = pytest.mark.slow

MISSED, SPLIT, CORRECTION, DROP, WINDOW = 7, 12, 16, 20, 24
SCORES = "SELECT formation_date, effort, ticker, score FROM scores ORDER BY ALL"
PRICES = ["open", "high", "low", "close", "adj_close"]


def test_thirty_mornings_with_a_missed_day_and_revised_prices(runs, tmp_path, snapshot):
    truth = runs.prices.copy()
    runs.morning(DAYS[0])
    universe = runs.rows("FROM universe ORDER BY ALL")
    split, misprinted, dropped = runs.rows("SELECT ticker FROM members ORDER BY 1")["ticker"][:3]
    outsiders = list(universe.loc[~universe["eligible"], "ticker"])
    published = verify_chain(runs.manifest, runs.store).head
    bar = (truth["ticker"] == misprinted) & (truth["date"] == pd.Timestamp(DAYS[CORRECTION - 3]))
    runs.prices.loc[bar, ["high", "close", "adj_close"]] *= 1.08

    scores = runs.rows(SCORES)
    for number, day in enumerate(DAYS[1:30], start=1):
        prices = runs.prices
        if number == MISSED:
            continue
        if number == SPLIT:
            prices.loc[prices["ticker"] == split, PRICES] /= 3
            prices.loc[prices["ticker"] == split, "volume"] *= 3
            # Chosen afresh, the universe would now take these in.
            prices.loc[prices["ticker"].isin(outsiders), "volume"] *= 1000
        if number == CORRECTION:
            prices.loc[bar, PRICES] = truth.loc[bar, PRICES]
        if number == DROP:
            runs.prices = prices[prices["ticker"] != dropped]
        before = runs.bought
        progress = runs.morning(day, window=280 if number >= WINDOW else None)
        assert (runs.bought - before, progress.pending) == (EACH_MORNING, 0)
        if number in (MISSED + 1, SPLIT, CORRECTION, DROP, WINDOW, 29):
            runs.run(day, "08:30")
            assert runs.bought - before == EACH_MORNING
            earlier, scores = scores, runs.rows(SCORES)
            pd.testing.assert_frame_equal(scores.iloc[: len(earlier)], earlier)

    assert runs.bought == 29 * EACH_MORNING
    assert runs.simulator.ledger.repeats() == 0
    assert runs.states(DAYS[MISSED]) == {"missed": EACH_MORNING}
    assert runs.rows("FROM amendments").empty
    pd.testing.assert_frame_equal(runs.rows("FROM universe ORDER BY ALL"), universe)
    members = runs.rows("FROM members")
    assert not members["ticker"].isin(outsiders).any()
    assert members.loc[members["ticker"] == dropped, "formation_date"].max().date() < DAYS[DROP]

    # The stored returns are the market's own, whatever the vendor did in between.
    close, opened = (
        truth.pivot(index="date", columns="ticker", values=c) for c in ("close", "open")
    )
    returns = runs.rows("FROM returns").pivot(index="date", columns="ticker")
    assert returns.index[-1].date() == DAYS[28]
    true_moves = {"close_to_close": close.pct_change(), "open_to_close": close / opened - 1}
    for name, moves in true_moves.items():
        expected = moves.loc[returns.index, returns[name].columns]
        expected.loc[pd.Timestamp(DAYS[DROP - 1]) :, dropped] = np.nan
        np.testing.assert_allclose(returns[name], expected, atol=1e-12)

    forward = forward_results(runs.manifest, runs.store)
    assert forward.chain.extends(published)
    assert list(forward.mornings["standing"]) == ["forward"] * 7 + ["missed"] + ["forward"] * 22
    assert not forward.safe_to_stop

    report = effortlab.analyze(runs.manifest, runs.store, out=tmp_path / "report")
    daily = report.tables["daily"].pivot(index="return_date", columns="effort", values="net_bps")
    assert len(daily) == 29 - 4
    assert daily.notna().all(axis=None)
    running_mean = (daily["low"] - daily["none"]).expanding().mean()
    np.testing.assert_allclose(report.tables["confidence_sequence"]["mean_bps"], running_mean)
    assert pd.Timestamp(DAYS[MISSED]) not in set(report.tables["holdings"]["formation_date"])
    assert report.headline.startswith("Too early")
    assert any("Missed" in line and str(DAYS[MISSED]) in line for line in report.cautions)
    page = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert forward.chain.head in page
    assert "corrected the returns of 2 stock-days" in page
    assert wording(report) == snapshot
