"""Effects and skill on each side of a model's knowledge cutoff."""

import math

import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.periods import AFTER, BEFORE, periods
from effortlab_analysis.cohorts.checks.hindsight.testing import above_zero, with_finding
from effortlab_analysis.cohorts.checks.holding import NO_VIEW
from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Portfolios,
    estimate,
    in_bps,
)
from effortlab_analysis.cohorts.data.study import Arm, Contrast
from effortlab_analysis.cohorts.effects.luck import tilt_luck, widened
from effortlab_analysis.cohorts.effects.pairs import difference, primary_scores, without
from effortlab_analysis.stats.means import Estimate


def cutoff_effects(portfolios: Portfolios) -> pd.DataFrame:
    """Estimate each effect of effort before and after the model's knowledge cutoff.

    A model whose cutoff is unknown has no rows: none of its dates can be called clean.
    """
    study, rows = portfolios.study, []
    for contrast in study.contrasts:
        treated, baseline = (portfolios.weights(arm, "book") for arm in contrast.arms)
        for period, inside in periods(study, contrast.model).items():
            if not inside.any():
                continue
            a, b = (without(each, ~inside[:, None]) for each in primary_scores(study, contrast))
            paper = study.effect(difference(study, a, b).net_bps(study.settings.charge_bps()))
            formed = inside & portfolios.complete(*contrast.arms)
            gap = portfolios.difference(contrast.arms, "sharp")
            net = portfolios.daily(gap, "sharp", formed) - portfolios.extra_cost(
                treated, baseline, formed
            )
            sharp = widened(estimate(net), tilt_luck(portfolios, gap, formed))
            rows.append(
                (
                    *(*contrast, period, paper.return_dates),
                    *(getattr(paper, column) for column in BPS_COLUMNS),
                    *(paper.decision, paper.paper_decision),
                    *(paper.calibrated_low_bps, paper.calibrated_high_bps),
                    *(sharp.mean, sharp.ci_low, sharp.ci_high, paper.reason),
                )
            )
    columns = [
        *(*Contrast._fields, "period", "return_dates", *BPS_COLUMNS, "decision"),
        *("paper_decision", "calibrated_low_bps", "calibrated_high_bps"),
        *("sharp_bps", "sharp_low_bps", "sharp_high_bps", "reason"),
    ]
    return pd.DataFrame(rows, columns=columns)


def cutoff_skill(portfolios: Portfolios) -> pd.DataFrame:
    """What each arm earns before and after its cutoff: sharp weights, hedged, before costs.

    `mean_bps` is the drop, before less after. `p` is one-sided, since memory can only add skill.
    """
    rows = []
    for arm in portfolios.study.arms:
        if not (sides := periods(portfolios.study, arm.model)):
            continue
        before, after = (_skill(portfolios, arm, sides[period]) for period in (BEFORE, AFTER))
        drop = _drop(before, after)
        levels = [
            x for side in (before, after) for x in (side.n, side.mean, side.ci_low, side.ci_high)
        ]
        tested = in_bps(drop) | {"p": above_zero(drop)}
        rows.append((*arm, *levels, *tested.values(), drop.reason))
    sided = [f"{p}_{c}" for p in (BEFORE, AFTER) for c in ("dates", "bps", "low_bps", "high_bps")]
    return with_finding(pd.DataFrame(rows, columns=[*Arm._fields, *sided, *BPS_COLUMNS, "reason"]))


def _skill(portfolios: Portfolios, arm: Arm, inside: Flags) -> Estimate:
    weights, formed = portfolios.weights(arm, "sharp"), inside & portfolios.complete(arm)
    found = estimate(portfolios.daily(weights, "sharp", formed), NO_VIEW)
    return widened(found, tilt_luck(portfolios, weights, formed))


def _drop(before: Estimate, after: Estimate) -> Estimate:
    """Subtract two periods' skill. They share no return, so errors add, as in Welch's test."""
    gap, n, spread = before.mean - after.mean, before.n + after.n, 0.0
    for period, side in (BEFORE, before), (AFTER, after):
        if side.reason or not side.df:
            return Estimate(gap, math.nan, n, reason=f"{period} the cutoff, {side.reason}")
        spread += side.se**4 / side.df
    variance = before.se**2 + after.se**2
    return Estimate(gap, math.sqrt(variance), n, math.floor(variance**2 / spread + 1e-9))
