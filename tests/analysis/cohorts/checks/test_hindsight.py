from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from effortlab_analysis.cohorts.checks.hindsight.concentration import (
    best_recalled,
    skill_concentration,
)
from effortlab_analysis.cohorts.checks.hindsight.cutoff import cutoff_effects, cutoff_skill
from effortlab_analysis.cohorts.checks.hindsight.names import Directory
from effortlab_analysis.cohorts.checks.hindsight.periods import exposure
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers, judge
from effortlab_analysis.cohorts.checks.hindsight.recall import (
    own_returns,
    recall_test,
    unmasking_test,
)
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.tables import sharp_effects
from effortlab_analysis.cohorts.report.hindsight import hindsight
from effortlab_analysis.report.cells import grid
from tests.analysis.cohorts.studies import LOW, market, noise, noisy, scored, with_drift
from tools.calibration import recall as calibration
from tools.calibration.markets import Market
from tools.calibration.setup import Setup

pytestmark = pytest.mark.filterwarnings("error")


def with_cutoff(study, day):
    model = {"name": "model", "knowledge_cutoff": day and f"{day:%Y-%m-%d}"}
    return replace(study, stored=replace(study.record, settings={"models": [model]}))


def asked(study, **grids):
    """Every fifth date of these grids, as the arm at low effort answered."""
    rows = pd.MultiIndex.from_product(
        [study.formation_dates[::5], study.tickers], names=["formation_date", "ticker"]
    )
    columns = {name: np.asarray(values)[::5].ravel() for name, values in grids.items()}
    return pd.DataFrame(columns, rows).reset_index().assign(model="model", effort="low")


def probed(study, said=None, guesses=None):
    blank = np.full(study.chunks.shape, "")
    directory = Directory((ticker, ticker, []) for ticker in study.tickers)
    recall = asked(study, return_percent=noise(study, 7) if said is None else said)
    unmask = asked(
        study, guessed_company=blank, guessed_ticker=blank if guesses is None else guesses
    )
    usage = pd.DataFrame(columns=["probe", "model", "effort", "tasks", "failed", "cost_usd"])
    return ProbeAnswers(recall, judge(unmask, directory), usage)


def words(found):
    return " ".join(block for block in found.sections[0].blocks if isinstance(block, str))


def test_a_cohort_that_is_held_across_the_cutoff_counts_for_neither_side():
    study = noisy(market(60))
    [row] = exposure(with_cutoff(study, study.formation_dates[30])).itertuples()
    # Cohort 26 closes on the cutoff. Cohorts 27 to 30 hold it and a later day.
    assert (row.before, row.straddling, row.after, row.wholly_after) == (27, 4, 29, False)


def test_nothing_up_to_the_cutoff_moves_the_effect_after_it_nor_the_other_way():
    study = noisy(market(80))
    study = with_cutoff(study, study.formation_dates[40])
    hedge, known = Portfolios(study).hedge, study.sessions <= study.formation_dates[40]
    table = cutoff_effects(Portfolios(study, hedge)).set_index("period")[["mean_bps", "sharp_bps"]]
    for changed, same, days in ("before", "after", known), ("after", "before", ~known):
        moves = {
            name: np.where(days[:, None], -getattr(study, name), getattr(study, name))
            for name in ("open_to_close", "close_to_close")
        }
        other = cutoff_effects(Portfolios(replace(study, **moves), hedge)).set_index("period")
        assert list(other.loc[same, table.columns]) == list(table.loc[same])
        assert (other.loc[changed, table.columns] != table.loc[changed]).all()


def test_a_study_wholly_after_the_cutoff_repeats_its_headline_and_needs_no_caution():
    portfolios = Portfolios(with_cutoff(noisy(market()), pd.Timestamp("2020-01-01")))
    [row], [whole] = cutoff_effects(portfolios).itertuples(), sharp_effects(portfolios).itertuples()
    assert row.period == "after"
    assert (row.mean_bps, row.sharp_bps) == pytest.approx((whole.book_bps, whole.mean_bps))
    assert not hindsight(portfolios, None).cautions


def test_skill_that_ends_at_the_cutoff_reaches_the_first_screen():
    study = noisy(market(160))
    drift = 40 * study.scores[LOW, 1].signal * (np.arange(160) < 76)[:, None]
    portfolios = Portfolios(with_cutoff(with_drift(study, drift), study.formation_dates[79]))
    assert list(cutoff_skill(portfolios)["found"]) == [False, True]
    [caution] = hindsight(portfolios, None).cautions
    assert "more skill before the knowledge cutoff" in caution


def test_an_unknown_cutoff_is_not_clean_even_when_the_probes_find_nothing():
    study = with_cutoff(noisy(market()), None)
    found = hindsight(Portfolios(study), probed(study))
    assert found.cautions == [
        "Hindsight is not ruled out: the knowledge cutoff of model is unknown."
    ]
    assert "an unknown cutoff is not clean" in words(found)
    assert words(found).count("does not show that the period is free of memorisation") == 1
    assert cutoff_effects(Portfolios(study)).empty


