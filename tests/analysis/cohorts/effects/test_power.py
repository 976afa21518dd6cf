import math

import numpy as np
import pytest

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.placebo import placebo_effects, variance_split
from effortlab_analysis.cohorts.effects.power import pilots, power
from effortlab_analysis.errors import AnalysisError
from tests.analysis.cohorts.studies import HISTORY, LOW, market, noise, noisy, priced, scored


def sharp_row(table):
    return table[table["estimator"] == "sharp"].iloc[0]


def sampled(study, share):
    """Two generations, in which `share` of the arms' difference is drawn afresh."""
    return scored(
        study,
        *[
            [
                math.sqrt(1 - share) * noise(study, arm) + math.sqrt(share) * noise(study, g + arm)
                for arm in (0, 1)
            ]
            for g in (10, 20)
        ],
    )


@pytest.fixture(scope="module")
def portfolios():
    return Portfolios(priced(sampled(market(120), 0.5)))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_variance_split_recovers_the_share_of_sampling(share):
    row = sharp_row(variance_split(Portfolios(sampled(market(200), share))))
    assert row.sampling_share == pytest.approx(share, abs=0.08)
    assert math.hypot(row.sampling_se_bps, row.market_se_bps) == pytest.approx(row.se_bps)


def test_the_placebo_is_the_baseline_against_itself_on_the_audit_dates():
    study = noisy(market(), 2)
    for arm in study.arms:
        study.scores[arm, 2].signal[30:] = np.nan
    audit = np.arange(60) < 30
    first, second = (
        study.ledger(study.legs(study.scores[study.arms[0], g]).weights, audit).net_bps(10)
        for g in (1, 2)
    )
    row = placebo_effects(Portfolios(study)).iloc[0]
    assert (row.effort, row.estimator, row.return_dates) == ("none", "book", 30)
    assert row.mean_bps == pytest.approx((second - first).mean())


def test_the_placebo_band_is_the_effects_own_noise_when_arms_differ_by_sampling_alone():
    row = sharp_row(variance_split(Portfolios(noisy(market(200), 2))))
    assert row.placebo_band_bps == pytest.approx(1.96 * row.se_bps, rel=0.15)


@pytest.mark.slow
def test_the_predicted_error_matches_the_closed_form_for_independent_returns():
    study = noisy(market(250, 100))
    study.close_to_close[:] = np.random.default_rng(5).normal(0, 0.01, study.close_to_close.shape)
    study.open_to_close[:] = study.close_to_close
    # Two independent books of twenty positions of 0.1, on 100 bps a day; four closing days.
    cohort = 2 * 20 * 0.1**2 * 100**2
    expected = math.sqrt(cohort * (246 / 5 + 1 / 4 + 1 / 3 + 1 / 2 + 1)) / 250
    assert pilots(Portfolios(study))[0].design(250).se_bps == pytest.approx(expected, rel=0.06)


@pytest.mark.slow
def test_scores_made_from_past_returns_are_not_replayed_on_them():
    study = market(30, 200)
    study.close_to_close[:] = np.random.default_rng(5).normal(0, 0.01, study.close_to_close.shape)
    study.open_to_close[:] = study.close_to_close
    reversal = scored(study, [noise(study, 0), -study.close_to_close[HISTORY - 1 : HISTORY + 29]])
    ours, unrelated = (
        pilots(Portfolios(s))[0].design(250).se_bps for s in (reversal, noisy(study))
    )
    assert ours == pytest.approx(unrelated, rel=0.25)


@pytest.mark.parametrize(("target", "max_dates"), [(10, 600), (7, 400), (8, 300)])
def test_the_cheapest_design_is_the_one_that_a_full_search_finds(portfolios, target, max_dates):
    pilot = pilots(portfolios)[1]
    every = [pilot.design(dates, g) for dates in range(20, max_dates + 1) for g in range(1, 11)]
    best = min(design.cost_usd for design in every if design.mde_bps <= target)
    row = sharp_row(power(portfolios, target, max_dates=max_dates).cheapest)
    assert row.reached
    assert row.cost_usd == pytest.approx(best) == pytest.approx(0.04 * row.dates * row.generations)


def test_a_target_out_of_reach_is_said_to_be(portfolios):
    row = sharp_row(power(portfolios).cheapest)
    assert (row.reached, row.dates, row.generations, row.target_bps) == (False, 2500, 10, 0.25)
    assert "no design" in row.reason


def test_a_budget_is_never_exceeded(portfolios):
    assert sharp_row(power(portfolios, 1, budget_usd=10).cheapest).cost_usd == pytest.approx(10)
    assert "fewer than" in sharp_row(power(portfolios, 1, budget_usd=0.1).cheapest).reason


def test_an_unknown_price_is_not_zero():
    portfolios = Portfolios(priced(noisy(market()), unpriced=1))
    assert power(portfolios).designs["cost_usd"].isna().all()
    assert "needs a price" in sharp_row(power(portfolios, budget_usd=5).cheapest).reason


def test_one_generation_promises_nothing_about_more():
    found = power(Portfolios(priced(noisy(market()))))
    assert set(found.designs["generations"]) == {1}
    assert "repeats too few dates" in sharp_row(found.cheapest).reason


def test_a_date_with_one_pending_task_is_left_out():
    study = priced(noisy(market()))
    study.scores[LOW, 1].signal[12:, :10] = np.nan
    assert set(power(Portfolios(study)).cheapest["pilot_dates"]) == {12}


@pytest.mark.parametrize(
    "bad",
    [
        {"target_bps": 0},
        {"target_bps": math.nan},
        {"budget_usd": -1},
        {"max_dates": 5},
        {"max_generations": 10**9},
    ],
)
def test_senseless_limits_are_refused(portfolios, bad):
    with pytest.raises(AnalysisError, match="Give"):
        power(portfolios, **bad)
