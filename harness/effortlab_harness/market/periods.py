"""Read which fiscal period each row of a user's values describes."""

import re

import numpy as np
from numpy.typing import NDArray

from effortlab_harness.market.dates import read_days
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import Sheet, plain

_PERIOD = re.compile(
    r"(fiscal|report|reporting|calendar|statement)?"
    r"(date|period|quarter|qtr|year|month)?(end|ended|ending)?(date)?"
    r"|datadate|data[cf]qtr|fpedats|ddate|asof(date)?|periodofreport|fy|fyearq?|yearquarter"
)
_QUARTER_OF_YEAR = re.compile(r"(fiscal)?(quarter|qtr|period)|fqtr|fq|fp")
_YEAR = r"(?:FY|CY)? ?((?:19|20)\d\d)(?:\.0)?"
_DATED = re.compile(r"\d{4}|\d[-/. ]\w+[-/. ]\d")


def read_periods(
    sheet: Sheet, taken: set[int], data: MarketData
) -> tuple[int, NDArray[np.float64]] | None:
    """Find the column of periods outside those `taken`, and number the periods in their order.

    It may hold dates, quarters such as 2023Q3, months, or years with a column of quarters beside.
    Of several such columns, the one that tells most periods apart is taken.
    """
    names = {at: plain(name) for at, name in enumerate(sheet.names) if at not in taken}
    quarters = next((at for at, name in names.items() if _QUARTER_OF_YEAR.fullmatch(name)), None)
    readings = []
    for at in (at for at, name in names.items() if name and _PERIOD.fullmatch(name)):
        encoded = sheet.text(at).dictionary_encode()
        texts, rows = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if not any(texts) or not all(_DATED.search(text) for text in texts if text):
            continue
        months = np.array([_last_month(text.upper()) for text in texts])
        if np.isnan(months[[bool(text) for text in texts]]).any():
            days = read_days(sheet, at, data.date_order)
            order = np.where(np.isnat(days), np.nan, days.astype(np.int64))
        else:
            order = months[rows]
            if quarters not in (None, at) and all(re.fullmatch(f"({_YEAR})?", t) for t in texts):
                digits = [re.search("[1-4]", text) for text in sheet.strings(int(quarters or 0))]
                order = order - [12 - 3 * int(digit[0]) if digit else 0 for digit in digits]
        readings.append((at, order))
    return max(readings, key=lambda reading: len(np.unique(reading[1])), default=None)


def _last_month(text: str) -> float:
    """Count the months to the end of a year, half, quarter or month. NaN for anything else."""
    for pattern in (rf"{_YEAR}(?:[-/ :]?([QHM]?)(\d\d?))?", rf"([QH])([1-4])[-/ ]?{_YEAR}"):
        if found := re.fullmatch(pattern, text):
            parts = found.groups()
            year, unit, count = (parts[2], *parts[:2]) if text[0] in "QH" else parts
            return 12 * int(year) + (int(count) * {"Q": 3, "H": 6}.get(unit, 1) if count else 12)
    return np.nan
