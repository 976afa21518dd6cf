"""False alarms, by seeded simulation, and series that cannot be tested."""

import math

import numpy as np
import pandas as pd
import pytest
from arch.bootstrap import SPA
from statsmodels.regression.linear_model import OLS

from effortlab_analysis.walk_forward import inference
from effortlab_analysis.walk_forward.hypotheses import trend
from effortlab_analysis.walk_forward.inference import _stationary_se, spa
from effortlab_analysis.walk_forward.trading import _betas


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("wobble", [0, 1e-15])
def test_a_candidate_identical_to_the_benchmark_is_not_significant(rng, wobble):
    base = pd.Series(rng.uniform(0, 2, 200))
    twin = base * (1 + wobble * rng.uniform(0, 1, 200))
    result = inference.spa(base, twin.to_frame("twin"), block=5, resamples=200, seed=0)
    assert math.isnan(result.p)
    assert "no candidate" in result.reason
    tests = inference.with_holm(pd.DataFrame([inference.diebold_mariano(twin, base, horizon=1)]))
    assert tests["p"].isna().all()
    assert list(tests["direction"]) == [0]


def test_an_identical_candidate_does_not_change_the_verdict_on_the_others(rng):
    base, other = pd.Series(rng.uniform(0, 2, 200)), rng.uniform(0, 2, 200)
    with_twin, without = (
        inference.spa(base, pd.DataFrame(losses), block=5, resamples=200, seed=0)
        for losses in ({"twin": base, "other": other}, {"other": other})
    )
    assert with_twin == without
    assert without.p > 0.05


def test_spa_on_a_few_dates_gives_a_reason(rng):
    losses = pd.DataFrame(rng.uniform(0, 2, (6, 2)))
    assert "too few" in inference.spa(losses[0], losses[[1]], block=5, resamples=99, seed=0).reason


@pytest.mark.parametrize(("horizon", "dates"), [(1, 20), (1, 500), (5, 500), (20, 500)])
def test_overlapping_outcomes_raise_few_false_alarms(rng, horizon, dates):
    """The worst case: a forecast that never changes, so each loss sums `horizon` daily shocks."""
    trials = 600
    shocks = rng.standard_normal((trials, dates + horizon - 1))
    series = (np.convolve(row, np.ones(horizon), mode="valid") for row in shocks)
    alarms = sum(inference.mean_test(x, horizon)["p_cautious"] < 0.05 for x in series)
    assert alarms / trials < 0.07  # 5%, and two standard errors of the simulation


def test_signs_are_tested_by_date_because_pooling_cries_wolf(rng):
    def with_common_part():
        return rng.standard_normal((250, 36)) + rng.standard_normal((250, 1))

    pooled = by_date = 0
    for _ in range(300):
        forecast, actual = with_common_part(), with_common_part()
        pooled += inference.pesaran_timmermann(forecast.ravel(), actual.ravel()).p_one_sided < 0.05
        by_date += inference.mean_test(inference.sign_agreement(forecast, actual), 1)["p"] < 0.05
    assert pooled / 300 > 0.12
    assert by_date / 300 < 0.08


def test_slope_and_curvature_are_for_ten_more_names():
    sizes = np.array([5, 11, 21, 36])
    loss = pd.DataFrame([0.9 + 0.002 * sizes, 0.9 + 0.0001 * sizes**2, np.ones(4)], columns=sizes)
    assert list(trend(loss, 1)[[0, 2]]) == [pytest.approx(0.02), 0]
    assert list(trend(loss, 2)) == [0, pytest.approx(0.01), 0]


@pytest.mark.parametrize("block", [5, 20])
def test_spa_gives_the_p_value_that_arch_does(block):
    rng = np.random.default_rng(0)
    # The last candidate is so poor that the consistent p-value leaves it uncentred.
    base, losses = (
        pd.Series(rng.normal(size=90)),
        pd.DataFrame(rng.normal([-0.2, 0, 2], 1, (90, 3))),
    )
    gains = losses.rsub(base, axis=0)
    scaled = gains / [_stationary_se(gains[name].to_numpy(), block) for name in gains]
    theirs = SPA(np.zeros(90), -scaled, block, 500, studentize=False, seed=3)
    theirs.compute()
    ours = spa(base, losses, block=block, resamples=500, seed=3)
    assert ours.p == pytest.approx((1 + 500 * theirs.pvalues["consistent"]) / 501)


def test_betas_and_their_errors_match_statsmodels():
    rng = np.random.default_rng(1)
    factors = pd.DataFrame(rng.normal(size=(80, 2)), columns=["market", "momentum"])
    gross = 2 * factors["market"] + rng.normal(size=80).cumsum()
    fit = OLS(gross, factors.assign(alpha=1.0)).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    for name, found in _betas(gross, factors, 1).items():
        assert found == pytest.approx((fit.params[name], fit.bse[name]), rel=1e-9)
