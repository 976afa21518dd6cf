"""What a lasting tilt earns by the luck of the period, beyond what its daily returns reveal.

A style can pay for a whole year and not in the next, which no estimate from one series within that
year can see. All the features together show it: if their mean returns are more dispersed than
their daily variances allow, the arms' tilt is taken to be as much noisier.
"""

import math
from dataclasses import replace

import numpy as np

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.stats.means import Estimate, Floats
from effortlab_analysis.stats.paired import FEWEST_DATES

# A feature that truly pays raises the dispersion without end, and could then never be detected.
MOST_DISPERSION = 3.0


def tilt_luck(
    portfolios: Portfolios, weights: Floats, formed: Flags, period: Flags | None = None
) -> float:
    """The variance to add to each hedged return date, in bps squared.

    The tilt is fitted to `weights` on the `formed` dates. It meets the returns of the cohorts
    of `period`, which by default are the same.
    """
    if not portfolios.study.features:
        return 0.0
    cohorts = formed if period is None else period
    returns = np.array(
        [portfolios.by_return_date(each, cohorts) for each in portfolios.feature_earnings]
    )
    days = returns.shape[1]
    if days < FEWEST_DATES or not (variance := returns.var(axis=1, ddof=1).sum()) > 0:
        return 0.0
    dispersion = days * (returns.mean(axis=1) ** 2).sum() / variance
    exposure = (weights[:, None] @ portfolios.features)[formed, 0].sum(axis=0)
    slopes = np.linalg.lstsq(portfolios.feature_products[formed].sum(axis=0), exposure, rcond=1e-9)[
        0
    ]
    return float((slopes @ returns).var(ddof=1) * (np.clip(dispersion, 1, MOST_DISPERSION) - 1))


def widened(found: Estimate, luck: float) -> Estimate:
    """Add `tilt_luck` to an estimate, if it has a standard error."""
    return found if found.reason else replace(found, se=math.sqrt(found.se**2 + luck / found.n))
