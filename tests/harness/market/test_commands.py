"""`read`, and `fetch` through the real `yfinance.download` with Yahoo's side replaced."""

import socket
import sys
from datetime import UTC, date, datetime

import pandas as pd
import pytest
import typer
import yfinance

from effortlab.commands.fetch import fetch
from effortlab.commands.read import read
from effortlab_harness.errors import InputError
from effortlab_harness.market.fetch import download
from tests.harness.market.files import CLEAN, bars, write

START, END = datetime(2024, 1, 2), datetime(2024, 1, 31)


def history(first="2024-01-02", last="2024-01-31", zone="America/New_York"):
    days = pd.bdate_range(first, last, tz=zone, name="Date")
    values = {"Open": 10.0, "High": 12.0, "Low": 9.0, "Close": 11.0, "Adj Close": 10.5, "Volume": 7}
    return pd.DataFrame(values, days)


@pytest.fixture
def yahoo(monkeypatch):
    """Each symbol's history, or the error that asking for it raises."""
    replies = {}

    class Ticker:
        _price_history = None

        def __init__(self, symbol):
            self.reply = replies.get(symbol, yfinance.utils.empty_df())

        def history(self, start, end, auto_adjust, **_):
            if isinstance(self.reply, Exception):
                raise self.reply
            days = self.reply.index.astype(str).str[:10]
            rows = self.reply[(days >= start) & (days < end)]
            return rows.drop(columns="Adj Close") if auto_adjust else rows

    monkeypatch.setattr(yfinance.multi, "Ticker", Ticker)
    # Without a session, no other part of the library can reach out.
    monkeypatch.setattr(yfinance.multi, "new_session", lambda: None)
    monkeypatch.setattr(yfinance.multi, "YfData", lambda session: None)
    monkeypatch.delattr(socket, "getaddrinfo")
    return replies


@pytest.mark.parametrize("name", ["prices.parquet", "new/prices.csv"])
def test_what_fetch_writes_reads_back(yahoo, tmp_path, name):
    yahoo.update({"KO": history(), "RELIANCE.NS": history(zone="Asia/Kolkata")})
    fetch(START, ["ko,RELIANCE.NS"], end=END, out=tmp_path / name)
    rows = bars(tmp_path / name)
    days = rows.groupby("ticker")["date"].agg(list).to_dict()
    assert days == {ticker: list(pd.bdate_range(START, END)) for ticker in ("ko", "RELIANCE.NS")}
    assert rows.iloc[0, 2:].tolist() == [10, 12, 9, 11, 10.5, 7]


def test_a_partial_reply_is_saved_and_what_lacks_is_named(yahoo, tmp_path, capsys):
    limited = yfinance.exceptions.YFRateLimitError()
    yahoo.update(KO=history(), ENDS=history(last="2024-01-10"), LIMITED=limited)
    with pytest.raises(typer.Exit) as stop:
        fetch(START, ["KO", "ENDS", "LIMITED", "GONE"], end=END, out=tmp_path / "p.csv")
    assert stop.value.exit_code == 3
    assert bars(tmp_path / "p.csv")["ticker"].value_counts().to_dict() == {"KO": 22, "ENDS": 7}
    said = capsys.readouterr().err
    assert "end early for ENDS" in said
    assert "No prices came for LIMITED, GONE" in said


@pytest.mark.parametrize("replies", [{}, {"KO": ConnectionError("down")}])
def test_an_empty_reply_leaves_the_old_file(yahoo, tmp_path, replies):
    yahoo.update(replies)
    out = write(tmp_path / "p.csv", CLEAN)
    with pytest.raises(InputError, match=r"no prices.*nothing was written"):
        fetch(START, ["KO"], end=END, out=out, overwrite=True)
    with pytest.raises(InputError, match="add --overwrite"):
        fetch(START, ["KO"], end=END, out=out)
    assert out.read_text() == CLEAN


def test_an_unfinished_day_is_left_out(yahoo):
    today = datetime.now(UTC).date()
    yahoo["KO"] = history(last=today + pd.Timedelta(days=9))
    assert download(["KO"], START.date(), date(2199, 1, 1)).rows["date"].max() <= today


@pytest.mark.parametrize(
    ("name", "text"), [("t.txt", "KO\r\nNA\r\n"), ("t.csv", "Name;Symbol\nCoke;KO\nBank;NA\n")]
)
def test_tickers_may_come_from_a_file(yahoo, tmp_path, name, text):
    yahoo.update(KO=history(), NA=history())
    fetch(START, file=write(tmp_path / name, text, "utf-16"), end=END, out=tmp_path / "p.csv")
    assert set(bars(tmp_path / "p.csv")["ticker"]) == {"KO", "NA"}


def test_without_the_extra_fetch_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    with pytest.raises(InputError, match=r"effortlab\[fetch\]"):
        download(["KO"], START.date())


def test_read_reports_coverage_and_basis(cli, tmp_path):
    write(tmp_path / "prices" / "all.csv", CLEAN.replace("close", "Kurs"))
    said = cli("read", "prices", "--column", "close=Kurs", "--basis", "as-traded").stdout
    for fact in ("2 (ACME, NA)", "from 2024-01-11 to 2024-01-16", "as traded", "dividends"):
        assert fact in said


def test_read_prints_headlines_that_a_spreadsheet_will_not_run(tmp_path, capfd):
    path = write(tmp_path / "news.csv", "ticker,date,title\nKO,2024-01-16 16:05,=1+1\n")
    read([path], news=True, format="csv", time_zone="America/New_York")
    assert capfd.readouterr().out.splitlines()[1] == "KO,2024-01-16T21:05:00+00:00,,'=1+1,"


def test_read_points_news_to_its_option(tmp_path):
    path = write(tmp_path / "n.csv", "ticker,published_at,title\nKO,2024-01-16T16:05Z,Up\n")
    with pytest.raises(InputError, match="--news"):
        read([path])
