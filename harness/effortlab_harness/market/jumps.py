"""Price jumps that may not be returns. They are found here, and only the user settles them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Limits are price ratios. `beyond` a limit means below it, or above its inverse.
ENORMOUS = 0.25
LARGE = 0.70
SPIKE = 0.80
NOTABLE = 0.82
"""A five-for-four split gives 0.80."""
FAINT = 0.87
"""A small split, partly hidden by a real move."""
HEAVY = 3.0
"""Money traded, over its median of the past `WINDOW` days, on a day of news."""
WINDOW = 20
CALM = 1.10
"""High over low on a day without news."""

Frames = dict[str, pd.DataFrame]
Grid = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Jump:
    """One large move in a stock's price, and how much of it is no return."""

    ticker: str
    date: pd.Timestamp
    move: float
    """The return as the file has it: to the close, or to the open if that is what jumped."""
    reason: str | None
    """What it is, or why it is in doubt."""
    factor: float = 1.0
    """The part of the price ratio that is not a return."""
    broken_open: bool = False
    cash: bool = False
    """A dividend, which leaves the number of shares as it was."""


class Moves:
    """Each bar's price ratios since the stock's last close, in `level`."""

    def __init__(self, bars: Frames, level: pd.DataFrame) -> None:
        self._bars = {name: bars[name].to_numpy() for name in ("high", "low", "close", "volume")}
        self.dates, self.tickers = level.index, level.columns
        self.to_close: Grid = level.to_numpy() / level.ffill().shift().to_numpy()
        opened = bars["open"].to_numpy() / self._bars["close"]
        self.to_open: Grid = self.to_close * np.where(np.isnan(opened), 1, opened)
        self.market = cache(self._market)

    def _market(self, day: int) -> float:
        known = self.to_open[day][~np.isnan(self.to_open[day])]
        return float(np.median(known)) if len(known) >= 10 else 1.0

    def activity(self, day: int, at: int) -> float:
        """Money traded over the usual amount; NaN if unknown."""
        days = slice(max(0, day - WINDOW), day + 1)
        *past, today = self._bars["close"][days, at] * self._bars["volume"][days, at]
        past = [money for money in past if money > 0]
        return float(today / np.median(past)) if past else np.nan

    def span(self, day: int, at: int) -> float:
        return float(self._bars["high"][day, at] / self._bars["low"][day, at])

    def closed_outside(self, day: int, at: int) -> bool:
        high, low, close = (self._bars[name][day, at] for name in ("high", "low", "close"))
        return bool(close > high * CALM or close < low / CALM)

    def next_bar(self, day: int, at: int) -> int | None:
        later = ~np.isnan(self.to_close[day + 1 :, at])
        return day + 1 + int(later.argmax()) if later.any() else None

    def jump(self, day: int, at: int, ratio: float, reason: str | None) -> Jump:
        return Jump(str(self.tickers[at]), self.dates[day], ratio - 1, reason)


def beyond(ratio: Grid | float, limit: float) -> NDArray[np.bool_]:
    return np.asarray((ratio < limit) | (ratio > 1 / limit))


def find_doubts(
    moves: Moves, adjusted: Collection[str], restated: Collection[tuple[str, pd.Timestamp]]
) -> list[Jump]:
    """Find the moves that a split, a demerger or a misprint could have made.

    Heavy trading clears nothing large, since split days are often busy. Small splits are not
    looked for in the `adjusted` tickers, nor on the days that were `restated` for an action.
    """
    doubts, rebounds = [], set()
    notable = beyond(moves.to_open, FAINT) | beyond(moves.to_close, SPIKE)
    for day, at in zip(*np.nonzero(notable), strict=True):
        if (day, at) in rebounds:
            continue
        move, gap, ticker = moves.to_close[day, at], moves.to_open[day, at], moves.tickers[at]
        after = moves.next_bar(day, at) if beyond(move, SPIKE) else None
        trusted = ticker in adjusted or (ticker, moves.dates[day]) in restated
        if after and abs(np.log(move * moves.to_close[after, at])) < abs(np.log(move)) / 3:
            rebounds.add((after, at))
            doubts.append(moves.jump(day, at, move, "undone by the next bar"))
        elif _opens_oddly(moves, day, at, trusted):
            reason = "overnight" if beyond(move, 0.93) else "at the open, and undone by the close"
            doubts.append(moves.jump(day, at, gap, reason))
        elif moves.closed_outside(day, at):
            doubts.append(moves.jump(day, at, move, "to a close outside the day's range"))
        elif beyond(move, ENORMOUS):
            doubts.append(moves.jump(day, at, move, "within the day"))
    return doubts


def _opens_oddly(moves: Moves, day: int, at: int, trusted: bool) -> bool:
    # What the whole market shares is no corporate action.
    gap = moves.to_open[day, at]
    own = min(gap, gap / moves.market(day), key=lambda ratio: abs(np.log(ratio)))
    if beyond(own, LARGE) or beyond(gap, 0.5):
        return True
    activity = moves.activity(day, at)
    if not trusted and (own < NOTABLE or (own < FAINT and activity < HEAVY)):
        return True
    unexplained = moves.span(day, at) < CALM or not beyond(moves.to_close[day, at], 0.93)
    return bool(beyond(own, NOTABLE) and activity < HEAVY / 2 and unexplained)
