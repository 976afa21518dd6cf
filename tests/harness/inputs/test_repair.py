import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.inputs.repair import (
    MAX_REPAIR_CHARACTERS,
    InvalidReply,
    parse_json,
    recover_json,
    strip_fence,
    strip_thinking,
)

ANSWER = '{"score": -0.40, "note": "a,] b"}'

AWKWARD_TEXT = st.text(alphabet='ab:,{}[]"\\`\n\u2212') | st.sampled_from(["```", ",}", "<think>"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-9, 9) | AWKWARD_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD_TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(AWKWARD_TEXT, VALUES, min_size=1, max_size=3)


@pytest.mark.parametrize(
    ("reply", "rules"),
    [
        (ANSWER, []),
        (f"```json\n{ANSWER}\n```", ["fence"]),
        (f"```\r\n{ANSWER}\r\n```\n", ["fence"]),
        (f"```json{ANSWER}```", ["fence"]),
        (f"```json\n{ANSWER}", ["prose"]),
        (f"Here it is:\n```json\n{ANSWER}\n```\nAnything else?", ["prose"]),
        (f'Scores lie in [-1, 1] [see above], "roughly". {ANSWER}', ["prose"]),
        (f'<think>Maybe {{"score": 1}}?</think>\n{ANSWER}', ["thinking"]),
        (f'Maybe {{"score": 1}}?\n</think>\n\n{ANSWER}', ["thinking"]),
        (ANSWER[:-1] + ",}", ["trailing_comma"]),
        (f"<THINK>hm</THINK>```\n{ANSWER[:-1]},}}\n```", ["thinking", "fence", "trailing_comma"]),
    ],
)
def test_wrapping_is_removed_and_the_answer_keeps_its_spelling(reply, rules):
    recovered = recover_json(reply)
    assert recovered.text == ANSWER
    assert recovered.value == {"score": -0.4, "note": "a,] b"}
    assert [repair.rule for repair in recovered.repairs] == rules


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ('{"score": 1, "score": -1}', "appears 2 times"),
        ('{"a": {"x": 1, "x": 1}}', "appears 2 times"),
        ('{"a": 1, "a": "\\u003a"}', "appears 2 times"),
        ('```json\n{"a": 1, "\\u0061": 2,}\n```', "appears 2 times"),
        ('{"score": 1} or rather {"score": -1}', "ambiguous"),
        ('{"score": 1} or rather {score: -1}', "ambiguous"),
        ('```\n{"a": 1}\n```\nor\n```\n{"a": 2}\n```', "ambiguous"),
        ("[1, 2]\nor [2, 1]", "ambiguous"),
        ("It lies in [0, 1], at about 0.4", "ambiguous"),
        ('{"a": 1} <think>no, 2</think> {"a": 2}', "ambiguous"),
        ('{"items": [{"score": 1}, {"score": 0.', "cut short"),
        ('{"score": 1} or rather {"score": -', "cut short"),
        ('<think>Perhaps {"score": 1}', "cut short"),
        ('<think>{"score": 1}</think>', "nothing follows"),
        ('{"score": \u22120.4}', "not JSON"),
        ('{"score": NaN}', "not JSON"),
        ('{"score": 1e999}', "not JSON"),
        ('{"score": 0,4}', "not JSON"),
        ("{'score': 1}", "not JSON"),
        ('{"items": [1,,2]}', "not JSON"),
        ('{"items": [,]}', "not JSON"),
        ('{"note": "\\ud83d"}', "not JSON"),
        ('{"a": 1}, "b": 2}', "closes nothing"),
        ('{"a": 1}, "b": 2', "outside the braces"),
        ('"item": {"a": 1}', "outside the braces"),
        ("I cannot say.", "no object"),
    ],
)
def test_a_reply_that_would_need_a_guess_is_invalid(reply, reason):
    with pytest.raises(InvalidReply, match=reason):
        parse_json(reply)


@given(OBJECTS, st.sampled_from(["{}", "```json\n{}\n```", "Sure: {} Done.", "<think>[</think>{}"]))
def test_repair_returns_the_value_that_was_wrapped(value, wrapping):
    text = json.dumps(value)
    assert parse_json(wrapping.format(text))[0] == value
    assert parse_json(wrapping.format(text[:-1] + ",}"))[0] == value


@given(OBJECTS)
def test_no_truncation_of_an_object_passes(value):
    text = json.dumps(value)
    for end in range(len(text)):
        with pytest.raises(InvalidReply):
            parse_json("Here: " + text[:end])


@pytest.mark.parametrize("unit", ['{"\\', "{", "[],", '"', "`", " ", "<think>", "{a}", ",  "])
def test_long_runs_of_one_mark_are_refused(unit):
    with pytest.raises(InvalidReply):
        parse_json("x{" + unit * (60_000 // len(unit)))


def test_limits_on_nesting_and_length_give_their_reason():
    assert parse_json("[" * 254 + "]" * 254)[1] == ()
    for depth in 300, 100_000:
        with pytest.raises(InvalidReply, match="254 levels"):
            parse_json("[" * depth + "]" * depth)
    long = json.dumps({"a": "x" * MAX_REPAIR_CHARACTERS})
    assert parse_json(long)[1] == ()
    with pytest.raises(InvalidReply, match="1,000,000 characters"):
        parse_json("Here: " + long)


def test_thinking_and_fences_come_off_text_that_is_not_json():
    text, _ = strip_thinking("<think>hm</think>\n```tsv\nAAA\t1\n```")
    assert strip_fence(text)[0] == "AAA\t1"
    assert strip_fence("```AAA\t1\n```")[0] == "AAA\t1"
    assert strip_fence("AAA\t1") == strip_thinking("AAA\t1") == ("AAA\t1", ())


def test_a_real_models_broken_replies_are_never_made_to_parse(shared):
    lines = (shared / "replies" / "local-model.jsonl").read_text(encoding="utf-8").splitlines()
    for text in (json.loads(line)["text"] for line in lines):
        try:
            expected = json.loads(text)
        except ValueError:
            with pytest.raises(InvalidReply):
                parse_json(text)
        else:
            assert parse_json(text) == (expected, ())


@given(
    st.sampled_from(["<think>", "<Thinking>", "[THINK]", "<seed:think>", "◁think▷", "<reasoning>"]),
    st.sampled_from(["Hmm. {0}{2}{1} No idea.", "No idea. {0}Perhaps {2}", "{2}{1} No idea."]),
)
def test_an_answer_is_never_taken_from_inside_the_thinking(opening, form):
    with pytest.raises(InvalidReply):
        parse_json(form.format(opening, f"{opening[0]}/{opening[1:]}", ANSWER))
