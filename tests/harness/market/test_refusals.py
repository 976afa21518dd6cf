"""What cannot be read one way only is refused, with the place, the cause and the remedy."""

import gzip

import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from tests.harness.market.files import CLEAN, bars, panel, write


def closes(times):
    return "date,close\n" + "".join(f"{time},10.5\n" for time in times)


REFUSED = {
    "weekly, not daily": closes(pd.date_range("2024-01-05", periods=8, freq="7D").date),
    "monthly, not daily": closes(pd.date_range("2024-01-31", periods=8, freq="BME").date),
    "intraday, not daily": closes(pd.date_range("2024-01-05 09:30", periods=8, freq="h")),
    "bars that are not daily": "<TICKER>,<PER>,<DATE>,<CLOSE>,<OPENINT>\nKO,60,20240105,1,0\n",
    r"line 6: conflicting duplicate. NA has close 18.92 on 2024-01-12, but 19 in .*line 8": CLEAN
    + "2024-01-12,NA,18.06,18.94,18.01,19,40400\n",
    "taken from the file's name": "date,WKN,close\n2024-01-11,A1,5\n2024-01-11,B2,6\n",
    'line 2: date "01/02/2024" is ambiguous.*date_order': closes(["01/02/2024", "02/02/2024"]),
    'line 3: date "01/14/2024" is not a date': closes(["13/01/2024", "01/14/2024"]),
    'date "2024-02-30" is not a date': closes(["2024-02-28", "2024-02-30"]),
    'date "Jan 2024" is not a date': closes(["Jan 2024"]),
    'close "1,234" is ambiguous.*decimal': 'date,close\n2024-01-11,"1,234"\n',
    'close "1.234" is ambiguous': "date;close\n2024-01-11;1.234\n",
    "has a decimal comma, but line 3": "date;close\n2024-01-11;1,5\n2024-01-12;1.5\n",
    "line 2: 3 cells under a header of 2": "date,close\n2024-01-11,10,5\n",
    'line 6: close "#DIV/0!" is not a number': CLEAN.replace("18.92", "#DIV/0!"),
    'close "-18.92" is negative': CLEAN.replace("18.92", "-18.92"),
    'line 6: ticker "" is empty': CLEAN.replace("12,NA", "12,"),
    'no closing price among the columns "date", "Kurs"': "date,Kurs\n2024-01-11,5\n",
    'no date among the columns "Datum", "close"': "Datum,close\n2024-01-11,5\n",
    'two columns are called "close"': "date,close,close\n2024-01-11,5,6\n",
    "look a day early": closes(f"2024-01-{day:02}T18:30:00Z" for day in range(7, 12)),
    "has no rows": "date,close\n",
    "not a table": "\0\1\2\3\0\0\0\7" * 9,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_is_refused_by_name(tmp_path, message):
    with pytest.raises(InputError, match=f"KO.csv.*{message}"):
        bars(write(tmp_path / "KO.csv", REFUSED[message]))


@pytest.mark.parametrize(
    ("text", "settings", "day", "close"),
    [
        (closes(["01/02/2024"]), {"date_order": "dmy"}, "2024-02-01", 10.5),
        (closes(["01/02/2024"]), {"date_order": "mdy"}, "2024-01-02", 10.5),
        ("date;close\n2024-01-11;1.234\n", {"decimal": ","}, "2024-01-11", 1234),
        ("date;close\n2024-01-11;1.234\n", {"decimal": "."}, "2024-01-11", 1.234),
        (closes(["2024-01-07T18:30:00Z"]), {"time_zone": "Asia/Kolkata"}, "2024-01-08", 10.5),
    ],
)
def test_the_setting_that_a_refusal_names_settles_it(tmp_path, text, settings, day, close):
    rows = bars(write(tmp_path / "KO.csv", text), **settings)
    assert rows[["date", "close"]].values.tolist() == [[pd.Timestamp(day), close]]


def test_monthly_bars_are_refused_when_each_has_its_own_file(tmp_path):
    for day in pd.date_range("2024-01-31", periods=5, freq="BME").date:
        write(tmp_path / f"{day}.csv", f"date,ticker,close\n{day},KO,60\n")
    with pytest.raises(InputError, match="monthly, not daily"):
        bars(tmp_path)


def test_one_history_on_two_bases_is_refused(tmp_path):
    write(tmp_path / "old.csv", "date,ticker,close,adj close\n2024-01-11,KO,60,55\n")
    write(tmp_path / "new.csv", "date,ticker,close\n2024-01-12,KO,60\n")
    with pytest.raises(InputError, match="would mix price bases"):
        bars(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:60], "cannot be read"),
        ("a.parquet", b"PAR1 and no more", "not a whole Parquet file"),
        ("a.xlsx", CLEAN.encode(), "not a readable workbook"),
        ("a.zip", b"PK", "cannot be read"),
        ("a.tar.gz", gzip.compress(b"a.csv\0"), "Unpack"),
        ("a.json", b'[{"date": "2024-01-11",\n"close": NaN}]', "line 2.*NaN.*as null"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        bars(tmp_path / name)


def test_a_path_that_matches_nothing(tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        bars(tmp_path / "*.csv")
    with pytest.raises(InputError, match="holds no CSV"):
        bars(tmp_path)


def test_a_missing_column_names_those_that_are_there(tmp_path):
    read = panel(write(tmp_path / "KO.csv", closes(["2024-01-11"])))
    with pytest.raises(InputError, match="trading needs open, but the prices have only close"):
        read.require("open", purpose="trading")
