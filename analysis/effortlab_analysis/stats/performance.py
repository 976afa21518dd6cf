"""The usual summary of one portfolio's daily returns (Chen and Wang 2026, appendix F)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from effortlab_analysis.stats.means import as_series, is_constant

SESSIONS_A_YEAR = 252


@dataclass(frozen=True, slots=True)
class Performance:
    """How a portfolio did over its whole path. All are fractions, but for `net_bps`."""

    net_bps: float = math.nan
    annual_return: float = math.nan
    """Compounded."""
    annual_volatility: float = math.nan
    sharpe: float = math.nan
    """Mean over standard deviation, annualised, with no risk-free rate."""
    sharpe_compounded: float = math.nan
    """`annual_return` over `annual_volatility`, which is what the paper's tables fit."""
    max_drawdown: float = math.nan


def performance(net_bps: ArrayLike) -> Performance:
    """Summarise daily net returns, given in bps."""
    returns = as_series(net_bps) / 1e4
    if not len(returns):
        return Performance()
    # A book that has lost everything stays at nothing.
    wealth = np.cumprod(np.maximum(1 + returns, 0))
    annual_return = float(wealth[-1] ** (SESSIONS_A_YEAR / len(returns)) - 1)
    volatility = math.nan
    if not is_constant(returns):
        volatility = float(returns.std(ddof=1)) * math.sqrt(SESSIONS_A_YEAR)
    return Performance(
        net_bps=float(returns.mean()) * 1e4,
        annual_return=annual_return,
        annual_volatility=volatility,
        sharpe=float(returns.mean()) * SESSIONS_A_YEAR / volatility,
        sharpe_compounded=annual_return / volatility,
        max_drawdown=float(np.max(1 - wealth / np.maximum(np.maximum.accumulate(wealth), 1))),
    )
