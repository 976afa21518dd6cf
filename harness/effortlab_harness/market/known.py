"""Users' own tables of values by ticker, each row with the moment at which it became known."""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.dates import read_moments
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.periods import read_periods
from effortlab_harness.market.renames import link
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    Vocabulary,
    find_files,
    meanings,
    plain,
    read_sheets,
    without_footer,
)

KNOWN_HEADERS = (
    "knownat knownon knownfrom known availableat availablefrom publishedat published releasedat "
    "acceptedat filedat filingdate filed"
)
"""Not `date`, which in most files is the end of the period that a value describes."""
MOST_COLUMNS = 200

_ALWAYS = pd.Timestamp("1800-01-01", tz=UTC)
_NUMBER = re.compile(r"(\d+(\.\d*)?)?")
_OWN = {"ticker": TICKER_HEADERS, "known_at": KNOWN_HEADERS}
_NO_TIME = (
    "Without it a value could be shown before anyone knew it. Add a known_at column with the time "
    "of publication, not the date that the value describes."
)


def own_features(
    path: Input, data: MarketData, tickers: Collection[str], columns: Sequence[str] = ()
) -> pd.DataFrame:
    """Read `columns`, or else every feature, as rows of name, ticker, known_at and value."""

    def parts() -> Iterator[pd.DataFrame]:
        for sheet in _sheets(path, data):
            found = sheet.match(_OWN)
            if "known_at" not in found:
                raise sheet.lacks("known_at", _NO_TIME)
            others = [at for at, name in enumerate(sheet.names) if is_named(name)]
            period = read_periods(sheet, set(found.values()), data)
            # A year is a number too, and so stays a feature.
            if period and not all(map(_NUMBER.fullmatch, sheet.strings(period[0]))):
                others.remove(period[0])
            if columns:
                others = list(sheet.match({}, {name: name for name in columns}).values())
            chosen = {
                feature_name(sheet.names[at]): at for at in others if at not in found.values()
            }
            if not 0 < len(chosen) <= MOST_COLUMNS:
                raise sheet.lacks(f"set of 1 to {MOST_COLUMNS} features", "Set feature_columns.")
            if len(chosen) < len(set(others) - set(found.values())):
                raise InputError(f"{sheet.origin.label}: two columns share a name. Rename one.")
            try:
                numbers = read_numbers(sheet, chosen.values(), data.decimal)
            except InputError as error:
                raise InputError(f"{error} To leave a column out, set feature_columns.") from None
            yield from _long(sheet, found, {n: numbers[at] for n, at in chosen.items()}, data)

    return _linked(pd.concat(parts()), path, tickers, data)


def stock_values(
    path: Input, data: MarketData, tickers: Collection[str], wanted: Vocabulary, *, dated: bool
) -> pd.DataFrame:
    """Read the `wanted` columns as `own_features` does. Unless `dated`, a row needs no time."""

    def parts() -> Iterator[pd.DataFrame]:
        for sheet in _sheets(path, data):
            found = sheet.match({**_OWN, "known_at": f"{KNOWN_HEADERS} date", **wanted})
            if not (present := {name: found[name] for name in wanted if name in found}):
                raise sheet.lacks(" or ".join(wanted), "Give a column that name.")
            if dated and "known_at" not in found:
                raise sheet.lacks("date or known_at", "Add it, so that no later value is used.")
            numbers = read_numbers(sheet, present.values(), data.decimal)
            for at, values in numbers.items():
                if (values < 0).any():
                    raise sheet.refuse(int((values < 0).argmax()), at, "is negative. Correct it.")
            yield from _long(sheet, found, {n: numbers[at] for n, at in present.items()}, data)

    return _linked(pd.concat(parts()), path, tickers, data)


def as_of(
    rows: pd.DataFrame, asked: pd.DataFrame, oldest_days: float | None = None
) -> pd.DataFrame:
    """Find each name's last value from before each row of `asked` (ticker, decided_at)."""
    joined = [
        pd.merge_asof(
            asked.sort_values("decided_at", kind="stable"),
            group.sort_values("known_at"),
            left_on="decided_at",
            right_on="known_at",
            by="ticker",
            allow_exact_matches=False,
            tolerance=pd.Timedelta(days=oldest_days) if oldest_days else None,
        ).assign(name=name)
        for name, group in rows.groupby("name", sort=False)
    ]
    return pd.concat(joined, ignore_index=True).drop(columns=["decided_at", "known_at"])


def read_known_at(
    sheet: Sheet, column: int, data: MarketData, *, assume_zone: bool = True
) -> pd.DatetimeIndex:
    """Read when each row became known, by the one rule for scores, features and documents."""
    moments, rows = read_moments(sheet, column, data.date_order)
    instants = []
    for at, moment in enumerate(moments):
        try:
            instants.append(latest_instant(moment, data, assume_zone=assume_zone))
        except ValueError as error:
            raise sheet.refuse(int(np.argmax(rows == at)), column, str(error)) from None
    return pd.DatetimeIndex(instants, dtype="datetime64[us, UTC]")[rows]


