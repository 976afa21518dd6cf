"""The paired effect and the four-way decision (Chen and Wang 2026, sections 3.1 and 4.3)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from effortlab_analysis.stats.means import (
    Estimate,
    Interval,
    as_series,
    ewc,
    ewc_df,
    most_cautious,
    newey_west,
)

Decision = Literal["material_benefit", "harm", "no_material_benefit", "inconclusive"]

Finding = Literal["gain", "loss", "no gain worth having", "could not tell"]

FEWEST_DATES = 20
"""Below this, a five-lag Newey-West test rejects a true null more than one time in six."""

IDENTICAL = "the two arms earned the same on every date, so there is no difference to test"


@dataclass(frozen=True, slots=True)
class PairedEffect:
    """A mean daily difference and its tests. With a `reason`, intervals and p-values are NaN.

    `se_bps` to `p`, the bounds, `mde_bps` and `paper_decision` are the paper's, by Newey-West,
    which rejects too often on few dates. The `calibrated` interval and p-value are the more
    cautious of that and EWC, and `decision` follows them.
    """

    return_dates: int
    mean_bps: float
    se_bps: float
    ci_low_bps: float
    ci_high_bps: float
    p: float
    decision: Decision
    paper_decision: Decision
    calibrated_low_bps: float
    calibrated_high_bps: float
    calibrated_p: float
    lower_bound_bps: float
    upper_bound_bps: float
    mde_bps: float
    ewc_low_bps: float
    ewc_high_bps: float
    ewc_p: float
    reason: str | None


def decide(estimate: Estimate | Interval, threshold: float = 0.25) -> Decision:
    """Judge an interval by the paper's four-way rule. Harm meets the third, so order matters."""
    if estimate.ci_low > threshold:
        return "material_benefit"
    if estimate.ci_high < 0:
        return "harm"
    if estimate.upper_bound < threshold:
        return "no_material_benefit"
    return "inconclusive"


def paired_effect(
    diff_bps: ArrayLike, *, lags: int = 5, threshold_bps: float = 0.25
) -> PairedEffect:
    """The mean of daily differences (arm minus baseline, in date order), and what it supports."""
    diff = as_series(diff_bps)
    # Equal books summed in another order differ by rounding, which is no effect.
    diff = np.where(np.abs(diff) < 1e-9, 0.0, diff)
    estimate = newey_west(diff, lags)
    needed = max(FEWEST_DATES, lags + 2)
    reason = estimate.reason
    if len(diff) < needed:
        reason = f"too few return dates: {len(diff)}, where a test needs {needed}"
    elif not diff.any():
        reason = IDENTICAL
    withheld = Estimate(estimate.mean, math.nan, len(diff))
    primary, cosine = (withheld, withheld) if reason else (estimate, ewc(diff))
    calibrated = most_cautious(primary, cosine)
    return PairedEffect(
        return_dates=len(diff),
        mean_bps=estimate.mean,
        se_bps=estimate.se,
        ci_low_bps=primary.ci_low,
        ci_high_bps=primary.ci_high,
        p=primary.p,
        decision=decide(calibrated, threshold_bps),
        paper_decision=decide(primary, threshold_bps),
        calibrated_low_bps=calibrated.ci_low,
        calibrated_high_bps=calibrated.ci_high,
        calibrated_p=calibrated.p,
        lower_bound_bps=primary.lower_bound,
        upper_bound_bps=primary.upper_bound,
        mde_bps=estimate.mde,
        ewc_low_bps=cosine.ci_low,
        ewc_high_bps=cosine.ci_high,
        ewc_p=cosine.p,
        reason=reason,
    )


def joint_margin(effect: PairedEffect, family: int) -> float:
    """Half the width of the calibrated interval, widened to hold together with the `family`'s.

    Each interval gets an equal share of the 5% (Bonferroni). NaN where there is no test.
    """
    if math.isnan(effect.calibrated_p):
        return math.nan
    level, n = 1 - 0.025 / family, effect.return_dates
    paper, cosine = Estimate(0.0, effect.se_bps, n), Estimate(0.0, 1.0, n, ewc_df(n))
    widening = cosine.margin(level) / cosine.margin(0.975)
    return max(paper.margin(level), (effect.ewc_high_bps - effect.mean_bps) * widening)


def finding(low_bps: float, high_bps: float, threshold_bps: float) -> Finding:
    """Say what an interval shows. A gain must lie wholly above the threshold."""
    if low_bps > threshold_bps:
        return "gain"
    if high_bps < 0:
        return "loss"
    return "no gain worth having" if high_bps < threshold_bps else "could not tell"
