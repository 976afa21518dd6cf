"""Is a score new beyond known signals? Fama-MacBeth regressions, alone and beside controls."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import Portfolios, centred
from effortlab_analysis.cohorts.data.rivals import free_scores
from effortlab_analysis.cohorts.data.rules import FEWEST_PERIODS
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats, Interval, ewc, most_cautious, newey_west
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import FEWEST_DATES
from effortlab_analysis.stats.regression import cross_sectional_slopes

ALONE, BESIDE = "alone", "with controls"


def fama_macbeth(family: Family) -> pd.DataFrame:
    """Regress returns on each arm's score, alone and beside the study's `controls`."""
    portfolios, study = family.portfolios, family.study
    controls = study_controls(portfolios, study.settings.controls)
    return tabled(
        [
            row
            for arm in study.arms
            for row in regressions(
                portfolios, family.name(arm), study.scores[arm, 1].rounded, controls
            )
        ]
    )


def study_controls(portfolios: Portfolios, names: Sequence[str]) -> dict[str, Floats]:
    """Find each control among the user's rivals, the features, and then the free scores."""
    study, found = portfolios.study, {}
    for name in names:
        feature = feature_name(name)
        if name in study.benchmarks:
            found[name] = study.benchmarks[name]
        elif feature in (features := {**study.features, **study.own.features}):
            found[name] = features[feature]
        elif name in (free := free_scores(portfolios)):
            found[name] = free[name]
        else:
            usable = ", ".join([*study.benchmarks, *free, *study.features])
            raise AnalysisError(f'study.controls: there is no "{name}". Use any of: {usable}.')
    return found


def feature_name(name: str) -> str:
    """Spell a name as features are stored, whatever its case and spacing."""
    return re.sub(r"\W+", "_", name.casefold()).strip("_")


def regressions(
    portfolios: Portfolios, name: str, score: Floats, controls: Mapping[str, Floats]
) -> Iterator[dict[str, Any]]:
    """Fit one score alone and beside the controls, on the same stocks and dates.

    Each variable is standardised on each date. So a slope is what one standard deviation earns,
    in bps for each day held, whatever the score's scale.
    """
    returns = 1e4 * portfolios.holding_returns / portfolios.study.holds[:, None]
    variables = [score, *controls.values()]
    used = np.asarray(np.isfinite([returns, *variables]).all(axis=0))
    x = np.stack([_standardised(values, used) for values in variables], axis=2)
    alone, beside = (cross_sectional_slopes(returns, each, used) for each in (x[:, :, :1], x))
    # A date on which the controls explain the score says nothing of what is new in it.
    explained = np.isnan(beside[:, 0]).all() and not np.isnan(alone).all()
    for regression, slopes in (ALONE, alone), (BESIDE, beside):
        dates = ~np.isnan((slopes if explained else beside)[:, 0])
        row = {"arm": name, "regression": regression, "formation_dates": int(dates.sum())}
        row["stocks"] = used[dates].sum(axis=1).mean() if dates.any() else math.nan
        row |= _mean_slope(portfolios, slopes[dates, 0])
        if explained and regression == BESIDE:
            row["reason"] = "the controls explain all of the score, or outnumber the stocks"
        for control, column in zip(controls, slopes[dates, 1:].T, strict=False):
            fitted = _mean_slope(portfolios, column[~np.isnan(column)])
            row |= {f"{control}_{key}": fitted[key] for key in ("slope_bps", "se_bps", "p")}
        yield row


def tabled(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Make `fama_macbeth.csv`. Holm's method runs across the arms, within each regression."""
    table = pd.DataFrame(rows)
    corrected = table.groupby("regression")["p"].transform(holm)
    table.insert(list(table.columns).index("p") + 1, "p_holm", corrected)
    return table


def _standardised(values: Floats, used: Flags) -> Floats:
    """Give each date's used values a mean of zero and a standard deviation of one."""
    kept = np.where(used, values, np.nan)
    deviation = centred(kept)
    spread = np.sqrt((deviation**2).sum(axis=1) / np.maximum(used.sum(axis=1) - 1, 1))
    # Equal values leave a rounding error, which is no variation.
    varies = spread > 1e-12 * np.abs(np.nan_to_num(kept)).max(axis=1, initial=0)
    return np.asarray(deviation / np.where(varies, spread, np.inf)[:, None])


def _mean_slope(portfolios: Portfolios, slopes: Floats) -> dict[str, Any]:
    """Test the mean of the dates' slopes by the more cautious of Newey-West and EWC."""
    study, overlap = portfolios.study, portfolios.overlap
    lags = max(study.settings.lags // study.settings.period, overlap - 1)
    paper = newey_west(slopes, lags)
    needed = max(FEWEST_DATES if study.settings.period == 1 else FEWEST_PERIODS, 3 * overlap)
    reason = paper.reason
    if len(slopes) < needed:
        reason = f"too few formation dates: {len(slopes)}, where a test needs {needed}"
    test = Interval() if reason else most_cautious(paper, ewc(slopes, overlap))
    return {
        "slope_bps": paper.mean,
        "se_bps": paper.se,
        "lags": lags,
        "ci_low_bps": test.ci_low,
        "ci_high_bps": test.ci_high,
        "p": test.p,
        "reason": reason,
    }
