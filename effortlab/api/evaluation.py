"""`effortlab.evaluate`: put any table of scores through the cohort study's portfolios and tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from effortlab.api.dated_frames import as_input
from effortlab_analysis.cohorts import Scored, evaluation_report
from effortlab_analysis.report import Report, write_report
from effortlab_harness.errors import InputError
from effortlab_harness.market import Entry
from effortlab_harness.studies.cohorts import read_tradable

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
    """Trade any table of scores on daily prices, and report what each signal earned and predicted.

    Each table is a path, or a pandas, polars or Arrow frame, long or wide. `scores` has a date, a
    ticker, and a column for each signal, or `signal` and `score`. Higher is better. `entry` says
    when a score is traded: by default at the first open after it was known or, if the prices have
    no opens, the first such close. `horizons` are the sessions over which rank IC is measured.
    With `out`, the report is written to that folder. `settings` are the keys of `[study]` for
    prices and portfolios; the default is `quantiles=5`. Among them, `controls` names the known
    signals for Fama-MacBeth regressions: `momentum`, `reversal`, other signals, or columns of the
    table `features`.
    """
    if not horizons or not all(isinstance(h, int) and 0 < h <= 500 for h in horizons):
        raise InputError("evaluate: horizons must be whole numbers of sessions, from 1 to 500.")
    given = {key: as_input(value, key) for key, value in {"prices": prices, **settings}.items()}
    table = Path(scores) if isinstance(scores, str) else as_input(scores, "scores")
    tradable = read_tradable(table, given, entry, max(horizons))
    made = evaluation_report(Scored(*tradable), sorted(set(horizons)))
    if out is not None:
        write_report(made, out)
    return made
