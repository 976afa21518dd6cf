import math

import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import MovingBlockBootstrap
from arch.covariance.kernel import Bartlett
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_generic

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.bootstrap import moving_block_means, resampled_sums, summarise
from effortlab_analysis.stats.heterogeneity import heterogeneity
from effortlab_analysis.stats.means import ewc, ewc_df, newey_west
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import FEWEST_DATES, paired_effect
from effortlab_analysis.stats.performance import performance


@pytest.fixture
def diff_bps():
    return np.convolve(np.random.default_rng(0).normal(0, 20, 245), np.ones(5) / 2, "valid")


def test_the_standard_error_matches_statsmodels_and_arch(diff_bps):
    fit = OLS(diff_bps, np.ones(241)).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    long_run = Bartlett(diff_bps, bandwidth=5).cov.long_run.item()
    effect = paired_effect(diff_bps)
    # The same estimator with no small-sample factor: only rounding may differ.
    assert effect.se_bps == pytest.approx(fit.bse.item(), rel=1e-12)
    assert effect.se_bps == pytest.approx(math.sqrt(long_run / 241), rel=1e-12)
    assert effect.p == pytest.approx(fit.pvalues.item(), rel=1e-9)


def test_heterogeneity_matches_a_dummy_regression(diff_bps):
    period = np.arange(241) // 50
    design = np.column_stack([np.ones(241), *(period == k for k in range(1, 5))])
    fit = OLS(diff_bps, design).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    wald = fit.wald_test(np.eye(5)[1:], use_f=False, scalar=True)
    assert heterogeneity(diff_bps, period).paper_p == pytest.approx(wald.pvalue, rel=1e-9)


