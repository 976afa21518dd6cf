"""Rules that `evaluate` keeps for any scores, each tried on generated ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import effortlab

pytestmark = pytest.mark.slow

DAYS = pd.bdate_range("2024-01-02", "2024-05-31", name="date")
DAYS = DAYS.drop(pd.to_datetime(["2024-01-15", "2024-02-19", "2024-03-29", "2024-05-27"]))
NAMES = pd.Index([f"S{i:02}" for i in range(12)], name="ticker")
SEEDS = st.integers(0, 10**6)
RULES = st.sampled_from(
    [{}, {"legs": 2}, {"weights": "score"}, {"long_only": True}, {"entry": "close"}]
)
few = settings(max_examples=5, phases=[Phase.generate])


def noise(seed, scale=1.0):
    values = np.random.default_rng(seed).normal(0, scale, (len(DAYS), len(NAMES)))
    return pd.DataFrame(values, DAYS, NAMES)


NIGHT, DAY = noise([0, 1], 0.004), noise([0, 2], 0.01)
CLOSE = 100 * ((1 + NIGHT) * (1 + DAY)).cumprod()
BARS = pd.DataFrame({"open": (CLOSE / (1 + DAY)).stack(), "close": CLOSE.stack()}).reset_index()


def long(wide):
    return wide.stack().dropna().rename("score").reset_index()


def result(scores, prices=BARS, name="score", **rules):
    """One signal's daily net returns, its row of `arms`, and what it predicts."""
    tables = effortlab.evaluate(scores, prices, horizons=[5], **rules).tables
    figures = [
        tables["daily"].query("arm == @name")["net_bps"],
        tables["arms"].query("arm == @name")[["sharpe", "turnover", "ci_low_bps"]].iloc[0],
        tables["daily_ic"].query("signal == @name")["ic"],
        tables["quantile_returns"].query("signal == @name")["mean_bps"],
    ]
    return np.concatenate(figures)


def same(expected):
    return pytest.approx(expected, abs=1e-7, nan_ok=True)


@few
@given(seed=SEEDS, steps=st.permutations([1, 5, 21]), rules=RULES)
def test_a_signal_earns_the_same_beside_any_others(seed, steps, rules):
    mine = noise(seed).iloc[seed % 5 :: steps[0], :10]
    others = {"first": noise(seed + 1).iloc[:: steps[1]], "twin": -noise(seed).loc[mine.index[1:]]}
    signals = pd.DataFrame({n: wide.stack() for n, wide in (others | {"score": mine}).items()})
    assert result(signals, **rules) == same(result(mine, **rules))


def test_signals_of_unlike_frequencies_are_compared_on_the_days_that_both_are_held():
    signals = pd.DataFrame({"daily": noise(1).stack(), "weekly": noise(2).iloc[::5].stack()})
    tables = effortlab.evaluate(signals, BARS).tables
    daily = tables["daily"].pivot(index="return_date", columns="arm", values="net_bps").dropna()
    [row] = tables["contrasts"].to_dict("records")
    assert row["mean_bps"] == pytest.approx((daily["weekly"] - daily["daily"]).mean())
    assert row["rows"] == len(daily) and row["ci_low_bps"] < row["mean_bps"] < row["ci_high_bps"]
    alike = effortlab.evaluate(signals.assign(weekly=noise(2).stack()), BARS).tables["contrasts"]
    assert list(tables["contrasts"]) == list(alike)


@few
@given(seed=SEEDS, grain=st.sampled_from([0.3, 1, 1e6]), power=st.integers(-30, 30), rules=RULES)
def test_spelling_order_and_scale_decide_nothing(seed, grain, power, rules):
    scores = long((grain * noise(seed)).round())
    spelt = dict(zip(NAMES, np.random.default_rng(seed).permutation(NAMES + "X"), strict=True))
    other = scores.assign(score=scores["score"] * 3.7 * 10.0**power).replace({"ticker": spelt})
    renamed = result(other.sample(frac=1, random_state=0), BARS.replace({"ticker": spelt}), **rules)
    assert renamed == same(result(scores, **rules))


@settings(max_examples=10)
@given(
    minutes=st.integers(1, 24 * 60 - 1),
    exchange=st.sampled_from(["America/New_York", "Asia/Kolkata", "Asia/Tokyo"]),
    written=st.sampled_from(["UTC", "America/Los_Angeles", "Asia/Singapore"]),
    entry=st.sampled_from(["next_open", "open", "next_close", "close"]),
)
def test_no_score_is_traded_before_it_was_known(minutes, exchange, written, entry):
    known = (DAYS[20] + pd.Timedelta(minutes=minutes)).tz_localize(exchange)
    scores = long(noise(0).iloc[[20]]).assign(date=known.tz_convert(written))
    rules = {"entry": entry, "time_zone": exchange, "holding_days": 1, "horizons": [1]}
    [held] = effortlab.evaluate(scores, BARS, **rules).tables["daily"]["return_date"]
    hours = {"America/New_York": (9.5, 16), "Asia/Kolkata": (9.25, 15.5), "Asia/Tokyo": (9, 15)}
    at_close = entry.endswith("close")
    traded = DAYS[DAYS.get_loc(held) - at_close] + pd.Timedelta(hours=hours[exchange][at_close])
    assert known <= traded.tz_localize(exchange) < known + pd.Timedelta(days=3)


def test_a_score_from_after_an_early_close_waits_for_the_next():
    days = pd.to_datetime(["2024-11-27", "2024-11-29", "2024-12-02", "2024-12-03"])
    scores = long(noise(0).iloc[:1]).assign(date="2024-11-29T14:00-05:00")
    report = effortlab.evaluate(scores, CLOSE[:4].set_axis(days), entry="close", holding_days=1)
    assert list(report.tables["daily"]["return_date"]) == [days[3]]


