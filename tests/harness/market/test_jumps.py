import numpy as np
import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.market.confirm import confirmed
from effortlab_harness.market.panel import load_panel
from effortlab_harness.market.settings import MarketData
from tests.harness.market.files import panel, quiet_market, saved, write

DAY = pd.Timestamp("2024-02-06")
PRICES = ["open", "high", "low", "close"]


def with_gap(ratio, money=1.0, tickers=("AAA", "BBB")):
    """From `DAY` on, AAA's price is divided by `ratio`; that day trades `money` times the usual."""
    frame = quiet_market(tickers)
    after = (frame["ticker"] == "AAA") & (frame["date"] >= DAY)
    frame.loc[after, PRICES] /= ratio
    frame.loc[after, "volume"] *= ratio
    frame.loc[on_the_day(frame), "volume"] *= money
    return frame


def on_the_day(frame):
    return (frame["ticker"] == "AAA") & (frame["date"] == DAY)


def adjusted(frame):
    return frame.assign(adj_close=0.9 * frame["close"])


def doubts(read):
    return [(jump.ticker, jump.date) for jump in read.findings.doubts]


def told(frame, folder, *rows, **settings):
    lines = ["ticker,date,kind,ratio,amount", *(f"AAA,{DAY.date()},{row}" for row in rows)]
    actions = write(folder / "actions.csv", "\n".join(lines))
    return panel(saved(frame, folder), corporate_actions=actions, **settings)


def assert_true_returns(read):
    truth = quiet_market().query("ticker == 'AAA'")["close"].pct_change()
    np.testing.assert_allclose(read.close_to_close["AAA"], truth, atol=1e-12)
    assert doubts(read) == []


def cautions(read):
    return " ".join(read.facts()["cautions"])


@pytest.mark.parametrize("money", [0.5, 5, 30])
@pytest.mark.parametrize("ratio", [1.25, 2, 4 / 1.2, 20, 1 / 10])
def test_a_split_is_in_doubt_however_busy_its_day_and_nothing_is_guessed(tmp_path, ratio, money):
    read = panel(saved(with_gap(ratio, money), tmp_path))
    assert doubts(read) == [("AAA", DAY)]
    assert read.close_to_close.loc[DAY, "AAA"] == pytest.approx(1 / ratio - 1, rel=0.1)


@pytest.mark.parametrize("columns", [["close"], ["close", "volume"], ["open", "close"]])
@pytest.mark.parametrize("ratio", [4 / 3, 4, 1 / 5])
def test_with_fewer_columns_a_split_is_still_in_doubt(tmp_path, columns, ratio):
    read = panel(saved(with_gap(ratio)[["date", "ticker", *columns]], tmp_path))
    assert doubts(read) == [("AAA", DAY)]


def test_a_small_split_that_a_real_gain_hides_is_in_doubt(tmp_path):
    assert doubts(panel(saved(with_gap(1.25 / 1.05), tmp_path))) == [("AAA", DAY)]


@pytest.mark.parametrize("ratio", [2 / 1.1, 1.5])
def test_a_jump_over_missing_days_is_in_doubt(tmp_path, ratio):
    frame = with_gap(ratio)
    halted = (frame["ticker"] == "AAA") & frame["date"].between("2024-01-10", "2024-02-05")
    assert doubts(panel(saved(frame[~halted], tmp_path))) == [("AAA", DAY)]


def test_a_demerger_that_the_adjusted_close_missed_is_in_doubt(tmp_path):
    assert doubts(panel(saved(adjusted(with_gap(1 / 0.6, money=4)), tmp_path))) == [("AAA", DAY)]


def test_a_crash_during_the_day_is_a_return_even_on_light_trading(tmp_path):
    frame = with_gap(1 / 0.48, money=2)
    frame.loc[on_the_day(frame), ["open", "high"]] /= 0.48
    read = panel(saved(adjusted(frame), tmp_path))
    assert read.close_to_close.loc[DAY, "AAA"] == pytest.approx(-0.52, abs=0.01)
    assert doubts(read) == []


