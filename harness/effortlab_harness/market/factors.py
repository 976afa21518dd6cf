"""Read factor returns, as Kenneth French's data library publishes them."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.dates import read_days
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import Sheet, find_files, meanings, plain, read_sheets

_MISSING = (-99.99, -999.0)
_MONTH = re.compile(r"(\d{4})-?(0[1-9]|1[0-2])")


def read_factors(path: Input, data: MarketData | None = None) -> pd.DataFrame:
    """Fractions by date and factor, without the risk-free rate. A month is dated by its first day.

    `attrs["monthly"]` says which it is. `data` says how the file is written, if that is in doubt.
    """
    data = data or MarketData(prices=path)
    sheets = read_sheets(find_files(path), _is_header, data.encoding)
    tables = [_percent(_dated_rows(sheet), data) for sheet in sheets]
    percent = pd.concat(tables).sort_index().dropna(axis="columns", how="all")
    percent = percent[[name for name in percent.columns if name.upper() != "RF"]]
    if percent.index.has_duplicates:
        twice = percent.index[percent.index.duplicated()][0]
        raise InputError(f"{path}: {twice:%Y-%m-%d} has two rows. Keep one.")
    if percent.columns.empty:
        raise InputError(f"{path}: has no column of factor returns beside its dates.")
    # Over a month or more, some factor has always moved by half a percent in a day.
    if len(percent) > 20 and percent.abs().max().max() < 0.3:
        raise InputError(f"{path}: these look like fractions. Give percent: 1.2 for 1.2%.")
    factors: pd.DataFrame = percent / 100
    factors.attrs["monthly"] = tables[0].attrs["monthly"]
    return factors


def _is_header(names: Sequence[str]) -> bool:
    is_dated = not names[0] or not {"date", "month"}.isdisjoint(map(plain, names))
    return is_dated and any(names[1:])


def _dated_rows(sheet: Sheet) -> Sheet:
    """Put the dates first. Drop the closing notes, and a monthly file's second table of years."""
    at = meanings(sheet.names, {"date": "date month"}).get("date", 0)
    order = [at, *(other for other in range(len(sheet.names)) if other != at)]
    names, columns = [sheet.names[i] for i in order], [sheet.columns[i] for i in order]
    sheet = replace(sheet, names=names, columns=columns)
    has_figures = np.any([sheet.strings(at) != "" for at in range(1, len(sheet.names))], axis=0)
    labels = pd.Series(sheet.strings(0))
    dated = has_figures & (labels.str.contains(r"\d") & (labels.str.len() > 4)).to_numpy()
    if not dated.any() or re.match(r"\d{4}", sheet.names[0]):
        raise InputError(
            f"{sheet.origin.label}: found no factor returns. It needs a header such as "
            ",Mkt-RF,SMB,HML over rows such as 20240131,-1.73,-0.65,0.52, in percent, as the CSV "
            "files of Kenneth French's library have."
        )
    above = np.arange(len(sheet)) < np.flatnonzero(dated)[-1]
    sheet.refuse_any(above & ~dated, 0, "lies among the dated rows. Keep one table.")
    return sheet.where(dated)


def _percent(sheet: Sheet, data: MarketData) -> pd.DataFrame:
    months = [_MONTH.fullmatch(label) for label in sheet.strings(0)]
    if monthly := all(months):
        days = np.array([f"{m[1]}-{m[2]}-01" for m in months if m], "datetime64[D]")
    else:
        days = read_days(sheet, 0, data.date_order)
        if monthly := len(days) > 2 and bool(
            np.diff(np.sort(days)).min() > np.timedelta64(24, "D")
        ):
            days = days.astype("datetime64[M]").astype("datetime64[D]")
    numbers = read_numbers(sheet, range(1, len(sheet.names)), data.decimal)
    table = pd.DataFrame({sheet.names[at]: numbers[at] for at in numbers}, pd.DatetimeIndex(days))
    table = table.mask(table.isin(_MISSING))
    table.attrs["monthly"] = monthly
    return table