def test_the_recall_test_matches_scipy():
    portfolios = Portfolios(noisy(market(100)))
    returns = portfolios.holding_returns
    said, index = noise(portfolios.study, 3) + 3 * returns, returns.mean(axis=1)
    own = returns - np.outer(index, [stats.linregress(index, each).slope for each in returns.T])
    daily = [stats.spearmanr(a, b).statistic for a, b in zip(said[::5], own[::5], strict=True)]
    [row] = recall_test(portfolios, probed(portfolios.study, said)).itertuples()
    expected = np.mean(daily), stats.ttest_1samp(daily, 0, alternative="greater").pvalue
    assert (row.dates, row.answered) == (20, 800)
    assert (row.mean, row.p) == pytest.approx(expected, rel=1e-9)


def test_a_perfect_memory_is_found_though_it_never_varies():
    portfolios = Portfolios(noisy(market()))
    assert recall_test(portfolios, probed(portfolios.study, own_returns(portfolios)))["found"].all()


@pytest.mark.parametrize(
    ("dates", "answer", "reason"),
    [(60, 1.0, "never ranked"), (60, np.nan, "too few"), (1, 1, "too few")],
)
def test_answers_that_cannot_be_tested_get_a_reason(dates, answer, reason):
    study = noisy(market(dates))
    study = with_cutoff(study, study.formation_dates[dates // 2])
    found = hindsight(Portfolios(study), probed(study, np.full(study.chunks.shape, answer)))
    tables = {block.name: block for block in found.appendix[0].blocks}
    assert reason in tables["recall"].rows["reason"][0]
    assert ("recall probe gave nothing to test" in words(found)) == (reason == "too few")
    assert all(grid(table).headings for table in tables.values() if table.shown)
    assert not any("Signs" in caution for caution in found.cautions)


def test_a_stock_counts_as_recalled_only_by_probes_that_have_ended():
    portfolios = Portfolios(noisy(market(12)))
    own = own_returns(portfolios)
    said = np.where((np.arange(12) == 3)[:, None], own, np.nan)
    best, worst = best_recalled(portfolios, said, own)
    assert list(np.flatnonzero((best | worst).any(axis=1))) == [8, 9, 10, 11]


def test_always_naming_one_company_is_chance_and_skill_is_found_where_the_mask_leaks():
    study = market(150, conditions=("masked",))
    leaky = np.arange(40) < 15
    study = with_drift(
        scored(study, [noise(study, 1), noise(study, 2)]), 60 * noise(study, 2) * leaky
    )
    portfolios, one = Portfolios(study), np.full(study.chunks.shape, study.tickers[0])
    [row] = unmasking_test(portfolios, probed(study, guesses=one)).itertuples()
    assert (row.named, row.chance, row.found) == pytest.approx((1 / 40, 1 / 40, False))

    probes = probed(study, guesses=np.where(leaky, study.tickers, one))
    [row] = unmasking_test(portfolios, probes).itertuples()
    assert (row.named, row.found) == (15 / 40, True)
    found = skill_concentration(portfolios, probes).set_index("probe")["found"]
    assert found["unmask"]

    # Random answers sort the stocks at random, and must not take credit for that uneven skill.
    answers = (asked(study, return_percent=noise(study, seed)) for seed in range(7, 47))
    idle = (ProbeAnswers(each, probes.unmask[:0], probes.usage) for each in answers)
    assert sum(skill_concentration(portfolios, each)["found"].any() for each in idle) <= 6


@pytest.mark.parametrize(
    ("company", "symbol", "meant"),
    [
        ("Meta", "", {"META"}),
        ("the Coca Cola Co.", "", {"KO"}),
        ("Facebook", "FB", {"META"}),
        ("Alphabet Inc.", "GOOG", {"GOOG", "GOOGL"}),
        ("", "NYSE: brk.b", {"17778"}),
        ("Nestle", "", {"NESN"}),
        ("General", "", set()),
        ("General Motors", "GIS", {"GM"}),
        ("Inc", "", set()),
        ("", "", set()),
    ],
)
def test_a_guess_is_read_as_a_person_would_read_it(company, symbol, meant):
    stocks = {
        "META": ["Meta Platforms, Inc.", "Facebook"],
        "KO": ["Coca-Cola Company (The)"],
        "GOOG": ["Alphabet Inc. (Class C)"],
        "GOOGL": ["Alphabet Inc. Class A"],
        "NESN": ["Nestlé S.A."],
        "GM": ["General Motors"],
        "GIS": ["General Mills"],
    }
    listed = [(ticker, ticker, names) for ticker, names in stocks.items()]
    assert Directory([*listed, ("17778", "BRK-B", ["Berkshire"])]).meant(company, symbol) == meant


def test_a_short_simulation_catches_memory_and_passes_a_model_that_knows_only_the_market():
    setup = Setup({"generated": [Market("", Portfolios(market(150, seed=n))) for n in range(2)]}, 0)

    def rate(check, mind, column="found", trials=40):
        return float(check(setup, "generated", mind, trials)[column].partition("%")[0]) / 100

    assert rate(calibration.recall_row, calibration.CLEAR, trials=20) >= 0.8
    # Of 40 trials at 5%, more than six alarms come once in 300 seeds.
    for mind in calibration.GUESSING, calibration.OPTIMIST, calibration.HISTORIAN:
        assert rate(calibration.recall_row, mind) <= 0.15
    assert rate(calibration.recall_row, calibration.HISTORIAN, "with the market left in", 10) > 0.8
    assert rate(calibration.concentration_row, calibration.UNEVEN) <= 0.15
