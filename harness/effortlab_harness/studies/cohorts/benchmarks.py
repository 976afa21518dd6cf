"""Scores that a user brings, to be traded beside the models' under the same rules."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.dates import read_days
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
from effortlab_harness.studies.cohorts.universe import Formation

_KEY = ["formation_date", "ticker"]
_VOCABULARY = {
    "date": "formationdate date day",
    "ticker": TICKER_HEADERS,
    "score": "score signal forecast prediction alpha",
}


def read_rival(path: Path, data: MarketData, formations: Sequence[Formation]) -> pd.DataFrame:
    """Rows of formation_date, ticker and score, for the active names. A blank score is left out."""
    sheets = read_sheets(
        find_files(path), lambda names: len(meanings(names, _VOCABULARY)) > 1, data.encoding
    )
    rows = pd.concat(_scores(without_footer(sheet), data) for sheet in sheets)
    rows = rows.drop_duplicates([*_KEY, "score"])
    for row in rows[rows.duplicated(_KEY)].head(1).to_dict("records"):
        raise InputError(
            f"{row['origin'].place(row['line'])}: {row['ticker']} has a second, different score "
            f"on {row['formation_date']:%Y-%m-%d}. Keep one."
        )
    active = pd.DataFrame([(f.day, t) for f in formations for t in f.tickers], columns=_KEY)
    scores = active.astype({"formation_date": "datetime64[s]"}).merge(rows[[*_KEY, "score"]])
    if scores.empty:
        raise InputError(
            f"{path}: scores no active name, such as {formations[0].tickers[0]}, on any formation "
            f"date from {formations[0].day} to {formations[-1].day}. Check its dates and tickers."
        )
    return scores


def _scores(sheet: Sheet, data: MarketData) -> pd.DataFrame:
    found = sheet.match(_VOCABULARY)
    if lacking := [name for name in _VOCABULARY if name not in found]:
        raise sheet.lacks(" or ".join(lacking), "Call the columns date, ticker and score.")
    scores = read_numbers(sheet, [found["score"]], data.decimal)[found["score"]]
    days = read_days(sheet, found["date"], data.date_order)
    tickers = sheet.strings(found["ticker"])
    scored = ~np.isnan(scores)
    faults = {"date": np.isnat(days), "ticker": tickers == "", "score": np.isinf(scores)}
    for name, faulty in faults.items():
        if (faulty & scored).any():
            row = int((faulty & scored).argmax())
            raise sheet.refuse(row, found[name], f"is no {name}. Correct it or remove the row.")
    columns = {"formation_date": days, "ticker": tickers, "score": scores, "line": sheet.lines}
    return pd.DataFrame({**columns, "origin": sheet.origin})[scored].astype({"ticker": str})
