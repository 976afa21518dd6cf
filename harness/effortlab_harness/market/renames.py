"""Follow a stock through changes of its ticker.

It keeps its first ticker throughout, so a later rename changes no earlier request.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.market.actions import Action, stated_actions
from effortlab_harness.market.prices import Prices
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import loosely


def spellings(data: MarketData, tickers: Collection[str]) -> dict[str, str]:
    """Map each other ticker that one of these stocks has had to the one that it goes by here."""
    own = {loosely(ticker): ticker for ticker in sorted(tickers)}
    found: dict[str, str] = {}
    for renames in _by_stock(data):
        names = _names(renames)
        if ticker := next((own[name] for name in names if name in own), None):
            found |= {name: ticker for name in names if name not in own}
    return found


def link(written: pd.Series, tickers: Collection[str], data: MarketData) -> pd.Series:
    """Find the prices' spelling of each ticker, through any rename; NaN where they have none."""
    known = spellings(data, tickers) | {loosely(ticker): ticker for ticker in sorted(tickers)}
    known |= {ticker: ticker for ticker in tickers}
    codes, distinct = written.factorize()
    linked = pd.Series([known.get(t) or known.get(loosely(t)) for t in distinct])
    return linked.take(codes).set_axis(written.index)


def join_renamed(prices: Prices, data: MarketData) -> Prices:
    """Put the bars of all a stock's tickers under its first."""
    fields, unadjusted = prices.fields, set(prices.unadjusted)
    columns = {loosely(ticker): ticker for ticker in fields["close"].columns}
    for renames in _by_stock(data):
        priced = [columns[name] for name in _names(renames) if name in columns]
        # A ticker that was given up before the prices begin names nothing in them.
        recent = [rename for rename in renames if rename.date > fields["close"].index[0]]
        if not (priced and recent):
            continue
        first = columns.get(loosely(recent[0].ticker), recent[0].ticker)
        bars = _bars(fields, priced[0])
        for ticker in priced[1:]:
            bars = _continued(bars, _bars(fields, ticker), f"{priced[0]} and {ticker}", data)
        fields = {
            name: frame.drop(columns=priced).assign(**{first: bars[name]}).sort_index(axis=1)
            for name, frame in fields.items()
        }
        if unadjusted.intersection(priced):
            unadjusted.add(first)
    return replace(prices, fields=fields, unadjusted=frozenset(unadjusted))


def _by_stock(data: MarketData) -> list[list[Action]]:
    """Each stock's renames in order of date. One joins another if it starts where that ended."""
    stocks: list[list[Action]] = []
    now: dict[str, list[Action]] = {}
    stated = {(a.date, a.ticker, a.new_ticker): a for a in stated_actions(data) if a.new_ticker}
    for _, rename in sorted(stated.items()):
        if not (renames := now.pop(loosely(rename.ticker), [])):
            stocks.append(renames)
        renames.append(rename)
        now[loosely(rename.new_ticker)] = renames
    return stocks


def _names(renames: list[Action]) -> list[str]:
    tickers = [renames[0].ticker, *(rename.new_ticker for rename in renames)]
    return list(dict.fromkeys(map(loosely, tickers)))


def _bars(fields: dict[str, pd.DataFrame], ticker: str) -> pd.DataFrame:
    return pd.DataFrame({name: frame[ticker] for name, frame in fields.items()})


def _continued(
    before: pd.DataFrame, after: pd.DataFrame, both: str, data: MarketData
) -> pd.DataFrame:
    """Fill the days that `before` lacks from `after`. Where both have a bar they must agree."""
    known, added = before["close"].notna(), after["close"].notna()
    if (clash := known & added & ~np.isclose(before["close"], after["close"], rtol=1e-3)).any():
        raise InputError(
            f"{data.corporate_actions}: {both} are one stock by its renames, but the prices give "
            f"them different closes on {clash.idxmax():%Y-%m-%d}. Keep one history of it. If "
            "another company had one of these tickers, give that company a ticker of its own."
        )
    if "adj_close" in before and known.any() and (added & ~known).any():
        # Each download is adjusted up to its own last day, and the step between two is no return.
        own, other = (bars["adj_close"] / bars["close"] for bars in (before, after))
        last = own.last_valid_index()
        step = (
            own[last] / other.bfill()[last] if added[last] or np.isclose(own[last], 1) else np.nan
        )
        after = after.assign(adj_close=after["adj_close"] * np.nan_to_num(step, nan=1))
    return before.where(known, after, axis=0)