def test_a_short_or_constant_period_cannot_make_heterogeneity_significant(diff_bps):
    stub = np.concatenate([diff_bps, [500, 501, 502], np.full(30, 900.0)])
    periods = np.concatenate([np.arange(241) // 121, [2] * 3, [3] * 30])
    test = heterogeneity(stub, periods)
    assert (test.periods, test.p) == (2, pytest.approx(heterogeneity(diff_bps, periods[:241]).p))
    assert "fewer than two periods" in heterogeneity(diff_bps, np.zeros(241)).reason


def test_holm_matches_statsmodels():
    p = (np.random.default_rng(0).uniform(size=36) ** 4).round(3)
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_an_untestable_member_still_counts_in_the_family():
    assert holm([0.02, math.nan, 0.3]) == pytest.approx([0.06, math.nan, 0.6], nan_ok=True)


def test_spearman_skips_absent_entries_row_by_row():
    x, y = np.random.default_rng(1).integers(0, 6, (2, 4, 30)).astype(float)
    x[0, :5] = y[0, 20:] = x[2, 7] = np.nan
    expected = [stats.spearmanr(a, b, nan_policy="omit")[0] for a, b in zip(x, y, strict=True)]
    assert spearman(x, y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("series", "reason"),
    [
        ([], "too few"),
        ([50.0], "too few"),
        (100 + np.arange(FEWEST_DATES - 1) % 2, "too few"),
        (np.zeros(241), "same on every date"),
        (np.random.default_rng(0).uniform(0, 1e-13, 241), "same on every date"),
        (np.full(241, 3.0), "never varies"),
        (3 + np.random.default_rng(0).uniform(0, 1e-13, 241), "never varies"),
    ],
)
def test_an_extreme_series_gives_a_reason_and_no_significance(series, reason):
    effect = paired_effect(series)
    assert reason in effect.reason
    assert effect.decision == "inconclusive"
    assert np.isnan([effect.p, effect.ewc_p, effect.ci_low_bps, effect.upper_bound_bps]).all()


def test_a_short_sample_still_says_what_it_could_detect(diff_bps):
    assert paired_effect(diff_bps[:12]).mde_bps == pytest.approx(newey_west(diff_bps[:12]).mde)


def test_missing_values_are_refused_and_counted():
    with pytest.raises(AnalysisError, match="2 of the series' 4 values are missing"):
        paired_effect([1.0, math.nan, math.inf, 2.0])


def test_ewc_keeps_its_size_where_newey_west_does_not():
    shocks = np.random.default_rng(2).normal(size=(1500, 72))
    overlapping = [np.convolve(row, np.ones(5), "valid") for row in shocks]
    # Three Monte Carlo standard errors around 5% are 3.3% to 6.7%.
    assert 0.033 < np.mean([ewc(x).p < 0.05 for x in overlapping]) < 0.067
    assert np.mean([newey_west(x).p < 0.05 for x in overlapping]) > 0.10


def test_the_fewest_dates_are_where_false_alarms_reach_one_in_six():
    noise = np.random.default_rng(3).normal(size=(3000, FEWEST_DATES))
    assert np.mean([newey_west(x).p < 0.05 for x in noise]) == pytest.approx(1 / 6, abs=0.025)


def test_ewc_degrees_of_freedom_survive_rounding():
    assert [ewc_df(n) for n in (68, 125, 241, 1000)] == [6, 10, 15, 40]


def test_block_resamples_are_distributed_like_those_of_arch(diff_bps):
    theirs = MovingBlockBootstrap(10, diff_bps, seed=0).apply(np.mean, 4000).ravel()
    assert stats.ks_2samp(moving_block_means(diff_bps, 10, seed=0), theirs).pvalue > 0.01


def test_resampled_sums_have_the_exact_moments(diff_bps):
    draws = resampled_sums(diff_bps, seed=0)
    spread = diff_bps.std() * math.sqrt(241)
    assert draws.mean() == pytest.approx(diff_bps.sum(), abs=4 * spread / math.sqrt(50_000))
    assert draws.std() == pytest.approx(spread, rel=0.015)
    normal_p = 2 * stats.norm.sf(abs(diff_bps.sum()) / spread)
    assert summarise(draws, diff_bps.sum()).p == pytest.approx(normal_p, abs=0.01)


def test_a_series_draws_depend_on_the_seed_and_not_on_its_neighbours(diff_bps):
    alone = moving_block_means(diff_bps, 5, seed=7, resamples=3000)
    together = moving_block_means([diff_bps[::-1], diff_bps], 5, seed=7, resamples=3000)
    assert together[1] == pytest.approx(alone)
    assert not np.allclose(alone, moving_block_means(diff_bps, 5, seed=8, resamples=3000))


def test_draws_that_never_vary_give_no_p_value():
    assert math.isnan(summarise(moving_block_means(np.full(30, 0.1), 5, seed=0), 0.1).p)


def test_performance_matches_a_hand_worked_path():
    # Wealth: 0.9, 0.99, 0.792, 0.9504. The deepest fall is from the starting 1 to 0.792.
    result = performance([-1000, 1000, -2000, 2000])
    assert result.max_drawdown == pytest.approx(0.208)
    assert result.annual_return == pytest.approx(0.9504**63 - 1)
    assert result.annual_volatility == pytest.approx(math.sqrt(0.1 / 3 * 252))
    assert performance([10, 30]).sharpe == pytest.approx(20 / math.sqrt(200) * math.sqrt(252))
    assert math.isnan(performance([5, 5, 5]).sharpe)


def test_heterogeneity_is_welchs_test_as_statsmodels_has_it(diff_bps):
    periods = np.repeat([0, 1, 2], [40, 81, 120])
    fits = [ewc(diff_bps[periods == period]) for period in range(3)]
    means, errors, df = np.array([(fit.mean, fit.se, fit.df) for fit in fits]).T
    # A sample of df + 1 values with this variance has the same error and degrees of freedom.
    theirs = anova_generic(means, errors**2 * (df + 1), df + 1, use_var="unequal")
    assert heterogeneity(diff_bps, periods).p == pytest.approx(theirs.pvalue, rel=1e-9)


def test_periods_with_one_mean_differ_one_time_in_twenty():
    quarters = np.arange(4).repeat(60)
    tests = [heterogeneity(x, quarters) for x in np.random.default_rng(4).normal(size=(1000, 240))]
    assert 0.03 < np.mean([test.p < 0.05 for test in tests]) < 0.07
    assert np.mean([test.paper_p < 0.05 for test in tests]) > 0.08


def test_the_decision_keeps_its_size_on_few_dates_where_the_papers_does_not():
    noise = np.random.default_rng(5).normal(0, 40, (1500, 40))
    effects = pd.DataFrame(paired_effect(x, threshold_bps=0) for x in noise)
    claims = effects[["decision", "paper_decision"]].isin(["material_benefit", "harm"]).mean()
    assert claims["decision"] < 0.055 < 0.09 < claims["paper_decision"]
    assert list(effects["calibrated_p"]) == list(effects[["p", "ewc_p"]].max(axis="columns"))
