from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import effortlab
from effortlab.testing import generate_market
from tests.wording import wording

BARS = generate_market(20, date(2024, 1, 1), date(2024, 8, 30), signal=0).prices
CLOSE = BARS.pivot(index="date", columns="ticker", values="close")
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=CLOSE.shape), CLOSE.index, CLOSE.columns)


def long(**signals):
    return pd.DataFrame({name: wide.stack() for name, wide in signals.items()}).reset_index()


def test_ic_quantiles_and_turnover_match_pandas_and_scipy():
    scores = NOISE.rolling(5).mean().iloc[4:-5]
    tables = effortlab.evaluate(scores, CLOSE, entry="close", horizons=[5]).tables
    ahead = (CLOSE.shift(-5) / CLOSE - 1).loc[scores.index]
    ic = [spearmanr(scores.loc[day], ahead.loc[day]).statistic for day in scores.index]
    assert tables["daily_ic"]["ic"].to_list() == pytest.approx(ic)
    top = scores.rank(axis=1) > 16
    excess = ahead[top].mean(axis=1) - ahead.mean(axis=1)
    assert tables["quantile_returns"]["mean_bps"].iloc[-1] == pytest.approx(1e4 * excess.mean())
    entered = (top & ~top.shift(5, fill_value=False)).iloc[5:].sum(axis=1) / 4
    assert tables["quantile_turnover"]["turnover"].iloc[-1] == pytest.approx(entered.mean())


def test_a_score_made_from_its_own_days_close_earns_nothing_by_default():
    scores = long(today=CLOSE.pct_change())
    assert effortlab.evaluate(scores, BARS).tables["ic"]["ic"].abs().max() < 0.05
    leaky = effortlab.evaluate(scores, BARS, entry="open")
    assert leaky.tables["ic"]["ic"].iloc[0] > 0.5
    assert leaky.cautions[0].startswith("Possible leak: today")
    assert leaky.headline.endswith("but today may have seen the future")


def test_several_signals_are_paired_and_weekly_ones_are_held_a_week(tmp_path, snapshot):
    fridays = CLOSE.index.day_of_week == 4
    seer = (CLOSE.shift(-5) / CLOSE).rank(axis=1) + 10 * NOISE
    long(noise=NOISE[fridays], seer=seer[fridays]).to_csv(tmp_path / "scores.csv", index=False)
    market = (100 * CLOSE.pct_change().mean(axis=1)).dropna().to_frame("Mkt-RF")
    report = effortlab.evaluate(tmp_path / "scores.csv", BARS, factors=market, borrow_bps=50)
    [row] = report.tables["contrasts"].to_dict("records")
    assert (row["arm"], row["baseline"], row["decision"]) == ("seer", "noise", "material_benefit")
    assert report.headline == "seer beat noise"
    assert report.tables["daily"].query("arm == 'seer'")["return_date"].diff().max().days == 3
    alpha = report.tables["factors"].iloc[-1]
    assert alpha["ci_low_bps"] < row["mean_bps"] < alpha["ci_high_bps"]
    assert wording(report) == snapshot


@pytest.mark.parametrize(
    ("scores", "settings", "message"),
    [
        (long(a=NOISE).assign(ticker="NOPE"), {}, r"^scores, row \d+.*second, different score"),
        (long(a=NOISE.add_prefix("X")), {}, "no score is of a stock that the prices have"),
        (long(a=NOISE), {"quantile": 5}, "quantile is not a setting"),
        (long(a=NOISE), {"weights": "cap"}, "weights: should be 'equal'"),
        (long(a=NOISE), {"contrasts": [["a", "b"]]}, 'contrasts names "b"'),
    ],
)
def test_what_cannot_be_evaluated_is_refused_in_words(scores, settings, message):
    with pytest.raises(effortlab.InputError, match=message):
        effortlab.evaluate(scores, BARS, **settings)