@pytest.mark.parametrize(
    ("stamp", "message"),
    [
        ("2024-03-04 16:05", "names no time zone"),
        ("2024-03-03T18:30:00Z", "Set time_zone"),
        ("2024-03-04T10:00+05:30", "Set time_zone"),
    ],
)
def test_a_stamp_whose_zone_is_in_doubt_is_refused(stamp, message):
    with pytest.raises(effortlab.InputError, match=message):
        effortlab.evaluate(long(noise(0).iloc[:1]).assign(date=stamp), BARS)


@few
@given(
    day=st.integers(10, 90), stock=st.sampled_from(list(NAMES)), ratio=st.sampled_from([2, 10, 0.2])
)
def test_a_doubtful_jump_stops_it_until_it_is_answered(tmp_path_factory, day, stock, ratio):
    split = BARS.copy()
    split.loc[(split["ticker"] == stock) & (split["date"] >= DAYS[day]), ["open", "close"]] /= ratio
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("jumps"))
        with pytest.raises(effortlab.InputError, match=f"{stock}  {DAYS[day]:%F}"):
            effortlab.evaluate(noise(0), split)
        answered = pd.read_csv("jumps-to-confirm.csv").assign(kind="split", ratio=ratio)
    assert result(noise(0), split, corporate_actions=answered) == same(result(noise(0)))


SHAPES = {
    "wide": lambda wide: wide,
    "wide, dates as text": lambda wide: wide.set_axis(DAYS.strftime("%d/%m/%Y").rename(None)),
    "wide, dates as objects": lambda wide: wide.set_axis(DAYS.date),
    "wide, dates as numbers": lambda wide: wide.set_axis(DAYS.strftime("%Y%m%d").astype(int)),
    "wide, periods": lambda wide: wide.to_period("D"),
    "wide, zoned": lambda wide: wide.tz_localize("Asia/Tokyo"),
    "wide, dates in a column": lambda wide: wide.reset_index(),
    "wide, a row a ticker": lambda wide: wide.T,
    "series": lambda wide: wide.stack(),
    "series, ticker first": lambda wide: wide.stack().swaplevel().rename_axis([None, None]),
    "polars": lambda wide: pl.from_pandas(wide.reset_index()),
    "arrow": lambda wide: pa.Table.from_pandas(wide.reset_index()),
}


@pytest.fixture(scope="module")
def plain_result():
    return result(long(noise(0)), BARS.drop(columns="open"))


@pytest.mark.parametrize("shape", SHAPES)
def test_frames_are_taken_as_users_hold_them(plain_result, shape):
    assert result(SHAPES[shape](noise(0)), SHAPES[shape](CLOSE)) == same(plain_result)


def test_an_event_flag_may_be_true_or_false():
    assert result(noise(0) > 1) == same(result(1.0 * (noise(0) > 1)))


def test_a_wide_frame_may_hold_several_signals_and_tickers_that_look_like_headers():
    odd = {"S00": "CODE", "S01": "DAY"}
    both = pd.concat({"other": noise(1), "score": noise(0)}, axis=1).rename(columns=odd)
    prices = BARS.replace({"ticker": odd})
    assert result(both, prices) == same(expected := result(noise(0)))
    assert result(both["score"], prices) == same(expected)


@few
@given(seed=SEEDS, days=st.integers(3, 40), formation=st.sampled_from(["daily", "weekly"]))
def test_staggered_scores_stand_for_the_stated_days(seed, days, formation):
    calls = noise(seed).where(noise(seed + 1) > 1)
    # Known at the end of its day, a score is first held on the session after.
    carried = (
        calls.asfreq("D")
        .ffill(limit=days)
        .shift()
        .where(calls.asfreq("D").ffill(limit=days - 1).shift().notna())
    )
    carried = calls.shift().combine_first(carried.loc[DAYS]).iloc[1:]
    if formation == "weekly":
        carried = carried[~DAYS.to_period("W").duplicated()[1:]]
    rules = {"formation": formation, "quantiles": 2}
    assert result(calls, score_days=days, **rules) == same(result(carried, entry="open", **rules))


def test_staggered_scores_that_are_not_carried_are_pointed_out():
    report = effortlab.evaluate(noise(0).where(noise(1) > 0.5), BARS, quantiles=2)
    assert any("set score_days" in caution for caution in report.cautions)


@pytest.mark.parametrize("entry", ["next_open", "next_close"])
@pytest.mark.parametrize("delisted", ["2024-03-13", "2024-03-18", "2024-04-16"])
def test_a_delisting_is_booked_on_its_day_however_long_the_halt(entry, delisted):
    scores = noise(0).assign(S00=9.0)[DAYS.day_of_week == 4]
    prices = BARS[(BARS["ticker"] != "S00") | (BARS["date"] < "2024-03-13")]
    ends = pd.DataFrame({"ticker": ["S00"], "date": delisted, "delisting_return": -0.99})
    daily = effortlab.evaluate(scores, prices, entry=entry, delistings=ends).tables["daily"]
    assert daily.set_index("return_date")["net_bps"][delisted] == pytest.approx(-4950, rel=0.15)


def test_a_held_stock_whose_prices_just_stop_is_named():
    prices = BARS[(BARS["ticker"] != "S00") | (BARS["date"] < "2024-03-13")]
    cautions = effortlab.evaluate(noise(0).assign(S00=9.0), prices).cautions
    assert any("prices of S00 stop while held" in caution for caution in cautions)
