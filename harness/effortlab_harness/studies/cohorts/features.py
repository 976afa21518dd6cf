"""The 16 cross-sectional rank features and their four summaries (section 3.4)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
import orjson
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.cohorts.settings import CohortStudy
from effortlab_harness.studies.cohorts.universe import Formation, Universe, sessions_before

SUMMARIES = ("now", "mean5", "mean20", "change20")
SUMMARY_SESSIONS = 20
COVERAGE = 0.8
"""The share of a window's sessions that must have a value."""

Bars = Callable[[str], pd.DataFrame]
"""One of the panel's frames, by name, cut down to the rank panel."""


def _window(frame: pd.DataFrame, days: int) -> Any:
    return frame.rolling(days, min_periods=math.ceil(COVERAGE * days))


def _log(frame: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(divide="ignore"):
        return pd.DataFrame(np.log(frame))


def _momentum(bars: Bars, days: int) -> pd.DataFrame:
    level = bars("adj_close")
    return level / level.ffill().shift(days) - 1


def _volatility(bars: Bars, days: int) -> pd.DataFrame:
    return pd.DataFrame(_window(bars("close_to_close"), days).std())


def _downside_volatility(bars: Bars) -> pd.DataFrame:
    return pd.DataFrame(_window(bars("close_to_close").clip(upper=0) ** 2, 21).mean() ** 0.5)


def _volume_ratio(bars: Bars) -> pd.DataFrame:
    return pd.DataFrame(bars("volume") / _window(bars("volume"), 21).mean())


def _dollar_volume(bars: Bars) -> pd.DataFrame:
    return _log(_window(bars("close") * bars("volume"), 21).mean())


def _amihud(bars: Bars) -> pd.DataFrame:
    traded = bars("close") * bars("volume")
    # The log changes no rank. It lifts these tiny numbers clear of the rounding in `_ranks`.
    return _log(_window(bars("close_to_close").abs() / traded.where(traded > 0), 21).mean())


@dataclass(frozen=True, slots=True)
class Feature:
    """One measure of a stock's price or volume, and the data that it needs."""

    measure: Callable[[Bars], pd.DataFrame]
    sessions: int
    """Bars that one value needs."""
    columns: tuple[str, ...] = ()
    """What the price file must hold besides the close."""

    @property
    def history(self) -> int:
        return self.sessions + SUMMARY_SESSIONS


FEATURES = {
    "return_1": Feature(lambda bars: bars("close_to_close"), 2),
    **{f"momentum_{n}": Feature(partial(_momentum, days=n), n + 1) for n in (5, 21, 63, 126, 252)},
    **{f"volatility_{n}": Feature(partial(_volatility, days=n), n + 1) for n in (5, 21, 63)},
    "downside_volatility_21": Feature(_downside_volatility, 22),
    "volume_ratio_21": Feature(_volume_ratio, 21, ("volume",)),
    "dollar_volume_21": Feature(_dollar_volume, 21, ("volume",)),
    "amihud_21": Feature(_amihud, 22, ("volume",)),
    "intraday_return": Feature(lambda bars: bars("open_to_close"), 1, ("open",)),
    "trading_range": Feature(
        lambda bars: (bars("high") - bars("low")) / bars("close"), 1, ("high", "low")
    ),
    "price_level": Feature(lambda bars: _log(bars("traded_close")), 1),
}


def choose_features(panel: Panel, study: CohortStudy) -> list[str]:
    """Choose the features to compute. A study of news alone takes whichever the prices allow."""
    names = [name for name in FEATURES if name not in study.omit_features]
    # An adjusted price level reflects later splits, which is a leak from the future.
    if panel.traded_close is None and "price_level" in names:
        names.remove("price_level")
    known = sessions_before(panel, study.start)
    lacking = [name for name in names if not all(map(panel.has, FEATURES[name].columns))]
    too_long = [name for name in names if FEATURES[name].history > known]
    usable = [name for name in names if name not in lacking + too_long]
    if not study.shows("prices"):
        return usable
    if not names and not all(shown.features for shown in study.shown.values() if shown.prices):
        raise InputError("study.omit_features leaves the numerical condition with no feature.")
    omitted = [*study.omit_features, *(name for name in names if name not in usable)]
    omit = f", or set omit_features = {orjson.dumps(omitted).decode()}" if usable else ""
    if lacking:
        absent = {c: None for name in lacking for c in FEATURES[name].columns if not panel.has(c)}
        raise InputError(
            f"{study.prices} has no {' or '.join(absent)} column, which some features need. "
            f"Add it or name it under `columns`{omit}."
        )
    if too_long:
        needed = history_of(names)
        later = (
            f"Set start = {panel.dates[needed]:%Y-%m-%d} or later"
            if needed < len(panel.dates)
            else f"Add {needed - known} earlier sessions"
        )
        raise InputError(
            f"{study.prices} has {known} sessions before start ({study.start}), and the features "
            f"need {needed}. {later}{omit}."
        )
    return names


def history_of(names: Sequence[str]) -> int:
    """The sessions before a formation date that these features read."""
    return max((FEATURES[name].history for name in names), default=1)


class RankFeatures:
    """Each eligible name's features as of the close before each formation date."""

    def __init__(
        self, panel: Panel, universe: Universe, formations: Sequence[Formation], names: list[str]
    ) -> None:
        self.names = names
        self._places: dict[date, tuple[int, int]] = {}
        periods: dict[int, list[Formation]] = {}
        for formation in formations:
            dates = periods.setdefault(period := universe.period_of(formation.day), [])
            self._places[formation.day] = period, len(dates)
            dates.append(formation)
        self._columns = {
            period: {ticker: at for at, ticker in enumerate(universe.periods[period].eligible)}
            for period in periods
        }
        self._hundredths = {
            p: np.empty((len(dates), len(self._columns[p]), len(names), len(SUMMARIES)), np.float32)
            for p, dates in periods.items()
        }

        def bars(field: str) -> pd.DataFrame:
            last = pd.Timestamp(formations[-1].previous)
            return pd.DataFrame(getattr(panel, field).loc[:last, universe.ranked])

        has_bar = bars("close").notna()
        for index, name in enumerate(names):
            measure = FEATURES[name].measure(bars).where(has_bar)
            for period, dates in periods.items():
                ranked, eligible = universe.periods[period]
                first = max(sessions_before(panel, dates[0].day) - SUMMARY_SESSIONS - 1, 0)
                ranks = _ranks(measure.iloc[first : sessions_before(panel, dates[-1].day)][ranked])
                closes = pd.DatetimeIndex([formation.previous for formation in dates])
                for place, summary in enumerate(_summaries(ranks[eligible])):
                    # The inner rounding keeps a mean that ends in 5 from turning on float noise.
                    whole = (100 * summary.loc[closes]).round(6).round()
                    self._hundredths[period][:, :, index, place] = whole

    def hundredths(self, formation: Formation, tickers: Sequence[str]) -> npt.NDArray[np.float32]:
        """Whole numbers by ticker, feature and summary; NaN where unknown."""
        period, row = self._places[formation.day]
        return self._hundredths[period][row, [self._columns[period][t] for t in tickers]]


def _ranks(measure: pd.DataFrame) -> pd.DataFrame:
    """Each date's ranks scaled to [-1, 1]. Values that differ by float noise alone tie."""
    ranks = measure.round(10).rank(axis=1)
    return 2 * (ranks - 1).div(ranks.count(axis=1) - 1, axis=0) - 1


def _summaries(ranks: pd.DataFrame) -> tuple[pd.DataFrame, ...]:
    return (
        ranks,
        _window(ranks, 5).mean(),
        _window(ranks, SUMMARY_SESSIONS).mean(),
        ranks - ranks.shift(SUMMARY_SESSIONS),
    )
