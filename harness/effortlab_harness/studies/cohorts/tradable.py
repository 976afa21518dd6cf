"""Match scores from anywhere with prices, and keep those that can be traded, for `evaluate`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.manifest.load import describe_faults
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.confirm import confirmed
from effortlab_harness.market.facts import some
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.renames import link, spellings
from effortlab_harness.market.scores import dated, read_scores, standing
from effortlab_harness.studies.cohorts.own_values import (
    feature_values,
    portfolio_cautions,
    portfolio_values,
)
from effortlab_harness.studies.cohorts.requirements import require_controls, require_sectors
from effortlab_harness.studies.cohorts.rules import PortfolioRules
from effortlab_harness.studies.cohorts.snapshots import return_span
from effortlab_harness.studies.cohorts.universe import delisted, listed, period_starts

MOST_SIGNALS = 50
_ENTRIES = {
    "next_open": "at the first open after its score was known",
    "open": "at the open of its score's date, or the first after its time",
    "next_close": "at the first close after its score was known",
    "close": "at the close of its score's date, or the first after its time",
}
_KEYS = {key for key in PortfolioRules.model_fields if not key.startswith("news")}
_KEYS.add("news_time_zone")


class Tradable(NamedTuple):
    """Signals, the rules that each is traded by, and the returns of the stocks that they score."""

    signals: dict[str, pd.DataFrame]
    """Each one's scores by ticker, and by the first session on which they are held."""
    rules: dict[str, dict[str, Any]]
    first_day: pd.DataFrame
    """What a position earns on that session, by how it is entered; NaN if it cannot be."""
    close_to_close: pd.DataFrame
    delisted: pd.DataFrame
    sectors: dict[str, str]
    own_values: pd.DataFrame
    entry: str
    """In words, such as "at the open after its date"."""
    cautions: list[str]


def read_tradable(
    path: Input, settings: Mapping[str, Any], entry: str | None, horizon: int
) -> Tradable:
    """Read the scores at `path`, and the prices and other tables that `settings` name.

    Returns are followed for `horizon` sessions, or as long as a cohort is held.
    """
    if unknown := sorted(settings.keys() - _KEYS):
        known = ", ".join(sorted(_KEYS - {"prices"}))
        raise InputError(f"evaluate: {unknown[0]} is not a setting. Use {known}.")
    if entry not in (None, *_ENTRIES):
        raise InputError(f"evaluate: entry must be one of {', '.join(_ENTRIES)}.")
    given = _rules(settings)
    panel = load_panel(given)
    if entry in ("open", "next_open"):
        panel.require("open", purpose=f'entry = "{entry}"')
    entry = entry or ("next_open" if panel.has("open") else "next_close")
    can_enter = listed(panel).shift(fill_value=False)
    rows, cautions = _placed(path, given, panel, entry, can_enter)
    if (names := list(rows["signal"].unique()))[MOST_SIGNALS:]:
        raise InputError(f"{path}: has {len(names)} signals. Keep at most {MOST_SIGNALS}.")
    for name in sorted({name for pair in given.contrasts for name in pair} - set(names)):
        raise InputError(f'evaluate: contrasts names "{name}". The signals are {some(names)}.')

    tickers, signals, rules = sorted(rows["ticker"].unique()), {}, {}
    for key, own in rows.groupby("signal", sort=False):
        rules[name := str(key)], scores = _formed(own, settings, panel.dates)
        scores = scores.reindex(columns=tickers).where(can_enter.loc[scores.index, tickers])
        signals[name] = scores = scores.dropna(how="all")
        if scores.empty:
            raise InputError(
                f"{path}: no score of {name} lasts until a date on which it is traded."
            )
        cautions += _if_staggered(name, scores, given)
    slowest = max(rules.values(), key=lambda each: each.holding_days)
    first, last = (
        min(s.index[0] for s in signals.values()),
        max(s.index[-1] for s in signals.values()),
    )
    span = panel.dates[return_span(panel, first, last, max(slowest.holding_days, horizon), tickers)]
    panel = confirmed(panel, given, tickers, span[0], span[-1], is_study=False)

    companies = load_companies(given, tickers) if given.companies else None
    sectors = {} if companies is None else dict(companies[["ticker", "sector"]].values)
    require_sectors(given, sectors, tickers)
    members = _members(signals, given)
    values = portfolio_values(slowest, members)
    named: list[str] = []
    if given.features:
        if not given.controls:
            raise InputError("evaluate: features are only used as controls. Name some in controls.")
        features = feature_values(slowest, members)
        values = pd.concat([values, features], ignore_index=True) if len(values) else features
        named = list(features["name"].unique())
    require_controls(given, [*names, "momentum", "reversal"], named)
    first_day = panel.open_to_close
    if entry.endswith("close"):
        first_day = panel.close_to_close.fillna(0).where(
            panel.close.notna().shift(fill_value=False)
        )
        later = values[values["name"] == "close_to_close"].assign(name="open_to_close")
        values = pd.concat([values[values["name"] != "open_to_close"], later])
    return Tradable(
        signals=signals,
        rules={name: each.model_dump() for name, each in rules.items()},
        first_day=first_day[tickers],
        close_to_close=panel.close_to_close[tickers],
        delisted=delisted(panel)[tickers],
        sectors=sectors,
        own_values=values,
        entry=_ENTRIES[entry],
        cautions=[*cautions, *panel.facts()["cautions"], *portfolio_cautions(given)],
    )


