"""`jumps = "remove"`: guess which jumps are splits from that day's trading, and take them out.

A split changes the price but not the money that trades, whereas news multiplies it. The guess
fails on a busy split day and on a quiet crash, so it is made only when the manifest asks.
"""

from dataclasses import replace

import numpy as np

from effortlab_harness.market.jumps import CALM, FAINT, HEAVY, LARGE, NOTABLE, Jump, Moves, beyond

NEAR = 0.03
BAD_OPEN = "an open far from both closes"
_SPLITS = np.array([5 / 4, 4 / 3, 3 / 2, 5 / 2, *range(2, 11), 12, 15, 20, 25, 30, 40, 50, 100])


def guess_jumps(moves: Moves) -> list[Jump]:
    """Judge every notable move. One that is taken for a real return has no `reason`."""
    jumps = []
    notable = beyond(moves.to_open, FAINT) | beyond(moves.to_close, LARGE)
    for day, at in zip(*np.nonzero(notable), strict=True):
        move, gap = float(moves.to_close[day, at]), float(moves.to_open[day, at])
        activity, market = moves.activity(day, at), moves.market(day)
        if beyond(gap, NOTABLE) or beyond(move, LARGE):
            reason, factor, broken = _judge(move, gap, market, activity, moves.span(day, at))
        elif activity < HEAVY and beyond(gap / market, FAINT):
            reason, factor, broken = None, 1, False
        else:
            continue
        if reason is None:
            move = max(move, gap, key=lambda ratio: max(ratio, 1 / ratio))
        jumps.append(replace(moves.jump(day, at, move, reason), factor=factor, broken_open=broken))
    return jumps


def _judge(
    move: float, gap: float, market: float, activity: float, span: float
) -> tuple[str | None, float, bool]:
    """Judge one move: its reason, its factor, and whether its open is broken. NaN is unknown."""
    # Off by half or double at the open, and the other way by as much at the close.
    mixed = beyond(gap, 0.5) and beyond(move / gap, 0.5) and (gap > 1) != (move > gap)
    misprinted = activity < HEAVY and beyond(gap / market, NOTABLE) and not beyond(move, 0.93)
    mixed = mixed and not activity > 3 * HEAVY
    if mixed and beyond(move, LARGE):
        return "the open is on another basis than the close", move, True
    if mixed or misprinted:
        return BAD_OPEN, 1, True
    ratios = _SPLITS if gap > 1 else 1 / _SPLITS
    ratio = float(ratios[np.abs(np.log(gap / ratios)).argmin()])
    if (
        abs(gap / ratio - 1) < NEAR
        and beyond(gap / market, NOTABLE)
        and _is_split(ratio, activity, span)
    ):
        return f"a price ratio of {ratio:.3g}, as in a split", ratio, False
    if np.isnan(activity) and beyond(gap, 0.3):
        return "too large to believe without volume", gap, False
    if activity < HEAVY and beyond(gap, LARGE) and beyond(gap / market, LARGE):
        return "an overnight jump on ordinary trading", gap, False
    if gap > 4 and activity < 10 * HEAVY:
        return "a rise too large for the trading behind it", gap, False
    if activity < HEAVY and beyond(move, 0.5):
        return "halved or doubled on ordinary trading", move, True
    return None, 1, False


def _is_split(ratio: float, activity: float, span: float) -> bool:
    """Tell a split from news. The smaller the split, the quieter the day must be."""
    if ratio <= 0.5 and span < CALM:
        return True
    if beyond(ratio, LARGE):
        return not activity >= HEAVY
    return activity < HEAVY / 2 and span < CALM
