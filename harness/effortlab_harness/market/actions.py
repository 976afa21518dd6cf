"""Splits, bonus issues, dividends and demergers, as the user or the exchange states them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from effortlab_harness.errors import InputError
from effortlab_harness.market.dates import read_days
from effortlab_harness.market.jumps import FAINT, SPIKE, Frames, Jump, Moves, beyond
from effortlab_harness.market.numbers import read_numbers
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import (
    TICKER_HEADERS,
    Sheet,
    find_files,
    loosely,
    meanings,
    plain,
    read_sheets,
    without_footer,
)

_VOCABULARY = {
    "ticker": TICKER_HEADERS,
    "date": "exdate date effectivedate",
    "kind": "kind type action actiontype event",
    "ratio": "ratio splitratio",
    "amount": "amount cashamount cash",
    "new_ticker": "newticker newsymbol",
}
_KINDS = {
    "split": "split stocksplit",
    "reverse_split": "reversesplit reversestocksplit consolidation",
    "bonus": "bonus bonusissue stockdividend",
    "dividend": "dividend cashdividend specialdividend",
    "demerger": "demerger spinoff",
    "rename": "rename tickerchange symbolchange",
    "real": "real return realmove crash",
    "bad_print": "badprint misprint error",
    "bad_open": "badopen",
}
_KIND_OF = {word: kind for kind, words in _KINDS.items() for word in words.split()}
# A spreadsheet takes 2:1 for a time of day, and saves it as 02:01:00.
_PAIR = re.compile(r"(?i)(\d+(?:\.\d+)?)[\s-]*(?::|/|for)[\s-]*(\d+(?:\.\d+)?)(?::00)?")
EXCHANGE = "the exchange's previous close"


@dataclass(frozen=True, slots=True)
class Action:
    """One corporate action of one stock, or the user's verdict on one of its jumps."""

    ticker: str
    date: pd.Timestamp
    """Of the stock's first bar on or after the stated day."""
    kind: str
    """Empty in a row that the user has yet to fill in."""
    factor: float = math.nan
    """What it does to the price."""
    amount: float = math.nan
    new_ticker: str = ""


def stated_actions(data: MarketData) -> list[Action]:
    """Read the rows of `corporate_actions`, with their tickers and dates as written."""
    if not data.corporate_actions:
        return []
    files = find_files(data.corporate_actions)
    sheets = read_sheets(files, _is_header, data.encoding, may_be_empty=True)
    return [action for sheet in sheets for action in _rows(without_footer(sheet), data)]


def read_actions(
    data: MarketData, close: pd.DataFrame, renamed: Mapping[str, str]
) -> tuple[list[Action], int]:
    """Read the actions that fall within the prices, and count the rows that cannot be used.

    A row that is given twice counts once. `renamed` maps a stock's other tickers to the prices'.
    """
    stated = stated_actions(data)
    tickers = {**renamed, **{loosely(t): t for t in close.columns}} | {t: t for t in close.columns}
    found = {}
    for action in stated:
        ticker = tickers.get(action.ticker) or tickers.get(loosely(action.ticker))
        if ticker is None or action.kind == "rename":
            continue
        priced = close.index[close[ticker].notna()]
        at = int(priced.searchsorted(action.date))
        misprint = action.kind.startswith("bad_")
        if at < len(priced) and (priced[at] == action.date if misprint else at > 0):
            placed = replace(action, ticker=ticker, date=priced[at])
            found[repr(placed)] = placed
    if stated and not any(loosely(action.ticker) in tickers for action in stated):
        raise InputError(
            f"{data.corporate_actions}: none of its tickers has prices. They look like "
            f"{stated[0].ticker}, and the prices' like {close.columns[0]}. Spell them alike."
        )
    unused = sum(not action.kind or loosely(action.ticker) not in tickers for action in stated)
    return list(found.values()), unused


def _is_header(names: Sequence[str]) -> bool:
    return {"ticker", "date", "kind"} <= meanings(names, _VOCABULARY).keys()


def _rows(sheet: Sheet, data: MarketData) -> Iterator[Action]:
    if not _is_header(sheet.names):
        raise sheet.lacks("ticker, date and kind", "Give those, and a ratio or an amount.")
    found = sheet.match(_VOCABULARY)
    days = read_days(sheet, found["date"], data.date_order, data.stated_zone)
    tickers, kinds = sheet.strings(found["ticker"]), sheet.strings(found["kind"])
    written, new_tickers = (
        sheet.strings(found[name]) if name in found else [""] * len(sheet)
        for name in ("ratio", "new_ticker")
    )
    pairs = [_PAIR.fullmatch(cell) for cell in written]
    columns = list(sheet.columns)
    if "ratio" in found:
        bare = ["" if pair else cell for cell, pair in zip(written, pairs, strict=True)]
        columns[found["ratio"]] = pa.array(bare, pa.large_string())
    wanted = [found[name] for name in ("ratio", "amount") if name in found]
    numbers = read_numbers(replace(sheet, columns=columns), wanted, data.decimal)
    ratios, amounts = (
        numbers[found[name]] if name in found else np.full(len(sheet), np.nan)
        for name in ("ratio", "amount")
    )
    for row, pair in enumerate(pairs):
        if np.isnat(days[row]) or not tickers[row]:
            blank = "ticker" if not tickers[row] else "date"
            raise sheet.refuse(row, found[blank], f"is no {blank}. Fill it in.")
        kind = _KIND_OF.get(plain(kinds[row]), "")
        if kinds[row] and not kind:
            raise sheet.refuse(row, found["kind"], f"is none of {', '.join(_KINDS)}. Correct it.")
        ratio = float(pair[1]) / (float(pair[2]) or math.inf) if pair else ratios[row]
        try:
            factor = _factor(kind, ratio, amounts[row], is_pair=bool(pair))
        except ValueError as need:
            raise sheet.refuse(row, found["kind"], f"needs {need}.") from None
        ticker = tickers[row].removeprefix("'")
        new_ticker = new_tickers[row] if kind == "rename" else ""
        if kind == "rename" and new_ticker in ("", ticker):
            raise sheet.refuse(row, found["kind"], "needs the new ticker, in a column new_ticker.")
        yield Action(ticker, pd.Timestamp(days[row]), kind, factor, amounts[row], new_ticker)