def _rules(settings: Mapping[str, Any]) -> PortfolioRules:
    legs = {} if "legs" in settings else {"quantiles": 5}
    with describe_faults(PortfolioRules, "evaluate"):
        return PortfolioRules.model_validate({**legs, **settings})


def _placed(
    path: Input, rules: PortfolioRules, panel: Panel, entry: str, can_enter: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Read the scores that can be traded, each with the first session on which it is held."""
    rows = read_scores(path, rules, [*panel.tickers, *spellings(rules, panel.tickers)])
    total, tickers = len(rows), link(rows["ticker"], panel.tickers, rules)
    unpriced = sorted(rows.loc[tickers.isna(), "ticker"].unique())
    rows = dated(rows.assign(ticker=tickers), panel.dates, entry, rules.time_zone)
    # A score from long before the prices begin says nothing about their first day.
    earliest = panel.dates[0] - pd.Timedelta(days=rules.score_days or 0)
    rows = rows[tickers.notna() & (rows["day"] >= earliest) & (rows["session"] < len(panel.dates))]
    if not rules.score_days:
        codes, distinct = rows["ticker"].factorize()
        columns = can_enter.columns.get_indexer(pd.Index(distinct))[codes]
        rows = rows[can_enter.to_numpy()[rows["session"], columns]]
    if rows.empty:
        raise InputError(
            f"{path}: no score is of a stock that the prices have, such as {panel.tickers[0]}, "
            f"between {panel.dates[0]:%Y-%m-%d} and {panel.dates[-1]:%Y-%m-%d}. Check its dates "
            "and tickers."
        )
    if not (lost := total - len(rows)):
        return rows, []
    which = f" The prices lack {some(unpriced)}." if unpriced else ""
    return rows, [
        f"{lost:,} of {total:,} scores are left out: their stock had no price just before it "
        f"would be entered, or the prices end too soon.{which}"
    ]


def _formed(
    rows: pd.DataFrame, settings: Mapping[str, Any], sessions: pd.DatetimeIndex
) -> tuple[PortfolioRules, pd.DataFrame]:
    """Choose one signal's formation dates, by default from how often it is scored."""
    rules, formed = _rules(settings), np.unique(rows["session"])
    if rules.score_days:
        starts = pd.DatetimeIndex(period_starts(list(sessions.date), rules.formation))
        formed = sessions.searchsorted(starts)
        valid_from = starts - pd.Timedelta(days=rules.score_days)
        return rules, standing(rows, pd.Index(formed), valid_from).set_axis(sessions[formed])
    gap = np.median(np.diff(formed)) if len(formed) > 1 else 1
    usual = "daily" if gap < 3 else "weekly" if gap < 12 else "monthly"
    rules = _rules({"formation": usual, **settings})
    scores = standing(rows, pd.Index(formed)).set_axis(sessions[formed])
    if rules.formation != usual:
        firsts = period_starts(list(sessions[formed].date), rules.formation)
        scores = scores[scores.index.isin(pd.DatetimeIndex(firsts))]
    return rules, scores


def _if_staggered(name: str, scores: pd.DataFrame, rules: PortfolioRules) -> list[str]:
    scored = scores.notna().to_numpy()
    if rules.score_days or 2 * (scored[1:] & scored[:-1]).sum() >= scored[1:].sum():
        return []
    return [
        f"{name} scores other stocks from one date to the next, so each portfolio is picked from "
        "that date's few. To carry each score forward, set score_days."
    ]


def _members(signals: Mapping[str, pd.DataFrame], rules: PortfolioRules) -> pd.DataFrame:
    """List each date and ticker that is scored. Unless stocks have values, one a date will do."""
    scored = pd.concat([scores.notna() for scores in signals.values()]).groupby(level=0).any()
    day, stock = np.nonzero(scored.to_numpy())
    if not (rules.costs or rules.market_values or rules.features):
        day, firsts = np.unique(day, return_index=True)
        stock = stock[firsts]
    return pd.DataFrame(
        {"date": pd.DatetimeIndex(scored.index).date[day], "ticker": scored.columns[stock]}
    )