def latest_instant(moment: date | None, data: MarketData, *, assume_zone: bool = True) -> datetime:
    """The last moment that a stamp can mean. A date, or its midnight, means the end of that day.

    A time can be placed in a session only if the exchange's zone is known. Where the user gave
    none, a stamp in New York's own offset bears the default out. With `assume_zone`, so does UTC.
    """
    if moment is None:
        raise ValueError("gives no time, so the row could be from the future. Fill it in.")
    zone = data.news_time_zone
    if isinstance(moment, datetime) and moment.tzinfo:
        # A date that was padded with the exchange's midnight may since have been turned into UTC.
        local = moment.astimezone(ZoneInfo(data.time_zone))
        usual = (local.utcoffset(), *[timedelta()] * assume_zone)
        if not (data.stated_zone or moment.time() == time() or moment.utcoffset() in usual):
            raise ValueError(
                "has a time, and the session that it precedes depends on the exchange's zone. Set "
                'time_zone, such as "America/New_York" or "Asia/Kolkata".'
            )
        moment = local if local.time() == time() else moment
    if not isinstance(moment, datetime) or moment.time() == time():
        moment, zone = datetime.combine(moment, time.max), data.time_zone
    if moment.tzinfo:
        return moment.astimezone(UTC)
    if zone is None:
        raise ValueError(
            'names no time zone. Set news_time_zone, such as "America/New_York" '
            'or "UTC": it applies to every file of yours that has times.'
        )
    return max(moment.replace(tzinfo=ZoneInfo(zone), fold=f).astimezone(UTC) for f in (0, 1))


def _sheets(path: Input, data: MarketData) -> Iterator[Sheet]:
    def is_header(names: Sequence[str]) -> bool:
        return "ticker" in meanings(names, _OWN) and sum(map(bool, names)) > 1

    for sheet in read_sheets(find_files(path), is_header, data.encoding):
        if not is_header(sheet.names):
            raise sheet.lacks("ticker", 'Call that column "ticker".')
        yield without_footer(sheet)


def is_named(header: str) -> bool:
    """Tell a column of data from the unnamed index that a DataFrame was saved with."""
    return not re.fullmatch(r"|unnamed\d+|indexlevel\d+", plain(header))


def feature_name(header: str) -> str:
    """Spell a feature as the prompt's header does, whatever the file's case and spacing."""
    return re.sub(r"\W+", "_", header.casefold()).strip("_")


def _long(
    sheet: Sheet, found: dict[str, int], values: dict[str, np.ndarray], data: MarketData
) -> Iterator[pd.DataFrame]:
    known = read_known_at(sheet, found["known_at"], data) if "known_at" in found else _ALWAYS
    tickers = sheet.strings(found["ticker"])
    if (tickers == "").any():
        raise sheet.refuse(int((tickers == "").argmax()), found["ticker"], "is empty. Fill it in.")
    rows = pd.DataFrame(
        {"ticker": tickers, "known_at": known, "line": sheet.lines, "origin": sheet.origin}
    )
    period = read_periods(sheet, set(found.values()), data)
    rows = rows.astype({"known_at": "datetime64[us, UTC]"})
    rows["period"] = period[1] if period else np.nan
    for name, column in values.items():
        yield rows.assign(name=name, value=column)


def _without_restatements(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop a value of an older period once a newer period's is known, as it is at the same time."""
    rows = rows.sort_values(["known_at", "period"], ascending=[True, False], ignore_index=True)
    by_stock = [rows["name"], rows["ticker"]]
    newest = rows["period"].fillna(-np.inf).groupby(by_stock).cummax()
    for row in rows[rows["period"].isna() & (newest > -np.inf)].head(1).to_dict("records"):
        raise InputError(
            f"{row['origin'].place(row['line'])}: names no period, so its {row['name']} could "
            "restate an old one. Fill in the period."
        )
    return rows[~(rows["period"] < newest)]


def _linked(
    rows: pd.DataFrame, path: Input, tickers: Collection[str], data: MarketData
) -> pd.DataFrame:
    """Match rows to the study's tickers. A blank cell is dropped, so the value before stands."""
    names, example = rows["name"].unique(), rows["ticker"].iloc[0]
    rows = rows.assign(ticker=link(rows["ticker"], tickers, data).array).dropna(
        subset=["ticker", "value"]
    )
    if rows.empty:
        raise InputError(
            f"{path}: has no value for any of the study's stocks, such as {min(tickers)}. Its own "
            f"first ticker is {example}. Spell them as the prices do."
        )
    key = ["name", "ticker", "known_at"]
    if rows["period"].notna().any():
        rows = _without_restatements(rows)
    rows = rows.drop_duplicates([*key, "value"])
    for row in rows[rows.duplicated(key)].head(1).to_dict("records"):
        raise InputError(
            f"{row['origin'].place(row['line'])}: {row['ticker']} has a second, different "
            f"{row['name']} for the same time. Keep one."
        )
    # A column that is blank so far keeps its place, or a later value would change earlier prompts.
    blank = pd.DataFrame({"name": names, "ticker": "", "known_at": _ALWAYS, "value": np.nan})
    kinds = {"ticker": "str", "known_at": "datetime64[us, UTC]"}
    return pd.concat([blank.astype(kinds), rows[[*key, "value"]].astype(kinds)], ignore_index=True)
