from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from effortlab_analysis.cohorts.checks.benchmarks import (
    rival_effects,
    worth_calling,
)
from effortlab_analysis.cohorts.checks.holding import leak_flags, skill_by_day
from effortlab_analysis.cohorts.checks.tilts import explained_effects, feature_tilts
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rivals import RIDGE_PENALTY, ridge_scores
from effortlab_analysis.cohorts.effects.tables import sharp_effects
from effortlab_analysis.cohorts.report.attribution import attribution
from effortlab_analysis.cohorts.report.rivals import benchmarks_section
from tests.analysis.cohorts.studies import market, noise, noisy, scored, with_drift


def diagnostics(study):
    portfolios = Portfolios(study)
    return attribution(portfolios, sharp_effects(portfolios))


@pytest.fixture(scope="module")
def tilted():
    """Effort adds a lean towards momentum, which pays."""
    study = market(120)
    momentum, shared = study.features["momentum_252"], noise(study, 0)
    return Portfolios(with_drift(scored(study, [shared, shared + 2 * momentum]), 60 * momentum))


def skilled(days):
    """Effort knows which stocks will drift on these holding days."""
    study = market(120)
    return with_drift(scored(study, [noise(study, 0), noise(study, 1)]), 30 * noise(study, 1), days)


def test_only_the_planted_tilt_moves(tilted):
    tilts = feature_tilts(tilted)
    (moved,) = tilts[tilts["p_holm"] < 0.05].itertuples()
    assert (moved.feature, moved.change > 0.5) == ("momentum_252", True)


def test_a_paying_tilt_explains_its_effect_and_stock_picking_is_left_over(tilted):
    explained = explained_effects(tilted)
    assert explained["explained_share"].between(0.8, 1.2).all()
    assert (explained["tilts_bps"] + explained["rest_bps"]).to_numpy() == pytest.approx(
        explained["gross_bps"].to_numpy()
    )
    assert explained_effects(Portfolios(skilled(range(5))))["explained_share"].abs().max() < 0.05


def test_the_report_says_when_a_gain_rests_on_a_tilt(tilted):
    assert "rests on a" in diagnostics(tilted.study).appendix[0].blocks[-1]
    assert "rests on a" not in diagnostics(skilled(range(5))).appendix[0].blocks[-1]


def test_no_share_is_claimed_of_an_effect_that_is_noise():
    assert explained_effects(Portfolios(noisy(market())))["explained_share"].isna().all()


def test_skill_on_the_first_day_alone_is_flagged_and_reaches_the_first_screen():
    study = skilled([0])
    assert list(leak_flags(Portfolios(study))["flagged"]) == [False, True]
    assert "leak: the skill of model low (numerical)" in diagnostics(study).cautions[0]


@pytest.mark.parametrize("days", [range(5), [2]])
def test_other_skill_shows_on_its_days_and_is_not_flagged(days):
    portfolios = Portfolios(skilled(days))
    skill = skill_by_day(portfolios).query("effort == 'low' and mean_bps > 50")
    assert list(skill["day"]) == [day + 1 for day in days]
    assert not leak_flags(portfolios)["flagged"].any()


def test_ridge_matches_scikit_learn_on_the_cohorts_already_closed(tilted):
    x = tilted.features[:46].reshape(-1, 3)
    y = tilted.holding_returns[:46] - tilted.holding_returns[:46].mean(axis=1, keepdims=True)
    fit = Ridge(RIDGE_PENALTY * (x**2).sum() / 3, fit_intercept=False).fit(x, y.ravel())
    scores = ridge_scores(tilted)
    assert scores[50] == pytest.approx(fit.predict(tilted.features[50]))
    assert np.isnan(scores[:24]).all()


def test_a_model_loses_to_the_free_signal_that_pays_and_beats_those_that_do_not(tilted):
    lost = worth_calling(rival_effects(tilted)).iloc[0]
    assert lost.verdict == "loses to a rival"
    assert lost.rival in ("momentum", "ridge")
    won = worth_calling(rival_effects(Portfolios(skilled(range(5)))))
    assert list(won["verdict"]) == ["inconclusive", "beats every rival"]


def test_a_users_file_is_traded_like_the_model_on_the_dates_that_it_covers():
    study = noisy(market())
    own = study.scores[study.arms[0], 1].signal.copy()
    own[40:] = np.nan
    effects = rival_effects(Portfolios(replace(study, benchmarks={"momentum": own})))
    row = effects[effects["rival"] == "momentum (file)"].iloc[0]
    assert (row.return_dates, row.mean_bps, row.arm_bps) == (40, 0, row.rival_bps)
    assert "momentum" in set(effects["rival"])


def test_a_file_dated_by_the_close_that_it_saw_is_flagged_and_a_sparse_one_is_named():
    study = skilled(range(5))
    sparse = np.where(np.arange(40) < 7, noise(study, 2), np.nan)
    files = {
        "late": study.close_to_close[study.formation_sessions],
        "honest": noise(study, 1),
        "sparse": sparse,
    }
    effects = rival_effects(Portfolios(replace(study, benchmarks=files)))
    assert set(effects.loc[effects["possible_leak"], "rival"]) == {"late"}
    late, sparse = benchmarks_section(effects, worth_calling(effects)).blocks[1:3]
    assert '"late" earns mostly on the first holding day' in late
    assert '"sparse" is not tested (the rival never scores the 8 active names' in sparse
