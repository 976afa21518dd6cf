"""Read the scores that a user brings, to be traded beside the models' under the same rules."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.panel import Panel
from effortlab_harness.market.renames import link, spellings
from effortlab_harness.market.scores import dated, read_scores, standing
from effortlab_harness.studies.cohorts.rules import PERIOD_SESSIONS
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation

_KEY = ["formation_date", "ticker"]


def read_rival(
    path: Path, study: CohortStudy, panel: Panel, formations: Sequence[Formation]
) -> pd.DataFrame:
    """Read a rival's scores of the active names, as formation_date, ticker and score.

    Each date has the latest score that became known since the one before, or within `score_days`.
    """
    days = pd.DatetimeIndex([formation.day for formation in formations], name="formation_date")
    sessions = panel.dates.union(days)
    formed = pd.Index(sessions.searchsorted(days))
    names = [*panel.tickers, *spellings(study, panel.tickers)]
    rows = read_scores(path, study, names, several=False)
    rows = rows.assign(ticker=link(rows["ticker"], panel.tickers, study)).dropna(subset="ticker")
    # A forward run reads the file before the open, which shows that today's scores were known.
    rows = dated(rows, sessions, "open" if study.forward else study.rivals_entry, study.time_zone)
    if not study.score_days:
        rows = rows[rows["session"] > formed[0] - PERIOD_SESSIONS[study.formation]]
    valid_from = days - pd.Timedelta(days=study.score_days) if study.score_days else None
    wide = standing(rows, formed, valid_from).set_axis(days)
    long = wide.melt(var_name="ticker", value_name="score", ignore_index=False).dropna()
    kinds = {"formation_date": "datetime64[s]", "ticker": "str"}
    active = pd.DataFrame([(f.day, t) for f in formations for t in f.tickers], columns=_KEY)
    scores = active.astype(kinds).merge(long.reset_index().astype(kinds))
    if scores.empty:
        raise InputError(
            f"{path}: scores no active name, such as {formations[0].tickers[0]}, in time for any "
            f"formation date from {formations[0].day} to {formations[-1].day}. Check its dates and "
            "tickers."
        )
    return scores
