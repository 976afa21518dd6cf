import numpy as np
import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts.features import FEATURES
from effortlab_harness.studies.cohorts.universe import identifier
from tests.harness.studies.cohorts.market import DAYS, NAMES, START, bars, build, question, snapshot


def measures(past):
    """One stock's 16 measures at the last row of `past`, straight from their definitions."""
    level, last = past["adj_close"], past.iloc[-1]
    daily, dollars = level.pct_change(), past["close"] * past["volume"]
    return {
        "return_1": daily.iloc[-1],
        **{f"momentum_{n}": level.iloc[-1] / level.iloc[-1 - n] for n in (5, 21, 63, 126, 252)},
        **{f"volatility_{n}": daily.tail(n).std() for n in (5, 21, 63)},
        "downside_volatility_21": np.sqrt((np.minimum(daily.tail(21), 0) ** 2).mean()),
        "volume_ratio_21": last["volume"] / past["volume"].tail(21).mean(),
        "dollar_volume_21": np.log(dollars.tail(21).mean()),
        "amihud_21": (daily.abs() / dollars).tail(21).mean(),
        "intraday_return": last["close"] / last["open"] - 1,
        "trading_range": (last["high"] - last["low"]) / last["close"],
        "price_level": np.log(last["close"]),
    }


def witness(prices, day):
    stocks = {ticker: rows[rows["date"] < day] for ticker, rows in prices.groupby("ticker")}
    ranks = []
    for back in range(21):
        raw = {ticker: measures(past.iloc[: len(past) - back]) for ticker, past in stocks.items()}
        ranks.append(2 * (pd.DataFrame(raw).T.rank() - 1) / (len(stocks) - 1) - 1)
    summaries = {
        "_now": ranks[0],
        "_mean5": sum(ranks[:5]) / 5,
        "_mean20": sum(ranks[:20]) / 20,
        "_change20": ranks[0] - ranks[20],
    }
    return pd.concat([frame.add_suffix(name) for name, frame in summaries.items()], axis=1)


def test_all_64_values_match_a_plain_pandas_witness_ranked_in_the_broad_panel(tmp_path):
    stored = snapshot(build(tmp_path, basis="as-traded"), "features")
    for day in DAYS[280], DAYS[291]:
        ours = stored[stored["formation_date"] == day.date()].set_index("ticker").iloc[:, 1:]
        assert ours.shape == (6, 64)
        expected = witness(bars(), day).loc[ours.index, ours.columns]
        # Ours are rounded to hundredths.
        np.testing.assert_allclose(ours, expected, atol=0.005 + 1e-9, rtol=0)


def test_the_prompt_holds_the_stored_values_in_hundredths(tmp_path):
    job = build(tmp_path, basis="as-traded")
    stored = snapshot(job, "features").query("formation_date == @START").set_index("ticker")
    header, *lines = question(next(job.tasks())).splitlines()[-4:]
    assert header.split("|") == ["asset", *FEATURES]
    tickers = {identifier(ticker, 0): ticker for ticker in NAMES}
    for line in lines:
        asset, *values = line.replace("|", ",").split(",")
        assert [int(value) / 100 for value in values] == list(stored.loc[tickers[asset]])[1:]


def test_the_price_level_is_left_out_unless_prices_are_vouched_as_traded(tmp_path):
    job = build(tmp_path)
    assert "price_level" not in question(next(job.tasks()))
    assert snapshot(job, "features")["price_level_now"].isna().all()
    assert job.facts()["price_level_omitted"]
    assert any("price-level" in caution for caution in job.facts()["cautions"])


def test_a_value_that_a_halt_hides_is_sent_as_unknown(tmp_path):
    prices = bars()
    halted = (prices["ticker"] == "ACME") & prices["date"].between(DAYS[276], DAYS[278])
    job = build(tmp_path, prices[~halted], end=START, chunk_size=6)
    [line] = [x for x in question(next(job.tasks())).splitlines() if identifier("ACME", 0) in x]
    cells = dict(zip(FEATURES, line.split("|")[1:], strict=False))
    assert cells["volatility_5"].startswith("na,")
    assert not cells["volatility_63"].startswith("na,")


@pytest.mark.parametrize(
    ("dropped", "settings", "advice", "remedy"),
    [
        (
            [],
            {"start": DAYS[200].date()},
            f'Set start = {DAYS[273]:%F} or later, or set omit_features = ["momentum_252"]',
            {"omit_features": ["momentum_252"]},
        ),
        ([], {"start": DAYS[272].date()}, "need 273", {"start": DAYS[273].date()}),
        (
            ["high", "low"],
            {},
            "no high or low column, which some features need. Add it or name it under `columns`, "
            'or set omit_features = ["trading_range"]',
            {"omit_features": ["trading_range"]},
        ),
        (
            ["volume"],
            {"omit_features": ["volume_ratio_21", "dollar_volume_21", "amihud_21"]},
            "set eligible = 10 and active = 10",
            {"eligible": 10, "active": 10},
        ),
    ],
)
def test_a_refusal_names_settings_that_do_work(tmp_path, dropped, settings, advice, remedy):
    prices = bars().drop(columns=dropped)
    with pytest.raises(InputError) as refusal:
        build(tmp_path, prices, **settings)
    assert advice in str(refusal.value)
    first = next(build(tmp_path, prices, **(settings | remedy)).tasks())
    assert "na" not in question(first).splitlines()[-1]
