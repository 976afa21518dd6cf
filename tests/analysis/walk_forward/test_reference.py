"""Against R's values, and against the figures that the paper prints."""

import math

import numpy as np
import pandas as pd
import pytest

from effortlab_analysis.stats.means import Estimate
from effortlab_analysis.walk_forward import inference
from effortlab_analysis.walk_forward.calibration import calibrate, standardise
from effortlab_harness.studies.walk_forward.indicators import macd, rsi
from tests.reference.cases import PUBLISHED, close_to, each_case


@each_case("rsi")
def test_rsi_matches_ttr(case):
    got = rsi(pd.DataFrame({"a": case["input"]["close"]}, dtype=float), case["input"]["n"])
    assert list(got["a"]) == close_to(case["expected"]["rsi"], case)


@each_case("macd")
@pytest.mark.parametrize("listed_after", [0, 7])
def test_macd_matches_ttr_whenever_a_name_lists(case, listed_after):
    close = pd.DataFrame({"a": [np.nan] * listed_after + case["input"]["close"]})
    for name, got in zip(("macd", "signal", "hist"), macd(close), strict=True):
        assert list(got["a"][listed_after:]) == close_to(case["expected"][name], case)


@each_case("calibration")
def test_calibration_matches_r(case):
    given = case["input"]
    scores = pd.DataFrame([[*given["scores"], np.nan]])
    got = calibrate(scores, pd.Series([given["train_mean"]]), pd.Series([given["train_sd"]]))
    assert list(standardise(scores).loc[0]) == close_to([*case["expected"]["z"], None], case)
    assert list(got.loc[0]) == close_to([*case["expected"]["calibrated"], None], case)


@each_case("diebold_mariano")
def test_diebold_mariano_matches_r(case):
    given, expected = case["input"], case["expected"]
    model, base = (np.subtract(given[name], given["actual"]) ** 2 for name in ("model", "base"))
    got = inference.diebold_mariano(model, base, horizon=1, lags=given["lags"])
    assert got["mean"] == close_to(expected["mean_loss_difference"], case)
    for name in ("statistic", "p", "hln_statistic", "hln_p"):
        assert got[name] == close_to(expected[name], case)


@each_case("pesaran_timmermann")
def test_pesaran_timmermann_matches_r(case):
    got = inference.pesaran_timmermann(case["input"]["forecast"], case["input"]["actual"])
    assert got.hit_rate == close_to(case["expected"]["hit_rate"], case)
    assert got.statistic == close_to(case["expected"]["statistic_1992"], case)
    assert got.p_one_sided == close_to(case["expected"]["p_one_sided_1992"], case)


@each_case("spa")
def test_spa_matches_hansens_version_in_r(case):
    given, expected = case["input"], case["expected"]
    base, losses = pd.Series(given["base_loss"]), pd.DataFrame(given["model_losses"]).T
    got = inference.spa(base, losses, block=given["mean_block"], resamples=10_000, seed=0)
    assert (got.best, got.t_obs) == ("0", close_to(expected["t_max"], case))
    assert got.p == pytest.approx(expected["p_consistent"], abs=case["tolerance"]["p_abs"])
    alone = [inference.spa(base, losses[[c]], block=5, resamples=10, seed=0) for c in losses]
    assert [each.t_obs for each in alone] == close_to(expected["t"], case)


@each_case("deflated_sharpe")
def test_the_deflated_sharpe_ratio_matches_r(case):
    given = case["input"]
    year = given["periods_per_year"]
    hurdle = inference.luckiest_sharpe(given["trials"], given["annual_trial_variance"] / year)
    sharpe = given["annual_sharpe"] / math.sqrt(year)
    got = inference.deflated_sharpe(
        sharpe, hurdle, given["n_obs"], given["skew"], given["kurtosis"]
    )
    assert [hurdle, got] == close_to([case["expected"]["sr0"], case["expected"]["dsr"]], case)


@pytest.mark.parametrize("check", PUBLISHED["sodha"]["checks"], ids=lambda check: check["id"])
def test_the_printed_p_values_follow_from_our_conventions(check):
    given = check["inputs"]
    got = Estimate(given["dm"], 1.0, 0).p if "dm" in given else inference.resampled_p(**given)
    assert got == pytest.approx(check["printed"], rel=0, abs=check["abs_tolerance"])
