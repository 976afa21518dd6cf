"""The effect of effort from every score and generation, raw and hedged; and on rank IC."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import (
    Estimator,
    Portfolios,
    estimate,
    in_bps,
    ranked,
    views,
)
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair
from effortlab_analysis.cohorts.effects.luck import tilt_luck, widened
from effortlab_analysis.cohorts.effects.pairs import ledgers, paired
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Estimate, Floats
from effortlab_analysis.stats.multiple import holm


def net_differences(portfolios: Portfolios, pair: Pair) -> dict[str, Floats]:
    """The arm minus its baseline in bps a day, as `book`, `all_scores` (unhedged) and `sharp`.

    All three bear the trading `cost` of the paper's book. The sharp weights are a way to
    measure that book, not a portfolio that anyone pays to trade.
    """
    formed, charge = portfolios.complete(*pair), portfolios.study.settings.charge_bps()
    treated, baseline = ledgers(portfolios, *pair)
    cost = treated.costs_bps(charge) - baseline.costs_bps(charge)
    sharp = portfolios.difference(pair, "sharp")
    return {
        "book": paired(portfolios, pair).net_bps(charge),
        "all_scores": portfolios.daily(sharp, "book", formed) - cost,
        "sharp": portfolios.daily(sharp, "sharp", formed) - cost,
        "cost": cost,
    }


def sharp_estimate(
    portfolios: Portfolios, pair: Pair, daily_bps: Floats, estimator: Estimator = "sharp"
) -> Estimate:
    """The mean with its EWC error. On hedged returns that is widened for the luck of a tilt."""
    if reason := portfolios.study.too_few_periods:
        return replace(estimate(daily_bps), se=math.nan, reason=reason)
    if estimator != "sharp":
        return estimate(daily_bps)
    luck = tilt_luck(portfolios, portfolios.difference(pair, "sharp"), portfolios.complete(*pair))
    return widened(estimate(daily_bps), luck)


def rank_ic_effects(portfolios: Portfolios) -> pd.DataFrame:
    """The paired difference in Spearman's correlation of signal and holding-period return."""
    daily = {arm: _rank_ic(portfolios, arm) for arm in portfolios.study.arms}
    rows = []
    for contrast in portfolios.study.contrasts:
        closed = portfolios.complete(*contrast.arms) & portfolios.closed
        treated, baseline = (daily[arm][closed] for arm in contrast.arms)
        found = estimate(treated - baseline, "the two arms ranked equally well on every date")
        levels = estimate(baseline).mean, estimate(treated).mean
        rows.append((*contrast, found.n, *levels, *in_bps(found).values(), found.reason))
    columns = [
        *(*Contrast._fields, "formation_dates", "baseline_ic", "effort_ic"),
        *("mean", "se", "ci_low", "ci_high", "p", "reason"),
    ]
    return with_holm(pd.DataFrame(rows, columns=columns))


def with_holm(table: pd.DataFrame, p: str = "p") -> pd.DataFrame:
    """Add `p_holm` after `p`, with the whole table as the family."""
    table.insert(list(table.columns).index(p) + 1, f"{p}_holm", holm(table[p]))
    return table


def _rank_ic(portfolios: Portfolios, arm: Arm) -> Floats:
    """Each date's rank IC, averaged over generations. A name with no view ranks in the middle."""
    total, count = np.zeros((2, len(portfolios.active)))
    for generation, weights in portfolios.generations[arm].items():
        if (dates := weights.complete).any():
            signal = ranked(views(portfolios.study.scores[arm, generation])[dates]).round(12)
            total[dates] += np.nan_to_num(spearman(signal, portfolios.holding_returns[dates]))
            count += dates
    return np.asarray(total / np.maximum(count, 1))
