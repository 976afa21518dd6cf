"""Scores to legs, and overlapping cohorts to daily returns (Chen and Wang 2026, section 4.1).

Rows are formation dates or sessions. Columns are assets, in ascending order of identifier.
"""

from dataclasses import dataclass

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
    cohort_gross_bps: Floats
    cohort_traded: Floats
    unpriced: int
    """Days on which a cohort held a name that had no return. Such a name earns nothing."""

    def net_bps(self, cost_bps: float) -> Floats:
        return self.gross_bps - cost_bps * self.traded

    def cohort_net_bps(self, cost_bps: float) -> Floats:
        """These add up to the sum of `net_bps`."""
        return self.cohort_gross_bps - cost_bps * self.cohort_traded


def signal(score: Floats, confidence: Floats, neutral: Flags) -> Floats:
    """Equation 2. `neutral` marks abstentions and imputed rows."""
    return np.where(neutral, 0.0, score * (0.5 + 0.5 * confidence))


def select_legs(signals: Floats, names_per_side: int, abstain: Flags | None = None) -> Legs:
    """Sort once on (signal, identifier), short the head and buy the tail. NaN is no candidate."""
    candidate = ~np.isnan(signals)
    eligible = candidate if abstain is None else candidate & ~abstain
    formed = candidate.sum(axis=1) >= 2 * names_per_side
    fallback = formed & (eligible.sum(axis=1) < 2 * names_per_side)
    eligible = np.where(fallback[:, None], candidate, eligible)
    # Rounded so that 0.48 x 0.9 ties with 0.54 x 0.8.
    ranked = np.where(eligible, signals.round(12), np.inf)

    weights, tied = np.zeros(signals.shape), np.zeros(signals.shape, dtype=np.bool_)
    rows = np.flatnonzero(formed)[:, None]
    order = np.argsort(ranked, axis=1, kind="stable")
    last = eligible.sum(axis=1)[rows] - 1
    depth = np.arange(names_per_side + 1)
    for side, places in ((-1, depth), (1, last - depth)):
        names = order[rows, places]
        held, first_left_out = names[:, :-1], names[:, -1:]
        weights[rows, held] = side / names_per_side
        tied[rows, held] = ranked[rows, held] == ranked[rows, first_left_out]
    return Legs(weights, tied, fallback)


def cohort_ledger(
    weights: Floats,
    formation_sessions: Integers,
    open_to_close: Floats,
    close_to_close: Floats,
    hold: int = 5,
    *,
    formed: Flags | None = None,
) -> Ledger:
    """Hold each row of `weights` for `hold` sessions from the open, averaging active cohorts.

    `formation_sessions` ascends and indexes the rows of the returns; it may run past their end.
    Rows that are not `formed` open no cohort. The first `hold - 1` return dates are warm-up.
    """
    n_sessions = len(close_to_close)
    opened = np.arange(len(weights)) if formed is None else np.flatnonzero(formed)
    ages = []
    for age in range(hold):
        cohorts = opened[formation_sessions[opened] + age < n_sessions]
        ages.append((cohorts, formation_sessions[cohorts] + age))

    active = np.zeros(n_sessions, dtype=np.int64)
    newest = np.zeros(n_sessions, dtype=np.int64)
    book = np.zeros(close_to_close.shape)
    for cohorts, days in reversed(ages):
        active[days] += 1
        newest[days] = cohorts
        book[days] += weights[cohorts]
    book /= np.maximum(active, 1)[:, None]
    sessions = np.flatnonzero(active)[hold - 1 :]
    traded = np.abs(np.diff(book, axis=0, prepend=0.0)).sum(axis=1)[sessions]

    share = np.zeros(n_sessions)
    share[sessions] = 1 / active[sessions]
    gross, cohort_gross, unpriced = np.zeros(n_sessions), np.zeros(len(weights)), 0
    for age, (cohorts, days) in enumerate(ages):
        held, returns = weights[cohorts], (close_to_close if age else open_to_close)[days]
        missing = np.isnan(returns)
        earned = 1e4 * share[days] * np.where(missing, 0.0, held * returns).sum(axis=1)
        gross[days] += earned
        cohort_gross[cohorts] += earned
        unpriced += int((missing & (held != 0))[share[days] > 0].sum())
    # A date's trades are netted across cohorts, so its whole cost goes to the newest one.
    cohort_traded = np.zeros(len(weights))
    np.add.at(cohort_traded, newest[sessions], traded)
    return Ledger(
        sessions, active[sessions], gross[sessions], traded, cohort_gross, cohort_traded, unpriced
    )
