"""From prices, through the simulator and the store, to the report."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge

from effortlab_analysis.report.write import write_report
from effortlab_analysis.walk_forward import study
from effortlab_harness.simulator.forecaster import forecast
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.walk_forward.features import RICH
from tests.harness.studies.walk_forward.studies import (
    SMALL,
    bars,
    job_on,
    report_of,
    run_study,
    table_of,
)
from tests.simulated import model, write_manifest
from tests.wording import wording

pytestmark = pytest.mark.slow

KEYS = ["forecaster", "universe", "horizon"]
HALF_A_YEAR = {"end": date(2023, 6, 30), "test_months": 3}


@pytest.fixture(scope="module")
def planted_prices():
    return bars(names=24, end="2023-07-31", reversal=1.2)


@pytest.fixture(scope="module")
def planted_store(tmp_path_factory, planted_prices):
    """Prices reverse, and the simulated model's 300 thinking tokens run short at U = 24."""
    folder = tmp_path_factory.mktemp("planted")
    cutoff = {"knowledge_cutoff": date(2023, 3, 31)}
    return run_study(
        folder, planted_prices, model_keys=cutoff, universes=[5, 12, 24], **HALF_A_YEAR
    )


@pytest.fixture(scope="module")
def planted(planted_store):
    return report_of(planted_store)


def test_the_wording_is_as_last_reviewed(planted, snapshot):
    assert wording(planted) == snapshot


def test_ridge_finds_a_planted_signal(planted):
    ridge = planted.tables["ranking"].query("forecaster == 'ridge'")
    assert set(ridge["reading"]) == {"better than chance"}
    assert planted.tables["direction"].query("forecaster == 'ridge'")["hit_rate"].min() > 0.55


def test_on_pure_noise_no_forecaster_shows_skill(tmp_path):
    noise = bars(names=12, end="2023-07-31")
    report = report_of(run_study(tmp_path, noise, universes=[12], horizons=[1, 5], **HALF_A_YEAR))
    tables = report.tables
    assert set(tables["ranking"]["reading"]) == {"no clear skill"}
    assert set(tables["direction"]["reading"]) == {"no clear link"}
    assert not tables["spa"]["beats_base"].any()
    assert tables["deflated_sharpe"]["deflated_sharpe"].max() < 0.95
    assert report.headline.startswith("This study could not tell")
    # Detecting 0.01 would take over ten years here, which is nobody's option.
    assert "These dates can detect a gap of" in report.answer[0]
    assert "To detect" not in report.answer[0]
    close = noise.pivot(index="date", columns="ticker", values="adj_close")
    five = tables["forecasts"].query("forecaster == 'ridge' and horizon == 5")
    expected = (
        (close.shift(-5) / close - 1)
        .stack()
        .loc[list(zip(five["date"], five["ticker"], strict=True))]
    )
    np.testing.assert_allclose(five["realized"], expected, atol=1e-12)


def test_ranking_loss_follows_from_the_forecasts_table(planted):
    rows = planted.tables["forecasts"].query("universe == 24 and forecaster == 'm_low_cal'")
    ic = [spearmanr(day["score"], day["realized"]).statistic for _, day in rows.groupby("date")]
    loss = planted.tables["ranking"].set_index(KEYS)["ranking_loss"]
    assert loss["m_low_cal", 24, 1] == pytest.approx(1 - np.mean(ic))
    assert set(loss.index.unique("forecaster")) == {"ridge", "random_forest"} | {
        f"m_{effort}{variant}"
        for effort in ("none", "low")
        for variant in ("", "_cal", "_cal_blend")
    }


def test_the_stored_features_are_what_the_models_saw_and_what_ridge_learned_from(
    planted, planted_store, planted_prices, tmp_path
):
    with connect(planted_store) as con:
        rows = con.sql("FROM walk_features WHERE month = '2023-01-01' AND rank <= 5").df()
    rows = rows.set_index(["date", "ticker"]).sort_index()
    shown = table_of(next(job_on(tmp_path, planted_prices).tasks()))
    np.testing.assert_allclose(
        rows.loc["2023-01-02"].reset_index()[list(shown)], shown, atol=0.00501
    )

    close = planted_prices.pivot(index="date", columns="ticker", values="close")[:"2022-12-31"]
    train = rows.assign(label=(close.shift(-1) / close - 1).stack()).dropna(subset="label")
    x = (rows[list(RICH)] - train[list(RICH)].mean()) / train[list(RICH)].std(ddof=0)
    expected = Ridge().fit(x.loc[train.index], train["label"]).predict(x[rows["sample"] == "test"])
    got = planted.tables["forecasts"].query("forecaster == 'ridge' and universe == 5")
    np.testing.assert_allclose(got["score"][: len(expected)], expected, atol=1e-9)


