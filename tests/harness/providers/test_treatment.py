import json
import random

import duckdb
import pytest

from effortlab_harness.providers.arm import arms_of
from effortlab_harness.store.schema import define
from tests.harness.providers.arms import model


@pytest.fixture(scope="module")
def flags():
    con = duckdb.connect(config={"threads": 1})
    define(con)

    def of(replies, provider="openai", **settings):
        """The flags of a run whose arms, in the order of `replies`, got these attempts."""
        arms = arms_of(model(provider, efforts=list(replies), **settings))
        listed = [{"model": "m", "effort": arm.effort, "control": arm.control} for arm in arms]
        rows = [
            {"key": f"{effort}{number}", "effort": effort, "outcome": "answered", **row}
            for effort, attempts in replies.items()
            for number, row in enumerate(attempts)
        ]
        columns = {
            **dict.fromkeys(["key", "effort", "outcome", "reasoning"], "VARCHAR"),
            **dict.fromkeys(["served_model", "applied_effort"], "VARCHAR"),
            **dict.fromkeys(["output_tokens", "reasoning_tokens"], "BIGINT"),
        }
        con.execute("BEGIN")
        con.execute("INSERT INTO log_revisions (run, arms) VALUES ('r', ?)", [json.dumps(listed)])
        con.execute(
            "INSERT INTO log_attempts BY NAME SELECT unnest(from_json(?, ?), recursive := true)",
            [json.dumps(rows), json.dumps([columns])],
        )
        con.execute(
            "INSERT INTO log_wanted BY NAME SELECT 'r' AS run, 'm' AS model, effort, key "
            "FROM log_attempts"
        )
        found = con.execute("SELECT effort, flag FROM treatment_flags ORDER BY ALL").fetchall()
        con.execute("ROLLBACK")
        return found

    return of


def replies(thought, number=40, counted=True, **columns):
    draw = random.Random(0)
    spent = [round(thought * draw.uniform(0.5, 1.5)) for _ in range(number)]
    return [
        {"output_tokens": 100 + tokens, "reasoning_tokens": tokens if counted else None, **columns}
        for tokens in spent
    ]


def test_an_effort_that_works_raises_no_flag(flags):
    none = replies(0, served_model="a", applied_effort="none")
    high = replies(500, served_model="a", applied_effort="high")
    assert flags({"none": none, "high": high}) == []
    assert flags({"high": high, "none": none}) == []


def test_an_echo_of_another_effort_is_flagged(flags):
    assert flags({"low": replies(9, 1, applied_effort="medium")}) == [
        ("low", "was asked for effort low, but its replies say medium")
    ]


def test_an_echo_is_compared_with_what_was_sent_not_with_the_arms_name(flags):
    fields = {"deep": {"reasoning": {"effort": "high"}}}
    echoing = {
        "default": replies(9, applied_effort="medium"),
        "deep": replies(9, applied_effort="high"),
    }
    assert flags(echoing, effort_fields=fields) == []


def test_reasoning_where_none_was_asked_is_flagged(flags):
    thoughtful = replies(0, 3, counted=False, reasoning="Hmm.") + replies(0, 1)
    assert flags({"none": thoughtful}) == [
        ("none", "reasoned in 3 of 4 replies, though asked not to")
    ]


@pytest.mark.parametrize("counted", [True, False])
def test_an_ignored_control_is_flagged_even_when_chance_favours_it(flags, counted):
    low, high = replies(300, counted=counted), replies(315, counted=counted)
    assert sum(row["output_tokens"] for row in high) > sum(row["output_tokens"] for row in low)
    [(effort, flag)] = flags({"low": low, "high": high})
    assert effort == "high"
    assert f"more {'reasoning' if counted else 'output'} tokens than low" in flag


def test_budgets_order_arms_whose_names_do_not(flags):
    same = {"brief": replies(300), "long": replies(300)}
    budgets = {"brief": 1024, "long": 4096}
    assert [effort for effort, _ in flags(same, "anthropic", thinking_budgets=budgets)] == ["long"]


def test_a_few_replies_or_unknown_counts_prove_nothing(flags):
    assert flags({"low": replies(300, 5), "high": replies(300, 5)}) == []
    assert flags({"none": replies(0, counted=False), "high": replies(500, counted=False)}) == []
    assert flags({"none": [{}] * 40, "high": [{}] * 40}) == []
    uncounted_thoughts = replies(0, counted=False, reasoning="Hmm.")
    assert flags({"none": replies(0, counted=False), "high": uncounted_thoughts}) == []


def test_a_change_of_served_model_is_flagged_within_and_between_arms(flags):
    old, new = replies(9, 2, served_model="june"), replies(9, 2, served_model="july")
    assert flags({"low": old + new}) == [("low", "was served by several models: july, june")]
    assert flags({"low": old, "high": new}) == [("high", "was served by july, but low by june")]
