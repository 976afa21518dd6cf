"""Tell a split, bonus issue or demerger from a real move, using no later bar.

A split changes the price but not the money that trades. News that moves a price by a third
multiplies the money traded, and the price keeps moving through the day.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

LARGE = 0.70
"""A price ratio below this, or above its inverse, is examined."""
NOTABLE = 0.82
"""An overnight ratio beyond this is reported; a five-for-four split gives 0.80."""
FAINT = 0.87
"""So is one beyond this on a quiet day: a small split, partly hidden by a real move."""
HEAVY = 3.0
"""Money traded, over its median of the past `WINDOW` days, that shows real news."""
WINDOW = 20
CALM = 1.10
"""High over low on a day without news."""
NEAR = 0.03
BAD_OPEN = "an open far from both closes"
_SPLITS = np.array([5 / 4, 4 / 3, 3 / 2, 5 / 2, *range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])


@dataclass(frozen=True, slots=True)
class Jump:
    ticker: str
    date: pd.Timestamp
    move: float
    """The return as the file has it. A real move is taken to the open, if that went further."""
    reason: str | None
    """Why it is not a return. None for a real move."""
    factor: float = 1.0
    """The part of the price ratio that is not a return."""
    broken_open: bool = False


def find_jumps(bars: dict[str, pd.DataFrame], level: pd.DataFrame) -> list[Jump]:
    """Every notable move in `level`, the best-adjusted close that the file has."""
    moves = (level / level.ffill().shift()).to_numpy()
    gaps = moves * (bars["open"] / bars["close"]).fillna(1).to_numpy()
    money = (bars["close"] * bars["volume"]).to_numpy()
    ranges = (bars["high"] / bars["low"]).to_numpy()
    jumps = []
    for day, at in zip(*np.nonzero(_beyond(gaps, FAINT) | _beyond(moves, LARGE)), strict=True):
        past = money[max(0, day - WINDOW) : day, at]
        past = past[past > 0]
        activity = money[day, at] / np.median(past) if len(past) else np.nan
        move, gap = float(moves[day, at]), float(gaps[day, at])
        known = gaps[day][~np.isnan(gaps[day])]
        market = float(np.median(known)) if len(known) >= 10 else 1.0
        if _beyond(gap, NOTABLE) or _beyond(move, LARGE):
            verdict = _judge(move, gap, market, activity, ranges[day, at])
        elif activity < HEAVY and _beyond(gap / market, FAINT):
            verdict = None, 1, False
        else:
            continue
        if verdict[0] is None:
            move = max(move, gap, key=lambda ratio: max(ratio, 1 / ratio))
        jumps.append(Jump(str(level.columns[at]), level.index[day], move - 1, *verdict))
    return jumps


def _beyond(ratio: np.ndarray | float, limit: float) -> np.ndarray:
    return np.asarray((ratio < limit) | (ratio > 1 / limit))


def _judge(
    move: float, gap: float, market: float, activity: float, span: float
) -> tuple[str | None, float, bool]:
    """The last three fields of a `Jump`. `activity` and `span` are NaN where unknown."""
    # Off by half or double at the open, and the other way by as much at the close.
    mixed = _beyond(gap, 0.5) and _beyond(move / gap, 0.5) and (gap > 1) != (move > gap)
    misprinted = activity < HEAVY and _beyond(gap / market, NOTABLE) and not _beyond(move, 0.93)
    mixed = mixed and not activity > 3 * HEAVY
    if mixed and _beyond(move, LARGE):
        return "the open is on another basis than the close", move, True
    if mixed or misprinted:
        return BAD_OPEN, 1, True
    ratios = _SPLITS if gap > 1 else 1 / _SPLITS
    ratio = float(ratios[np.abs(np.log(gap / ratios)).argmin()])
    if (
        abs(gap / ratio - 1) < NEAR
        and _beyond(gap / market, NOTABLE)
        and _is_split(ratio, activity, span)
    ):
        return f"a price ratio of {ratio:.3g}, as in a split", ratio, False
    if np.isnan(activity) and _beyond(gap, 0.3):
        return "too large to believe without volume", gap, False
    if activity < HEAVY and _beyond(gap, LARGE) and _beyond(gap / market, LARGE):
        return "an overnight jump on ordinary trading", gap, False
    if gap > 4 and activity < 10 * HEAVY:
        return "a rise too large for the trading behind it", gap, False
    if activity < HEAVY and _beyond(move, 0.5):
        return "halved or doubled on ordinary trading", move, True
    return None, 1, False


def _is_split(ratio: float, activity: float, span: float) -> bool:
    """The smaller the split that a gap resembles, the quieter the day must be."""
    if ratio <= 0.5 and span < CALM:
        return True
    if _beyond(ratio, LARGE):
        return not activity >= HEAVY
    return activity < HEAVY / 2 and span < CALM