@pytest.mark.parametrize(
    ("ratio", "row"),
    [
        (2, "split,2,"),
        (2, "Stock Split,2-for-1,"),
        (2, "split,02:01:00,"),
        (1.5, "split,3:2,"),
        (0.1, "split,1:10,"),
        (0.1, "reverse split,10,"),
        (2, "bonus,1:1,"),
        (1.5, "bonus,1:2,"),
        (1.05, "stock dividend,5%,"),
        (1 / 0.6, "demerger,0.6,"),
    ],
)
def test_a_stated_action_gives_the_true_returns(tmp_path, ratio, row):
    read = told(with_gap(ratio), tmp_path, row, row)
    assert_true_returns(read)
    truth = panel(saved(quiet_market(), tmp_path))
    pd.testing.assert_frame_equal(read.volume, truth.volume)


@pytest.mark.parametrize(("kind", "share"), [("dividend", 0.01), ("demerger", 0.4)])
def test_an_amount_is_added_to_that_days_close(tmp_path, kind, share):
    frame = with_gap(1 / (1 - share))
    amount = frame.loc[on_the_day(frame), "close"].item() * share / (1 - share)
    assert_true_returns(told(frame, tmp_path, f"{kind},,{amount!r}"))


@pytest.mark.parametrize("row", ["split,2,", "split,1.05,", "dividend,,1.5"])
def test_an_action_that_the_vendor_has_made_is_not_made_again(tmp_path, row):
    assert_true_returns(told(adjusted(quiet_market()), tmp_path, row))


def test_an_action_that_the_vendor_missed_is_made(tmp_path):
    assert_true_returns(told(adjusted(with_gap(2)), tmp_path, "split,2,"))


@pytest.mark.parametrize("basis", [None, "as-traded"])
@pytest.mark.parametrize("row", ["split,1:4,", "split,2,", "dividend,,1", ",,"])
def test_a_row_that_does_not_explain_the_jump_leaves_it_in_doubt(tmp_path, row, basis):
    assert doubts(told(with_gap(4), tmp_path, row, basis=basis)) == [("AAA", DAY)]


def test_a_row_that_cannot_be_used_is_counted(tmp_path):
    read = told(quiet_market(), tmp_path, ",,\nZZZ,2024-02-06,split,2,")
    assert read.facts()["unused_actions"] == 2


def test_a_confirmed_crash_is_a_return(tmp_path):
    read = told(with_gap(2), tmp_path, "real,,")
    assert read.close_to_close.loc[DAY, "AAA"] == pytest.approx(-0.5, abs=0.02)
    assert doubts(read) == []


@pytest.mark.parametrize(
    ("row", "problem"),
    [("merger,,", "is none of"), ("split,,", "needs a ratio"), ("bonus,2,", "such as 1:1")],
)
def test_an_unclear_action_is_refused_with_its_line(tmp_path, row, problem):
    with pytest.raises(InputError, match=f"line 2.*{problem}"):
        told(with_gap(2), tmp_path, row)


@pytest.mark.parametrize("columns", [PRICES, ["close"], ["close", "low"]])
@pytest.mark.parametrize("error", [0.1, 0.75, 100])
def test_a_bad_print_is_asked_about_once_and_can_be_left_out(tmp_path, columns, error):
    frame = quiet_market()
    frame.loc[on_the_day(frame), columns] *= error
    assert doubts(panel(saved(adjusted(frame), tmp_path))) == [("AAA", DAY)]
    read = told(adjusted(frame), tmp_path, "bad_print,,")
    assert doubts(read) == []
    assert read.close_to_close["AAA"].abs().max() < 0.05


def test_a_bad_open_is_asked_about_and_can_be_replaced(tmp_path):
    frame = quiet_market()
    frame.loc[on_the_day(frame), ["open", "low"]] *= 0.8
    assert doubts(panel(saved(adjusted(frame), tmp_path))) == [("AAA", DAY)]
    read = told(frame, tmp_path, "bad_open,,")
    assert_true_returns(read)
    assert read.open_to_close.loc[DAY, "AAA"] == 0


