"""The inputs that a cohort study freezes in the store, so that the analysis needs no file."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from effortlab_harness.job import Snapshot
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.cohorts.features import FEATURES, SUMMARIES, RankFeatures
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import (
    Formation,
    Universe,
    delisted,
    sessions_before,
)

PAST_SESSIONS = 300
"""Returns kept from before `start`, for factors that are estimated from the past alone."""

_FEATURE_COLUMNS = [f"{name}_{summary}" for name in FEATURES for summary in SUMMARIES]
_OWN_VALUES = pa.schema(
    {
        "kind": pa.string(),
        "name": pa.string(),
        "date": pa.date32(),
        "ticker": pa.string(),
        "value": pa.float64(),
    }
)


def members(formation: Formation, universe: Universe, sectors: Mapping[str, str]) -> Snapshot:
    tickers = formation.tickers
    chunks = [number for number, chunk in enumerate(formation.chunks, start=1) for _ in chunk]
    columns = {
        "formation_date": _repeated(formation.day, len(tickers)),
        "chunk": pa.array(chunks, pa.int32()),
        "asset": [universe.assets[ticker] for ticker in tickers],
        "ticker": tickers,
        "sector": pa.array([sectors.get(ticker) for ticker in tickers], pa.string()),
    }
    return Snapshot("members", formation.day.isoformat(), pa.table(columns))


def features(formation: Formation, ranks: RankFeatures) -> Snapshot:
    tickers = formation.tickers
    values = np.full((len(tickers), len(FEATURES), len(SUMMARIES)), np.nan)
    values[:, [name in ranks.names for name in FEATURES]] = ranks.hundredths(formation, tickers)
    by_column = zip(_FEATURE_COLUMNS, values.reshape(len(tickers), -1).T / 100, strict=True)
    columns = {
        "formation_date": _repeated(formation.day, len(tickers)),
        "ticker": tickers,
        **{name: pa.array(column, from_pandas=True) for name, column in by_column},
    }
    return Snapshot("features", formation.day.isoformat(), pa.table(columns))


def returns(
    panel: Panel, tickers: list[str], formations: Sequence[Formation], study: CohortStudy
) -> Iterator[Snapshot]:
    span = study_span(panel, study, formations[-1].day, tickers)
    frames = return_frames(panel, tickers)
    yield from daily_returns({name: frame.iloc[span] for name, frame in frames.items()})


def return_span(
    panel: Panel, first: date, last: date, sessions_held: int, tickers: Sequence[str] = ()
) -> slice:
    """The sessions whose returns are used, when cohorts form from `first` to `last`.

    If any of `tickers` is halted at their end, they run on until it can be sold or is delisted.
    """
    start = max(sessions_before(panel, first) - PAST_SESSIONS, 0)
    stop = sessions_before(panel, last) + sessions_held
    has_begun = panel.close[list(tickers)].iloc[:stop].notna().any().to_numpy()
    priced = panel.close_to_close[list(tickers)].iloc[stop - 1 :].notna().to_numpy()
    waits = priced.argmax(axis=0)[has_begun] if len(priced) else []
    return slice(start, stop + int(max(waits, default=0)))


def study_span(panel: Panel, study: CohortStudy, last: date, tickers: Sequence[str]) -> slice:
    """The sessions whose returns a study keeps. A daily one stops where the paper's does."""
    followed = () if study.formation == "daily" else tickers
    return return_span(panel, study.start, last, study.holding_days, followed)


def return_frames(panel: Panel, tickers: list[str]) -> dict[str, pd.DataFrame]:
    return {
        "close_to_close": panel.close_to_close[tickers],
        "open_to_close": panel.open_to_close[tickers],
        "missing": panel.close[tickers].isna(),
        "delisted": delisted(panel)[tickers],
    }


def daily_returns(frames: Mapping[str, pd.DataFrame]) -> Iterator[Snapshot]:
    tickers = list(frames["missing"].columns)
    arrays = {name: frame.to_numpy() for name, frame in frames.items()}
    for row, day in enumerate(pd.DatetimeIndex(frames["missing"].index).date):
        columns = {
            "date": _repeated(day, len(tickers)),
            "ticker": tickers,
            **{name: pa.array(values[row], from_pandas=True) for name, values in arrays.items()},
        }
        yield Snapshot("returns", day.isoformat(), pa.table(columns))


def rival_scores(rival: str, scores: pd.DataFrame) -> Snapshot:
    columns = {
        "rival": [rival] * len(scores),
        "formation_date": pa.array(scores["formation_date"], pa.date32()),
        "ticker": pa.array(scores["ticker"], pa.string()),
        "score": pa.array(scores["score"], pa.float64()),
    }
    return Snapshot("rival_scores", rival, pa.table(columns))


def own_values(values: pd.DataFrame) -> Iterator[Snapshot]:
    """Snapshot the user's values by date, so that a later `end` stores only the new ones."""
    parts = values["date"].astype(str).where(values["ticker"].notna(), values["kind"])
    for part, rows in values.groupby(parts.to_numpy()):
        table = pa.Table.from_pandas(rows, _OWN_VALUES, preserve_index=False)
        yield Snapshot("own_values", str(part), table)


def _repeated(day: date, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(day, pa.date32()), count)
