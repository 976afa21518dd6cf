"""Read the scores that a user brings, and find the session on which each can first be held."""

import re
from collections.abc import Collection, Iterator
from datetime import time
from typing import Literal

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.hours import trade_times
from effortlab_harness.market.known import KNOWN_HEADERS, is_named, read_known_at
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    find_files,
    loosely,
    meanings,
    read_sheets,
    without_footer,
)

Entry = Literal["next_open", "open", "next_close", "close"]

_KEY = ["signal", "known_at", "ticker"]
_DATES = "formationdate date day timestamp datetime"
_VOCABULARY = {
    "date": f"{KNOWN_HEADERS} {_DATES}",
    "other_date": _DATES,
    "ticker": f"{TICKER_HEADERS} asset",
    "score": "score signal forecast prediction alpha",
    "name": "signal name",
}


def read_scores(
    path: Input, data: MarketData, tickers: Collection[str], *, several: bool = True
) -> pd.DataFrame:
    """Read rows of signal, known_at, ticker and score. A blank score is left out.

    With `several`, each other column is a signal, unless one called `signal` names each row's.
    A table whose columns are among the priced `tickers` is wide, and holds one stock in each.
    """
    priced = set(map(loosely, tickers))

    def is_header(names: list[str]) -> bool:
        found = meanings(names, _VOCABULARY)
        return len(found) > 1 or ("date" in found and not priced.isdisjoint(map(loosely, names)))

    sheets = read_sheets(find_files(path), lambda names: is_header(list(names)), data.encoding)
    parts = (_scores(without_footer(sheet), data, priced, several) for sheet in sheets)
    rows = pd.concat((part for table in parts for part in table), ignore_index=True)
    if rows.duplicated(_KEY).any():
        rows = rows.drop_duplicates([*_KEY, "score"])
        for row in rows[rows.duplicated(_KEY)].head(1).to_dict("records"):
            raise InputError(
                f"{row['origin'].place(row['line'])}: {row['ticker']} has a second, different "
                f"score on {row['known_at'].tz_convert(data.time_zone):%Y-%m-%d}. Keep one."
            )
    return rows[[*_KEY, "score"]]


def dated(rows: pd.DataFrame, sessions: pd.DatetimeIndex, entry: str, zone: str) -> pd.DataFrame:
    """Add each score's `day` at the exchange, and the number of the first `session` that holds it.

    A score with a time waits for the first open or close that it can reach. One with a date alone
    is known at that day's end, unless `entry` says that it was known by the day's open or close.
    """
    codes, stamps = rows["known_at"].factorize()
    instants = pd.DatetimeIndex(stamps)
    local = instants.tz_convert(zone).tz_localize(None)
    side: Literal["left", "right"] = "right" if entry.startswith("next") else "left"
    at_close = entry.endswith("close")
    traded = sessions.searchsorted(local.normalize(), side)
    if (timed := local.time != time.max).any():
        times = trade_times(sessions, zone, at_close=at_close)
        traded = np.where(timed, times.searchsorted(instants, side), traded)
    return rows.assign(day=local.normalize()[codes], session=(traded + at_close)[codes])


def standing(
    rows: pd.DataFrame, sessions: pd.Index, valid_from: pd.Index | None = None
) -> pd.DataFrame:
    """Lay out one signal's `dated` scores by these `sessions` and by ticker. The latest stands.

    A score goes to the first of them that can hold it. It is carried on to each later one whose
    day in `valid_from` is not after its own.
    """
    rows = rows.assign(row=sessions.searchsorted(rows["session"]))
    rows = rows[rows["row"] < len(sessions)]
    if rows["known_at"].nunique() > rows["row"].nunique():
        rows = rows.sort_values("known_at").drop_duplicates(["row", "ticker"], keep="last")
    columns, tickers = rows["ticker"].factorize(sort=True)

    def grid(values: np.ndarray) -> pd.DataFrame:
        cells = np.full((len(sessions), len(tickers)), np.nan)
        cells[rows["row"], columns] = values
        return pd.DataFrame(cells, sessions, tickers)

    def numbered(days: pd.Index | pd.Series) -> np.ndarray:
        return days.to_numpy("datetime64[D]").astype(np.int64)

    scores = grid(rows["score"].to_numpy())
    if valid_from is None:
        return scores
    recent = grid(numbered(rows["day"])).ffill().ge(pd.Series(numbered(valid_from), sessions), 0)
    is_due = grid(rows["session"].to_numpy()).eq(sessions.to_series(), axis=0)
    return scores.ffill().where(recent | is_due)


