"""The long/short book and its P&L (Sodha 2025, sections 5 and 11). Frames are date x ticker."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from effortlab_analysis.stats.means import Floats

BPS = 1e4


@dataclass(frozen=True, slots=True)
class Costs:
    """What trading and borrowing cost, in bps."""

    one_way_bps: float
    borrow_bps: float


def legs(
    scores: pd.DataFrame, long_fraction: float, short_fraction: float
) -> tuple[pd.DataFrame, int]:
    """Equal weights on the top and bottom names, and how many positions a tie shared out.

    Names that tie across the edge of a leg share its remaining places, so neither row order nor
    spelling decides anything, and a date of equal scores holds nothing.
    """
    names = scores.count(axis=1).to_numpy()[:, None]
    lowest, highest = (scores.rank(axis=1, method=m).to_numpy() for m in ("min", "max"))
    weights, split = np.zeros(scores.shape), np.zeros(scores.shape, dtype=np.bool_)
    for sign, fraction, ahead in (
        (1, long_fraction, names - highest),
        (-1, short_fraction, lowest - 1),
    ):
        size = np.maximum(np.floor(fraction * names + 1e-9), 1)  # 0.29 * 100 is under 29
        share = np.nan_to_num(np.clip((size - ahead) / (highest - lowest + 1), 0, 1))
        weights += sign * share / size
        split |= (share > 0) & (share < 1)
    weights = weights.round(12)
    return pd.DataFrame(weights, scores.index, scores.columns), int((split & (weights != 0)).sum())


def hold(targets: pd.DataFrame, horizon: int, turnover_cap: float | None) -> pd.DataFrame:
    """Make the book: the mean of the last `horizon` dates' legs, approached as the cap allows."""
    wanted = targets.rolling(horizon, min_periods=1).mean().round(12)
    if turnover_cap is None:
        return wanted
    book = np.zeros(wanted.shape)
    held = np.zeros(wanted.shape[1])
    for row, target in enumerate(wanted.to_numpy()):
        trade = target - held
        # One fraction of every trade, so that the book stays neutral.
        held = book[row] = held + trade * turnover_cap / max(np.abs(trade).sum(), turnover_cap)
    return pd.DataFrame(book, wanted.index, wanted.columns)


def earnings(
    weights: pd.DataFrame, next_return: Floats, next_intraday: Floats | None = None
) -> Floats:
    """What each position of each date's book earns in the next session, as a share of capital.

    Given the next session's open-to-close returns, the trade waits for that open, and the old
    book carries the night.
    """
    new: Floats = weights.to_numpy()
    if next_intraday is None:
        return new * next_return
    # After a total loss by day, no night is left to account for.
    overnight = np.divide(
        1 + next_return, 1 + next_intraday, out=np.ones_like(new), where=next_intraday > -1
    )
    old: Floats = weights.shift(fill_value=0.0).to_numpy()
    return np.asarray(old * (overnight - 1) + new * next_intraday)


def ledger(
    weights: pd.DataFrame, next_return: Floats, next_intraday: Floats | None = None
) -> pd.DataFrame:
    """For each date's book: the next session's gross P&L, what was traded, and the short book."""
    new, old = weights.to_numpy(), weights.shift(fill_value=0.0).to_numpy()
    gross = earnings(weights, next_return, next_intraday)
    return pd.DataFrame(
        {
            "gross_bps": BPS * gross.sum(axis=1),
            "traded": np.abs(new - old).sum(axis=1),
            "short": np.maximum(-new, 0).sum(axis=1),
        },
        weights.index,
    )


def net_bps(daily: pd.DataFrame, costs: Costs, cost_scale: float = 1.0) -> pd.Series:
    """Take trading and borrowing costs off the gross return (the paper's equation 1)."""
    gross, traded, short = (daily[name].to_numpy() for name in ("gross_bps", "traded", "short"))
    charges = traded * costs.one_way_bps + short * costs.borrow_bps
    return pd.Series(gross - cost_scale * charges, daily.index)
