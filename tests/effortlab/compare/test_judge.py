import pandas as pd
import pytest

import effortlab
from tests.effortlab.compare.quiz import table

JUDGE = {"model": "grader", "rubric": "Pass it if it names the right parity."}
TEMPLATES = {"templates": {"plain": "plain.txt", "careful": "careful.txt"}}


def judged(quiz, *models, judge=JUDGE, **settings):
    return quiz.manifest(*models, "grader", scorer="judge", judge=judge, **settings)


def test_a_judge_is_blind_to_the_arm_and_grades_each_distinct_answer_once(quiz):
    manifest = judged(quiz, "wrong-5", prompts=TEMPLATES)
    progress = quiz.run(manifest)
    assert quiz.bought == 120 + 60 + 12
    assert (progress.counts["valid"], sum(m.cached for m in progress.models.values())) == (240, 0)
    asked = quiz.sql("SELECT messages FROM prompts WHERE messages LIKE '%You grade%'")
    assert not any(word in text for (text,) in asked for word in ("careful", "wrong-5"))
    assert list(quiz.analyze(manifest).arm_scores["score"]) == [0.9, 1]
    quiz.run(manifest)
    assert quiz.bought == 192
    assert quiz.sql("SELECT count(*) FROM amendments") == [(0,)]


def test_peoples_grades_correct_a_lenient_judge(quiz):
    quiz.write(table(100))
    grades = [(n, "Wrong-5/default", "pass" if n % 5 else "fail") for n in range(1, 51)]
    pd.DataFrame(grades, columns=["ID", "Arm", "Grade"]).to_csv(quiz.folder / "grades.csv")
    manifest = judged(quiz, "wrong-5", judge=JUDGE | {"grades": "grades.csv"}, truth=None)
    quiz.run(manifest)
    report = quiz.analyze(manifest)
    assert report.arm_scores["score"].item() == pytest.approx(0.8)
    agreement = report.tables["judge"].iloc[0]
    # By luck they would agree on 0.8 * 0.9 + 0.2 * 0.1 of the rows.
    assert list(agreement[["agreement", "kappa", "leniency"]]) == pytest.approx([0.9, 8 / 13, 0.1])


@pytest.mark.slow
def test_a_pilot_is_graded_and_a_new_rubric_is_not_bought_by_analyze(quiz):
    manifest = judged(quiz, "wrong-5")
    assert quiz.run(manifest, limit=20).pending == 40
    assert quiz.analyze(manifest).arm_scores["rows"].item() == 20
    with pytest.raises(effortlab.AnalysisError, match="pending"):
        quiz.analyze(judged(quiz, "wrong-5", judge=JUDGE | {"rubric": "Be strict."}))
    assert quiz.bought == 40


@pytest.mark.slow
def test_the_cap_covers_the_judge(quiz):
    grader = quiz.model("grader", 1000, max_output_tokens=100)
    settings = {"scorer": "judge", "judge": JUDGE, "top": {"budget_usd": 3}}
    assert quiz.run(quiz.manifest("wrong-5", grader, **settings)).pending
    assert 0.1 < quiz.sql("SELECT sum(cost_usd) FROM spend")[0][0] <= 3


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("99,wrong-5/default,1", 'line 2: no input row has the id "99"'),
        ("1,gpt,1", "The arms are wrong-5/default"),
        ("1,wrong-5/default,4", "from 0 to 1"),
    ],
)
def test_a_faulty_grade_is_named_before_anything_is_bought(quiz, line, words):
    (quiz.folder / "grades.csv").write_text(f"id,arm,grade\n{line}\n")
    with pytest.raises(effortlab.InputError, match=words):
        quiz.run(judged(quiz, "wrong-5", judge=JUDGE | {"grades": "grades.csv"}))
    assert quiz.bought == 0


def test_a_plan_counts_the_judges_calls(quiz):
    plan = effortlab.plan(judged(quiz, "wrong-5", "wrong-3"), quiz.store)
    assert [(arm.model, arm.to_send) for arm in plan.arms][-1] == ("grader", 120)
    assert plan.arms[-1].likely_usd > 2 * plan.arms[0].likely_usd
    assert effortlab.plan(judged(quiz, "wrong-5"), quiz.store, limit=10).to_send == 20


@pytest.mark.slow
@pytest.mark.parametrize("next_run", ["test", "renamed"])
def test_a_grade_lapses_with_its_answer_and_one_with_a_key_counts(quiz, next_run):
    grades = pd.DataFrame({"id": range(1, 41), "arm": "a/default", "grade": [1, 0] * 20})
    grades.to_csv(quiz.folder / "grades.csv", index=False)

    def report(behind, name):
        arm, judge = quiz.model("a", model=f"simulated-{behind}"), JUDGE | {"grades": "grades.csv"}
        quiz.run(manifest := judged(quiz, arm, judge=judge, top={"name": name}))
        return quiz.analyze(manifest)

    assert report("wrong-2", "test").arm_scores["score"].item() == pytest.approx(0.5, abs=0.01)
    changed = report("wrong-999", next_run)
    assert changed.arm_scores["score"].item() == 1
    assert changed.cautions[0].startswith("40 grades by people are not used")
    keys = dict(
        quiz.sql(f"SELECT id::INT, key FROM answers WHERE (run, model) = ('{next_run}', 'a')")
    )
    grades.assign(key=grades["id"].map(keys), grade=0).to_csv(quiz.folder / "grades.csv")
    assert report("wrong-999", next_run).arm_scores["score"].item() == 0


def test_a_race_refuses_grades_that_it_would_not_heed(quiz):
    judge = JUDGE | {"grades": "grades.csv"}
    with pytest.raises(effortlab.InputError, match="a race cannot correct its judge"):
        quiz.run(judged(quiz, "wrong-2", "wrong-5", judge=judge, race=True))
