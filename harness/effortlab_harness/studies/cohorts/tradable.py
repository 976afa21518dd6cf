"""Match scores from anywhere with prices, and keep those that can be traded, for `evaluate`."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.manifest.load import describe_faults
from effortlab_harness.market.companies import load_companies
from effortlab_harness.market.facts import some
from effortlab_harness.market.known import link
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.scores import read_scores
from effortlab_harness.studies.cohorts.own_values import portfolio_values
from effortlab_harness.studies.cohorts.rules import PortfolioRules
from effortlab_harness.studies.cohorts.universe import delisted, identifier, period_starts

Entry = Literal["next_open", "open", "next_close", "close"]

MOST_SIGNALS = 50
_ENTRIES = {
    "next_open": "at the first open after its score's date",
    "open": "at the open of its score's date",
    "next_close": "at the first close after its score's date",
    "close": "at the close of its score's date",
}
_KEYS = {key for key in PortfolioRules.model_fields if not key.startswith("news")}


class Tradable(NamedTuple):
    """Scores with the returns that they meet and the rules that they are traded by."""

    scores: pd.DataFrame
    """Rows of signal, date, ticker and score. `date` is the first session on which it is held."""
    rules: dict[str, Any]
    first_day: pd.DataFrame
    """What a position earns on that session, by how it is entered."""
    close_to_close: pd.DataFrame
    assets: dict[str, str]
    sectors: dict[str, str]
    own_values: pd.DataFrame
    entry: str
    """In words, such as "at the open after its date"."""
    cautions: list[str]


def read_tradable(path: Input, settings: Mapping[str, Any], entry: str | None) -> Tradable:
    """Read the scores at `path`, and the prices and other tables that `settings` name."""
    if unknown := sorted(settings.keys() - _KEYS):
        known = ", ".join(sorted(_KEYS - {"prices"}))
        raise InputError(f"evaluate: {unknown[0]} is not a setting. Use {known}.")
    if entry not in (None, *_ENTRIES):
        raise InputError(f"evaluate: entry must be one of {', '.join(_ENTRIES)}.")
    rules = _rules(settings)
    panel, rows = load_panel(rules), read_scores(path, rules)
    if entry in ("open", "next_open"):
        panel.require("open", purpose=f'entry = "{entry}"')
    entry = entry or ("next_open" if panel.has("open") else "next_close")
    rows, cautions = _held(rows, panel, entry, path)
    if (signals := list(rows["signal"].unique()))[MOST_SIGNALS:]:
        raise InputError(f"{path}: has {len(signals)} signals. Keep at most {MOST_SIGNALS}.")
    for name in sorted({name for pair in rules.contrasts for name in pair} - set(signals)):
        raise InputError(f'evaluate: contrasts names "{name}". The signals are {some(signals)}.')

    days = pd.DatetimeIndex(rows["date"].unique()).sort_values()
    gap = np.median(np.diff(panel.dates.searchsorted(days))) if len(days) > 1 else 1
    usual = "daily" if gap < 3 else "weekly" if gap < 12 else "monthly"
    rules = _rules({"formation": usual, **settings})
    if rules.formation != usual:
        firsts = period_starts(list(days.date), rules.formation)
        rows = rows[rows["date"].isin(pd.DatetimeIndex(firsts))]
    sectors = dict(load_companies(rules)[["ticker", "sector"]].values) if rules.companies else {}
    if rules.sector_neutral and len({sectors.get(t) for t in rows["ticker"].unique()}) < 2:
        raise InputError(f"{rules.companies}: sector_neutral needs two sectors or more in it.")
    members = rows[["date", "ticker"]].drop_duplicates()
    needed = members if rules.costs or rules.market_values else members.drop_duplicates("date")
    own = portfolio_values(rules, needed.assign(date=needed["date"].dt.date))
    at_close = entry.endswith("close")
    if at_close:
        later = own[own["name"] == "close_to_close"]
        own = pd.concat([own[own["name"] != "open_to_close"], later.assign(name="open_to_close")])
    return Tradable(
        scores=rows,
        rules=rules.model_dump(),
        first_day=panel.close_to_close if at_close else panel.open_to_close,
        close_to_close=panel.close_to_close,
        assets={ticker: identifier(ticker, 0) for ticker in panel.tickers},
        sectors=sectors,
        own_values=own,
        entry=_ENTRIES[entry],
        cautions=[*cautions, *panel.facts()["cautions"]],
    )


def _rules(settings: Mapping[str, Any]) -> PortfolioRules:
    legs = {} if "legs" in settings else {"quantiles": 5}
    with describe_faults(PortfolioRules, "evaluate"):
        return PortfolioRules.model_validate({**legs, **settings})


def _held(
    rows: pd.DataFrame, panel: Panel, entry: str, path: Input
) -> tuple[pd.DataFrame, list[str]]:
    """The scores that can be traded, each dated by the first session on which it is held."""
    total, tickers = len(rows), link(rows["ticker"], panel.tickers)
    unpriced = sorted(rows.loc[tickers.isna(), "ticker"].unique())
    side: Literal["left", "right"] = "right" if entry.startswith("next") else "left"
    sessions = panel.dates.searchsorted(rows["date"], side) + entry.endswith("close")
    # A score from long before the prices begin says nothing about their first day.
    inside = (sessions > 0) & (sessions < len(panel.dates)) & (rows["date"] >= panel.dates[0])
    rows = rows.assign(ticker=tickers, session=sessions)[inside & tickers.notna()]
    listed = (panel.close.notna() & panel.membership & ~delisted(panel)).to_numpy()
    columns = panel.close.columns.get_indexer(pd.Index(rows["ticker"]))
    rows = rows[listed[rows["session"].to_numpy() - 1, columns]]
    if rows.empty:
        raise InputError(
            f"{path}: no score is of a stock that the prices have, such as {panel.tickers[0]}, "
            f"between {panel.dates[0]:%Y-%m-%d} and {panel.dates[-1]:%Y-%m-%d}. Check its dates "
            "and tickers."
        )
    cautions = []
    if lost := total - len(rows):
        which = f" The prices lack {some(unpriced)}." if unpriced else ""
        cautions.append(
            f"{lost:,} of {total:,} scores are left out: their stock had no price just before it "
            f"would be entered, or the prices end too soon.{which}"
        )
    # Of a weekend's scores, the latest stands.
    if rows["date"].nunique() > rows["session"].nunique():
        latest = rows.groupby(["signal", "session", "ticker"])["date"].transform("max")
        rows = rows[rows["date"] == latest]
    return rows.assign(date=panel.dates[rows["session"]]).drop(columns="session"), cautions
