"""What a panel covers and what cleaning did to it, as data and in plain words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from effortlab_harness.market.actions import Action
from effortlab_harness.market.guesses import BAD_OPEN
from effortlab_harness.market.jumps import Jump
from effortlab_harness.market.settings import Basis
from effortlab_harness.market.sheets import loosely

_LISTED = 200
_COUNTED = {
    "repeated_rows": "Rows that repeated another exactly, and were read once",
    "other_series": "Rows of other series than ordinary shares, left out",
    "closing_notes": "Titles, repeated headers, notes, totals and other sheets, left out",
    "no_adjusted_close": "Bars with a close but no adjusted close, read as days without a price",
    "bad_prints": "Bars left out as bad prints, as corporate_actions says",
    "unused_actions": "Rows of corporate_actions with no kind, or a ticker without prices",
    "jumps_elsewhere": "Unexplained jumps in stocks that the study cannot hold, left as written",
    "zero_prices": "Closing prices of zero, read as missing",
    "empty_files": "Files without any row, passed over",
    "splits_in_close": "Splits that show in the close and are undone in the adjusted close, "
    'which suggests basis = "as-traded"',
    "empty_tickers": "Tickers without any price, left out",
    "one_price_column": "Tickers with one closing price where the others have two, so that "
    "their returns may lack dividends",
    "inconsistent_bars": "Bars whose open or close lies outside their high and low, kept as "
    "written",
    "ineligible_bars": "Bars of securities other than ordinary shares on the NYSE, AMEX or Nasdaq, "
    "kept out of the universe",
}


@dataclass(frozen=True, slots=True)
class Findings:
    """What cleaning found in the prices and did to them."""

    layouts: tuple[str, ...]
    columns: tuple[str, ...]
    total_return: bool
    counts: Mapping[str, int]
    shut_dates: Sequence[pd.Timestamp]
    stated: Sequence[Action]
    """The rows of `corporate_actions`."""
    actions: Sequence[Jump]
    """What the user or the exchange stated, and was taken out of returns."""
    guesses: Sequence[Jump]
    """What was taken out under `jumps = "remove"`."""
    doubts: Sequence[Jump]
    """What stands as written, and nobody has confirmed."""
    dated_membership: bool
    unpriced_members: Sequence[str]


def describe(
    close: pd.DataFrame, basis: Basis | None, delistings: pd.DataFrame, found: Findings
) -> dict[str, Any]:
    """Summarise a panel for a run's facts: its coverage, its cleaning, and cautions in words."""
    priced = close.notna().to_numpy()
    priced = priced[:, priced.any(axis=0)]
    first, after_last = priced.argmax(axis=0), len(priced) - priced[::-1].argmax(axis=0)
    ended = int((after_last < len(priced) - 5).sum())
    kept = sorted(found.doubts, key=lambda jump: -abs(jump.move))
    spellings = Counter(map(loosely, close.columns))
    facts = {
        "layouts": list(found.layouts),
        "columns": list(found.columns),
        "basis": basis or "unstated",
        "as_traded": basis == "as-traded",
        "total_return": found.total_return or basis == "adjusted",
        "tickers": close.shape[1],
        "dates": len(close),
        "bars": int(priced.sum()),
        "first_date": f"{close.index[0]:%Y-%m-%d}",
        "last_date": f"{close.index[-1]:%Y-%m-%d}",
        "start_late": int((first > 0).sum()),
        "end_early": ended,
        "missing_bars": int((after_last - first).sum() - priced.sum()),
        # Among ten stocks or more, over a year or more, a real market loses some.
        "survivors_only": ended == 0
        and delistings.empty
        and priced.shape[1] >= 10
        and len(priced) >= 240,
        "dated_membership": found.dated_membership,
        "similar_tickers": [ticker for ticker in close.columns if spellings[loosely(ticker)] > 1],
        "unpriced_members": list(found.unpriced_members),
        **dict.fromkeys(_COUNTED, 0),
        **found.counts,
        "shut_dates": [f"{date:%Y-%m-%d}" for date in found.shut_dates],
        "actions": [_listed(jump) for jump in found.actions if not jump.cash],
        "dividends": sum(jump.cash for jump in found.actions),
        "jumps": [_listed(jump) for jump in found.guesses if jump.reason != BAD_OPEN],
        "bad_opens": [
            f"{j.ticker} on {j.date:%Y-%m-%d}" for j in found.guesses if j.reason == BAD_OPEN
        ],
        "large_moves": len(kept),
        "largest_moves": [_listed(jump) for jump in kept[:_LISTED]],
        "delistings": len(delistings),
        "delistings_imputed": int(delistings["imputed"].sum()),
        "delistings_unknown": int(delistings["delisting_return"].isna().sum()),
    }
    return facts | {"cautions": dict(_cautions(facts))}


