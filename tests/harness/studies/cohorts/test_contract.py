import json
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.studies.cohorts.contract import STANDARD_SCHEMA, Contract, pinned_schema

ASSETS = [f"A{digit * 10}" for digit in "0123456789"]
check = Contract(ASSETS, omitted_share=0.2)

# Unedited replies of SmolLM2 135M and 360M, through llama-server and llama-cpp-python.
RECORDED = Path(__file__).with_name("local_model_replies.jsonl").read_text(encoding="utf-8")


def item(asset, **changes):
    fields = {"score": -0.4, "confidence": 0.7, "materiality": 0, "uncertainty": 1}
    return {"asset": asset, **fields, "abstain": False, **changes}


def reply(assets=ASSETS, **changes_to_the_first):
    items = [item(asset) for asset in assets]
    items[0] |= changes_to_the_first
    return json.dumps({"items": items})


def test_a_reply_that_keeps_the_contract_stands_as_it_came_in_any_order():
    verdict = check(reply(ASSETS[::-1]))
    assert (verdict.state, verdict.text, verdict.repairs) == ("valid", None, ())


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (f"```json\n{reply()}\n```", ["fence"]),
        (f"<think>Hm.</think>Here you are: {reply()}", ["thinking", "prose"]),
        (reply().replace("}]}", "},]}"), ["trailing_comma"]),
        (json.dumps([item(asset) for asset in ASSETS]), ["bare_list"]),
        (reply(rationale="cheap"), ["extra_fields"]),
        (reply(asset="A0000000007"), ["identifier"]),
        (reply(asset="A000000000"), ["identifier"]),
        (reply(asset="0000000000"), ["identifier"]),
        (reply(asset="a0000000000"), ["identifier"]),
    ],
)
def test_a_repair_is_named_and_leaves_every_value_as_the_model_gave_it(text, rules):
    verdict = check(text)
    assert verdict.state == "repaired"
    assert [repair.rule for repair in verdict.repairs] == rules
    assert json.loads(verdict.text) == json.loads(reply())


def test_omitted_assets_are_listed_up_to_the_share_and_never_written_in():
    verdict = check(reply(ASSETS[:8]))
    assert [repair.detail.split()[0] for repair in verdict.repairs] == ASSETS[8:]
    assert json.loads(verdict.text) == json.loads(reply(ASSETS[:8]))
    assert check(reply(ASSETS[:7])).reason == "3 of 10 assets are omitted, and at most 2 may be"
    assert Contract(ASSETS, omitted_share=0)(reply(ASSETS[:9])).state == "invalid"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (reply(score=1.01), "score is 1.01, not a number from -1 to 1"),
        (reply(confidence=-0.1), "confidence is -0.1"),
        (reply(score="0.4"), 'score is "0.4"'),
        (reply(score=True), "score is true"),
        (reply(score=None, abstain=True), "score is null"),
        (reply(score=float("nan")), "not JSON"),
        (reply(abstain=0), "abstain is 0"),
        (reply(asset=7), "asset is 7"),
        (reply().replace("-0.4", "\u22120.4"), "not JSON"),
        (reply().replace('"materiality": 0, ', "", 1), "item 1 has no materiality"),
        (reply().replace('"score"', '"score": 1, "score"', 1), "appears 2 times"),
        (reply(asset="A0000000077"), "not an asset of this task"),
        (reply([*ASSETS, ASSETS[0]]), "is scored 2 times"),
        (reply(asset="A1111111117"), "A1111111111 is scored 2 times"),
        (reply() + "\n" + reply(score=0.9), "ambiguous"),
        (reply()[:-1] + ', "revised": [{"asset": "A0000000000"}]}', "could be another answer"),
        (reply()[: reply().rindex(", {")], "cut short"),
        ('{"items": []}', "10 of 10 assets are omitted"),
        ('{"items": [3]}', "not an object"),
        ("0.4", 'no list called "items"'),
    ],
)
def test_a_reply_that_would_need_a_guess_is_invalid_with_its_reason(text, reason):
    verdict = check(text)
    assert (verdict.state, verdict.text) == ("invalid", None)
    assert reason in verdict.reason


def test_an_identifier_near_two_assets_is_not_guessed():
    twins = Contract(["A0000000001", "A0000000002"], omitted_share=0)
    assert "could be" in twins(reply(["A0000000001", "A0000000003"])).reason


@given(st.integers(0, len(reply()) - 1), st.sampled_from(["", "```json\n", "Scores: "]))
def test_no_part_of_a_reply_passes_for_the_whole(cut, opening):
    assert check(opening + reply()[:cut]).state == "invalid"


@pytest.mark.parametrize("line", RECORDED.splitlines(), ids=range(1, 29))
def test_a_real_models_broken_replies_are_invalid(line):
    recorded = json.loads(line)
    verdict = Contract(recorded["expected_ids"], omitted_share=0.2)(recorded["text"])
    assert verdict.state == "invalid"
    assert verdict.reason


def test_of_those_replies_only_the_one_that_merely_omits_an_asset_can_be_let_through():
    recorded = map(json.loads, RECORDED.splitlines())
    verdicts = [Contract(r["expected_ids"], omitted_share=0.9)(r["text"]) for r in recorded]
    assert [[r.rule for r in v.repairs] for v in verdicts if v.state != "invalid"] == [["omitted"]]


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("chat-completions", "valid"),
        ("chat-completions-reasoning", "valid"),
        ("chat-completions-truncated", "invalid"),
        ("chat-completions-reasoning-truncated", "invalid"),
        ("responses", "valid"),
        ("responses-reasoning", "valid"),
        ("responses-truncated", "invalid"),
        ("messages", "invalid"),
        ("messages-thinking", "invalid"),
    ],
)
def test_llama_servers_recorded_answers_get_their_verdicts(shared, name, state):
    body = json.loads((shared / "replies" / "llama-server" / f"{name}.json").read_bytes())
    if "choices" in body:
        text = body["choices"][0]["message"]["content"]
    else:
        text = body.get("output", [body])[-1]["content"][-1]["text"]
    assert Contract(["A9167024629", "A3280387012"], omitted_share=0.2)(text).state == state


def test_the_schemas_agree_with_the_contract():
    standard, pinned = map(jsonschema_rs.validator_for, [STANDARD_SCHEMA, pinned_schema(ASSETS)])
    for schema in standard, pinned:
        assert schema.is_valid(json.loads(reply()))
        assert not schema.is_valid(json.loads(reply(score=1.1)))
    for loose in reply(ASSETS[::-1]), reply(ASSETS[:9]), reply(score=0.25):
        assert standard.is_valid(json.loads(loose))
        assert not pinned.is_valid(json.loads(loose))
