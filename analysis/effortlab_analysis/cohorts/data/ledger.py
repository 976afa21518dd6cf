"""Scores to legs, and overlapping cohorts to daily returns (Chen and Wang 2026, section 4.1).

Rows are formation dates or sessions. Columns are assets, in ascending order of identifier.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from effortlab_analysis.stats.means import Floats

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Legs:
    weights: Floats
    """Each leg sums to one dollar. A date with too few candidates is all zeros."""
    tied: Flags
    """Held only because the tie rule preferred it to a name with the same signal."""
    fallback: Flags
    """One for each date: too many abstained, so abstainers were ranked as well."""

    @property
    def formed(self) -> Flags:
        return np.asarray(self.weights.any(axis=1))


@dataclass(frozen=True, slots=True)
class Ledger:
    """One value for each return date; the `cohort_` fields have one for each formation date."""

    sessions: Integers
    active_cohorts: Integers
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
    """Days on which a cohort held a name that had no return. Such a name earns nothing."""

    def costs_bps(self, cost_bps: float) -> Floats:
        return cost_bps * self.charged + self.borrow_bps

    def net_bps(self, cost_bps: float) -> Floats:
        return self.gross_bps - self.costs_bps(cost_bps)

    def cohort_net_bps(self, cost_bps: float) -> Floats:
        """These add up to the sum of `net_bps`."""
        return self.cohort_gross_bps - cost_bps * self.cohort_charged - self.cohort_borrow_bps

    def less(self, benchmark: "Ledger") -> "Ledger":
        """What it earned beyond a benchmark that is held on the same days, free of cost."""
        return replace(
            self,
            gross_bps=self.gross_bps - benchmark.gross_bps,
            cohort_gross_bps=self.cohort_gross_bps - benchmark.cohort_gross_bps,
        )


def signal(score: Floats, confidence: Floats, neutral: Flags) -> Floats:
    """Equation 2. `neutral` marks abstentions and imputed rows."""
    return np.where(neutral, 0.0, score * (0.5 + 0.5 * confidence))


def select_legs(
    signals: Floats, names_per_side: int | Integers, abstain: Flags | None = None
) -> Legs:
    """Sort once on (signal, identifier), short the head and buy the tail. NaN is no candidate."""
    candidate = ~np.isnan(signals)
    eligible = candidate if abstain is None else candidate & ~abstain
    count = np.broadcast_to(names_per_side, len(signals))
    formed = (count > 0) & (candidate.sum(axis=1) >= 2 * count)
    fallback = formed & (eligible.sum(axis=1) < 2 * count)
    eligible = np.where(fallback[:, None], candidate, eligible)
    # Rounded so that 0.48 x 0.9 ties with 0.54 x 0.8.
    ranked = np.where(eligible, signals.round(12), np.inf)

    order = np.argsort(ranked, axis=1, kind="stable")
    place = np.empty_like(order)
    np.put_along_axis(place, order, np.arange(order.shape[1]), axis=1)
    count, ranks = np.where(formed, count, 0)[:, None], eligible.sum(axis=1)[:, None]
    weights, tied = np.zeros(signals.shape), np.zeros(signals.shape, dtype=np.bool_)
    sides = (-1, place < count, count), (1, eligible & (place >= ranks - count), ranks - count - 1)
    for side, held, first_left_out in sides if signals.size else ():
        weights += held * (side / np.maximum(count, 1))
        left_out = np.take_along_axis(order, first_left_out, axis=1)
        tied |= held & (ranked == np.take_along_axis(ranked, left_out, axis=1))
    return Legs(weights, tied, fallback)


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
) -> Ledger:
    """Hold each row of `weights` for `hold` sessions from the open, averaging active cohorts.

    `formation_sessions` ascends and indexes the rows of the returns; it may run past their end.
    Rows that are not `formed` open no cohort. The first `warm_up` return dates are dropped, by
    default `hold - 1`. The two costs are shaped as `weights`; a session bears its newest cohort's.
    """
    n_sessions = len(close_to_close)
    opened = np.arange(len(weights)) if formed is None else np.flatnonzero(formed)
    ages = []
    holds, longest = np.broadcast_to(hold, len(weights)), int(np.max(hold, initial=1))
    for age in range(longest):
        cohorts = opened[(age < holds[opened]) & (formation_sessions[opened] + age < n_sessions)]
        ages.append((cohorts, formation_sessions[cohorts] + age))

    active = np.zeros(n_sessions, dtype=np.int64)
    newest = np.zeros(n_sessions, dtype=np.int64)
    for cohorts, days in reversed(ages):
        active[days] += 1
        newest[days] = cohorts
    sessions = np.flatnonzero(active)[longest - 1 if warm_up is None else warm_up :]
    # The book has a row for each session that holds something, after a first row of zeros.
    row = np.cumsum(active > 0) * (active > 0)
    book = np.zeros((np.count_nonzero(active) + 1, weights.shape[1]))
    for cohorts, days in reversed(ages):
        book[row[days]] += weights[cohorts]
    book[1:] /= active[active > 0, None]
    now, rates = book[row[sessions]], newest[sessions]
    trades = np.abs(now - book[np.r_[0, row][sessions]])
    traded = charged = trades.sum(axis=1)
    borrow = np.zeros(len(sessions))
    if relative_cost is not None:
        charged = (trades * relative_cost[rates]).sum(axis=1)
    if daily_borrow_bps is not None:
        borrow = (np.maximum(-now, 0) * daily_borrow_bps[rates]).sum(axis=1)

    share = np.zeros(n_sessions)
    share[sessions] = 1 / active[sessions]
    gross, cohort_gross, unpriced = np.zeros(n_sessions), np.zeros(len(weights)), 0
    for age, (cohorts, days) in enumerate(ages):
        held, returns = weights[cohorts], (close_to_close if age else open_to_close)[days]
        if (missing := np.isnan(returns)).any():
            unpriced += int((missing & (held != 0))[share[days] > 0].sum())
            returns[missing] = 0.0
        earned = 1e4 * share[days] * np.vecdot(held, returns)
        gross[days] += earned
        cohort_gross[cohorts] += earned
    # A date's trades are netted across cohorts, so its whole cost goes to the newest one.
    by_cohort = [np.bincount(rates, cost, len(weights)) for cost in (traded, charged, borrow)]
    return Ledger(
        sessions=sessions,
        active_cohorts=active[sessions],
        gross_bps=gross[sessions],
        traded=traded,
        charged=charged,
        borrow_bps=borrow,
        cohort_gross_bps=cohort_gross,
        cohort_traded=np.asarray(by_cohort[0], dtype=np.float64),
        cohort_charged=np.asarray(by_cohort[1], dtype=np.float64),
        cohort_borrow_bps=np.asarray(by_cohort[2], dtype=np.float64),
        unpriced=unpriced,
    )
