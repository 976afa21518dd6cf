"""No advice may go against another finding of the same report."""

from dataclasses import replace

import numpy as np
import pytest

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.report.assemble import report
from effortlab_analysis.report.document import Table
from tests.analysis.cohorts.stores import RUN, trial

pytestmark = pytest.mark.slow

LEADS = {
    "efforts": {"m": {"none": 0, "low": 0.8}},
    "models": {"cheap": {"none": 0}, "keen": {"high": 0.8}},
}


@pytest.fixture(scope="module", params=LEADS)
def study(request):
    made = trial(LEADS[request.param], dates=60, widths=[], bootstrap_blocks=[])
    made.scores["tokens"] = np.where(made.scores["effort"] == "none", 0, 1000)
    return load_study(made.store(), RUN)


def advice(result):
    return result.sections[-1].blocks


def test_a_winner_with_nothing_against_it_is_preferred(study):
    result = report(study)
    assert advice(result)[0].startswith("Prefer ")
    names = [block.name for block in result.blocks if isinstance(block, Table)]
    assert len(names) == len(set(names))


def test_a_rival_that_beats_every_arm_comes_first(study):
    seer = np.nan_to_num(Portfolios(study).holding_returns)
    result = report(replace(study, benchmarks={"seer": seer}))
    assert result.headline.startswith('The free score "seer" beat every arm')
    assert result.answer[0].startswith("Was the model worth calling? No.")
    assert advice(result)[0].startswith("Do not pay for these models")
    assert not any(step.startswith("Prefer") for step in advice(result))


def leaking(study):
    best = study.arms[-1], 1
    today = study.open_to_close[study.formation_sessions]
    return replace(study, scores=study.scores | {best: replace(study.scores[best], signal=today)})


def dearer_than_its_gain(study):
    return replace(study, settings=replace(study.settings, capital_usd=0.1))


def effort_ignored(study):
    flags = study.record.treatment_flags.reindex([0]).assign(
        model=study.arms[-1].model, effort=study.arms[-1].effort, flag="used no reasoning tokens"
    )
    return replace(study, stored=replace(study.record, treatment_flags=flags))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(leaking, "leak"), (dearer_than_its_gain, "cost more"), (effort_ignored, "not have applied")],
)
def test_a_winner_is_not_recommended_against_another_finding(study, spoil, reason):
    steps = advice(report(spoil(study)))
    assert steps[0].startswith("Do not yet act") and reason in steps[0]
    assert not any("refer" in step for step in steps)