def _factor(kind: str, ratio: float, amount: float, is_pair: bool) -> float:
    if kind in ("split", "reverse_split"):
        if not ratio > 0:
            raise ValueError("a ratio of new shares to old, such as 2:1, or 1:10 in reverse")
        return 1 / ratio if kind == "split" else max(ratio, 1 / ratio)
    if kind == "bonus":
        # A bare 2 could count the shares afterwards, or only the new ones.
        if not ratio > 0 or (ratio > 1 and not is_pair):
            raise ValueError("a ratio of extra shares to those held, such as 1:1 or 1:2")
        return 1 / (1 + ratio)
    if kind == "dividend" and not amount >= 0:
        raise ValueError("an amount for each share, in the currency of the prices")
    if kind == "demerger":
        if is_pair or ratio == 1 or ratio <= 0 or amount <= 0 or (ratio > 0 and amount > 0):
            raise ValueError(
                "the share of the price that stays as its ratio, such as 0.6, or else the value "
                "that each share received as its amount"
            )
        return min(ratio, 1 / ratio)
    return math.nan


def corrections(
    actions: Sequence[Action], moves: Moves, bars: Frames, basis: str | None
) -> list[Jump]:
    """Work out what each action takes out of its day's move, unless the vendor has done so.

    `basis` is that of the prices that returns come from.
    """
    jumps: list[Jump] = []
    left: dict[tuple[int, int], float] = {}
    # A bad open comes first, since the others are held against the day's opening gap.
    for action in sorted(actions, key=lambda a: (a.kind != "bad_open", math.isnan(a.factor))):
        day = int(moves.dates.searchsorted(action.date))
        at = int(moves.tickers.searchsorted(action.ticker))
        jump = moves.jump(day, at, moves.to_close[day, at], action.kind)
        if action.kind == "bad_open":
            left[day, at] = moves.to_close[day, at]
            jumps.append(replace(jump, broken_open=True))
        if action.kind in ("", "real", "bad_print", "bad_open"):
            continue
        gap, factor = left.get((day, at), moves.to_open[day, at]), action.factor
        if math.isnan(factor):
            close = bars["close"].to_numpy()[day, at]
            # With no figure, the user declares the whole overnight fall to be the demerger.
            factor = close / (close + action.amount) if action.amount >= 0 else min(gap, 1)
        if _is_missing_from(basis, action.kind, factor, gap):
            left[day, at] = gap / factor
            jumps.append(replace(jump, factor=factor, cash=action.kind == "dividend"))
    return jumps


def _is_missing_from(basis: str | None, kind: str, factor: float, gap: float) -> bool:
    if basis == "as-traded":
        return True
    if beyond(factor, FAINT):
        return abs(math.log(gap / factor)) < abs(math.log(gap))
    return basis is None or (basis == "split-adjusted" and kind in ("dividend", "demerger"))


def exchange_corrections(
    bars: Frames, moves: Moves, stated: Collection[tuple[str, pd.Timestamp]]
) -> list[Jump]:
    """Find the adjustments that an exchange made, where its previous close is not the last close.

    A session that the files lack would look the same, so one must be ruled out.
    """
    previous = bars["previous_close"].to_numpy()
    last = bars["close"].shift().to_numpy()
    factors = previous / last
    differs = beyond(factors, 0.999) & (np.abs(previous - last) > 0.011) & (previous > 0)
    compared, changed = (~np.isnan(factors)).sum(axis=1), differs.sum(axis=1)
    days = moves.dates.to_numpy("datetime64[D]")
    jumps = []
    for day, at in zip(*np.nonzero(differs), strict=True):
        factor, before = float(factors[day, at]), moves.to_close[day - 1, at]
        others_agree = compared[day] >= 3 and changed[day] < compared[day] / 2
        adjacent = others_agree or (
            np.busday_count(days[day - 1], days[day]) == 1 and beyond(factor, FAINT)
        )
        # After a misprinted close, the exchange's figure is the true one.
        mends = beyond(before, SPIKE) and (before < 1) != (factor < 1)
        if adjacent and not mends and (moves.tickers[at], moves.dates[day]) not in stated:
            jump = moves.jump(day, at, moves.to_close[day, at], EXCHANGE)
            jumps.append(replace(jump, factor=factor))
    return jumps
