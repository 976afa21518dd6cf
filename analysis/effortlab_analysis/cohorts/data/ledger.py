"""Book what a series of cohorts earns and pays on each day.

The portfolio aims at the simple average of its open cohorts, and trades to it whenever one opens
or closes. Between trades it holds shares. Chen and Wang (2026, section 4.1) trade at other times:
they buy a cohort at the open, set it back to its weights at each close, and sell it at its last.

Rows are formation dates or sessions, and columns are assets. Amounts are shares of the capital at
the previous close. Costs are paid from outside that capital, so a return is linear in their rate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from effortlab_analysis.stats.means import Floats

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Ledger:
    """A portfolio's account by return date. The `cohort_` fields are by formation date."""

    sessions: Integers
    active_cohorts: Integers
    positions: Floats
    """[return date, asset]: what is held once the day's opening trades are done."""
    contributions_bps: Floats
    """[return date, asset]: what each stock earned. Less `benchmark_bps`, a row is `gross_bps`."""
    benchmark_bps: Floats
    gross_bps: Floats
    traded: Floats
    """Everything bought plus everything sold, per dollar of capital, after netting."""
    charged: Floats
    """`traded`, with each stock counted at its own cost over the study's."""
    borrow_bps: Floats
    cohort_gross_bps: Floats
    cohort_traded: Floats
    cohort_charged: Floats
    cohort_borrow_bps: Floats
    unpriced: int
    """Days on which a name was held and had no price. Its move counts when it next has one."""
    stranded: Flags
    """By asset: it could not be sold, since its prices stop with no delisting."""

    def costs_bps(self, cost_bps: float) -> Floats:
        return cost_bps * self.charged + self.borrow_bps

    def net_bps(self, cost_bps: float) -> Floats:
        return self.gross_bps - self.costs_bps(cost_bps)

    def cohort_net_bps(self, cost_bps: float) -> Floats:
        """Each cohort's part of the sum of `net_bps`."""
        return self.cohort_gross_bps - cost_bps * self.cohort_charged - self.cohort_borrow_bps

    def less(self, benchmark: "Ledger") -> "Ledger":
        """What it earned beyond a benchmark that is held on the same days, free of cost."""
        return replace(
            self,
            benchmark_bps=benchmark.gross_bps,
            gross_bps=self.gross_bps - benchmark.gross_bps,
            cohort_gross_bps=self.cohort_gross_bps - benchmark.cohort_gross_bps,
        )


class _Orders(NamedTuple):
    """What the portfolio aims to hold, with a row for each session that has an open cohort."""

    days: Integers
    targets: Floats
    entering: Floats
    """The part of each target that the day's new cohort makes."""
    changes: Flags
    """By session: a cohort opened or closed since the one before."""


class _Account(NamedTuple):
    """What following the orders led to, in their rows."""

    positions: Floats
    earned: Floats
    trades: Floats
    unpriced: Integers
    stranded: Flags


