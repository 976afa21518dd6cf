"""Files as people, Windows and spreadsheets save them give the same result as clean ones."""

import re
from datetime import datetime

import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.tables import iter_rows
from tests.harness.market.files import CLEAN, assert_reads_as_clean, bars, clean_frame, write

HEADER, *LINES = CLEAN.splitlines()


def respelled(separator=",", number=str, day=str):
    rows = [
        [day(date), ticker, *map(number, values)]
        for date, ticker, *values in (line.split(",") for line in LINES)
    ]
    return "".join(separator.join(row) + "\n" for row in [HEADER.split(","), *rows])


def grouped(thousands, decimal="."):
    marks = str.maketrans({",": thousands, ".": decimal})
    return lambda cell: f"{float(cell):,}".removesuffix(".0").translate(marks)


def dated(form):
    return respelled(day=lambda day: format(datetime.fromisoformat(day), form))


SAVED = {
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": respelled("\t"),
    "pipes": respelled("|"),
    "spaces after commas": respelled(", ", lambda cell: f'"{grouped(",")(cell)}"'),
    "semicolons and decimal commas": respelled(";", grouped("", ",")),
    "german thousands": respelled(";", grouped(".", ",")),
    "french thousands": respelled(";", grouped("\u202f", ",")),
    "swiss thousands": respelled(";", grouped("'")),
    "quoted thousands": respelled(number=lambda cell: f'"{grouped(",")(cell)}"'),
    "indian thousands": CLEAN.replace("1710000", '"17,10,000"'),
    "abbreviated volume": CLEAN.replace("1710000", "1.71M").replace("15200", "15.2K"),
    "currency signs": respelled(number=lambda cell: f"$ {cell}" if "." in cell else cell),
    "excel's separator line": "sep=;\n" + respelled(";"),
    "title rows": "Daily prices,,,,,,\nExported on,2024-01-17,,,,,\n,,,,,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "units row": "\n".join([HEADER, ",,USD,USD,USD,USD,shares", *LINES]),
    "totals and a note": CLEAN + "Total,,,,,3437.39,1881200\n\nSource: our vendor\n",
    "joined files": "\n".join([HEADER, *LINES[:3], HEADER, *LINES[3:]]),
    "newest first": "\n".join([HEADER, *LINES[::-1]]),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "capital headers": CLEAN.upper(),
    "worded headers": "\n".join(["Trade Date,Symbol, Open ,HIGH,Low,Close ($),Vol.", *LINES]),
    "day first": dated("%d/%m/%Y"),
    "day first with points": dated("%d.%m.%y"),
    "month first": dated("%m/%d/%Y").replace("01/", "1/"),
    "month first at midnight": dated("%m/%d/%Y 12:00:00 AM"),
    "month names": dated("%d-%b-%y"),
    "long dates": dated('"%A, %B %d, %Y"'),
    "compact dates": dated("%Y%m%d"),
    "zoned midnights": dated("%Y-%m-%d 00:00:00+05:30"),
    "serial dates": respelled(day=lambda day: str(45291 + int(day[-2:]))),
    "unix times": respelled(day=lambda day: str(1704033000 + 86400 * int(day[-2:]))),
}


@pytest.mark.parametrize("how", SAVED)
def test_prices(tmp_path, how):
    assert_reads_as_clean(write(tmp_path / "prices.csv", SAVED[how]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_encodings(tmp_path, encoding):
    stated = None if encoding.startswith("utf") else encoding
    text = "Société Générale \u2013 cours en €\r\n" + SAVED["tabs"]
    assert_reads_as_clean(write(tmp_path / "prices.txt", text, encoding), encoding=stated)
    review = "Café \u2018crème\u2019 à 5 €… ¿Größe? ————"
    path = write(tmp_path / "rows.csv", f"id,review\r\n1,{review}\r\n", encoding)
    assert [row.cells for row in iter_rows(path, (), stated)] == [{"id": "1", "review": review}]


def test_one_accent_deep_in_a_large_file(tmp_path):
    path = write(tmp_path / "rows.csv", "id,review\n" + "1,plain\n" * 40_000 + "2,café\n", "cp1252")
    assert list(iter_rows(path, (), "cp1252"))[-1].cells["review"] == "café"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Хороший чайник", "cp1251"), ("质量很好", "gbk"), ("とてもいいです", "shift_jis")],
)
def test_another_code_page_is_refused_and_not_garbled(tmp_path, text, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        list(iter_rows(write(tmp_path / "rows.csv", f"id,review\n1,{text}\n", encoding)))


def test_a_workbook_with_serial_dates_and_numbers_as_text(tmp_path):
    frame = clean_frame().astype({"close": str})
    frame["date"] = 45291 + frame["date"].dt.day
    frame.to_excel(tmp_path / "prices.xlsx", index=False, startrow=3)
    assert_reads_as_clean(tmp_path / "prices.xlsx")


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    days = [datetime(2024, 11, 1), datetime(2024, 12, 1), "15/01/2024", "16/01/2024", "17/01/2024"]
    pd.DataFrame({"date": days, "close": 5.5}).to_excel(tmp_path / "KO.xlsx", index=False)
    with pytest.raises(InputError, match=r'row 4: date "15/01/2024".*swapped day and month'):
        bars(tmp_path / "KO.xlsx")


@pytest.mark.parametrize("missing", ["", "n/a", "#N/A", "null", "-", "NaN", "0"])
def test_a_missing_price_stays_missing(tmp_path, missing):
    rows = bars(write(tmp_path / "prices.csv", CLEAN.replace("18.92", missing)))
    assert list(rows["close"]) == [1120.75, 1160.35, 1100.15, 18.59, 18.63]


TABLE = 'id,review,price\nr1,"Fast, but loud",24.5\nr2,Dim,9\n'


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "Total,,33.5\n",
        f"```csv\n{TABLE}```\n",
        re.sub(r",(?! )", ", ", TABLE),
        "Reviews for May\n\n" + TABLE,
        "id;review;price\nr1;Fast, but loud;24.5\n;;\nr2;Dim;9\n",
    ],
)
def test_a_table_of_prompts(tmp_path, text):
    rows = iter_rows(write(tmp_path / "rows.csv", text), ["review"])
    assert [list(row.cells.values()) for row in rows] == [
        ["r1", "Fast, but loud", "24.5"],
        ["r2", "Dim", "9"],
    ]


@pytest.mark.parametrize("last", ["Total,Works,3", "r3,Total,", "r3, indented,4", "Total,7,7"])
def test_a_last_row_of_data_is_kept_as_written(tmp_path, last):
    *_, row = iter_rows(write(tmp_path / "rows.csv", TABLE + last))
    assert ",".join(row.cells.values()) == last
