import json
import math
import os
import subprocess
import sys
import time

import pytest

import effortlab
from effortlab.project import Project
from effortlab_harness.runner.options import Options
from tests.effortlab.compare.quiz import table
from tests.effortlab.compare.test_judge import JUDGE
from tests.simulated import model
from tests.wording import wording

ROUNDS = "SELECT round, arm, rows, score, status FROM race_rounds ORDER BY ALL"


def field(quiz, **settings):
    """The cheapest is far behind, and the other two are equal."""
    models = [quiz.model("wrong-2", 1), quiz.model("wrong-9", 2), quiz.model("twin-9", 4)]
    return quiz.manifest(*models, **{"race": True, "margin": 0.05, "growth": 2} | settings)


def test_a_race_stops_once_settled_and_what_it_bought_counts_toward_a_full_run(
    quiz, command, snapshot
):
    quiz.write(table(400))
    manifest = field(quiz)
    assert "small tables save little" in effortlab.plan(manifest, quiz.store).cautions[0]
    progress = quiz.run(manifest)
    report = quiz.analyze(manifest, out=quiz.folder / "report")
    assert report.chosen == "wrong-9/default"
    assert "at half the price of twin-9/default" in report.headline
    assert list(report.arm_scores["rows"]) == [100, 200, 200]
    assert report.arm_scores["ci_low"].isna().all()
    assert report.contrasts["p"].isna().all()
    assert wording(report) == snapshot
    assert quiz.bought == 500
    assert {s: n for s, n in progress.counts.items() if n} == {"valid": 500, "skipped": 700}
    assert sum(one.cached for one in progress.models.values()) == 0
    assert dict(quiz.sql("SELECT state, count(*) FROM answers GROUP BY 1")) == {
        "valid": 500,
        "skipped": 700,
    }
    assert quiz.sql("SELECT max(id::INT) > 300 FROM answers WHERE state = 'valid'") == [(True,)]
    [status] = json.loads(command("status", "--json", "--store", quiz.store))["runs"]
    assert (status["pending"], status["skipped"]) == (0, 700)

    assert quiz.run(manifest).counts == progress.counts
    assert effortlab.plan(manifest, quiz.store).to_send == 0
    assert quiz.run(field(quiz, race=False)).counts["valid"] == quiz.bought == 1200


@pytest.mark.parametrize("judge", [None, JUDGE], ids=["exact", "judged"])
@pytest.mark.parametrize("seconds", [0, math.inf], ids=["listing kept", "listed again"])
def test_a_settled_race_plans_nothing_until_its_rows_change(quiz, monkeypatch, judge, seconds):
    monkeypatch.setattr("effortlab_harness.runner.listing._SETTLED_SECONDS", seconds)
    quiz.write(rows := table(300))
    models = ["wrong-2", quiz.model("wrong-999", 5), *["grader"] * bool(judge)]
    scoring = {"scorer": "judge", "judge": judge} if judge else {}
    manifest = quiz.manifest(*models, race=True, **scoring)
    assert quiz.run(manifest).counts["skipped"]
    plan = effortlab.plan(manifest, quiz.store)
    assert (plan.to_send, plan.likely_usd, plan.changes) == (0, 0, [])
    quiz.write(rows)
    assert effortlab.plan(manifest, quiz.store) == plan
    # No request holds the truth, but another truth can reopen the race.
    quiz.write(rows.assign(Label=rows["Label"].where(rows["n"] % 4 > 0, "odd")))
    assert effortlab.plan(manifest, quiz.store).to_send


@pytest.mark.slow
def test_a_race_that_the_budget_stops_names_no_winner_and_goes_on_later(quiz):
    quiz.write(table(400))
    models = [quiz.model(name, 1000, max_output_tokens=20) for name in ("wrong-9", "twin-9")]
    manifest = quiz.manifest(*models, race=True, top={"budget_usd": 4.5})
    assert quiz.run(manifest).pending
    report = quiz.analyze(manifest)
    assert (report.headline, report.chosen) == ("The race is not settled yet", None)
    manifest = quiz.manifest(*models, race=True)
    assert not quiz.run(manifest).pending
    assert quiz.analyze(manifest).chosen


@pytest.mark.slow
def test_after_kills_a_race_reaches_the_decision_of_one_never_stopped(quiz):
    quiz.write(table(1000))
    manifest = field(quiz, growth=1.25)
    quiz.run(manifest)
    whole, rounds, quiz.store = quiz.bought, quiz.sql(ROUNDS), quiz.folder / "killed.duckdb"
    quiz.simulator.set_faults(latency_seconds=0.05)
    command = [sys.executable, "-m", "effortlab", "run", manifest, "--store", quiz.store]
    for share in (0.3, 0.7):
        with subprocess.Popen(command, env=os.environ, stdin=subprocess.DEVNULL) as process:
            while quiz.bought < whole * (1 + share) and process.poll() is None:
                time.sleep(0.005)
            process.kill()
        assert process.returncode < 0
    quiz.run(manifest)
    assert quiz.sql(ROUNDS) == rounds
    assert quiz.sql("SELECT count(*) FROM attempts WHERE outcome = 'answered'") == [(whole,)]


@pytest.mark.slow
def test_a_race_by_batch_can_be_left_between_rounds(quiz):
    quiz.write(table(1000))
    batch = model(quiz.simulator, "openai", delivery="batch", efforts=["none"])
    templates = {
        "templates": {"plain": "plain.txt", "careful": "careful.txt", "again": "again.txt"}
    }
    (quiz.folder / "again.txt").write_text("Is {{ n }} odd or even? Think carefully, then again.")
    manifest = quiz.manifest(batch, prompts=templates, race=True, margin=0.05)
    assert quiz.run(manifest, detach=True).pending == 300
    assert not quiz.run(manifest).pending
    assert quiz.analyze(manifest).chosen == "openai/none/careful"
    assert quiz.bought == 500
    assert all(charge.batch for charge in quiz.simulator.ledger.charges)


@pytest.mark.slow
def test_a_judge_grades_only_what_a_race_asks_and_unlabelled_rows_are_not_asked(quiz):
    quiz.write(table(600).assign(Label=lambda rows: rows["Label"].where(rows["n"] <= 500)))
    models = "wrong-2", quiz.model("wrong-999", 5), "grader"
    manifest = quiz.manifest(*models, scorer="judge", judge=JUDGE, race=True)
    quiz.run(manifest)
    assert quiz.analyze(manifest).chosen == "wrong-999/default"
    assert 300 < quiz.bought < 400
    assert quiz.sql("SELECT max(id::INT) <= 500 FROM answers WHERE state = 'valid'") == [(True,)]


def test_the_cost_is_confirmed_once_though_the_first_round_buys_nothing(quiz):
    asked = []
    manifest = quiz.manifest("wrong-2", "wrong-999", race=True)
    options = Options(confirm=lambda plan: asked.append(plan.to_send))
    assert Project(manifest, quiz.store).run(options).pending
    assert (asked, quiz.bought) == ([120], 0)