def test_pnl_reconciles_to_the_logged_weights(planted, planted_prices):
    mine = "forecaster == 'm_none_cal' and universe == 12"
    held = (
        planted.tables["weights"].query(mine).pivot(index="date", columns="ticker", values="weight")
    )
    held = held.fillna(0)
    close = planted_prices.pivot(index="date", columns="ticker", values="close")
    gross = 1e4 * (held * (close.shift(-1) / close - 1).reindex_like(held)).sum(axis=1)
    charges = 15 * (held - held.shift(fill_value=0)).abs().sum(axis=1) + 1
    pnl = planted.tables["pnl"].query(mine).set_index("trade_at")
    for column, scale in (("net_bps", 1), ("net_bps_half_cost", 0.5), ("net_bps_high_cost", 1.5)):
        assert pnl[column]["close"] == pytest.approx((gross - scale * charges).mean())
    # Half of each planted move comes overnight, before a trade at the open.
    assert 0 < pnl["gross_bps"]["next_open"] < pnl["gross_bps"]["close"]


def test_the_report_finds_what_the_simulated_model_was_built_to_do(planted):
    effects = planted.tables["thinking_effects"].set_index("measure")["reading"]
    assert effects["dispersion (bps)"] == "higher with thinking"
    assert planted.tables["slopes"].set_index("forecaster")["slope"]["m_low"] > 0
    exposures = planted.tables["exposures"].query("forecaster == 'm_none' and universe == 24")
    assert exposures.loc[exposures["beta"].idxmax(), "factor"] == "reversal"
    assert exposures.set_index("factor")["tilt"]["reversal"] > 0.4
    assert list(planted.tables["cutoffs"].query("forecaster == 'm_low'")["dates"]) == [65, 65]


def test_a_positive_dm_statistic_is_said_to_favour_the_base(planted):
    pairs = planted.tables["dm_pairs"]
    assert len(pairs) == 3 * 8 * 7 // 2
    row = pairs.query("base == 'ridge'").set_index(KEYS).loc["m_low_cal", 24, 1]
    mse = planted.tables["mse"].set_index(KEYS)["mse"]
    assert row["mse_difference"] == pytest.approx(mse["m_low_cal", 24, 1] - mse["ridge", 24, 1])
    assert row["statistic"] > 0
    assert row["favours"] == "ridge"


def test_every_dm_cell_says_who_did_better_and_only_clear_gaps_are_starred(planted):
    (page,) = (b.page for b in planted.blocks if getattr(b, "name", "") == "dm")
    page = page.set_index("forecaster")
    tests = planted.tables["dm"]
    assert 0 < (tests["p_holm"] < 0.05).sum() < len(tests)
    for test in tests.itertuples():
        word = ("worse" if test.statistic > 0 else "better") + "*" * (test.p_holm < 0.05)
        assert page.loc[test.forecaster, f"U = {test.universe}"].endswith(word)


def test_the_answer_says_whether_thinking_fails_as_the_universe_grows(planted):
    reading = planted.tables["slopes"].set_index("forecaster")["reading"]["m_low"]
    assert "from 5 to 24 stocks" in planted.answer[1]
    assert ("more stocks? Yes" in planted.answer[1]) == (reading == "worsens with U")


def test_the_page_has_the_papers_figures_and_tables(planted, tmp_path):
    page = write_report(planted, tmp_path).read_text(encoding="utf-8")
    for number in range(1, 5):
        assert f"figure {number}." in page
        assert f"table {number}." in page
    assert "It trades at the next open" in page
    assert planted.simulated


