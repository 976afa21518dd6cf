"""When a forward run may stop, on studies held in memory."""

from dataclasses import replace

import pandas as pd

from effortlab_analysis.cohorts.data.chain import Chain
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.pairs import Comparisons
from effortlab_analysis.cohorts.effects.tables import paper_effects
from effortlab_analysis.cohorts.forward.looks import look
from tests.analysis.cohorts.studies import market, noise, scored, with_drift


def skilled_at_low_effort(dates, drift_bps, standing="forward"):
    study = market(dates)
    hunch = noise(study, 1)
    study = scored(with_drift(study, drift_bps * hunch), [noise(study, 2), hunch])
    days = study.formation_dates
    times = dict.fromkeys(["formation_date", "opens_at", "stored_at", "sealed_at"], days)
    tasks = pd.DataFrame({"model": "model", "condition": "numerical", "id": "1", **times})
    standings = [standing, *["forward"] * (dates - 1)]
    return replace(study, chain=Chain(pd.DataFrame(), tasks.assign(standing=standings), None))


def test_a_large_lasting_gain_makes_it_safe_to_stop():
    forward = look(skilled_at_low_effort(200, 30))
    assert forward.safe_to_stop
    assert list(forward.effects["decision"]) == ["material_benefit"]


def test_what_one_look_would_call_significant_does_not_stop_a_young_run():
    study = skilled_at_low_effort(30, 30)
    assert paper_effects(Comparisons(Portfolios(study)))["supported"].all()
    assert not look(study).safe_to_stop


def test_an_edited_record_decides_nothing():
    assert not look(skilled_at_low_effort(200, 30, "edited")).safe_to_stop
