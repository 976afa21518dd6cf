"""Figures that Chen and Wang print, recomputed by our code from their other printed figures.

The counts of dates and tasks are in test_real_prices.py. The two sums over their licensed news
feed involve none of our code.
"""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from effortlab_analysis.cohorts.checks.periods import by_period
from effortlab_analysis.cohorts.data.study import Settings, load_study
from effortlab_analysis.cohorts.effects.pairs import Difference, average
from effortlab_analysis.cohorts.report.economics import compute
from effortlab_analysis.stats.association import fisher
from effortlab_analysis.stats.means import Estimate
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import decide
from effortlab_analysis.stats.performance import performance
from tests.analysis.cohorts.stores import RUN, trial
from tests.reference.cases import PUBLISHED, VECTORS, close_to

CHECKS = {
    check["id"]: check
    for part in ("chen_wang", "chen_wang_second_hand")
    for check in PUBLISHED[part]["checks"]
}
(ANNUAL,) = VECTORS["heterogeneity"]["cases"]
RETURN_DATES = pd.DatetimeIndex(ANNUAL["input"]["dates"])


def estimate(ci, mean=0.0):
    return Estimate(mean, (ci[1] - ci[0]) / (2 * norm.ppf(0.975)), 241)


def one_day(gross_bps, traded=0.0):
    return Difference(np.zeros(1), *np.array([[gross_bps], [traded]] * 2))


def year_from_halves(means, sessions):
    rows = by_period(np.where(RETURN_DATES.month <= 6, *means), RETURN_DATES, 5)[:2]
    assert [row["return_dates"] for row in rows] == sessions
    return np.average([row["mean_bps"] for row in rows], weights=sessions)


def effect_at_10_bps(at_5_bps, at_50_bps):
    traded = (at_5_bps - at_50_bps) / 45
    return one_day(at_5_bps + 5 * traded, traded).net_bps(10).item()


def turnover_gap(at_5_bps, at_50_bps, turnover_percent):
    """Under the half convention, the slope of an effect in cost is the gap in turnover."""
    half = Settings(cost_convention="half")
    traded = (at_5_bps - at_50_bps) / (half.charge_bps(50) - half.charge_bps(5))
    return 100 * traded / 2


def compounded_sharpe(mean_bps, annual_return):
    daily_sd = math.sqrt(2 * (mean_bps / 1e4 - math.log1p(annual_return) / 252))
    path = performance(mean_bps + 1e4 * daily_sd * np.resize([1, -1], 252))
    assert (path.annual_return, path.sharpe) == pytest.approx((annual_return, 0.21), rel=0.02)
    return path.sharpe_compounded


RECOMPUTE = {
    "mde_": lambda ci: estimate(ci).mde,
    "fisher_": lambda failures, n_each: fisher(failures[0], n_each, failures[1], n_each),
    "decision_": lambda mean, ci: decide(estimate(ci, mean)),
    "p_": lambda mean, ci: estimate(ci, mean).p,
    "holm_gpt": lambda p: list(holm(p)),
    "holm_width": lambda mean, ci, family: holm([estimate(ci, mean).p] + [1] * (family - 1))[0],
    "holm_smallest": lambda adjusted, family: (
        0.01 * adjusted / holm([0.01] + [1] * (family - 1))[0]
    ),
    "holm_second": lambda adjusted, family: (
        0.01 * adjusted / holm([0, 0.01] + [1] * (family - 2))[1]
    ),
    "generation_mean_": lambda effects: average(list(map(one_day, effects))).net_bps(10).item(),
    "halves_to_year": year_from_halves,
    "cost_linear_": effect_at_10_bps,
    "turnover_slope_": turnover_gap,
    "sharpe_is_compounded": compounded_sharpe,
}


@pytest.mark.parametrize(
    ("name", "prefix"),
    [(n, prefix) for prefix in RECOMPUTE for n in CHECKS if n.startswith(prefix)],
)
def test_a_printed_figure_is_recomputed(name, prefix):
    check = CHECKS[name]
    got = RECOMPUTE[prefix](**check["inputs"])
    assert got == pytest.approx(check["printed"], abs=check["abs_tolerance"])


def test_the_printed_failure_rates_follow_from_the_printed_counts():
    failed = {"gpt": CHECKS["gpt_invalid_tasks"]["printed"], "gemini": 136}
    skills = {model: {"none": 0, "low": 0} for model in failed}
    conditions = ["numerical", "identifiable", "masked"]
    made = trial(skills, dates=241, names=4, chunk_size=1, conditions=conditions)
    for model, count in failed.items():
        made.scores.loc[made.scores.index[made.where(model=model)][:count], "state"] = "invalid"
    rows = compute(load_study(made.store(), RUN))
    for model, rate in zip(rows["model"], rows["primary_failure_rate"], strict=True):
        check = CHECKS[f"{model}_invalid_percent"]
        assert 100 * rate == pytest.approx(check["printed"], abs=check["abs_tolerance"])


def test_the_calendar_periods_match_r():
    expected = ANNUAL["expected"]
    rows = by_period(np.array(ANNUAL["input"]["x"]), RETURN_DATES, ANNUAL["input"]["lags"])
    by_name = {row["period"].removeprefix("2024 "): row for row in rows}
    tolerance = VECTORS["heterogeneity"]
    assert by_name.keys() == expected["periods"].keys()
    for name, fit in expected["periods"].items():
        got = [by_name[name][f"{key}_bps"] for key in ("mean", "se", "ci_low", "ci_high")]
        assert [by_name[name]["return_dates"], *got] == close_to(list(fit.values()), tolerance)
    for name, share in expected["quarter_share"].items():
        got = [by_name[name]["share"], by_name[name]["mean_without_bps"]]
        assert got == close_to([share, expected["mean_without_quarter"][name]], tolerance)
