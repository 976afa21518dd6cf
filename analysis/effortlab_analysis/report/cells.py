"""A table as printed text, the same for the page and for LaTeX."""

import math
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.report.document import Table

MOST_ROWS = 120
ABSENT = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
# Leading columns with these names are printed once for each run of equal values.
GROUPING = ("sample", "model", "condition", "universe", "horizon")
ESTIMATE = re.compile(rf"{ABSENT}|{MINUS}?[\d,]+\.\d+\**( \([\d,.]+\))?")


@dataclass(frozen=True, slots=True)
class Row:
    """One printed row of a table."""

    cells: Sequence[str]
    starts_group: bool
    mark: str
    """The letter of its footnote, if it has one."""


@dataclass(frozen=True, slots=True)
class Grid:
    """A table as printed: its headings, rows of text and footnotes."""

    headings: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Row]
    notes: Sequence[tuple[str, str]]


def number(value: float, decimals: int = 2, *, signed: bool = False) -> str:
    """Print a number with a true minus sign, or a dash if it is missing."""
    if pd.isna(value):
        return ABSENT
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace("-", MINUS)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3 if value < 0.1 else 2)


def places(margin: float) -> int:
    """The decimals that give a margin of error two significant digits."""
    return min(max(1 - math.floor(math.log10(margin)), 0), 6) if 0 < margin < math.inf else 2


def roughly(value: float) -> float:
    """A projection, rounded up to two significant digits."""
    if not 0 < value < math.inf:
        return value
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(round(value / step, 9)) * step


def interval(low: float, high: float, decimals: int = 2) -> str:
    return ABSENT if pd.isna(low) else f"[{number(low, decimals)}, {number(high, decimals)}]"


def trading_days(dates: float) -> str:
    """A projected number of trading days, with the years that they make."""
    days, years = roughly(dates), roughly(dates / 250)
    return f"{days:,.0f} trading days" + (f" ({years:,.0f} years)" if years >= 2 else "")


def span(values: pd.Series, decimals: int = 1, *, signed: bool = False) -> str:
    """Print the least and the greatest of the values, as in "1.2 to 3.4"."""
    ends = (number(end, decimals, signed=signed) for end in (values.min(), values.max()))
    return " to ".join(dict.fromkeys(ends))


def dollars(value: float) -> str:
    return "$" + number(value, 4 if 0 < abs(value) < 0.1 else 2)


def headed(*columns: str) -> dict[str, str]:
    """Give each column its own name as a heading."""
    return {column: column.replace("_", " ").capitalize() for column in columns}


def counted(count: int, noun: str, plural: str = "") -> str:
    """Print a count with its noun, as in "1 date" or "2 dates"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 6) -> str:
    """Join as in a sentence: "a, b and c"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def grid(table: Table) -> Grid:
    """Turn a table's shown columns into text, rounded as far as its intervals support."""
    whole = table.rows if table.page is None else table.page
    frame = whole.head(MOST_ROWS)
    shown = dict(table.shown or {})
    reasons = list(frame["reason"].fillna("")) if "reason" in shown else [""] * len(frame)
    shown.pop("reason", None)
    distinct = [reason for reason in dict.fromkeys(reasons) if reason]
    marks = {reason: _letter(position) for position, reason in enumerate(distinct)}
    notes = [(mark, f"{r[0].upper()}{r[1:].rstrip('.')}.") for r, mark in marks.items()]
    if len(whole) > len(frame):
        notes.append(("", f"The first {len(frame)} of {len(whole):,} rows. The CSV file has all."))

    names = list(shown)
    depth = next((i for i, name in enumerate(names) if name not in GROUPING), 0)
    rows: list[Row] = []
    previous: Sequence[str] = ()
    ends = next((name.split("..") for name in names if ".." in name), None)
    margin = (frame[ends[1]] - frame[ends[0]]).astype(float).dropna() / 2 if ends else pd.Series()
    supported = places(margin.median()) if len(margin) else None
    columns = [_column(table, frame, name, supported) for name in names]
    for *cells, reason in zip(*columns, reasons, strict=True):
        same = 0
        while previous and same < depth and cells[same] == previous[same]:
            same += 1
        starts_group = bool(previous) and depth > 0 and same == 0
        rows.append(Row([""] * same + cells[same:], starts_group, marks.get(reason, "")))
        previous = cells
    numeric = [
        ".." in name or frame[name].dtype.kind in "iuf" or all(map(ESTIMATE.fullmatch, column))
        for name, column in zip(names, columns, strict=True)
    ]
    return Grid(list(shown.values()), numeric, rows, notes)


def _letter(position: int) -> str:
    repeats, letter = divmod(position, len(ascii_lowercase))
    return ascii_lowercase[letter] * (repeats + 1)


def _column(table: Table, frame: pd.DataFrame, name: str, supported: int | None) -> list[str]:
    usual = (1 if "bps" in name else 2) if supported is None else supported
    if ".." in name:
        low, high = name.split("..")
        decimals = table.decimals.get(low, usual)
        return [interval(a, b, decimals) for a, b in zip(frame[low], frame[high], strict=True)]
    return [_cell(table, name, value, usual) for value in frame[name]]


def _cell(table: Table, name: str, value: Any, usual: int) -> str:
    if pd.isna(value):
        return ABSENT
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time() else f"{value:%Y-%m-%d %H:%M}"
    if not isinstance(value, numbers.Real):
        return str(value).replace("_", " ") if name.endswith("decision") else str(value)
    if name in table.percent:
        return number(100 * float(value), table.decimals.get(name, 1)) + "%"
    if name == "p" or name.startswith("p_") or name.endswith(("_p", "_p_holm")):
        return p_value(float(value))
    whole = isinstance(value, numbers.Integral)
    return number(float(value), table.decimals.get(name, 0 if whole else usual))
