"""The first screen of a forward report, at the early stages of a run."""

import pytest

import effortlab
from tests.harness.studies.cohorts.forward.mornings import DAYS

pytestmark = pytest.mark.slow


def test_a_report_can_be_written_from_the_first_morning_on(runs, tmp_path):
    runs.write(study={"holding_days": 2})
    for day, return_dates in zip(DAYS, (0, 0, 1), strict=False):
        runs.morning(day)
        out = tmp_path / "report" if day == DAYS[0] else None
        report = effortlab.analyze(runs.manifest, runs.store, out=out)
        assert list(report.tables["forward_effects"]["return_dates"]) == [return_dates]
        assert report.headline == "Too early to say whether more reasoning pays"
        assert report.answer[1].startswith("Is it safe to stop? No.")


def test_an_effort_that_is_added_later_is_compared_from_then_on(runs, tmp_path):
    runs.write(study={"holding_days": 1}, efforts=["none"])
    runs.morning(DAYS[0])
    report = effortlab.analyze(runs.manifest, runs.store, out=tmp_path / "report")
    assert "nothing to compare" in report.headline
    runs.write(study={"holding_days": 1})
    for day in DAYS[1:3]:
        runs.morning(day)
    assert runs.bought == 2 + 4 + 4
    sequence = effortlab.analyze(runs.manifest, runs.store).tables["confidence_sequence"]
    assert list(sequence["return_date"].dt.date) == [DAYS[1]]