def test_a_pattern_that_ends_by_the_next_open_makes_no_money(tmp_path):
    prices = bars(names=12, end="2023-03-31", reversal=2.5).assign(open=lambda bar: bar["close"])
    report = report_of(run_study(tmp_path, prices, universes=[12], end=date(2023, 3, 30)))
    ranks = report.tables["sharpe_ranks"]
    assert list(ranks["sharpe"]) == list(ranks["sharpe_next_open"])
    assert ranks["sharpe_close"].max() > 10
    assert not (report.tables["deflated_sharpe"]["deflated_sharpe"] > 0.95).any()
    (money,) = (line for line in report.answer if line.startswith("Did it make money?"))
    assert "Yes" not in money and f"{ranks['sharpe_close'].max():.1f}" not in money


def test_failed_and_omitted_scores_stay_in_the_comparison(tmp_path):
    def answer(question, rng):
        if question.thinking_tokens:
            return "I would rather not."
        begin, _, *rest = forecast(question, rng).splitlines()
        return "\n".join([begin, *rest])

    store = run_study(tmp_path, bars(), answer=answer, universes=[10], end=date(2023, 1, 24))
    with connect(store) as con:
        day = con.sql("FROM walk_scores WHERE date = '2023-01-02' AND effort = 'none'").df()
    assert list(day["score"][day["imputed"]]) == [day["score"][~day["imputed"]].median()]
    tables = report_of(store).tables
    failed = tables["ranking"].set_index("forecaster").loc["m_low"]
    assert (failed["ranking_loss"], failed["constant_dates"], failed["common_dates"]) == (1, 17, 0)
    assert tables["weights"].query("forecaster == 'm_low_cal'").empty
    effects = tables["thinking_effects"].set_index("measure")
    assert effects["dates"]["dispersion (bps)"] == 0


def test_one_arm_on_three_dates_without_opens_gives_reasons_and_no_claims(tmp_path):
    prices = bars(end="2023-01-04")[["date", "ticker", "close", "volume"]]
    report = report_of(run_study(tmp_path, prices, efforts=None, universes=[5]))
    assert write_report(report, tmp_path / "out").exists()
    assert list(report.tables["spa"]["favours"]) == ["cannot say"]
    assert set(report.tables["ranking"]["dates"]) == {2}
    assert report.tables["ranking"]["p_holm"].isna().all()
    assert report.tables["forecasts"].query("forecaster == 'm'")["realized"].isna().sum() == 5
    assert "more stocks?" not in " ".join(report.answer)
    assert "no opens" in " ".join(report.cautions)


def test_a_sweep_of_token_budgets_gives_the_same_tables_each_time(tmp_path):
    budgets = set()

    def answer(question, rng):
        budgets.add(question.effort)

    keys = {"server": "vllm", "thinking_budgets": {"b64": 64, "b512": 512}}
    short = {"universes": [5], "end": date(2023, 1, 31), "turnover_cap": 0.5}
    store = run_study(tmp_path, bars(), ("b64", "b512"), answer, keys, **short)
    assert budgets == {"budget:64", "budget:512"}
    tables = report_of(store).tables
    assert set(tables["thinking_effects"]["baseline"]) == {"m_b64"}
    assert tables["pnl_daily"]["traded"].max() == pytest.approx(0.5)
    for name, rows in report_of(store).tables.items():
        pd.testing.assert_frame_equal(rows, tables[name], check_exact=True)


def test_too_few_names_exits_2_before_anything_is_sent(tmp_path, cli):
    bars().to_parquet(tmp_path / "prices.parquet")
    with Simulator() as simulator:
        study = SMALL | {"prices": "prices.parquet", "universes": [36]}
        done = cli("run", write_manifest(tmp_path, [model(simulator)], study=study), code=2)
        assert not simulator.ledger.calls
    assert "the largest that fits is 10" in " ".join(done.stderr.split())


def test_a_second_analysis_fits_and_draws_nothing_and_writes_the_same_files(tmp_path, monkeypatch):
    store = run_study(tmp_path, bars(), universes=[5], end=date(2023, 1, 31))

    def files(name):
        with connect(store) as con:
            (run,) = con.execute("SELECT run FROM runs").fetchone()
            write_report(study.report(con, run, kept=tmp_path / "kept"), tmp_path / name)
        return {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}

    first = files("first")
    for slow in (
        "walk_forward.forecasts.fit_baselines",
        "walk_forward.accuracy.spa",
        "report.write.draw",
    ):
        monkeypatch.setattr(f"effortlab_analysis.{slow}", None)
    assert files("second") == first
