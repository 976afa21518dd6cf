"""Scores that a user brings, to be traded beside the models' under the same rules."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.scores import read_scores
from effortlab_harness.market.settings import MarketData
from effortlab_harness.studies.cohorts.universe import Formation

_KEY = ["formation_date", "ticker"]


def read_rival(path: Path, data: MarketData, formations: Sequence[Formation]) -> pd.DataFrame:
    """Read a rival's scores of the active names, as formation_date, ticker and score."""
    rows = read_scores(path, data, several=False).rename(columns={"date": "formation_date"})
    active = pd.DataFrame([(f.day, t) for f in formations for t in f.tickers], columns=_KEY)
    scores = active.astype({"formation_date": "datetime64[s]"}).merge(rows[[*_KEY, "score"]])
    if scores.empty:
        raise InputError(
            f"{path}: scores no active name, such as {formations[0].tickers[0]}, on any formation "
            f"date from {formations[0].day} to {formations[-1].day}. Check its dates and tickers."
        )
    return scores