def _listed(jump: Jump) -> dict[str, Any]:
    return {
        "ticker": jump.ticker,
        "date": f"{jump.date:%Y-%m-%d}",
        "move": round(jump.move, 4),
        "reason": jump.reason,
    }


def some(names: Sequence[str], total: int | None = None, shown: int = 5) -> str:
    """List the first few names, and how many are left."""
    rest = (total or len(names)) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def _moves(moves: Sequence[Mapping[str, Any]], total: int | None = None) -> str:
    return some([f"{m['ticker']} on {m['date']} ({m['move']:+.0%})" for m in moves], total)


def _cautions(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each caution about the prices as a sentence, with its kind."""
    if facts["survivors_only"]:
        yield (
            f"The panel holds survivors only: all {facts['tickers']:,} stocks are still trading at "
            "its end. Stocks that failed or were taken over are missing, which flatters the level "
            "of returns.",
            "survivors_only",
        )
    if members := facts["unpriced_members"]:
        yield (
            f"Members of the universe that have no prices, and so are left out: {some(members)}.",
            "unpriced_members",
        )
    if similar := facts["similar_tickers"]:
        yield (
            "Tickers that are spelled nearly alike, yet read as different stocks: "
            f"{some(similar)}.",
            "similar_tickers",
        )
    if not facts["total_return"]:
        yield (
            "The prices have no adjusted close, so returns leave out dividends"
            + (
                f" but the {facts['dividends']:,} in corporate_actions"
                if facts["dividends"]
                else ""
            )
            + (
                " unless the vendor built them into the close."
                if facts["basis"] == "unstated"
                else "."
            ),
            "no_dividends",
        )
    if facts["actions"]:
        yield (
            "Stated splits, demergers and corrections, taken out of returns: "
            f"{_moves(facts['actions'])}.",
            "actions",
        )
    if facts["jumps"]:
        yield (
            "Jumps that were guessed to be splits, demergers or errors, and taken out of returns: "
            f"{_moves(facts['jumps'])}.",
            "jumps",
        )
    if facts["bad_opens"]:
        opens = some(facts["bad_opens"])
        yield f"Opens that look misprinted, replaced by the close: {opens}.", "bad_opens"
    if facts["large_moves"]:
        yield (
            "Unconfirmed jumps, which may be splits, demergers or misprints: "
            f"{_moves(facts['largest_moves'], facts['large_moves'])}.",
            "large_moves",
        )
    if facts["filler_bars"]:
        yield (
            "Filler bars (no volume, price unchanged), read as days without a price: "
            f"{facts['filler_bars']:,}.",
            "filler_bars",
        )
    if facts["shut_dates"]:
        yield (
            f"Dates dropped because hardly any stock traded: {some(facts['shut_dates'])}.",
            "shut_dates",
        )
    if facts["missing_bars"]:
        yield (
            f"Days without a price inside a stock's history: {facts['missing_bars']:,}. The move "
            "over such a gap counts on the next day with a price.",
            "missing_bars",
        )
    if facts["delistings"]:
        yield (
            f"Delistings: {facts['delistings']:,}, of which {facts['delistings_imputed']:,} take "
            f"-30% for a code from 500 to 599 and {facts['delistings_unknown']:,} have no known "
            "return.",
            "delistings",
        )
    elif facts["end_early"]:
        yield (
            f"Stocks whose prices end early, with no delisting return: {facts['end_early']:,}. "
            "Any loss after their last price is missed.",
            "end_early",
        )
    for name, sentence in _COUNTED.items():
        if facts[name]:
            yield f"{sentence}: {facts[name]:,}.", name
