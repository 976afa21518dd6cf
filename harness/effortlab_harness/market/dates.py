"""Dates and timestamps in any spelling, refused where they can be read two ways."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import NDArray

from effortlab_harness.market.sheets import Sheet

Days = NDArray[np.datetime64]

_ORDERS = ("dmy", "mdy", "ymd")
_NUMERIC = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])(.*)")
_BLANKS = frozenset({"", "-", ".", "na", "n/a", "#n/a", "nat", "nan", "null", "none"})
_EXCEL_EPOCH = datetime(1899, 12, 30)
_ZONES: dict[str, tzinfo] = {
    "ET": ZoneInfo("America/New_York"),
    **{
        name: timezone(timedelta(hours=hours))
        for name, hours in {
            "EST": -5,
            "EDT": -4,
            "CDT": -5,
            "PST": -8,
            "PDT": -7,
            "CET": 1,
            "CEST": 2,
        }.items()
    },
}


def read_days(sheet: Sheet, column: int, order: str | None, zone: str | None = None) -> Days:
    """Read each cell's day as written, NaT where blank. Zoned times move to `zone`, if given."""
    if (days := plain_days(sheet.columns[column])) is not None:
        return days
    moments, rows = read_moments(sheet, column, order)
    return np.array([_day(moment, zone) for moment in moments], "datetime64[D]")[rows]


def plain_days(cells: pa.Array) -> Days | None:
    """The days of a column of nothing but dates or ISO dates, which have no time or zone."""
    if pa.types.is_date(cells.type):
        return _days(cells)
    if pa.types.is_large_string(cells.type):
        with suppress(pa.ArrowInvalid):
            days = _days(cells)
            if np.datetime64("1900") < days.min() and days.max() < np.datetime64("2200"):
                return days
    return None


def _days(cells: pa.Array) -> Days:
    return np.asarray(cells.cast(pa.date32()).to_numpy(zero_copy_only=False))


def _day(moment: date | None, zone: str | None) -> date | None:
    if not isinstance(moment, datetime):
        return moment
    # Midnight marks a day, not an instant, whatever zone it claims.
    if zone and moment.tzinfo and moment.time() != time():
        moment = moment.astimezone(ZoneInfo(zone))
    return moment.date()


def read_moments(
    sheet: Sheet, column: int, order: str | None
) -> tuple[Sequence[date | None], NDArray[np.intp]]:
    """Read the distinct dates or datetimes of a column, and which of them each row holds."""
    cells = sheet.columns[column]
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        encoded = cells.dictionary_encode("encode")
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        written = pa.array(
            ["" if v is None else f"{v:.6f}".rstrip("0").rstrip(".") for v in cells.to_pylist()]
        )
    else:
        written = sheet.text(column)
    encoded = written.dictionary_encode()
    texts, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    readings: dict[str, list[date | None]] = {}
    failures: list[int] = []
    numeric = [at for at, text in enumerate(texts) if _NUMERIC.fullmatch(text)]
    for candidate in [order] if order else _ORDERS if numeric else _ORDERS[:1]:
        read: list[date | None] = []
        try:
            read.extend(_parse(text, candidate) for text in texts)
            readings[candidate] = read
        except (ValueError, OverflowError, OSError):
            failures.append(len(read))
    if not readings:
        problem = "is not a date"
        if max(failures) in numeric:
            problem += f" in the order {order or 'of the other dates'}"
        row = int((rows == max(failures)).argmax())
        raise sheet.refuse(row, column, f"{problem}. Write it like 2024-01-31.")
    # 15/01/24 can be read year first too, but then the days of one month lie years apart.
    spans = {name: _span(read) for name, read in readings.items()}
    if "ymd" in spans and spans["ymd"] > 10 * min(spans.values()):
        del readings["ymd"]
    first, *others = readings.values()
    for at in numeric:
        if rival := next((read[at] for read in others if read[at] != first[at]), None):
            raise sheet.refuse(
                int((rows == at).argmax()),
                column,
                f"is ambiguous: {first[at]:%d %B %Y} or {rival:%d %B %Y}? Set date_order = "
                + " or ".join(f'"{name}"' for name in readings)
                + " in the manifest (--date-order for read).",
            )
    if _half_converted(first, set(numeric)):
        raise sheet.refuse(
            int((rows == numeric[0]).argmax()),
            column,
            "was left as text among real dates, none of them past the 12th. A spreadsheet has "
            "probably swapped day and month in those. Use the file as it was before.",
        )
    return first, rows


