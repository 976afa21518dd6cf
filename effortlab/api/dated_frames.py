"""Turn a frame of scores or market data, however it is indexed, into a table for the readers."""

import re
from datetime import date
from typing import Any

import pandas as pd

from effortlab.api.frames import to_arrow
from effortlab_harness import InMemory
from effortlab_harness.market import TICKER_HEADERS, plain

_VALUES = {"scores": "score", "prices": "close", "market_values": "market_value"}
"""What a lone series, or a wide frame, of each argument holds."""
_WRITTEN_DATE = re.compile(
    r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}|(19|20)\d\d[01]\d[0-3]\d$|\w+ \d+, \d{4}"
)


def as_input(value: Any, key: str) -> Any:
    """Wrap the argument `key` if it is a pandas, polars or Arrow table. Anything else stays."""
    if isinstance(value, pd.Series):
        is_label = isinstance(value.name, str) and (key != "prices" or value.index.nlevels == 1)
        value = value.to_frame(value.name if is_label else _VALUES.get(key, "close"))
    if isinstance(value, pd.DataFrame):
        value = _flat(value, key)
    elif not hasattr(value, "__arrow_c_stream__"):
        return value
    return InMemory(key, to_arrow(value))


def _flat(frame: pd.DataFrame, key: str) -> pd.DataFrame:
    """Make columns of the index, naming its level of dates and its level of tickers."""
    if frame.index.nlevels == 1 and _holds_dates(frame.columns) and not _holds_dates(frame.index):
        frame = frame.T
    body = frame.set_axis([str(name) for name in frame.columns], axis="columns")
    taken, labels = {plain(name) for name in body.columns}, {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if _holds_dates(values):
            name = name if "date" in taken else "date"
        elif taken.isdisjoint(TICKER_HEADERS.split()) and (
            frame.index.nlevels == 2 or not (name or pd.api.types.is_numeric_dtype(values))
        ):
            name = "ticker"
        if name is not None and plain(str(name)) not in taken:
            labels[str(name)] = values
            taken.add(plain(str(name)))
    table = pd.concat([pd.DataFrame(labels), body.reset_index(drop=True)], axis="columns")
    for at, (_, column) in enumerate(table.items()):
        if isinstance(column.dtype, pd.PeriodDtype):
            # What is known of a month is known at its end.
            table.isetitem(at, column.dt.end_time.dt.normalize().array)
        elif column.dtype == object and isinstance(_first(column), date):
            # Arrow would give them all the first one's type and zone.
            table.isetitem(at, column.map(str, na_action="ignore").array)
    if key == "market_values" and "date" in table and taken.isdisjoint(TICKER_HEADERS.split()):
        return table.melt("date", var_name="ticker", value_name=_VALUES[key])
    return table


def _holds_dates(labels: pd.Index) -> bool:
    first = _first(labels)
    return isinstance(first, date | pd.Period) or bool(_WRITTEN_DATE.match(str(first)))


def _first(values: pd.Index | pd.Series) -> object:
    return next((value for value in values if pd.notna(value) is not False), None)