def cohort_ledger(
    weights: Floats,
    formation_sessions: Integers,
    open_to_close: Floats,
    close_to_close: Floats,
    hold: int | Integers = 5,
    *,
    formed: Flags | None = None,
    warm_up: int | None = None,
    relative_cost: Floats | None = None,
    daily_borrow_bps: Floats | None = None,
    shares: bool = False,
    delisted: Flags | None = None,
) -> Ledger:
    """Hold each row of `weights` for `hold` sessions from the open, as `shares` or as the paper.

    `formation_sessions` ascends and indexes the rows of the returns; it may run past their end.
    Rows that are not `formed` open no cohort. The first `warm_up` return dates are dropped, by
    default `hold - 1`. The two costs are shaped as `weights`; a session bears its newest cohort's.
    A NaN return means that there was no price.
    """
    n_sessions = len(close_to_close)
    opened = np.arange(len(weights)) if formed is None else np.flatnonzero(formed)
    holds, longest = np.broadcast_to(hold, len(weights)), int(np.max(hold, initial=1))
    ages = []
    for age in range(longest):
        cohorts = opened[(age < holds[opened]) & (formation_sessions[opened] + age < n_sessions)]
        ages.append((cohorts, formation_sessions[cohorts] + age))
    active, newest = np.zeros((2, n_sessions), dtype=np.int64)
    for cohorts, days in reversed(ages):
        active[days] += 1
        newest[days] = cohorts

    orders = _orders(weights, ages, active, (formation_sessions + holds)[opened])
    if shares:
        gone = np.zeros(close_to_close.shape, dtype=np.bool_) if delisted is None else delisted
        account = _hold_shares(orders, open_to_close, close_to_close, gone)
    else:
        account = _hold_weights(orders, open_to_close, close_to_close)
    kept = slice(longest - 1 if warm_up is None else warm_up, None)
    sessions, positions, trades = orders.days[kept], account.positions[kept], account.trades[kept]
    contributions, rates = 1e4 * account.earned[kept], newest[sessions]
    gross, borrow = contributions.sum(axis=1), np.zeros(len(sessions))
    traded = charged = trades.sum(axis=1)
    if relative_cost is not None:
        charged = (trades * relative_cost[rates]).sum(axis=1)
    if daily_borrow_bps is not None:
        borrow = (np.maximum(-positions, 0) * daily_borrow_bps[rates]).sum(axis=1)

    share, explained = np.zeros((2, n_sessions))
    share[sessions] = 1 / active[sessions]
    cohort_gross, unpriced = np.zeros(len(weights)), 0
    for age, (cohorts, days) in enumerate(ages):
        held, returns = weights[cohorts], (close_to_close if age else open_to_close)[days]
        if (missing := np.isnan(returns)).any():
            unpriced += int((missing & (held != 0))[share[days] > 0].sum())
            returns[missing] = 0.0
        earned = 1e4 * share[days] * np.vecdot(held, returns)
        explained[days] += earned
        cohort_gross[cohorts] += earned

    def by_cohort(amounts: Floats, owners: Integers = rates) -> Floats:
        return np.asarray(np.bincount(owners, amounts, len(weights)), dtype=np.float64)

    if shares:
        # Drift, and the night before a trade, belong to what was held the evening before.
        evening = np.where(np.r_[0, active][sessions] > 0, newest[sessions - 1], rates)
        cohort_gross += by_cohort(gross - explained[sessions], evening)
        unpriced = int(account.unpriced[kept].sum())
    return Ledger(
        sessions=sessions,
        active_cohorts=active[sessions],
        positions=positions,
        contributions_bps=contributions,
        benchmark_bps=np.zeros(len(sessions)),
        gross_bps=gross,
        traded=traded,
        charged=charged,
        borrow_bps=borrow,
        cohort_gross_bps=cohort_gross,
        # A date's trades are netted across cohorts, so its whole cost goes to the newest one.
        cohort_traded=by_cohort(traded),
        cohort_charged=by_cohort(charged),
        cohort_borrow_bps=by_cohort(borrow),
        unpriced=unpriced,
        stranded=account.stranded,
    )


def exit_returns(open_to_close: Floats, close_to_close: Floats, days_held: Integers) -> Floats:
    """The move from each session's close to the price at which shares that are due are sold.

    That is the next price, or the close itself if the next session is not among `days_held`.
    """
    nights = _night_returns(open_to_close, close_to_close)
    priced = ~(np.isnan(open_to_close) & np.isnan(close_to_close))
    onward = np.zeros(nights.shape)
    for session in reversed(range(len(nights) - 1)):
        onward[session] = np.where(priced[session + 1], nights[session + 1], onward[session + 1])
    is_last = ~np.isin(np.arange(len(nights)) + 1, days_held)
    return np.where(is_last[:, None] & priced, 0.0, onward)


def _night_returns(open_to_close: Floats, close_to_close: Floats) -> Floats:
    """The move from a stock's last close to its first price of a session, dividends included."""
    day = 1 + np.nan_to_num(open_to_close)
    night = (1 + close_to_close) / np.where(day > 0, day, np.nan) - 1
    return np.asarray(np.nan_to_num(night, copy=False))


