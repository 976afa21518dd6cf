"""Is an arm's skill greater on the stocks that it can recall, or can name behind the mask?"""

from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers, by_arm, on_grid
from effortlab_analysis.cohorts.checks.hindsight.recall import own_returns
from effortlab_analysis.cohorts.checks.hindsight.testing import (
    above_zero,
    across_dates,
    with_finding,
)
from effortlab_analysis.cohorts.checks.holding import NO_VIEW
from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Portfolios,
    centred,
    estimate,
    in_bps,
)
from effortlab_analysis.cohorts.data.study import Arm
from effortlab_analysis.stats.association import midranks
from effortlab_analysis.stats.means import Floats


def skill_concentration(portfolios: Portfolios, probes: ProbeAnswers) -> pd.DataFrame:
    """Compare skill on the stocks that a probe marks as `known` with that on the `other` ones.

    Skill is in bps a day, as if the whole sharp book earned like those stocks. Both groups come
    from the same date, so a good spell for the arm counts for neither.
    """
    study, own, rows = portfolios.study, own_returns(portfolios), []
    recalled = {
        arm: best_recalled(portfolios, on_grid(study, answers, "return_percent"), own)
        for arm, answers in by_arm(study, probes.recall).items()
    }
    named = {
        arm: on_grid(study, answers, "named")
        for arm, answers in by_arm(study, probes.unmask).items()
    }
    for arm in study.arms:
        asked, groups = (arm.model, arm.effort), {}
        if asked in recalled:
            groups["recall"] = recalled[asked]
        if asked in named and arm.inputs == "masked":
            groups["unmask"] = named[asked] == 1, named[asked] == 0
        for probe, pair in groups.items():
            known, other, stock_se = _skill_of(portfolios, arm, *pair)
            gap = known - other
            found = estimate(gap, NO_VIEW) if probe == "recall" else across_dates(gap, NO_VIEW)
            # A stock tends to stay in its group. If skill differs lastingly between stocks, any
            # grouping shows a steady gap, which only the spread across stocks reveals as luck.
            found = found if found.reason else replace(found, se=max(found.se, stock_se))
            reason = found.reason if len(gap) else "on no date did the probe divide the stocks"
            tested = in_bps(found) | {"p": above_zero(found)}
            levels = pd.Series(known).mean(), pd.Series(other).mean()
            rows.append((*arm, probe, found.n, *levels, *tested.values(), reason))
    columns = [*Arm._fields, "probe", "cohorts", "known_bps", "other_bps", *BPS_COLUMNS, "reason"]
    return with_finding(pd.DataFrame(rows, columns=columns))


def best_recalled(portfolios: Portfolios, said: Floats, own: Floats) -> tuple[Flags, Flags]:
    """Split each date's stocks into the halves that earlier probes show best and worst recalled.

    Only probes whose holding period has ended count. One that shared a return with the cohort
    would mark a stock as recalled wherever a mere liking for it happened to pay.
    """
    absent = np.isnan(said + own)
    agreement = np.ones(said.shape)
    for values in said, own:
        ranks = centred(midranks(np.where(absent, np.nan, values)))
        agreement *= ranks / np.maximum((~absent).sum(axis=1, keepdims=True), 1)
    starts = portfolios.study.formation_sessions
    ended = np.searchsorted(starts + portfolios.study.holds, starts, side="right")
    total, count = (
        np.vstack([np.zeros(said.shape[1]), np.cumsum(each, axis=0)])[ended]
        for each in (agreement, ~absent)
    )
    record = np.where(portfolios.active & (count > 0), total / np.maximum(count, 1), np.nan)
    middle = pd.DataFrame(record).median(axis="columns").to_numpy()[:, None]
    return record > middle, record <= middle


def _skill_of(
    portfolios: Portfolios, arm: Arm, known: Flags, other: Flags
) -> tuple[Floats, Floats, float]:
    """Each group's skill on the closed cohorts that have both, and the gap's error by stock."""
    stocks = portfolios.active.sum(axis=1, keepdims=True)
    dates = portfolios.complete(arm) & portfolios.closed & known.any(axis=1) & other.any(axis=1)
    earned = (stocks * portfolios.weights(arm, "sharp") * portfolios.hedged.mean(axis=1))[dates]
    skill, influence = [], []
    for group in known[dates], other[dates]:
        share = group / group.sum(axis=1, keepdims=True)
        skill.append((share * earned).sum(axis=1))
        influence.append((share * (earned - skill[-1][:, None])).sum(axis=0))
    error = np.linalg.norm(influence[0] - influence[1]) / max(dates.sum(), 1)
    return skill[0], skill[1], float(error)