def _scores(
    sheet: Sheet, data: MarketData, priced: set[str], several: bool
) -> Iterator[pd.DataFrame]:
    found = sheet.match(_VOCABULARY)
    if "date" not in found and not is_named(sheet.names[0]):
        found["date"] = 0
    wide = _wide_columns(sheet, found, priced) if "date" in found else {}
    columns = list(wide) or _signal_columns(sheet, found, several)
    numbers = read_numbers(sheet, columns, data.decimal)
    scored = np.any([~np.isnan(scores) for scores in numbers.values()], axis=0)
    sheet = sheet.where(scored)
    blank = sheet.columns[found["date"]].is_null().to_numpy(zero_copy_only=False)
    if sheet.origin.separator:
        blank = sheet.strings(found["date"]) == ""
    sheet.refuse_any(blank, found["date"], "is no date. Correct it or remove the row.")
    known = read_known_at(sheet, found["date"], data, assume_zone=False)
    rows = pd.DataFrame({"known_at": known, "line": sheet.lines, "origin": sheet.origin})
    if not wide:
        rows["ticker"] = sheet.text(found["ticker"]).to_pandas()
        problem = "is no ticker. Correct it or remove the row."
        sheet.refuse_any((rows["ticker"] == "").to_numpy(), found["ticker"], problem)
    for column, every in numbers.items():
        scores = every[scored]
        if wide:
            signal, ticker = wide[column]
            part = rows.assign(signal=signal if several else "score", ticker=ticker)
        elif several and {"name", "score"} <= found.keys():
            part = rows.assign(signal=sheet.strings(found["name"]))
        else:
            part = rows.assign(signal=sheet.names[column] if several else "score")
        yield part.assign(score=scores)[~np.isnan(scores)]


def _signal_columns(sheet: Sheet, found: dict[str, int], several: bool) -> list[int]:
    taken = {found.get(name) for name in ("date", "other_date", "ticker")}
    columns = [at for at, name in enumerate(sheet.names) if is_named(name) and at not in taken]
    if not several or {"name", "score"} <= found.keys():
        columns = [found["score"]] if "score" in found else []
    lacking = [name for name in ("date", "ticker") if name not in found] + ["score"] * (not columns)
    if lacking:
        raise sheet.lacks(
            " or ".join(lacking),
            "Call the columns date, ticker and score, or name each for a ticker of the prices.",
        )
    return columns


def _wide_columns(
    sheet: Sheet, found: dict[str, int], priced: set[str]
) -> dict[int, tuple[str, str]]:
    """The signal and ticker of each column of a wide table. A long one has none."""
    if "ticker" in found and sheet.names[found["ticker"]] not in priced:
        return {}
    headers = {
        at: pair.groups() if (pair := re.fullmatch(r"\('(.*)', '?(.*?)'?\)", name)) else ("", name)
        for at, name in enumerate(sheet.names)
        if at != found["date"] and is_named(name)
    }
    matches = [sum(loosely(pair[level]) in priced for pair in headers.values()) for level in (0, 1)]
    if not any(matches):
        return {}
    level = int(matches[1] >= matches[0])
    return {at: (pair[1 - level] or "score", pair[level]) for at, pair in headers.items()}
