import numpy as np
import pandas as pd
import pytest

from tests.harness.market.files import panel, quiet_market, saved

DAY = pd.Timestamp("2024-02-06")
PRICES = ["open", "high", "low", "close"]


def with_gap(ratio, money=1.0):
    """From `DAY` on, AAA's price is divided by `ratio`; that day trades `money` times the usual."""
    frame = quiet_market()
    after = (frame["ticker"] == "AAA") & (frame["date"] >= DAY)
    frame.loc[after, PRICES] /= ratio
    frame.loc[after, "volume"] *= ratio
    frame.loc[after & (frame["date"] == DAY), "volume"] *= money
    return frame


def cautions(read):
    return " ".join(read.facts()["cautions"])


@pytest.mark.parametrize("ratio", [1.25, 1.5, 2, 3, 7, 20, 1 / 2, 1 / 10])
def test_an_unadjusted_split_is_taken_out_and_reported(tmp_path, ratio):
    truth = panel(saved(quiet_market(), tmp_path))
    read = panel(saved(with_gap(ratio), tmp_path))
    for name in ("close_to_close", "open_to_close", "close", "volume"):
        pd.testing.assert_frame_equal(getattr(read, name), getattr(truth, name))
    assert "taken out of returns: AAA on 2024-02-06" in cautions(read)


@pytest.mark.parametrize("columns", [["close"], ["close", "volume"], ["open", "close"]])
@pytest.mark.parametrize("ratio", [4 / 3, 1.5, 2, 4, 1 / 5])
def test_with_fewer_columns_a_split_is_still_never_silent(tmp_path, columns, ratio):
    read = panel(saved(with_gap(ratio)[["date", "ticker", *columns]], tmp_path))
    assert "AAA on 2024-02-06" in cautions(read)


def test_a_small_split_that_a_real_gain_hides_is_still_reported(tmp_path):
    assert "AAA on 2024-02-06" in cautions(panel(saved(with_gap(1.25 / 1.05), tmp_path)))


def test_a_crash_on_heavy_trading_is_a_return(tmp_path):
    read = panel(saved(with_gap(1.7, money=12), tmp_path))
    assert read.close_to_close.loc[DAY, "AAA"] < -0.39
    assert "kept as real returns" in cautions(read)


def test_a_fall_of_the_whole_market_is_a_return(tmp_path):
    frame = quiet_market([f"T{n}" for n in range(12)])
    frame.loc[frame["date"] >= DAY, PRICES] *= 0.8
    assert (panel(saved(frame, tmp_path)).close_to_close.loc[DAY] < -0.17).all()


def test_keeping_jumps_still_reports_them(tmp_path):
    read = panel(saved(with_gap(2), tmp_path), jumps="keep")
    assert read.close_to_close.loc[DAY, "AAA"] == pytest.approx(-0.5, abs=0.02)
    assert "kept as the manifest asks: AAA" in cautions(read)


def test_a_split_that_the_adjusted_close_undoes_is_no_jump(tmp_path):
    truth = quiet_market()
    read = panel(saved(with_gap(4).assign(adj_close=truth["close"]), tmp_path))
    expected = truth.query("ticker == 'AAA'")["close"].pct_change()
    np.testing.assert_allclose(read.close_to_close["AAA"], expected)
    assert (read.facts()["jumps"], read.facts()["splits_in_close"]) == ([], 1)


@pytest.mark.parametrize("last", [DAY - pd.Timedelta(days=1), DAY])
def test_later_bars_change_no_earlier_one(tmp_path, last):
    frame = with_gap(2)
    whole, early = (
        panel(saved(frame, tmp_path)),
        panel(saved(frame[frame["date"] <= last], tmp_path)),
    )
    for name in (*PRICES, "volume", "adj_close", "close_to_close"):
        pd.testing.assert_frame_equal(getattr(whole, name).loc[:last], getattr(early, name))


def test_a_holiday_of_filler_bars_is_no_trading_day(tmp_path):
    frame = quiet_market()
    holiday = frame["date"] == DAY
    frame.loc[holiday, "volume"] = 0
    for name in PRICES:
        frame.loc[holiday, name] = frame["close"].shift()
    read = panel(saved(frame, tmp_path))
    assert DAY not in read.dates
    assert read.facts()["shut_dates"] == ["2024-02-06"]
