"""The simulation of docs/validation.md, cut short. Bounds allow three Monte Carlo errors."""

import math
from dataclasses import replace
from itertools import product

import pytest

from tools.calibration.checks import (
    SHARP,
    fixed_paths,
    intervals,
    power_predictions,
    sequence_on_studies,
)
from tools.calibration.headline import headline
from tools.calibration.markets import generated_market, real_markets
from tools.calibration.series import sequence_on_series
from tools.calibration.setup import Setup

pytestmark = pytest.mark.slow


def figure(cell):
    """A mean and its Monte Carlo error."""
    return map(float, cell.rstrip(")").split(" ("))


def assert_calibrated(setup, table):
    slack = 300 * math.sqrt(0.05 * 0.95 / setup.trials)
    for (_, row), name in product(table.iterrows(), SHARP):
        (covers, _), (bias, error) = figure(row[f"{name} covers %"]), figure(row[f"{name} bias"])
        assert abs(covers - 95) < slack
        assert abs(bias) < 3 * error < float(row["true effect"]) / 3
        # Where styles have no good and bad years, the allowance for tilts adds about 7%.
        noise = 3 / math.sqrt(2 * setup.trials)
        assert 0.93 - noise < float(row[f"{name} spread / SE"]) < 1.05 + noise
    return [next(figure(cell)) for cell in table["sharp SE / paper's"]]


def assert_power_predicts(setup):
    for cell in power_predictions(setup).query("predicts == 'sharp'")["ratio"]:
        assert next(figure(cell)) == pytest.approx(1, abs=0.25)


def assert_few_alarms(setup):
    for cell in sequence_on_studies(replace(setup, trials=300))["alarms %"]:
        assert next(figure(cell)) <= 5


def test_the_sharp_interval_covers_a_planted_effect_on_a_generated_market():
    setup = Setup({"generated": [generated_market(0)]}, trials=80)
    assert max(assert_calibrated(setup, intervals(setup))) < 0.85
    assert_power_predicts(replace(setup, trials=2))


def test_the_headline_of_a_short_study_keeps_its_size_where_holm_on_the_papers_p_does_not():
    setup = Setup({"generated": [generated_market(0)]}, trials=400)
    row = headline(setup, families=[15], lengths=[40]).iloc[0]
    assert next(figure(row["headline %"])) <= 5 < next(figure(row["Holm on the paper's p %"]))


def test_the_confidence_sequence_seldom_alarms_on_hard_series():
    for cell in sequence_on_series(Setup({}, trials=100))["250 looks %"]:
        assert next(figure(cell)) <= 5


def test_every_check_holds_on_generated_markets():
    setup = Setup({"generated": [generated_market(seed) for seed in range(3)]}, trials=300)
    assert_calibrated(setup, intervals(setup))
    assert_few_alarms(setup)
    assert_power_predicts(setup)


def test_every_check_holds_on_real_prices_at_half_the_papers_error(shared):
    setup = Setup({"real": real_markets(shared / "data" / "us" / "prices.parquet")}, trials=300)
    assert_few_alarms(setup)
    assert max(assert_calibrated(setup, fixed_paths(setup).query("year == 'all'"))) <= 0.5
    assert_power_predicts(setup)
