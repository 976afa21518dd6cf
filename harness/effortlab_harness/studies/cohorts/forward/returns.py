"""Joining this morning's returns to the stored ones.

Each return is a ratio within one download, so re-adjusted levels never meet old ones. A corrected
bar replaces the returns that it spoilt: kept, its error would stay in the book for good. What the
download no longer holds stays as stored.
"""

from dataclasses import dataclass
from datetime import date

import pandas as pd

from effortlab_harness.job import Snapshot
from effortlab_harness.market.jumps import WINDOW
from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.cohorts import snapshots
from effortlab_harness.studies.cohorts.universe import sessions_before

ROUNDING = 1e-5
"""Re-adjusted prices are rounded afresh. A return that moves by less than this is no revision."""
_RETURNS = ("close_to_close", "open_to_close")


@dataclass(frozen=True, slots=True)
class Update:
    """What this morning's prices add to the stored returns, or change in them."""

    parts: list[Snapshot]
    """The dates that are new or changed."""
    revised: int
    """Stock-days on which a stored return was replaced."""


def update_returns(stored: pd.DataFrame, panel: Panel, tickers: list[str], start: date) -> Update:
    """Compare this morning's returns with `stored`, the run's rows of the view `returns`."""
    new = snapshots.return_frames(panel, tickers)
    if stored.empty:
        first = max(sessions_before(panel, start) - snapshots.PAST_SESSIONS, 0)
        return Update(list(snapshots.daily_returns({n: f.iloc[first:] for n, f in new.items()})), 0)
    wide = stored.astype({"date": panel.dates.dtype}).pivot(index="date", columns="ticker")
    dates = wide.index.union(panel.dates[panel.dates >= wide.index[0]])

    def aligned(frame: pd.DataFrame | pd.Series) -> pd.DataFrame:
        return pd.DataFrame(frame).astype(float).reindex(index=dates, columns=tickers)

    old = {name: aligned(wide[name]) for name in new}
    # A stored return that the user has since called a bad print is withdrawn, not spanned.
    wrong = pd.DataFrame(False, dates, tickers)
    for action in panel.findings.stated:
        if action.kind == "bad_print" and action.ticker in tickers and action.date in dates:
            wrong.loc[action.date, action.ticker] = True
    wrong &= old["missing"] == 0
    old |= {name: old[name].mask(wrong) for name in _RETURNS}
    earlier = aligned((~new["missing"]).cummax()).ffill() == 1
    new = {name: aligned(frame) for name, frame in new.items()}
    priced = new["missing"] == 0

    # Where a bar has vanished, the next return spans it, and the stored part must not count twice.
    vanished = old["close_to_close"].where(earlier & new["close_to_close"].isna() & ~priced)
    growth = (1 + vanished.where(vanished > -1)).fillna(1).cumprod()
    spanned = (growth / growth.where(priced).ffill().shift()).fillna(1)
    new["close_to_close"] = (1 + new["close_to_close"]) / spanned - 1

    # The past that hedges are estimated from stands. So do a trailing window's first sessions,
    # which have too little before them to tell a split from a crash.
    final = (dates < pd.Timestamp(start)) | (dates < panel.dates[:WINDOW][-1])
    open_to_change = ~(final & dates.isin(wide.index))[:, None]
    taken = {
        name: new[name].notna() & ~((new[name] - old[name]).abs() < ROUNDING) & open_to_change
        for name in _RETURNS
    }
    joined = {name: new[name].where(taken[name], old[name]) for name in _RETURNS}
    joined["missing"] = ~priced & ((old["missing"] != 0) | wrong)
    joined["delisted"] = ((new["delisted"] == 1) | (old["delisted"] == 1)).cummax()
    changed = taken["close_to_close"] | taken["open_to_close"] | wrong
    due = (changed | (joined["delisted"] != old["delisted"])).any(axis=1)
    parts = snapshots.daily_returns({name: frame[due] for name, frame in joined.items()})
    return Update(list(parts), int((changed & old["close_to_close"].notna()).sum().sum()))
