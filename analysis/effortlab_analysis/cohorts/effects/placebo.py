"""The baseline against its own other generations: an effect that is zero by construction."""

import math

import pandas as pd
from scipy.special import ndtri

from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    ESTIMATORS,
    Portfolios,
    estimate,
    in_bps,
)
from effortlab_analysis.cohorts.data.study import Arm, Contrast
from effortlab_analysis.cohorts.effects.noise import Replay

NO_REPEATS = "too few dates were asked more than once"
SAME_ANSWERS = "the two generations earned the same on every date"


def placebo_effects(portfolios: Portfolios) -> pd.DataFrame:
    """Each later generation of a baseline minus its first, net of costs, on the shared dates."""
    study, rows = portfolios.study, []
    charge = study.settings.charge_bps()
    for arm in study.arms:
        if arm.effort != study.record.efforts[arm.model][0]:
            continue
        first = portfolios.generations[arm][1]
        for generation in study.generations[1:]:
            other = portfolios.generations[arm][generation]
            formed = first.complete & other.complete
            ours, theirs = (study.ledger(each.book, formed) for each in (other, first))
            cost = ours.costs_bps(charge) - theirs.costs_bps(charge)
            for estimator in ESTIMATORS:
                gross = ours.gross_bps - theirs.gross_bps
                if estimator != "book":
                    gross = portfolios.daily(other.sharp - first.sharp, estimator, formed)
                found = estimate(gross - cost, SAME_ANSWERS)
                rows.append(
                    (*arm, generation, estimator, found.n, *in_bps(found).values(), found.reason)
                )
    columns = [*Arm._fields, "generation", "estimator", "return_dates", *BPS_COLUMNS, "reason"]
    return pd.DataFrame(rows, columns=columns)


def variance_split(portfolios: Portfolios) -> pd.DataFrame:
    """The error of a one-generation effect over the study's dates, split by where it comes from.

    The model's sampling is the part that more generations would remove. The market's is what
    the arms' repeatable disagreement earns by chance, which only more dates reduce. 95% of
    placebo effects over as many dates fall within `placebo_band_bps` of zero.
    """
    replays = [Replay(portfolios, estimator) for estimator in ESTIMATORS]
    rows = []
    for contrast in portfolios.study.contrasts:
        dates = int(portfolios.complete(*contrast.arms).sum())
        days = dates * portfolios.study.settings.period
        for replay in replays:
            noise, placebo = (
                replay.of_pair(contrast.arms),
                replay.of_placebo(contrast.arms.baseline),
            )
            se, share = (noise.se_bps(days), noise.sampling_share) if noise else (math.nan,) * 2
            band = float(ndtri(0.975)) * placebo.se_bps(days) if placebo and dates else math.nan
            reason = "the two arms held the same" if se == 0 else NO_REPEATS
            parts = se * math.sqrt(share), se * math.sqrt(1 - share)
            values = se, *parts, share, band, reason if math.isnan(share) else None
            rows.append((*contrast, replay.estimator, dates, *values))
    columns = [
        *(*Contrast._fields, "estimator", "formation_dates", "se_bps", "sampling_se_bps"),
        *("market_se_bps", "sampling_share", "placebo_band_bps", "reason"),
    ]
    return pd.DataFrame(rows, columns=columns)
