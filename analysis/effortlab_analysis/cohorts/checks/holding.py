"""Skill by holding day, and the pattern that a leak would leave in it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Portfolios,
    estimate,
    in_bps,
)
from effortlab_analysis.cohorts.data.study import Arm
from effortlab_analysis.cohorts.effects.sharp import with_holm
from effortlab_analysis.stats.means import Floats

NO_VIEW = "the arm gave every stock the same score"


def skill_by_day(portfolios: Portfolios) -> pd.DataFrame:
    """What each arm's cohorts earn on each holding day: sharp weights, hedged, before costs."""
    rows = []
    for arm in portfolios.study.arms:
        for day, earned in enumerate(_earned(portfolios, arm).T, start=1):
            found = estimate(earned, NO_VIEW)
            rows.append((*arm, day, found.n, *in_bps(found).values(), found.reason))
    return pd.DataFrame(rows, columns=[*Arm._fields, "day", "cohorts", *BPS_COLUMNS, "reason"])


def leak_flags(portfolios: Portfolios) -> pd.DataFrame:
    """Flag skill that is there on the first day and mostly gone on the others.

    An article stamped before the open but written after it describes that day's move and no
    later one. So does news that the market is slow to price, so a flag is a reason to check
    the timestamps and no proof. `p` tests the first day against the mean of the later ones.
    """
    return first_day_flags(
        {arm: _earned(portfolios, arm) for arm in portfolios.study.arms}, Arm._fields
    )


def first_day_flags(earnings: Mapping[Any, Floats], key: Sequence[str]) -> pd.DataFrame:
    """Flag first-day skill in earnings: [cohort, holding day], under tuples that `key` names."""
    rows = []
    for name, earned in earnings.items():
        first = estimate(earned[:, 0], NO_VIEW)
        if earned.shape[1] == 1:
            later, p, reason = math.nan, math.nan, "a cohort is held for one day only"
        else:
            excess = estimate(earned[:, 0] - earned[:, 1:].mean(axis=1), NO_VIEW)
            later, p, reason = first.mean - excess.mean, excess.p, excess.reason or ""
        rows.append((*name, first.mean, first.ci_low, later, p, reason or None))
    columns = [*key, "first_day_bps", "first_day_low_bps", "later_days_bps", "p", "reason"]
    table = with_holm(pd.DataFrame(rows, columns=columns))
    return table.assign(
        flagged=(table["p_holm"] < 0.05)
        & (table["first_day_low_bps"] > 0)
        & (table["later_days_bps"] < table["first_day_bps"] / 2)
    )


def _earned(portfolios: Portfolios, arm: Arm) -> Floats:
    return by_holding_day(portfolios, portfolios.weights(arm, "sharp"), portfolios.complete(arm))


def by_holding_day(portfolios: Portfolios, sharp: Floats, formed: Flags) -> Floats:
    """What each closed cohort earned, on the holding days that all of them have."""
    shortest = portfolios.study.holds.min(initial=portfolios.hold)
    return portfolios.earned(sharp, "sharp")[formed & portfolios.closed, :shortest]
