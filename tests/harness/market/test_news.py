import json
from datetime import datetime

import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.news import load_news
from effortlab_harness.market.settings import MarketData
from tests.harness.market.files import write

NEW_YORK = {"news_time_zone": "America/New_York"}


def load(path, tickers=None, **settings):
    return load_news(MarketData(prices=path, news=path, **settings), tickers).rows


def stamped(folder, *times):
    rows = "".join(f'KO,"{time}",Story {n}\n' for n, time in enumerate(times))
    return write(folder / "news.csv", "ticker,published_at,title\n" + rows)


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        ("2024-01-16T21:05:00Z", {}),
        ("2024-01-16 16:05:00-05:00", {}),
        ("2024-01-16 21:05:00+00:00", {"news_time_zone": "Asia/Tokyo"}),
        ("Tue, 16 Jan 2024 21:05:00 GMT", {}),
        ("Jan 16, 2024 4:05 PM ET", {}),
        ("Jan 17, 2024 00:05 GMT+3", {}),
        ("1705439100", {}),
        ("1705439100000", {}),
        ("1/16/2024 4:05 PM", NEW_YORK),
        ("16.01.2024 16:05", NEW_YORK),
        ("20240116T160500", NEW_YORK),
        ("45307.6701388889", NEW_YORK),
    ],
)
def test_one_instant_in_many_spellings(tmp_path, written, settings):
    news = load(stamped(tmp_path, written), news_delay_hours=5, **settings)
    assert list(news["published_at"]) == [pd.Timestamp("2024-01-16 21:05Z")]
    assert list(news["available_at"]) == [pd.Timestamp("2024-01-17 02:05Z")]


@pytest.mark.parametrize(
    ("times", "settings", "message"),
    [
        (["2024-01-16 16:05"], {}, "line 2.*names no time zone.*news_time_zone"),
        (["16 Jan 2024 16:05 IST"], {}, "names no time zone"),
        (["2024-01-16"], NEW_YORK, "gives no time of day"),
        ([f"2024-01-1{n}T00:00:00Z" for n in range(3)], {}, "gives no time of day"),
        (["2024-01-16T21:05Z", ""], NEW_YORK, "line 3.*gives no time of day"),
        (["01/02/2024 16:05"], NEW_YORK, "ambiguous"),
    ],
)
def test_a_time_that_could_leak_is_refused(tmp_path, times, settings, message):
    with pytest.raises(InputError, match=message):
        load(stamped(tmp_path, *times), **settings)


def test_a_zoneless_parquet_timestamp_is_refused(tmp_path):
    frame = pd.DataFrame({"ticker": "KO", "date": [datetime(2024, 1, 16, 9)], "title": "Story"})
    frame.to_parquet(tmp_path / "news.parquet")
    with pytest.raises(InputError, match="names no time zone"):
        load(tmp_path / "news.parquet")


def test_an_hour_that_happens_twice_is_read_as_the_later(tmp_path):
    news = load(stamped(tmp_path, "2024-11-03 01:30"), **NEW_YORK)
    assert list(news["published_at"]) == [pd.Timestamp("2024-11-03 06:30Z")]


def test_a_workbooks_midnight_counts_from_the_end_of_its_day(tmp_path):
    times = [datetime(2024, 1, 16, hour) for hour in (0, 9, 10)]
    frame = pd.DataFrame({"ticker": "KO", "date": times, "title": ["a", "b", "c"]})
    frame.to_excel(tmp_path / "news.xlsx", index=False)
    news = load(tmp_path / "news.xlsx", news_time_zone="UTC").set_index("title")
    assert news.loc["a", "published_at"] == pd.Timestamp("2024-01-16 23:59:59Z")


def test_date_and_time_in_two_columns(tmp_path):
    path = write(tmp_path / "n.csv", "Date;Time;Symbol;Headline\n16.01.2024;16:05;KO;Up\n")
    assert list(load(path, **NEW_YORK)["published_at"]) == [pd.Timestamp("2024-01-16 21:05Z")]


def test_a_story_belongs_to_each_ticker_from_its_earliest_copy(tmp_path):
    story = {"headline": "Deal", "summary": "One\r\ntwo", "source": {"name": "Wire"}}
    records = [
        story | {"datetime": "2024-01-16T12:00Z", "symbols": ["KO.US", "BRK-B.US", "RELIANCE"]},
        story | {"datetime": "2024-01-16T09:00Z", "symbols": ["KO.US"], "summary": "One\ntwo"},
        story | {"datetime": "2024-01-16T08:00Z", "symbols": []},
    ]
    news = load(write(tmp_path / "n.json", json.dumps(records)), ["KO", "BRK.B", "RELIANCE.NS"])
    hours = dict(zip(news["ticker"], news["published_at"].dt.hour, strict=True))
    assert (hours, len(news)) == ({"KO": 9, "BRK.B": 12, "RELIANCE.NS": 12}, 3)
    assert set(news["publisher"]) == {"Wire"}


def test_a_symbol_finds_its_permno_and_a_new_name_is_an_alias(tmp_path):
    text = "PERMNO,TICKER,COMNAM\n11308,KO,COCA COLA CO\n11308,KO,COKE INC\n"
    companies = write(tmp_path / "names.csv", text)
    news = load(stamped(tmp_path, "2024-01-16T21:05Z"), ["11308"], companies=companies)
    assert list(news["ticker"]) == ["11308"]
    listed = load_companies(MarketData(prices=companies, companies=companies))
    assert listed.values.tolist() == [["11308", "KO", "COCA COLA CO", ("COKE INC",), ""]]


def test_companies_as_a_spreadsheet_saves_them(tmp_path):
    text = "Index\r\n\r\nSecurity;Symbol;Sector\r\nEstée Lauder;EL;Staples\r\nTotal;TTE;\r\n"
    path = write(tmp_path / "names.csv", text, "cp1252")
    listed = load_companies(MarketData(prices=path, companies=path, encoding="cp1252"))
    assert listed[["ticker", "name"]].values.tolist() == [["EL", "Estée Lauder"], ["TTE", "Total"]]


def test_a_missing_column_is_named_with_those_found(tmp_path):
    path = write(tmp_path / "n.csv", "firm,date,title\nKO,2024-01-16T21:05Z,Up\n")
    with pytest.raises(InputError, match='no ticker among the columns "firm", "date", "title"'):
        load(path)
    assert list(load(path, news_columns={"ticker": "firm"})["ticker"]) == ["KO"]


@pytest.mark.parametrize("midnight", ["2024-03-19 00:00:00", "2024-03-19T04:00:00Z"])
def test_a_story_stamped_midnight_among_timed_ones_counts_from_the_days_end(tmp_path, midnight):
    path = stamped(tmp_path, "2024-03-19 07:31:12", midnight)
    local = load(path, **NEW_YORK)["available_at"].dt.tz_convert("America/New_York")
    assert list(local.dt.strftime("%d %H:%M")) == ["19 07:31", "19 23:59"]
    assert load(path, news_midnight="as-written", **NEW_YORK)["title"][0] == "Story 1"


def test_a_file_of_news_may_be_named_for_its_stock(tmp_path):
    text = "published_at,title\n2024-03-13T15:42:10Z,Dividend unchanged\n"
    for name in ("ZZA", "ZZB_news"):
        write(tmp_path / "folder" / f"{name}.csv", text)
    assert list(load(tmp_path / "folder")["ticker"]) == ["ZZA", "ZZB"]
    with pytest.raises(InputError, match="found no ticker"):
        load(write(tmp_path / "news.csv", text))
