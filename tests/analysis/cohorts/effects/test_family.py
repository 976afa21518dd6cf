from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.effects import tables
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.report.assemble import report
from tests.analysis.cohorts.stores import RUN, trial
from tests.analysis.cohorts.studies import market, noise, noisy, priced


def test_two_models_with_one_effort_each_are_compared_and_so_are_their_conditions():
    skills = {"cheap": {"none": 0}, "keen": {"high": 0.8}}
    made = trial(skills, dates=80, conditions=["identifiable", "masked"])
    found = report(load_study(made.store(), RUN))
    rows = found.tables["contrasts"].set_index(["arm", "baseline"])
    assert rows["supported"].to_dict() == {
        ("cheap/none@masked", "cheap/none@identifiable"): False,
        ("keen/high@identifiable", "cheap/none@identifiable"): True,
        ("keen/high@masked", "cheap/none@masked"): True,
        ("keen/high@masked", "keen/high@identifiable"): False,
    }
    assert found.headline.startswith("keen/high@") and " beat cheap/none@" in found.headline
    assert (rows["net_bps"] - rows["baseline_net_bps"]).to_list() == pytest.approx(
        rows["mean_bps"].to_list()
    )
    words = [block for block in found.blocks if isinstance(block, str)]
    assert any("Hiding the names" in text and "none of 2 pairs" in text for text in words)


def test_each_file_gives_one_effect_the_same_value_when_an_arm_abstains():
    made = trial({"m": {"none": 0, "low": 0.5}}, dates=30)
    rng = np.random.default_rng(0)
    made.scores["abstain"] = made.where(effort="low") & (rng.random(len(made.scores)) < 0.3)
    made.scores.loc[made.where(day=7, effort="low"), "abstain"] = True
    family = Family.of(load_study(made.store(), RUN))
    effect = tables.effects(Comparisons(family.portfolios), family.study.contrasts).iloc[0]
    contrast = tables.contrasts(family).iloc[0]
    assert contrast["rows"] == effect["return_dates"] == 30
    assert contrast["mean_bps"] == effect["mean_bps"]
    assert tables.sharp_effects(family.portfolios).at[0, "book_bps"] == effect["mean_bps"]
    assert effect["net_bps"] - effect["baseline_net_bps"] == pytest.approx(effect["mean_bps"])


def test_a_date_that_is_half_answered_in_one_arm_counts_for_neither():
    made = trial({"m": {"none": 0, "low": 0.5}}, dates=30)
    found = []
    for waiting in made.where(day=7, effort="low", chunk=1), made.where(day=7):
        made.scores.loc[waiting, "state"] = "pending"
        family = Family.of(load_study(made.store(), RUN, allow_pending=True))
        found.append(tables.pair_table(family.portfolios, family.pairs))
    pd.testing.assert_frame_equal(*found)


def test_a_study_that_asks_again_can_be_set_against_a_free_rival():
    study = noisy(market(), 2)
    family = Family(Portfolios(priced(replace(study, benchmarks={"mine": noise(study, 9)}))))
    assert list(tables.contrasts(family)["baseline"]) == ["model/none", "mine", "mine"]
