"""Who was in the universe on each date."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.dates import read_days
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    meanings,
    read_sheets,
    without_footer,
)

_VOCABULARY = {
    "ticker": f"{TICKER_HEADERS} tickers symbols members constituents",
    "start": "start startdate from fromdate mbrstartdt dateadded added addeddate joined firstdate "
    "validfrom begin begindate entry entrydate",
    "end": "end enddate to todate thru through until ending mbrenddt lastdate validto",
    "removed": "dateremoved removed removeddate left exit exitdate",
    "date": "date asof asofdate effectivedate",
    "flag": "member ismember inindex inuniverse included",
}
_YES, _NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n", "")
_CHANGE = r"(?i)^(remov(e|ed|al)|delet(e|ed|ion)|drop(ped)?|exclu(ded|sion)|out)$"
_DATE = r"^\d{1,4}[-/. ](\d\d?|\pL{3,9})[-/. ]\d{1,4}|^(19|20)\d\d[01]\d[0-3]\d$"
_SHAPES = "Give ticker, start and end, or date and ticker for a list of the members on each date."


def read_membership(
    files: Sequence[Input],
    data: MarketData,
    dates: pd.DatetimeIndex,
    tickers: "pd.Index[str]",
    renamed: Mapping[str, str],
) -> tuple[pd.DataFrame, list[str]]:
    """Read who was a member on each date, and list the members that have no prices."""
    spells: list[tuple[str, np.datetime64, np.datetime64]] = []
    lists: dict[np.datetime64, list[str]] = {}
    for sheet in map(without_footer, read_sheets(files, _is_header, data.encoding)):
        found = sheet.match(_VOCABULARY)
        if "ticker" not in found or not found.keys() - {"ticker", "flag"}:
            raise sheet.lacks("ticker with dates", _SHAPES)
        _refuse_other_shapes(sheet, found)
        inside = _flags(sheet, found)
        if found.keys() & {"start", "end", "removed"}:
            spells += _spells(sheet.where(inside), found, data)
            continue
        days = read_days(sheet, found["date"], data.date_order, data.stated_zone)
        sheet.refuse_any(np.isnat(days), found["date"], "is no date. Fill it in.")
        for day, cell, is_in in zip(days, sheet.strings(found["ticker"]), inside, strict=True):
            lists.setdefault(day, []).extend(split_tickers(cell) if is_in else ())
    # A list stands until the next one.
    starts = sorted(lists)
    for start, stop in zip(starts, [*starts[1:], np.datetime64("NaT")], strict=False):
        spells += [(ticker, start, stop) for ticker in lists[start]]

    member = np.zeros((len(dates), len(tickers)), bool)
    days, columns = (
        dates.to_numpy("datetime64[D]"),
        {ticker: at for at, ticker in enumerate(tickers)},
    )
    unpriced = set()
    for written, start, stop in spells:
        ticker = renamed.get(written.upper(), written)
        first, last = 0 if np.isnat(start) else days.searchsorted(start), days.searchsorted(stop)
        if ticker in columns:
            member[first:last, columns[ticker]] = True
        elif first < last:
            unpriced.add(ticker)
    if not member.any():
        raise InputError(
            f"{data.membership}: no member has a price from {days[0]} to {days[-1]}. Its tickers "
            f"look like {', '.join(s[0] for s in spells[:3]) or 'blanks'}, and the prices' like "
            f"{', '.join(tickers[:3])}. Check the dates, and spell tickers alike in both."
        )
    return pd.DataFrame(member, dates, tickers), sorted(unpriced)


def split_tickers(cell: str) -> list[str]:
    """Split `A, B`, `A;B`, `A|B` or `['A', 'B']`. A space may be part of a ticker: `BRK B`."""
    return [ticker for part in re.split("[,;|]", cell) if (ticker := part.strip("[]{}'\" "))]


def _is_header(names: Sequence[str]) -> bool:
    found = meanings(names, _VOCABULARY)
    return "ticker" in found and len(found) > 1


def _refuse_other_shapes(sheet: Sheet, found: dict[str, int]) -> None:
    """Refuse a table in which a column that is not read may say who left."""
    if found.keys() & {"end", "removed"}:
        return
    for column in sorted(set(range(len(sheet.names))) - set(found.values())):
        faults = {_CHANGE: f"marks a change, and a log of changes is not read. {_SHAPES}"}
        if "start" in found:
            faults[_DATE] = 'may end a membership. If so, call the column "end"; if not, remove it.'
        for pattern, problem in faults.items():
            row = pc.index(pc.match_substring_regex(sheet.text(column), pattern), True).as_py()
            if row >= 0:
                raise sheet.refuse(row, column, problem)


def _flags(sheet: Sheet, found: dict[str, int]) -> NDArray[np.bool_]:
    if "flag" not in found:
        return np.ones(len(sheet), bool)
    flags = [cell.lower() for cell in sheet.strings(found["flag"])]
    sheet.refuse_any(~np.isin(flags, _YES + _NO), found["flag"], "is neither 1 nor 0. Correct it.")
    return np.isin(flags, _YES)


def _spells(
    sheet: Sheet, found: dict[str, int], data: MarketData
) -> list[tuple[str, np.datetime64, np.datetime64]]:
    """List memberships as (ticker, first day in, first day out). NaT leaves that end open."""
    blank = np.full(len(sheet), np.datetime64("NaT", "D"))
    start, end, removed = (
        read_days(sheet, found[name], data.date_order, data.stated_zone) if name in found else blank
        for name in ("start", "end", "removed")
    )
    stop = end + 1 if "end" in found else removed
    sheet.refuse_any(
        (end if "end" in found else removed) < start,
        found["start"],
        "is after the end. Correct the row.",
    )
    tickers = sheet.strings(found["ticker"])
    dated = ~(np.isnat(start) & np.isnat(stop))
    sheet.refuse_any((tickers == "") & dated, found["ticker"], "is empty. Fill it in.")
    return [spell for spell in zip(tickers, start, stop, strict=True) if spell[0]]