def _half_converted(moments: Sequence[date | None], numeric: set[int]) -> bool:
    """Tell whether a spreadsheet swapped day and month in some of these dates.

    A spreadsheet set to the other order converts 01/02/2024 and gives up on 13/02/2024.
    """
    left = [m.day for at, m in enumerate(moments) if m and at in numeric]
    converted = [m for at, m in enumerate(moments) if m and at not in numeric]
    return (
        min(left, default=0) > 12
        and all(m.day <= 12 for m in converted)
        and any(m.day != m.month for m in converted)
    )


def _span(moments: list[date | None]) -> int:
    days = [moment.toordinal() for moment in moments if moment]
    return max(days, default=0) - min(days, default=0)


@lru_cache(maxsize=1 << 16)
def _parse(text: str, order: str) -> date | None:
    if text.casefold() in _BLANKS:
        return None
    moment = _moment(" ".join(text.split()), order)
    if not 1800 < moment.year < 2200 and moment.year != 9999:
        raise ValueError(text)
    return moment


def _moment(text: str, order: str) -> date:
    if found := _NUMERIC.fullmatch(text):
        parts = dict(zip(order, found.group(1, 3, 4), strict=True))
        if len(parts["y"]) == 1 or len(parts["d"]) == 4:
            raise ValueError(text)
        year = datetime.strptime(parts["y"], "%y").year if len(parts["y"]) == 2 else parts["y"]
        text = f"{year}-{parts['m']:0>2}-{parts['d']:0>2}{found[5]}"
    elif found := re.fullmatch(r"(\d{4})([-/. ])(\d{1,2})\2(\d{1,2})(?!\d)(.*)", text):
        text = f"{found[1]}-{found[3]:0>2}-{found[4]:0>2}{found[5]}"
    elif found := re.fullmatch(r"(\d+)(\.\d+)?", text):
        return _counted(found[1], float(text))
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _spelled(text)


def _counted(digits: str, number: float) -> date:
    """Read a spreadsheet's day number, 20240131, 20240131093000, or Unix time."""
    if len(digits) == 5:
        moment = _EXCEL_EPOCH + timedelta(seconds=round(number * 86400))
        return moment.date() if number.is_integer() else moment
    if len(digits) == 8:
        return date.fromisoformat(digits)
    if len(digits) == 14:
        return datetime.strptime(digits, "%Y%m%d%H%M%S")
    if len(digits) < 9:
        raise ValueError(digits)
    return datetime.fromtimestamp(number / 1000 ** ((len(digits) - 8) // 3), UTC)


def _spelled(text: str) -> date:
    if not re.search(r"^\d{4}-\d\d-\d\d|[A-Za-z]{3}", text):
        raise ValueError(text)
    # dateutil reads GMT+3 the POSIX way, as three hours behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    dayfirst = not text[:4].isdigit()
    # Whatever the text leaves out comes from the default, so two defaults show it.
    one, other = (
        parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=_zone)
        for default in (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))
    )
    if one.date() != other.date():
        raise ValueError(text)
    return one if one.hour == other.hour else one.date()


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    """Look up a zone's abbreviation. One with several meanings, like IST or CST, names none."""
    return _ZONES.get(name or "") if offset is None else timezone(timedelta(seconds=offset))
