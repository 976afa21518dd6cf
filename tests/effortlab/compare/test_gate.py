"""A comparison as a check in CI: snapshots, --require and --json."""

import json

import pytest
from typer.testing import CliRunner

import effortlab
from effortlab.cli import app
from tests.effortlab.compare import quiz as quizzes


def analyze(quiz, manifest, *more):
    arguments = ["analyze", manifest, "--store", quiz.store, "--out", quiz.folder / "out", *more]
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.slow
def test_the_weekly_check_asks_an_alias_afresh_and_fails_when_it_got_worse(quiz, monkeypatch):
    def week(name):
        return quiz.model(name, model="simulated-wrong-999", snapshot=name)

    quiz.run(quiz.manifest(week("first"), margin=0.1))
    quiz.run(manifest := quiz.manifest(week("first"), week("second"), margin=0.1))
    assert quiz.bought == 120
    passed = analyze(quiz, manifest, "--require", "second", "--json")
    found = json.loads(passed.stdout)
    assert (passed.exit_code, found["require"]["gate"], found["cautions"]) == (0, "pass", [])
    assert [arm["score"] for arm in found["tables"]["arm_scores"]] == [1, 1]
    assert "bought on 20" in found["answer"][-1] and "simulated-wrong-999" in found["answer"][-1]

    monkeypatch.setattr(quizzes, "parity", lambda number: "odd")
    quiz.run(manifest := quiz.manifest(week("first"), week("third"), margin=0.1))
    assert analyze(quiz, manifest, "--require", "third/default").exit_code == 1
    assert "The arms are first/default and" in str(
        analyze(quiz, manifest, "--require", "x").exception
    )
    close = quiz.manifest(week("first"), week("second"), margin=0.01)
    quiz.run(close)
    assert (analyze(quiz, close, "--require", "second").exit_code, quiz.bought) == (3, 180)


@pytest.mark.slow
def test_reused_answers_are_a_caution_only_in_a_frozen_run(quiz, command):
    quiz.run(quiz.manifest("wrong-4"))
    manifest = quiz.manifest("wrong-4", top={"name": "again"})
    quiz.run(manifest)
    assert quiz.analyze(manifest).cautions == []
    command("freeze", manifest, "--store", quiz.store)
    [caution] = quiz.analyze(manifest).cautions
    assert caution.startswith("Not preregistered")


@pytest.mark.slow
def test_a_price_that_is_set_afterwards_counts_and_buys_nothing(quiz):
    dear = quiz.model("twin-999", 5)
    assert quiz.report(quiz.model("wrong-999", None), dear, margin=0.1).chosen is None
    priced = quiz.manifest(quiz.model("wrong-999", 9), dear, margin=0.1)
    assert (quiz.analyze(priced).chosen, quiz.bought) == ("twin-999/default", 120)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"metric": "auc"}, 'must be "score", "macro_f1"'),
        ({"metric": "f1:prime"}, '"prime", which is the truth of no row. The labels are even'),
        ({"metric": "macro_f1", "race": True}, "a race bets on a mean score"),
        ({"metric": "macro_f1", "scorer": "f1"}, "needs one class for each row"),
        ({"extract": "(a"}, "is not a regular expression"),
        ({"fields": {"parity": {}}}, "each field has its own truth"),
        ({"fields": {"parity": {}}, "truth": None, "answer": None}, r"fields\.parity\.truth"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_bought(quiz, settings, words):
    with pytest.raises(effortlab.InputError, match=words):
        quiz.run(quiz.manifest("wrong-4", "wrong-5", **settings))
    assert quiz.bought == 0
