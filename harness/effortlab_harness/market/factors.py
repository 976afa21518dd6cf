"""Factor returns, as Kenneth French's data library publishes them."""

import io
import math
import re
import unicodedata
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.source import read_text

MOST_CHARACTERS = 50_000_000
_MISSING = (-99.99, -999.0, math.inf, -math.inf)
_ROW = re.compile(r"""\s*"?(\d{4}-?\d\d(?:-?\d\d)?)"?\s*([,;\t])""")


def read_factors(path: Path) -> pd.DataFrame:
    """Fractions by date and factor, without the risk-free rate. A month is dated by its first day.

    `attrs["monthly"]` says which it is. The library sets notes around its table and, in a monthly
    file, a second table of years below it.
    """
    lines = [
        line
        for line in read_text(path, MOST_CHARACTERS, "a factor file").splitlines()
        if line.strip(' ,;\t"')
    ]
    rows = [at for at, line in enumerate(lines) if _ROW.match(line)]
    if not rows or not rows[0]:
        raise InputError(
            f"{path}: found no factor returns. It needs a header such as ,Mkt-RF,SMB,HML over rows "
            "such as 20240131,-1.73,-0.65,0.52, in percent, as the CSV files of Kenneth French's "
            "library have."
        )
    if rows[-1] - rows[0] >= len(rows):
        odd = next(lines[at] for at in range(rows[0], rows[-1]) if not _ROW.match(lines[at]))
        raise InputError(f'{path}: "{odd[:60]}" lies among the dated rows. Keep one table.')
    first = _ROW.match(lines[rows[0]])
    assert first
    monthly, separator = len(first[1].replace("-", "")) == 6, first[2]
    if rows[0] > 1 and re.match(rf'(?i)\s*"?(date)?"?{separator}', lines[rows[0] - 2]):
        raise InputError(f'{path}: "{lines[rows[0] - 1][:60]}" lies under the header. Remove it.')
    text = "\n".join(lines[rows[0] - 1 : rows[-1] + 1])
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    try:
        table = pd.read_csv(io.StringIO(text), sep=separator, dtype=str, skipinitialspace=True)
        days = table.iloc[:, 0].str.replace(r"\D", "", regex=True)
        dates = pd.to_datetime(days, format="%Y%m" if monthly else "%Y%m%d")
        cells = table.iloc[:, 1:].dropna(axis="columns", how="all").rename(columns=str.strip)
        percent = cells.apply(lambda column: column.str.replace(",", ".")).astype(float)
    except ValueError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0][:120]}. Correct that row.") from None
    percent = percent.set_axis(dates).mask(percent.isin(_MISSING).to_numpy()).sort_index()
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
    factors.attrs["monthly"] = monthly
    return factors
