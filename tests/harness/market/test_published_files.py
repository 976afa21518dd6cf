"""Vendors' real files. Each expected value was read off the file's own text."""

import pandas as pd
import pytest

from effortlab_harness.market.news import load_news
from effortlab_harness.market.settings import MarketData
from tests.harness.market.files import bars, panel, write

# Pattern: the basis, and one bar's ticker, date, open, close and volume.
LAYOUTS = {
    "eodhd_eod_MCD.US.csv": (None, "MCD.US", "2023-01-10", 266.98, 268.91, 1718400),
    "kaggle_long_3_tickers.csv": (None, "AAP", "2018-02-07", 112.09, 109.93, 2163545),
    "nasdaq_*": ("split-adjusted", "AAPL", "2025-03-18", 214.16, 212.69, 42432430),
    "nse_bhavcopy_*": ("as-traded", "RELIANCE", "2021-03-24", 2079.75, 2047.3, 7763726),
    "nse_security_*": ("as-traded", "RELIANCE", "2023-12-19", 2555, 2558.1, 8410302),
    "stooq_meta.us.txt": (None, "META.US", "2020-03-04", 189.17, 191.76, 23062473),
    "yahoo_CEG.csv": (None, "CEG", "2022-01-19", 38, 42, 129900),
    "yfinance_auto_*": (None, "GEHC", "2025-10-08", 74.43, 75.13, 2477900),
    "yfinance_multi_header.csv": (None, "TSLA", "2023-01-03", 118.47, 108.1, 231402800),
}


@pytest.fixture
def layouts(shared):
    return shared / "data" / "layouts"


def test_every_price_sample_has_a_case(layouts):
    covered = {file for pattern in LAYOUTS for file in layouts.glob(pattern)}
    assert set(layouts.iterdir()) - covered == {layouts / "eodhd_news.json"}


@pytest.mark.parametrize("pattern", LAYOUTS)
def test_a_published_layout_reads_rightly(layouts, pattern):
    basis, ticker, day, *values = LAYOUTS[pattern]
    rows = bars(layouts / pattern).set_index(["ticker", "date"])
    bar = rows.loc[(ticker, pd.Timestamp(day)), ["open", "close", "volume"]]
    # Yahoo's single-precision prices are rounded to cents above.
    assert list(bar) == pytest.approx(values, rel=1e-7)
    assert panel(layouts / pattern).basis == basis


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("kaggle_long_3_tickers.csv", 3777),
        ("nasdaq_HistoricalData_AAPL.csv", 2515),
        ("stooq_meta.us.txt", 1500),
        ("yfinance_multi_header.csv", 717 * 3),
    ],
)
def test_no_row_is_lost(layouts, name, count):
    assert len(bars(layouts / name)) == count


def test_a_bhavcopy_gives_the_shares_and_not_their_bonds(layouts):
    path = layouts / "nse_bhavcopy_23MAR2021.csv"
    shares = pd.read_csv(path).query("SERIES == 'EQ'").set_index("SYMBOL")["CLOSE"]
    assert bars(path, series=["EQ"]).set_index("ticker")["close"].to_dict() == shares.to_dict()


def test_returns_come_from_the_adjusted_close(layouts):
    path = layouts / "yahoo_CEG.csv"
    expected = pd.read_csv(path)["Adj Close"].pct_change()
    assert list(panel(path).close_to_close["CEG"])[1:] == pytest.approx(list(expected)[1:])


def doubts(read):
    return {(jump.ticker, f"{jump.date:%Y-%m-%d}") for jump in read.findings.doubts}


def test_reliances_bonus_issue_is_asked_about_and_then_is_no_return(layouts, tmp_path):
    path = layouts / "nse_security_wise_RELIANCE.csv"
    assert doubts(panel(path)) == {("RELIANCE", "2024-10-28")}
    actions = write(tmp_path / "a.csv", "ticker,date,kind,ratio\nRELIANCE,2024-10-28,bonus,1:1\n")
    read = panel(path, corporate_actions=actions)
    at = ("2024-10-28", "RELIANCE")
    assert read.close_to_close.loc[at] == pytest.approx(2 * 1334.35 / 2655.70 - 1)
    assert read.traded_close.loc[at] == 1334.35
    assert not doubts(read)


def test_niftys_known_false_jumps_are_among_a_handful_of_doubts(shared):
    read = panel(shared / "data/nifty/prices.parquet")
    # Only filler bars come before this one's fall of 76%.
    assert pd.isna(read.close_to_close.loc["2010-01-08", "NESTLEIND.NS"])
    found = doubts(read)
    assert len(found) <= 8
    assert found >= {
        ("ADANIENT.NS", "2015-06-03"),
        ("TMPV.NS", "2025-10-14"),
        ("TRENT.NS", "2026-01-01"),
    }


def test_real_crashes_stay_and_survivors_are_named(shared):
    read = panel(shared / "data/us/prices.parquet")
    assert read.close_to_close.loc["2024-04-11", "GL"] < -0.5
    assert read.close_to_close.loc["2022-02-28", "EPAM"] < -0.45
    assert len(doubts(read)) <= 6
    assert not {"GL", "EPAM"} & {ticker for ticker, _ in doubts(read)}
    assert "survivors_only" in read.facts()["cautions"].values()


def test_eodhd_news_is_filed_under_each_of_its_symbols(layouts):
    path = layouts / "eodhd_news.json"
    news = load_news(MarketData(prices=path, news=path), ["AAPL"]).rows
    apple = news[news["ticker"] == "AAPL"]
    assert len(apple) == 5
    assert pd.Timestamp("2023-01-26 15:20:41Z") in set(apple["published_at"])
    assert news["ticker"].nunique() > 5
