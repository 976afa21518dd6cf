"""Each estimate beside statsmodels, scipy or a published value."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import ttost_paired

from effortlab_analysis.compare.estimates import cost_per_correct, difference, level


def differences(only_first, only_second, rows):
    return np.repeat([1.0, -1.0, 0.0], [only_first, only_second, rows - only_first - only_second])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("right", [0, 1, 17, 30])
def test_a_share_has_wilsons_interval(right):
    found = level(differences(right, 0, 30))
    assert (found.low, found.high) == pytest.approx(proportion_confint(right, 30, method="wilson"))


def test_other_scores_have_students_interval(rng):
    scores = rng.random(60)
    found = level(scores)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "expected"), [((6, 16, 161), (-0.1240, -0.0054)), ((0, 0, 50), (-0.0713, 0.0713))]
)
def test_a_paired_share_has_tangos_interval(counts, expected):
    """R's contingencytables::Tango_asymptotic_score_CI_paired_2x2, printed to four places."""
    found = difference(differences(*counts), 0.01)
    assert (found.low, found.high) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("b", "c"), [(6, 16), (0, 5), (7, 7), (0, 0)])
def test_its_p_value_is_mcnemars_exact_one(b, c):
    assert difference(differences(b, c, 100), 0.01).p == pytest.approx(
        mcnemar([[0, b], [c, 0]]).pvalue
    )


@pytest.mark.parametrize("rows", [30, 3000])
def test_arms_that_differ_on_every_row_have_an_interval_that_ends_at_one(rows):
    found = difference(np.ones(rows), 0.01)
    assert 0.5 < found.low < found.high == 1


def test_other_differences_have_the_paired_t_test_and_schuirmanns(rng):
    first, second = rng.random((2, 200))
    found, paired = difference(first - second, 0.1), stats.ttest_rel(first, second)
    assert (found.p, found.low, found.high) == pytest.approx(
        (paired.pvalue, *paired.confidence_interval())
    )
    _, lower, upper = ttost_paired(first, second, -0.1, 0.1)
    assert (found.p_no_worse, found.p_no_better) == pytest.approx((lower[1], upper[1]))


def test_clusters_are_left_out_in_turn(rng):
    clusters = rng.integers(0, 25, 600)
    scores = (rng.random(600) < 0.2 + 0.6 * rng.random(25)[clusters]).astype(float)
    fit = sm.OLS(scores, np.ones(600)).fit(
        cov_type="cluster-crv3", cov_kwds={"groups": clusters, "use_correction": True}, use_t=True
    )
    found = level(scores, clusters)
    assert found.se == pytest.approx(fit.bse.item())
    assert found.high - found.mean == pytest.approx(stats.t.ppf(0.975, 24) * found.se)


def test_scores_that_seldom_or_never_vary_still_leave_doubt():
    assert level(np.array([1.0] * 29 + [2 / 3])).low < 0.9
    assert level(np.ones(30), np.arange(30) // 3).low < 0.9
    assert difference(np.full(30, 1e-3), 0.01).p_no_worse > 0.05


def test_one_cluster_supports_no_interval():
    assert np.isnan(level(differences(20, 0, 40), np.zeros(40, int)).low)


def test_grades_correct_a_lenient_judge(rng):
    truth = (rng.random(5000) < 0.6).astype(float)
    judged = np.maximum(truth, rng.random(5000) < 0.25)
    grades = np.where(np.arange(5000) < 300, truth, np.nan)
    found, alone = level(judged, grades=grades), level(truth[:300])
    assert level(judged).low > 0.65
    assert found.low < truth.mean() < found.high
    assert found.se < 0.8 * alone.se


def test_the_cost_of_a_right_answer_has_about_the_bootstraps_interval(rng):
    scores, costs = (rng.random(2000) < 0.7).astype(float), rng.lognormal(size=2000)
    expected = stats.bootstrap(
        (costs, scores),
        lambda c, s, axis: c.sum(axis) / s.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=rng,
    ).confidence_interval
    found = cost_per_correct(costs, scores)
    assert found.mean == pytest.approx(costs.sum() / scores.sum())
    # Half the interval is 7% of the ratio, and the bootstrap's own noise is about 0.2%.
    assert (found.low, found.high) == pytest.approx(expected, rel=0.007)
    assert np.isnan(cost_per_correct(costs, 0 * scores).mean)
