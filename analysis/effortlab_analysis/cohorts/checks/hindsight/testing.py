"""The one-sided tests that the checks of hindsight share. A date is the unit of evidence."""

import math

import pandas as pd
from scipy.special import stdtr

from effortlab_analysis.stats.means import Estimate, Floats, is_constant
from effortlab_analysis.stats.multiple import holm

FEWEST_PROBED = 10
LEVEL = 0.05


def across_dates(series: Floats, if_constant: str) -> Estimate:
    """Student's t on one value for each probed date. Probed dates share no return."""
    n = len(series)
    mean = float(series.mean()) if n else math.nan
    if n < FEWEST_PROBED:
        reason = f"too few probed dates: {n}, where a test needs {FEWEST_PROBED}"
        return Estimate(mean, math.nan, n, reason=reason)
    if is_constant(series):
        return Estimate(mean, 0.0, n, reason=if_constant if mean <= 1e-12 else None)
    return Estimate(mean, float(series.std(ddof=1)) / math.sqrt(n), n, n - 1)


def above_zero(found: Estimate) -> float:
    """The one-sided p-value of a positive mean."""
    if found.reason:
        return math.nan
    if found.df is None:
        # The same positive value on every date, as from a perfect memory: the sign test.
        return 0.5**found.n
    return float(stdtr(found.df, -found.statistic))


def with_finding(table: pd.DataFrame) -> pd.DataFrame:
    """Add `p_holm`, over the rows that could be tested, and whether it `found` hindsight."""
    p = table["p"].astype(float)
    adjusted = pd.Series(holm(p.dropna()), index=p.dropna().index).reindex(table.index)
    table.insert(list(table.columns).index("p") + 1, "p_holm", adjusted)
    table.insert(list(table.columns).index("reason"), "found", adjusted < LEVEL)
    return table
