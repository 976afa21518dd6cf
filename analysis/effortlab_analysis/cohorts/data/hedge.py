"""Each stock's return less its hedge, with factors estimated from the past alone.

A stock's hedge is its regression on the other active stocks, under a factor model of their
covariance. What is left is weighted by one over its volatility. The weights are scaled so that
skill which is linear in the score and specific to the stock earns the same, in expectation, on
hedged returns as on raw ones.
"""

from dataclasses import dataclass

import numpy as np

from effortlab_analysis.cohorts.data.ledger import Flags, Integers
from effortlab_analysis.stats.means import Floats

WINDOW = 252
LEAST_HISTORY = 40
MOST_FACTORS = 10
STOCKS_PER_FACTOR = 8
DAYS_PER_FACTOR = 12
# Daily returns are cut at this many standard deviations: one earnings day is not a factor.
CLIP = 4.0
# Two share classes explain each other almost fully. The floor keeps their hedges bounded.
LEAST_SPECIFIC_SHARE = 0.1
# A price that hardly moves, as under a takeover bid, must not take over the estimate.
MOST_WEIGHT = 2.0


@dataclass(frozen=True, slots=True)
class Hedge:
    """What takes the common factors out of each stock's return, for each formation date.

    The hedged return of stock i is `own[i] * r[i] - loadings[i] @ (r @ mimicking)`.
    """

    mimicking: Floats
    """[date, stock, factor]: the portfolio that estimates each factor's return."""
    loadings: Floats
    """[date, stock, factor], zero for a stock that is not hedged."""
    own: Floats
    """[date, stock]: one for a stock that is not hedged."""

    @property
    def hedged_dates(self) -> int:
        return int(self.loadings.any(axis=(1, 2)).sum())

    def apply(self, held: Floats) -> Floats:
        """Hedge returns laid out as [date, holding day, stock]."""
        explained = held @ self.mimicking @ self.loadings.transpose(0, 2, 1)
        return held * self.own[:, None, :] - explained


def estimate_hedge(returns: Floats, formed: Integers, active: Flags) -> Hedge:
    """Fit one hedge for each formation date.

    `returns` is [session, stock], close to close, NaN where unknown. Date d is formed on the
    morning of session `formed[d]` and sees only the sessions before it, and only the stocks
    that are `active[d]`. A stock with too little history stays unhedged and hedges no other.
    """
    mimicking = np.zeros((*active.shape, MOST_FACTORS))
    loadings = np.zeros_like(mimicking)
    own = np.ones(active.shape)
    for date, session in enumerate(formed):
        past = returns[max(session - WINDOW, 0) : session]
        stocks = np.flatnonzero(active[date] & ((np.abs(past) > 0).sum(axis=0) >= LEAST_HISTORY))
        if len(stocks) < STOCKS_PER_FACTOR:
            continue
        exposure, specific = _factor_model(past[:, stocks])
        count = exposure.shape[1]
        # Woodbury: the inverse covariance, each row divided by its diagonal, at O(stocks) cost.
        scaled = exposure / specific[:, None]
        portfolio = np.linalg.solve(np.eye(count) + exposure.T @ scaled, scaled.T).T
        leverage = (portfolio * exposure).sum(axis=1)
        precision = np.sqrt((1 - leverage) / specific)
        weight = np.minimum(precision / np.median(precision), MOST_WEIGHT)
        gain = weight / (1 - leverage)
        # Centred scores earn the trace of the centred map, which is n - 1 for raw returns.
        of_ones = gain * (1 - exposure @ portfolio.sum(axis=0))
        gain *= (len(stocks) - 1) / (weight.sum() - of_ones.mean())
        mimicking[date, stocks, :count] = portfolio
        loadings[date, stocks, :count] = gain[:, None] * exposure
        own[date, stocks] = gain
    return Hedge(mimicking, loadings, own)


def _factor_model(past: Floats) -> tuple[Floats, Floats]:
    """Exposures to the leading principal components of the correlations, and specific variances."""
    known = np.isfinite(past)
    days = known.sum(axis=0)
    filled = np.where(known, past, 0.0)
    limit = CLIP * np.sqrt((filled**2).sum(axis=0) / days)
    clipped = np.clip(filled, -limit, limit)
    squares = (clipped**2).sum(axis=0)
    unit = clipped / np.sqrt(squares)
    sessions, stocks = int(known.any(axis=1).sum()), past.shape[1]
    count = min(MOST_FACTORS, stocks // STOCKS_PER_FACTOR, sessions // DAYS_PER_FACTOR)
    # Both Gram matrices have the same leading eigenvalues; the smaller one is cheaper.
    if stocks <= len(unit):
        values, vectors = np.linalg.eigh(unit.T @ unit)
        common = vectors[:, -count:] * np.sqrt(values[-count:].clip(0))
    else:
        common = unit.T @ np.linalg.eigh(unit @ unit.T)[1][:, -count:]
    specific = np.maximum(1 - (common**2).sum(axis=1), LEAST_SPECIFIC_SHARE)
    variance = squares / days
    return common * np.sqrt(variance)[:, None], specific * variance
