"""Rolling training and test windows, and each window's universe (Sodha 2025, section 1)."""

from dataclasses import dataclass

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy

HOLIDAYS = pd.Timedelta(days=7)
"""How long after the first of a month its first session may come."""
FEWEST_BARS = 60
"""MACD's signal needs 34, and the rest give a name's first moments."""
MONTHS_FOR_FEWEST_BARS = 4
RECENT_SESSIONS = 5
FEWEST_LABELS = 20


@dataclass(frozen=True, slots=True)
class Window:
    """One test month, with the training sessions and the universe that precede it."""

    month: pd.Timestamp
    """The first day of the test window."""
    train: pd.DatetimeIndex
    test: pd.DatetimeIndex
    liquidity: pd.Series
    """The largest universe, by ticker, the most liquid first."""


def windows(panel: Panel, study: WalkForwardStudy) -> list[Window]:
    """Cut the prices into rolling windows, each with its most liquid stocks."""
    dates = panel.dates
    start, end = pd.Timestamp(study.start), pd.Timestamp(study.end)
    tested = dates[(dates >= start) & (dates <= end)]
    if tested.empty:
        raise InputError(
            f"{study.prices}: there are no prices from study.start ({study.start}) to study.end "
            f"({study.end}). They run from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}; with "
            f"{study.train_months} months of training, the earliest start is "
            f"{_earliest(dates, study):%Y-%m-%d}."
        )
    first_month = start.replace(day=1)
    _require_history(dates, first_month, study)
    traded = _traded(panel, study)
    bars_so_far = panel.close.notna().cumsum()
    found = []
    for month in pd.date_range(first_month, tested[-1], freq=f"{study.test_months}MS"):
        test = tested[(tested >= month) & (tested < month + _months(study.test_months))]
        train = dates[(dates >= month - _months(study.train_months)) & (dates < month)]
        if test.empty:
            continue
        _require_labels(train, month, study)
        priced = panel.close.loc[train].notna()
        liquidity = traded.loc[train].mean()
        delisted = panel.delistings["ticker"][panel.delistings["date"] <= train[-1]]
        eligible = (
            (priced.mean() >= study.min_coverage)
            & priced.tail(RECENT_SESSIONS).any()
            & (bars_so_far.loc[train[-1]] >= FEWEST_BARS)
            & panel.membership.loc[train[-1]]
            & ~(liquidity.index.isin(delisted) & ~priced.iloc[-1])
            & (liquidity > 0)
        )
        ranked = liquidity[eligible.to_numpy()].sort_values(ascending=False, kind="stable")
        found.append(Window(month, train, test, ranked.head(study.universes[-1])))
    _require_names(found, len(panel.tickers), study)
    return found


def _traded(panel: Panel, study: WalkForwardStudy) -> pd.DataFrame:
    return panel.volume * panel.close if study.liquidity == "value" else panel.written_volume


def _months(count: int) -> pd.DateOffset:
    return pd.DateOffset(months=count)


def _first_whole_month(dates: pd.DatetimeIndex) -> pd.Timestamp:
    return pd.offsets.MonthBegin().rollforward(dates[0] - HOLIDAYS)


def _earliest(dates: pd.DatetimeIndex, study: WalkForwardStudy) -> pd.Timestamp:
    warmed_up = dates[:FEWEST_BARS][-1] + pd.offsets.MonthBegin()
    return max(_first_whole_month(dates) + _months(study.train_months), warmed_up)


def _require_history(dates: pd.DatetimeIndex, month: pd.Timestamp, study: WalkForwardStudy) -> None:
    earliest = _earliest(dates, study)
    if month >= earliest:
        return
    needed = month - _months(max(study.train_months, MONTHS_FOR_FEWEST_BARS))
    remedies = [f"add prices from {needed:%Y-%m-%d}"]
    if earliest <= dates[-1]:
        remedies.append(f"set start = {earliest:%Y-%m-%d} or later")
    whole = _first_whole_month(dates)
    available = 12 * (month.year - whole.year) + month.month - whole.month
    if (dates < month).sum() >= FEWEST_BARS:
        remedies.append(f"set train_months = {available} or fewer")
    raise InputError(
        f"{study.prices}: too little history. Prices begin on {dates[0]:%Y-%m-%d}, and testing "
        f"from {study.start} needs {study.train_months} months of training, and {FEWEST_BARS} "
        f"sessions, before {month:%Y-%m-%d}. To go on, {', or '.join(remedies)}."
    )


def _require_labels(train: pd.DatetimeIndex, month: pd.Timestamp, study: WalkForwardStudy) -> None:
    needed = study.horizons[-1] + FEWEST_LABELS
    if len(train) < needed:
        raise InputError(
            f"{study.prices}: too little history. The training window for {month:%B %Y} has "
            f"{len(train)} sessions, and a horizon of {study.horizons[-1]} needs {needed}. "
            "Raise train_months, or shorten the horizon."
        )


def _require_names(found: list[Window], tickers: int, study: WalkForwardStudy) -> None:
    thinnest = min(found, key=lambda window: len(window.liquidity))
    names, largest = len(thinnest.liquidity), study.universes[-1]
    if names >= largest:
        return
    remedy = f"Add prices for {largest - names} more"
    if names >= 2:
        fitting = [size for size in study.universes if size <= names] or [names]
        remedy += f", or set universes = {fitting}; the largest that fits is {names}"
    raise InputError(
        f"{study.prices}: study.universes asks for {largest} names, but only {names} of the "
        f"{tickers} tickers qualify for {thinnest.month:%B %Y}. A name needs volume, {FEWEST_BARS} "
        f"earlier prices, one in the last {RECENT_SESSIONS} sessions, and prices on "
        f"{study.min_coverage:.0%} of the training window (min_coverage). {remedy}."
    )
