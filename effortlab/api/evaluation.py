"""`effortlab.evaluate`: put any table of scores through the cohort study's portfolios and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from effortlab.api.frames import to_arrow
from effortlab_analysis.cohorts import Scored, evaluation_report
from effortlab_analysis.report import Report, write_report
from effortlab_harness import InMemory
from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts import Entry, read_tradable

Data = str | Path | pd.DataFrame | pd.Series


def evaluate(
    scores: Data,
    prices: Data,
    *,
    out: str | Path | None = None,
    entry: Entry | None = None,
    horizons: Sequence[int] = (1, 5, 10),
    **settings: Any,
) -> Report:
    """The report on a table of date, ticker and one or several scores. With `out`, it is written.

    A score may have been made from its own date's close, so by default it is traded at the next
    open or, where the prices have no opens, the next close. `settings` are those of `[study]` for
    prices and portfolios; the default is `quantiles=5`. Any table may be a path or a DataFrame.
    """
    if not horizons or not all(isinstance(h, int) and 0 < h <= 500 for h in horizons):
        raise InputError("evaluate: horizons must be whole numbers of sessions, from 1 to 500.")
    given = {key: _as_input(value, key) for key, value in {"prices": prices, **settings}.items()}
    table = Path(scores) if isinstance(scores, str) else _as_input(scores, "scores")
    made = evaluation_report(Scored(*read_tradable(table, given, entry)), sorted(set(horizons)))
    if out is not None:
        write_report(made, out)
    return made


def _as_input(value: Any, key: str) -> Any:
    """Turn a frame into a table for the readers, with its index as columns."""
    if not isinstance(value, pd.DataFrame | pd.Series):
        return value
    frame = value.to_frame(value.name or "score") if isinstance(value, pd.Series) else value
    if frame.index.nlevels == 2:
        frame = frame.rename_axis(["date", "ticker"]).reset_index()
    elif isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.rename_axis("date").reset_index()
        if key == "scores" and not {"ticker", "symbol", "asset"} & set(
            map(str.lower, map(str, frame))
        ):
            frame = frame.melt("date", var_name="ticker", value_name="score")
    return InMemory(key, to_arrow(frame.reset_index(drop=True)))
