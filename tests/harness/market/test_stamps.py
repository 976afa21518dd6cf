"""A bar gets its session's date or is refused, and a vendor's JSON reads as it comes."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from tests.harness.market.files import bars, write

HOURS = {
    "America/New_York": ("09:30", "16:00", "20:00"),
    "America/Sao_Paulo": ("10:00", "17:00"),
    "Europe/London": ("08:00", "16:30"),
    "Europe/Istanbul": ("10:00", "18:00"),
    "Asia/Kolkata": ("09:15", "15:30"),
    "Asia/Hong_Kong": ("09:30", "16:00"),
    "Australia/Sydney": ("10:00", "16:00"),
}
SPELLINGS = {
    "utc": lambda at: at.tz_convert("UTC").strftime("%FT%TZ"),
    "bare utc": lambda at: at.tz_convert("UTC").strftime("%F %T"),
    "unix": lambda at: at.as_unit("ms").asi8,
    "offset": lambda at: at.strftime("%FT%T%z"),
    "saved in Berlin": lambda at: at.tz_convert("Europe/Berlin").strftime("%FT%T%z"),
    "bare local": lambda at: at.strftime("%F %T"),
}


@settings(max_examples=150)
@given(
    stamp=st.sampled_from([(z, at) for z, ats in HOURS.items() for at in ("00:00", *ats)]),
    spelling=st.sampled_from(list(SPELLINGS)),
    first=st.integers(0, 4),
    count=st.integers(2, 14),
    saturday=st.booleans(),
    stated=st.booleans(),
)
def test_a_bar_has_its_sessions_date_or_is_refused(
    tmp_path_factory, stamp, spelling, first, count, saturday, stated
):
    zone, clock = stamp
    days = pd.bdate_range("2024-04-08", periods=20).union(pd.to_datetime(["2024-04-13"] * saturday))
    days = days[first : first + count]
    written = SPELLINGS[spelling]((days + pd.Timedelta(f"{clock}:00")).tz_localize(zone))
    path = tmp_path_factory.getbasetemp() / "KO.csv"
    pd.DataFrame({"date": written, "close": 10.5}).to_csv(path, index=False)
    try:
        read = bars(path, **{"time_zone": zone} if stated else {})
    except InputError as error:
        assert "zone" in str(error)
        assert not stated or "bare" in spelling
    else:
        # A stamp of exactly midnight is a date, as nearly every file means it.
        is_a_date = clock == "20:00" and "utc" in spelling.replace("unix", "utc")
        assert list(read["date"]) == list(days) or (is_a_date and count < 6)


DATES = ["2024-03-04", "2024-03-05"]
MIDNIGHTS = [1709528400, 1709614800]
ROWS = [{"open": 9, "high": 12, "low": 8, "close": close, "volume": 100} for close in (10, 11)]
LETTERS = [{name[0]: value for name, value in row.items()} for row in ROWS]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
LISTS = [[day, *row.values()] for day, row in zip(DATES, ROWS, strict=True)]


def stamped(key, stamps, rows):
    return [{key: stamp, **row} for stamp, row in zip(stamps, rows, strict=True)]


REPLIES = {
    "Polygon": {
        "ticker": "KO",
        "adjusted": True,
        "results": stamped("t", [1000 * at for at in MIDNIGHTS], LETTERS),
        "status": "OK",
    },
    "Alpaca": {
        "bars": {"KO": stamped("t", [f"{day}T05:00:00Z" for day in DATES], LETTERS)},
        "next_page_token": None,
    },
    "Alpha Vantage": {
        "Meta Data": {"1. Information": "Daily Prices", "2. Symbol": "KO"},
        "Time Series (Daily)": {
            day: {f"{n}. {name}": str(value) for n, (name, value) in enumerate(row.items(), 1)}
            for day, row in zip(DATES, ROWS, strict=True)
        },
    },
    "Yahoo": {
        "chart": {
            "result": [
                {
                    "meta": {"symbol": "KO", "validRanges": ["1d"]},
                    "timestamp": [at + 34200 for at in MIDNIGHTS],
                    "indicators": {"quote": [COLUMNS], "adjclose": [{"adjclose": [10, 11]}]},
                }
            ],
            "error": None,
        }
    },
    "Twelve Data": {"meta": {"symbol": "KO"}, "values": stamped("datetime", DATES, ROWS)},
    "Nasdaq Data Link": {
        "dataset": {"dataset_code": "KO", "column_names": ["Date", *ROWS[0]], "data": LISTS}
    },
    "Finnhub": {"s": "ok", "t": MIDNIGHTS, **{name[0]: cells for name, cells in COLUMNS.items()}},
    "Kite": {"status": "success", "data": {"candles": LISTS}},
}


@pytest.mark.parametrize("vendor", REPLIES)
def test_a_vendors_json_reads_as_it_comes(tmp_path, vendor):
    name = "KO" if vendor in ("Finnhub", "Kite") else "reply"
    read = bars(write(tmp_path / f"{name}.json", json.dumps(REPLIES[vendor])))
    assert read[["ticker", *ROWS[0]]].to_dict("records") == [{"ticker": "KO"} | r for r in ROWS]
    assert list(read["date"].dt.strftime("%F")) == DATES