def _orders(
    weights: Floats, ages: list[tuple[Integers, Integers]], active: Integers, exits: Integers
) -> _Orders:
    days, row = np.flatnonzero(active), np.cumsum(active > 0) - 1
    targets, entering = np.zeros((2, len(days), weights.shape[1]))
    for cohorts, sessions in reversed(ages):
        targets[row[sessions]] += weights[cohorts]
    cohorts, starts = ages[0]
    entering[row[starts]] = weights[cohorts]
    changes = np.isin(np.arange(len(active)), np.r_[starts, exits])
    targets /= active[days, None]
    entering /= active[days, None]
    return _Orders(days, targets, entering, changes)


def _hold_weights(orders: _Orders, open_to_close: Floats, close_to_close: Floats) -> _Account:
    """Trade at the paper's times. It charges only for changes of target, and no closing trade."""
    days, targets, entering, _ = orders
    earned, first_day = (targets - entering) * close_to_close[days], entering * open_to_close[days]
    earned[np.isnan(earned)] = first_day[np.isnan(first_day)] = 0.0
    earned += first_day
    trades, rolled = targets.copy(), np.flatnonzero(np.diff(days) == 1)
    trades[rolled + 1] -= targets[rolled]
    never = np.zeros(targets.shape[1], dtype=np.bool_)
    return _Account(targets, earned, np.abs(trades, out=trades), np.zeros_like(days), never)


def _hold_shares(
    orders: _Orders, open_to_close: Floats, close_to_close: Floats, delisted: Flags
) -> _Account:
    """Trade at the open when the cohorts change, and sell at the close when none will be left.

    An order waits until its stock has a price. A delisted stock turns into cash. What a stock that
    cannot be sold earns after the last cohort has closed is booked on that cohort's last day.
    """
    days, targets, _, changes = orders
    positions, earned, trades = np.zeros((3, *targets.shape))
    unpriced, n_sessions = np.zeros_like(days), len(close_to_close)
    held, flat = np.zeros((2, targets.shape[1]))
    waiting = np.zeros(len(held), dtype=np.bool_)
    first = int(days.min(initial=n_sessions))
    gone = np.ascontiguousarray(delisted[first:])
    daytime, whole = (np.ascontiguousarray(x[first:]) for x in (open_to_close, close_to_close))
    nights, moves = _night_returns(daytime, whole), np.nan_to_num(daytime)
    opens = ~np.isnan(daytime)
    opens[1:] &= ~gone[:-1]
    closes = (opens | ~np.isnan(whole)) & ~gone
    has_gaps = np.asarray(~closes.all(axis=1))
    live = np.isin(np.arange(n_sessions + 1), [*days, n_sessions])
    rows = np.cumsum(live) - 1

    def trade(priced: Flags, wanted: Floats) -> bool:
        """Fill the orders that can be filled, and say whether any still wait."""
        due = waiting & priced
        trades[row] += np.abs(wanted - held) * due
        np.copyto(held, wanted, where=due)
        waiting[due] = False
        return bool(np.count_nonzero(waiting))

    is_trading = False
    for at, session in enumerate(range(first, n_sessions)):
        if not (live[session] or held.any()):
            continue
        row = rows[session]
        target = targets[row] if live[session] else flat
        if changes[session]:
            is_trading, waiting[:] = True, (target != 0) | (held != 0)
        made = held * nights[at]
        held += made
        if is_trading:
            is_trading = trade(opens[at], target * max(1 + made.sum(), 0))
        if live[session]:
            positions[row] = held
        gain = held * moves[at]
        held += gain
        made += gain
        earned[row] += made
        capital = 1 + made.sum()
        if has_gaps[at]:
            held[gone[at]] = 0
            unpriced[row] += np.count_nonzero(held[~closes[at]])
        if not live[session + 1]:
            is_trading, target, waiting[:] = True, flat, held != 0
        if is_trading:
            is_trading = trade(closes[at], target * capital)
        # A broker closes an account that has lost all its capital, until the next trade.
        held *= 1 / capital if capital > 0 else 0
    return _Account(positions, earned, trades, unpriced, (held != 0) & ~closes[-1:].any(axis=0))
