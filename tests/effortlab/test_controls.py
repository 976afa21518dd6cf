"""Fama-MacBeth regressions, and inputs that would move a result unnoticed."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import effortlab
from effortlab.testing import generate_market

BARS = generate_market(30, date(2023, 6, 1), date(2024, 6, 28), signal=0).prices
BARS = BARS.assign(adj_close=BARS["close"])
CLOSE, OPEN = (BARS.pivot(index="date", columns="ticker", values=c) for c in ("close", "open"))
AHEAD = CLOSE.shift(-5) / OPEN.shift(-1) - 1
DAYS = CLOSE.index[130:-6]


def noise(seed):
    values = np.random.default_rng(seed).normal(size=CLOSE.shape)
    return pd.DataFrame(values, CLOSE.index, CLOSE.columns)


def long(**signals):
    return pd.DataFrame({name: wide.loc[DAYS].stack() for name, wide in signals.items()})


def slopes(scores, **settings):
    report = effortlab.evaluate(scores, BARS, horizons=[1], **settings)
    return report, report.tables["fama_macbeth"].set_index(["arm", "regression"])


def test_slopes_and_errors_match_linearmodels():
    from linearmodels import FamaMacBeth

    size, mine = noise(1).mask(noise(2) > 1.3), (10 * AHEAD + noise(3)).round(1)
    features = long(Size=size).rename_axis(["known_at", "ticker"]).reset_index()
    _, rows = slopes(
        long(mine=mine), controls=["momentum", "size"], features=features, feature_days=1
    )

    # Friday's feature is over a day old by Monday's open.
    days = DAYS[(CLOSE.index[131:-5] - DAYS).days == 1]
    panel = long(mine=mine, momentum=CLOSE.pct_change(126), size=size, y=1e4 * AHEAD / 5)
    panel = panel.loc[days].dropna()
    by_date = panel.drop(columns="y").groupby("date")
    x = by_date.transform(lambda v: (v - v.mean()) / v.std()).assign(one=1.0).swaplevel()
    for regression, columns in ("alone", ["mine", "one"]), ("with controls", list(x)):
        model = FamaMacBeth(panel["y"].swaplevel(), x[columns])
        fit = model.fit(cov_type="kernel", kernel="bartlett", bandwidth=5, debiased=False)
        row, n = rows.loc["mine", regression], len(days)
        assert (row["formation_dates"], row["slope_bps"]) == (n, pytest.approx(fit.params["mine"]))
        assert row["se_bps"] == pytest.approx(fit.std_errors["mine"])
    assert row["size_slope_bps"] == pytest.approx(fit.params["size"])


def test_a_known_signal_in_disguise_is_not_new_and_an_independent_one_is():
    value = 15 * AHEAD + noise(1)
    scores = long(value=value, echo=value + 0.5 * noise(2), fresh=15 * AHEAD + noise(3))
    report, rows = slopes(scores.assign(copy=1e9 * scores["value"]), controls=["value"])
    assert (rows.xs("alone", level=1)["p_holm"] < 0.05).all()
    assert "Beside value, the scores of fresh clearly predict returns" in " ".join(report.answer)
    assert "Those of echo and copy do so only without" in " ".join(report.answer)
    assert "explain all of the score" in rows.loc["copy", "with controls"]["reason"]


def test_an_unknown_control_is_refused_with_the_known_ones():
    with pytest.raises(effortlab.InputError, match=r'no "size". Use any of: a, momentum, reversal'):
        slopes(long(a=noise(0)), controls=["size"])


@pytest.mark.parametrize("seed", range(4))
def test_one_stale_market_value_stops_value_weights(seed):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2020-12-31", "2024-06-30", freq=["B", "ME", "QE", "YE"][seed])
    values = pd.MultiIndex.from_product([dates, CLOSE.columns], names=["date", "ticker"]).to_frame()
    values = values.reset_index(drop=True).assign(market_value=rng.lognormal(size=len(values)))
    ticker, last = (
        rng.choice(CLOSE.columns),
        ["2024-04-30", "2024-02-29", "2023-06-30", "2022-12-31"],
    )
    stale = values[(values["ticker"] != ticker) | (values["date"] <= last[seed])]
    scores, rules = long(a=noise(seed)), {"horizons": [1], "weights": "value"}
    with pytest.raises(effortlab.InputError, match=f"market values of {ticker} are stale"):
        effortlab.evaluate(scores, BARS, market_values=stale, **rules)
    harmless = [
        {"market_values": values},
        {"market_values": stale, "market_value_days": 200},
        {"market_values": stale, "weights": "equal"},
        {"market_values": values},
    ]
    assert effortlab.evaluate(scores, BARS, **(rules | harmless[seed])).headline


@pytest.mark.parametrize("blank", [None, "", "N/A", "-", "Unknown", "no row"])
def test_one_stock_without_a_sector_stops_a_sector_neutral_portfolio(blank):
    names = CLOSE.columns
    companies = pd.DataFrame({"ticker": names, "name": names, "sector": ["a", "b", "c"] * 10})
    companies.loc[7, "sector"] = blank
    companies = companies[companies["sector"] != "no row"]
    with pytest.raises(effortlab.InputError, match=rf"1 of 30 have none \({names[7]}\)"):
        effortlab.evaluate(long(a=noise(0)), BARS, sector_neutral=True, companies=companies)


@pytest.mark.parametrize(("adjusted", "named"), [(None, True), (0.0, True), (0.02, False)])
def test_a_benchmark_without_dividends_is_named(adjusted, named):
    index = BARS[BARS["ticker"] == CLOSE.columns[0]].drop(columns="adj_close")
    if adjusted is not None:
        paid = adjusted / 4 * (np.arange(len(index)) // 63)
        index["adj_close"] = index["close"] * (1 + paid)
    report = effortlab.evaluate(
        long(a=noise(0)), BARS, horizons=[1], long_only=True, benchmark=index
    )
    assert any("benchmark shows no dividends" in note for note in report.cautions) == named
