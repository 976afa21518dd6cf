"""One set of bars, in every container and shape."""

import bz2
import gzip
import json
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from effortlab_harness.errors import InputError
from tests.harness.market.files import (
    CLEAN,
    assert_reads_as_clean,
    bars,
    clean_frame,
    panel,
    quiet_market,
    write,
)

CLOSES = ["date", "ticker", "close"]


def by_ticker():
    return {t: rows.drop(columns="ticker") for t, rows in clean_frame().groupby("ticker")}


def stacked():
    wide = clean_frame().pivot(index="date", columns="ticker").rename(columns=str.title, level=0)
    return wide.rename_axis(index="Date", columns=["Price", "Ticker"])


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed(tmp_path, suffix, pack):
    path = tmp_path / f"Prices.CSV.{suffix}"
    path.write_bytes(pack(CLEAN.encode()))
    assert_reads_as_clean(path)


def test_a_zip_of_one_file_a_ticker_with_its_readme(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("README.txt", "Prices, daily.\nNo warranty, at all.\n")
        archive.writestr("__MACOSX/._ACME.csv", b"\0\5")
        for ticker, rows in by_ticker().items():
            archive.writestr(f"daily/{ticker}.csv", rows.to_csv(index=False))
    assert_reads_as_clean(tmp_path / "all.zip")


@pytest.mark.parametrize(
    "name",
    [
        "{}.csv",
        "{} (1).csv",
        "yahoo_{}.csv",
        "{} Historical Data.csv",
        "{}/prices.csv",
        "a/b/{}.tsv",
    ],
)
def test_a_folder_with_the_ticker_in_each_name(tmp_path, name):
    for ticker, rows in by_ticker().items():
        write(tmp_path / name.format(ticker), rows.to_csv(index=False))
    for litter in (".DS_Store", "~$ACME.xlsx", "README.txt", "desktop.ini"):
        write(tmp_path / litter, "not prices")
    assert_reads_as_clean(tmp_path)


def test_a_history_split_over_files_is_joined(tmp_path):
    for ticker, rows in by_ticker().items():
        write(tmp_path / f"{ticker}_2024-01-11.csv", rows[:2].to_csv(index=False))
        write(tmp_path / f"{ticker}_2024-01-12.csv", rows[1:].to_csv(index=False))
    assert_reads_as_clean(tmp_path)
    assert panel(tmp_path).facts()["repeated_rows"] == 2


def test_a_glob_takes_only_its_matches(tmp_path):
    folder = tmp_path / "data [2024]"
    for day, rows in clean_frame().groupby("date"):
        write(folder / f"day-{day:%d}.csv", rows.to_csv(index=False))
    write(folder / "companies.csv", "ticker,name\nACME,Acme\n")
    assert_reads_as_clean(folder / "day-*.csv")


def test_parquet_with_an_index_or_partitions(tmp_path):
    clean_frame().set_index(["date", "ticker"]).to_parquet(tmp_path / "indexed.parquet")
    clean_frame().to_parquet(tmp_path / "parts", partition_cols=["ticker"])
    assert_reads_as_clean(tmp_path / "indexed.parquet")
    assert_reads_as_clean(tmp_path / "parts")


def test_a_workbook_with_a_cover_and_a_sheet_a_ticker(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Daily prices"]}).to_excel(book, sheet_name="Notes", index=False)
        for ticker, rows in by_ticker().items():
            rows.to_excel(book, sheet_name=ticker, index=False, startrow=2, startcol=1)
    assert_reads_as_clean(tmp_path / "book.xlsx")


@pytest.mark.parametrize("orient", ["records", "split", "columns", "index", "table", "lines"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    clean_frame().to_json(tmp_path / "prices.json", date_format="iso", **options)
    assert_reads_as_clean(tmp_path / "prices.json")


@pytest.mark.parametrize("shape", ["envelope", "keyed"])
def test_json_as_services_write_it(tmp_path, shape):
    records = {
        ticker: rows.astype({"date": str}).to_dict("records")
        for ticker, rows in by_ticker().items()
    }
    if shape == "keyed":
        write(tmp_path / "all.json", json.dumps(records, indent=1))
    else:
        for number, (ticker, rows) in enumerate(records.items()):
            write(tmp_path / f"{number}.json", json.dumps({"symbol": ticker, "historical": rows}))
    assert_reads_as_clean(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("tickers_first", [False, True])
def test_two_header_rows_as_yfinance_writes_them(tmp_path, suffix, tickers_first):
    frame = stacked().swaplevel(axis=1).sort_index(axis=1) if tickers_first else stacked()
    path = tmp_path / f"download.{suffix}"
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path)
    assert_reads_as_clean(path)


def test_a_workbook_of_many_tickers_under_merged_fields(tmp_path):
    frame = quiet_market(list("ABCDEF"), days=3).set_index(["date", "ticker"])
    frame.unstack().rename_axis(columns=["Price", "Ticker"]).to_excel(tmp_path / "a.xlsx")
    pd.testing.assert_frame_equal(bars(tmp_path / "a.xlsx"), frame.reset_index(), check_dtype=False)


@pytest.mark.parametrize("header", ["{0}_{1}", "{1}.{0}", "{1} {0}"])
def test_wide_with_field_and_ticker_in_one_header(tmp_path, header):
    frame = stacked()
    frame.columns = [header.format(*pair) for pair in frame.columns]
    assert_reads_as_clean(write(tmp_path / "wide.csv", frame.to_csv()))


def test_wide_with_one_file_a_field(tmp_path):
    assert_reads_as_clean(write(tmp_path / "px.csv", stacked()["Close"].to_csv()), CLOSES)
    for field in ("Open", "High", "Low", "Close", "Volume"):
        write(tmp_path / "fields" / f"{field.lower()}.csv", stacked()[field].to_csv())
    assert_reads_as_clean(tmp_path / "fields")


def test_wide_tickers_that_are_also_field_names(tmp_path):
    text = "Date,AAPL,LOW,OPEN,MSFT,KO,PEP,T\n2024-01-11,1,2,3,4,5,6,7\n"
    closes = bars(write(tmp_path / "px.csv", text)).set_index("ticker")["close"]
    assert (closes["LOW"], closes["OPEN"], len(closes)) == (2, 3, 7)


def test_a_mapping_names_the_columns_that_are_not_recognised(tmp_path):
    text = CLEAN.replace("date,ticker,open", "Datum,WKN,Eröffnung").replace("close", "Kurs")
    columns = {"date": "Datum", "ticker": "wkn", "open": "Eröffnung", "close": "Kurs"}
    pd.testing.assert_frame_equal(
        bars(write(tmp_path / "kurse.csv", text, "cp1252"), columns=columns, encoding="cp1252"),
        clean_frame(),
        check_dtype=False,
    )


TICKERS = ["NA", "NAN", "NULL", "None", "TRUE", "0005", "1E5", "BRK.B", "brk-b", "M&M.NS", "SUM"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "json"])
def test_tickers_come_back_exactly_as_written(tmp_path, suffix):
    frame = pd.DataFrame({"ticker": TICKERS, "date": "2024-01-11", "close": 10.5})
    path = tmp_path / f"prices.{suffix}"
    getattr(frame, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path)
    assert set(bars(path)["ticker"]) == set(TICKERS)


def test_tickers_that_a_spreadsheet_typed_as_values(tmp_path):
    frame = pd.DataFrame({"ticker": [7203, True, "KO"], "date": "2024-01-11", "close": 10.5})
    frame.to_excel(tmp_path / "prices.xlsx", index=False)
    assert list(bars(tmp_path / "prices.xlsx")["ticker"]) == ["7203", "KO", "TRUE"]


@pytest.mark.parametrize("ticker", ["SUM", "TOTAL"])
def test_a_last_ticker_is_not_taken_for_a_row_of_totals(tmp_path, ticker):
    text = f"ticker,date,close\nAAA,20240111,1\n{ticker},20240111,2\n{ticker},20240112,2.1\n"
    assert len(bars(write(tmp_path / "prices.csv", text))) == 3


def test_tickers_spelled_nearly_alike_are_reported(tmp_path):
    path = write(tmp_path / "prices.csv", CLEAN.replace("16,ACME", "16,acme"))
    assert panel(path).facts()["similar_tickers"] == ["ACME", "acme"]


ONE_STOCK = """2024-03-04,49.9,50.14,49.7,49.94,101000
2024-03-05,50.11,50.31,49.88,50.08,108000
2024-03-06,49.91,50.11,49.22,49.42,105000
2024-03-07,49.32,49.52,48.86,49.06,105000
"""


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ("date,apertura,maximo,minimo,cierre,volumen\n", "look like one stock's"),
        ("Date,OPEN_PRC,HIGH_1,LOW_1,TRDPRC_1,ACVOL_UNS\n", "look like one stock's"),
        ("", "has no header row"),
    ],
)
def test_one_stocks_unnamed_fields_are_not_read_as_tickers(tmp_path, header, problem):
    with pytest.raises(InputError, match=problem):
        bars(write(tmp_path / "ZZA.csv", header + ONE_STOCK))


@pytest.mark.parametrize("spell", [str.upper, str.lower])
def test_a_true_wide_file_of_like_prices_is_read(tmp_path, spell):
    wide = quiet_market(list(map(spell, "abcde"))).pivot(index="date", columns="ticker")["close"]
    wide.to_csv(tmp_path / "closes.csv")
    assert bars(tmp_path / "closes.csv")["ticker"].nunique() == 5


@pytest.mark.parametrize(
    ("zone", "hour", "form"),
    [
        ("Asia/Kolkata", 0, "%Y-%m-%dT%H:%MZ"),
        ("Asia/Kolkata", 0, "%Y-%m-%d %H:%M"),
        ("America/New_York", 20, "%Y-%m-%dT%H:%MZ"),
    ],
)
def test_bars_stamped_in_utc_get_their_sessions_date_or_are_refused(tmp_path, zone, hour, form):
    frame = quiet_market(days=80)
    local = (frame["date"] + pd.Timedelta(hours=hour)).dt.tz_localize(zone)
    path = tmp_path / "prices.csv"
    frame.assign(date=local.dt.tz_convert("UTC").dt.strftime(form)).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"dates look a day .*Set time_zone"):
        bars(path)
    assert list(bars(path, time_zone=zone)["date"]) == list(frame["date"])


def test_what_is_left_out_of_a_price_file_is_counted(tmp_path):
    frame = quiet_market()
    frame = frame.assign(adj_close=frame["close"].where(frame.index != 5))
    path = write(tmp_path / "prices.csv", frame.to_csv(index=False) + "Source: made up\n")
    assert {"closing_notes", "no_adjusted_close"} <= set(panel(path).facts()["cautions"].values())
