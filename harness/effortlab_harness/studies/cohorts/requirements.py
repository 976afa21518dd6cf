"""Refuses inputs that would move a portfolio's result without anyone noticing."""

import re
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.facts import some
from effortlab_harness.market.known import as_of, feature_name
from effortlab_harness.studies.cohorts.rules import PortfolioRules

_NO_SECTOR = re.compile(
    r"|na|nan|null|none|nil|missing|unknown|unclassified|unassigned|not(available|applicable|classified)"
)
_STORE_THEM = " Then run the study once without sector_neutral, which stores them and buys nothing."
_FEWEST_DAYS, _MOST_DAYS = 45, 400


def require_sectors(
    rules: PortfolioRules,
    sectors: Mapping[str, str | None],
    scored: Iterable[str],
    *,
    stored: bool = False,
) -> None:
    """Refuse a sector-neutral portfolio unless every stock that is scored has a sector."""
    if not rules.sector_neutral:
        return
    written = {ticker: sectors.get(ticker) for ticker in sorted(set(scored))}
    named = {
        t: re.sub(r"\W|_", "", s.casefold()) if isinstance(s, str) else ""
        for t, s in written.items()
    }
    if lacking := [ticker for ticker, sector in named.items() if _NO_SECTOR.fullmatch(sector)]:
        raise InputError(
            f"{rules.companies}: sector_neutral needs every scored stock's sector, and "
            f"{len(lacking):,} of {len(named):,} have none ({some(lacking)}). Give each its own in "
            'a column called sector, or "other" to rank them together.'
            + (_STORE_THEM if stored else "")
        )
    if len(set(named.values())) < 2:
        raise InputError(
            f"{rules.companies}: sector_neutral needs stocks in two sectors or more. "
            "Give each one its own in a column called sector."
        )


def require_fresh(values: pd.DataFrame, asked: pd.DataFrame, rules: PortfolioRules) -> None:
    """Refuse market values that are out of date when a stock that is scored is weighted by them."""
    days = rules.market_value_days or _usual_life(values)
    found = as_of(values, asked, days)
    if len(stale := found[found["value"].isna()]):
        raise InputError(
            f"{rules.market_values}: the market values of {some(list(stale['ticker'].unique()))} "
            f"are stale, at over {days:,} days old, first on {stale['date'].min()}. Add newer "
            "ones, use other weights, or accept them by raising market_value_days."
        )


def require_controls(
    rules: PortfolioRules, signals: Collection[str], features: Collection[str]
) -> None:
    """Refuse a control that is none of the `signals` and `features`, before anything is paid."""
    for name in rules.controls:
        if name not in signals and feature_name(name) not in features:
            raise InputError(
                f'controls: there is no "{name}". Use any of: {", ".join([*signals, *features])}.'
            )


def _usual_life(values: pd.DataFrame) -> int:
    """Three times the file's usual gap between one stock's values, in days and within limits."""
    gaps = values.sort_values("known_at").groupby("ticker")["known_at"].diff().dt.days.dropna()
    return int(min(max(3 * gaps.median(), _FEWEST_DAYS), _MOST_DAYS)) if len(gaps) else _MOST_DAYS
