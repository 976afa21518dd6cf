import pytest

from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.report.assemble import report
from tests.analysis.cohorts.stores import RUN, trial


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