def test_a_demerger_and_a_bad_open_may_share_a_day(tmp_path):
    frame = with_gap(1 / 0.6)
    frame.loc[on_the_day(frame), ["open", "high"]] *= 5
    assert_true_returns(told(adjusted(frame), tmp_path, "demerger,0.6,", "bad_open,,"))


def with_previous_close(frame):
    return frame.assign(**{"Prev Close": frame.groupby("ticker")["close"].shift()})


@pytest.mark.parametrize("ratio", [2, 1.02])
def test_a_previous_close_that_the_exchange_adjusted_settles_the_jump(tmp_path, ratio):
    frame = with_previous_close(with_gap(ratio, tickers=("AAA", "BBB", "CCC")))
    frame.loc[on_the_day(frame), "Prev Close"] /= ratio
    assert_true_returns(panel(saved(frame, tmp_path)))


@pytest.mark.parametrize("tickers", [("AAA",), ("AAA", "BBB", "CCC")])
def test_a_missing_session_is_not_taken_for_an_adjustment(tmp_path, tickers):
    frame = with_previous_close(with_gap(1.2, tickers=tickers))
    assert panel(saved(frame[frame["date"] != DAY], tmp_path)).findings.actions == []


def test_a_study_stops_with_a_file_whose_answers_let_it_go_on(tmp_path):
    def study(tickers, **settings):
        given = {"prices": "*.*", **settings}
        data = MarketData.model_validate(given, context={"folder": tmp_path})
        return confirmed(load_panel(data), data, tickers, DAY, DAY)

    saved(with_gap(2), tmp_path)
    assert study(["BBB"]).facts()["jumps_elsewhere"] == 1
    for _ in range(2):
        with pytest.raises(InputError, match=r"AAA  2024-02-06  -50% overnight"):
            study(["AAA"])
    [file] = tmp_path.glob("*.csv")
    with pytest.raises(InputError, match="Fill in or correct their rows"):
        study(["AAA"], corporate_actions=file.name)
    file.write_text(file.read_text().replace(",,,", ",split,2:1,", 1))
    assert_true_returns(study(["AAA"], corporate_actions=file.name))
    with pytest.raises(InputError, match=r"jumps-to-confirm-2\.csv"):
        study(["AAA"])
    assert "split" in file.read_text()


@pytest.mark.parametrize("ratio", [1.25, 2, 20, 1 / 10])
def test_on_request_a_split_is_guessed_and_named(tmp_path, ratio):
    read = panel(saved(with_gap(ratio), tmp_path), jumps="remove")
    assert_true_returns(read)
    assert "taken out of returns: AAA on 2024-02-06" in cautions(read)


def test_a_fall_of_the_whole_market_is_a_return(tmp_path):
    frame = quiet_market([f"T{n}" for n in range(12)])
    frame.loc[frame["date"] >= DAY, PRICES] *= 0.8
    read = panel(saved(frame, tmp_path))
    assert (read.close_to_close.loc[DAY] < -0.17).all()
    assert doubts(read) == []


def test_keeping_jumps_still_reports_them(tmp_path):
    read = panel(saved(with_gap(2), tmp_path), jumps="keep")
    assert read.close_to_close.loc[DAY, "AAA"] == pytest.approx(-0.5, abs=0.02)
    assert "or misprints: AAA" in cautions(read)


def test_a_split_that_the_adjusted_close_undoes_is_no_jump(tmp_path):
    truth = quiet_market()
    read = panel(saved(with_gap(4).assign(adj_close=truth["close"]), tmp_path))
    expected = truth.query("ticker == 'AAA'")["close"].pct_change()
    np.testing.assert_allclose(read.close_to_close["AAA"], expected)
    assert (doubts(read), read.facts()["splits_in_close"]) == ([], 1)


@pytest.mark.parametrize("last", [DAY - pd.Timedelta(days=1), DAY])
def test_later_bars_change_no_earlier_one(tmp_path, last):
    frame = with_gap(2)
    whole, early = (
        told(frame, tmp_path, "split,2,"),
        told(frame[frame["date"] <= last], tmp_path, "split,2,"),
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
