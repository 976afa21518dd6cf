"""Our statistics and ledger against values computed in R."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from effortlab_analysis.cohorts.data.ledger import cohort_ledger
from effortlab_analysis.cohorts.data.legs import select_legs
from effortlab_analysis.stats.association import fisher, spearman
from effortlab_analysis.stats.bootstrap import moving_block_means, summarise
from effortlab_analysis.stats.heterogeneity import heterogeneity
from effortlab_analysis.stats.means import ewc, newey_west
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import decide
from tests.reference.cases import close_to, each_case


def assert_matches(got, case, expected=None):
    for name, value in (expected or case["expected"]).items():
        assert got[name] == (value if isinstance(value, str) else close_to(value, case)), name


def fields(estimate):
    derived = {name: getattr(estimate, name) for name in ("ci_low", "ci_high", "p")}
    return asdict(estimate) | derived


@each_case("newey_west")
def test_newey_west_and_the_decision_match_r(case):
    estimate = newey_west(case["input"]["x"], case["input"]["lags"])
    got = fields(estimate) | {
        "z": estimate.statistic,
        "upper_95_one_sided": estimate.upper_bound,
        "mde_80": estimate.mde,
        "decision": decide(estimate),
    }
    assert_matches(got, case)


@each_case("ewc")
def test_ewc_matches_r(case):
    assert_matches(fields(ewc(case["input"]["x"])), case)


@each_case("heterogeneity")
def test_heterogeneity_matches_r(case):
    quarter = pd.DatetimeIndex(case["input"]["dates"]).quarter
    for name, periods in (("halves", quarter > 2), ("quarters", quarter)):
        test = heterogeneity(case["input"]["x"], periods)
        got = asdict(test) | {
            "df": test.periods - 1,
            "p": test.paper_p,
            "h2_minus_h1": test.last_minus_first,
        }
        assert_matches(got, case, case["expected"][name])


@each_case("holm")
def test_holm_matches_r(case):
    assert_matches({"adjusted": holm(case["input"]["p"])}, case)


@each_case("fisher")
def test_fisher_matches_r(case):
    assert_matches({"p": fisher(**case["input"])}, case)


@each_case("spearman")
def test_spearman_matches_r(case):
    assert_matches({"rho": float(spearman(**case["input"]))}, case)


@each_case("moving_block_bootstrap")
def test_moving_block_bootstrap_matches_r(case):
    x = case["input"]["x"]
    draws = moving_block_means(x, case["input"]["block"], seed=1)
    moments = {"resample_mean": draws.mean(), "resample_sd": draws.std()}
    assert_matches(asdict(summarise(draws, np.mean(x))) | moments, case)


@each_case("cohort_ledger")
def test_the_ledger_matches_r(case):
    given = case["input"]
    by_identifier = np.argsort(given["assets"])
    signals, first_day, later_days = (
        np.array(given[name])[:, by_identifier]
        for name in ("signals", "open_to_close", "close_to_close")
    )
    weights = select_legs(signals, given["names_per_side"]).weights
    ledger = cohort_ledger(
        weights, np.array(given["formation_sessions"]), first_day, later_days, given["hold"]
    )
    cost = given["cost_bps"]
    got = asdict(ledger) | {
        "return_sessions": ledger.sessions,
        "net_bps": ledger.net_bps(cost),
        "net_bps_half_turnover": ledger.net_bps(cost / 2),
        "cohort_net_bps": ledger.cohort_net_bps(cost),
    }
    assert_matches(got, case)
    assert ledger.cohort_net_bps(cost).sum() == pytest.approx(ledger.net_bps(cost).sum())
