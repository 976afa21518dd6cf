import json
import random
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS

from effortlab_harness.simulator.analyst import BAD_WORDS, GOOD_WORDS, analyse
from effortlab_harness.simulator.market import MOMENTUM_BPS, NEWS_BPS, generate_market
from effortlab_harness.simulator.question import Question

ASSETS = [f"A{number:010d}" for number in range(200)]
RANKS = np.linspace(-100, 100, len(ASSETS)).round().astype(int)
NUMERICAL = "asset|return_1|momentum_21\n" + "\n".join(
    f"{asset}|na|{rank},0,0,na" for asset, rank in zip(ASSETS, RANKS, strict=True)
)


def drifts_bps(market):
    """Regress each day's relative return on what was known that morning: (slope, error) twice."""
    bars = market.prices.pivot(index="date", columns="ticker")
    returns = (bars["close"] / bars["open"] - 1) * 1e4
    momentum = bars["close"].pct_change(21).shift().rank(axis=1, pct=True) * np.sqrt(12)
    news = market.news
    good, bad = (news["title"].str.contains("|".join(words)) for words in (GOOD_WORDS, BAD_WORDS))
    local = news["published_at"].dt.tz_convert("America/New_York").dt.tz_localize(None)
    session = (local + pd.Timedelta(hours=8)).dt.normalize()
    tone = (good.astype(int) - bad).groupby([session, news["ticker"]]).sum().unstack(fill_value=0)

    def relative(frame):
        return frame.sub(frame.mean(axis=1), axis=0).iloc[22:].to_numpy().ravel()

    known = np.column_stack([relative(momentum), relative(tone.rolling(5).sum())])
    fit = OLS(relative(returns), known).fit()
    return zip(fit.params, fit.bse, strict=True)


@pytest.mark.parametrize("signal", [0, 1])
def test_a_regression_recovers_the_planted_drifts(signal):
    (momentum, momentum_se), (news, news_se) = drifts_bps(generate_market(signal=signal))
    # Four standard errors: those of least squares ignore the sector factor, and so run small.
    assert momentum == pytest.approx(signal * MOMENTUM_BPS, abs=4 * momentum_se)
    assert news == pytest.approx(signal * NEWS_BPS, abs=4 * news_se)
    assert max(momentum_se, news_se) < 1


def test_a_market_follows_from_its_seed_and_its_bars_are_coherent():
    first, again, other = (
        generate_market(10, date(2024, 1, 1), date(2024, 3, 1), seed=seed) for seed in (1, 1, 2)
    )
    assert first.prices.equals(again.prices)
    assert first.news.equals(again.news)
    assert not first.prices["close"].equals(other.prices["close"])
    assert first.prices.eval("0 < low <= open <= high and low <= close <= high").all()


def scores(user, model="any", effort="low", seed=0):
    question = Question(model, "Give materiality.", user, effort, 8000)
    items = json.loads(analyse(question, random.Random(seed)))["items"]
    assert [item["asset"] for item in items] == ASSETS
    return [item["score"] for item in items]


def test_effort_brings_scores_closer_to_the_evidence_except_in_the_steady_model():
    def skill(**arm):
        return stats.spearmanr(scores(NUMERICAL, **arm), RANKS).statistic

    assert skill(effort="none") < 0.4 < 0.7 < skill(effort="low") < skill(effort="high")
    steady = [scores(NUMERICAL, "simulated-steady", effort) for effort in ("none", "high")]
    assert steady[0] == steady[1]


def test_two_samples_of_one_prompt_agree_only_in_part():
    first, second = (scores(NUMERICAL, effort="none", seed=seed) for seed in (1, 2))
    assert 0.5 < stats.spearmanr(first, second).statistic < 0.9


def test_the_tone_of_masked_news_is_read():
    titles = ["[COMPANY] cuts its outlook"] * 100 + ["[COMPANY] Beats Estimates"] * 100
    records = (
        json.dumps({"asset": asset, "articles": [{"title": title}]})
        for asset, title in zip(ASSETS, titles, strict=True)
    )
    bad, good = np.reshape(scores("\n".join(records)), (2, 100)).mean(axis=1)
    assert bad < -0.2 < 0.2 < good
