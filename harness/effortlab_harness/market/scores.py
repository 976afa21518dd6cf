"""Scores that a user brings: date, ticker, and one signal or several."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.dates import read_days
from effortlab_harness.market.known import is_named
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    find_files,
    meanings,
    read_sheets,
    without_footer,
)

_KEY = ["signal", "date", "ticker"]
_VOCABULARY = {
    "date": "formationdate date day",
    "ticker": f"{TICKER_HEADERS} asset",
    "score": "score signal forecast prediction alpha",
    "name": "signal name",
}


def read_scores(path: Input, data: MarketData, *, several: bool = True) -> pd.DataFrame:
    """Read rows of signal, date, ticker and score. A blank score is left out.

    With `several`, each other column is a signal, unless one called `signal` names each row's.
    """
    files = find_files(path)
    sheets = read_sheets(files, lambda names: len(meanings(names, _VOCABULARY)) > 1, data.encoding)
    rows = pd.concat(
        (part for sheet in sheets for part in _scores(without_footer(sheet), data, several)),
        ignore_index=True,
    )
    if rows.duplicated(_KEY).any():
        rows = rows.drop_duplicates([*_KEY, "score"])
        for row in rows[rows.duplicated(_KEY)].head(1).to_dict("records"):
            raise InputError(
                f"{row['origin'].place(row['line'])}: {row['ticker']} has a second, different "
                f"score on {row['date']:%Y-%m-%d}. Keep one."
            )
    return rows[[*_KEY, "score"]]


def _scores(sheet: Sheet, data: MarketData, several: bool) -> Iterator[pd.DataFrame]:
    found = sheet.match(_VOCABULARY)
    others = [at for at, name in enumerate(sheet.names) if is_named(name)]
    columns = [at for at in others if at not in (found.get("date"), found.get("ticker"))]
    names = None
    if not several or {"name", "score"} <= found.keys():
        columns = [found["score"]] if "score" in found else []
        names = sheet.strings(found["name"]) if several else "score"
    lacking = [name for name in ("date", "ticker") if name not in found] + ["score"] * (not columns)
    if lacking:
        raise sheet.lacks(" or ".join(lacking), "Call the columns date, ticker and score.")
    days, tickers = read_days(sheet, found["date"], data.date_order), sheet.text(found["ticker"])
    rows = pd.DataFrame(
        {"date": days, "ticker": tickers.to_pandas(), "line": sheet.lines, "origin": sheet.origin}
    )
    for column, scores in read_numbers(sheet, columns, data.decimal).items():
        scored = ~np.isnan(scores)
        for name, faulty in (("date", np.isnat(days)), ("ticker", rows["ticker"] == "")):
            if (faulty & scored).any():
                row = int((faulty & scored).argmax())
                raise sheet.refuse(row, found[name], f"is no {name}. Correct it or remove the row.")
        signal = sheet.names[column] if names is None else names
        yield rows.assign(signal=signal, score=scores)[scored]
