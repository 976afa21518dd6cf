import json

import pytest

from effortlab_harness.job import Prompt
from tests.harness.providers.arms import arm
from tests.harness.providers.replies import ANSWERS

LONG = "Follow the handbook. " * 300
EPHEMERAL = {"cache_control": {"type": "ephemeral"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CLAUDE, GPT = ("anthropic", "claude-sonnet-5"), ("openai", "gpt-5.6-luna")


def prompt(system, *turns, marks=()):
    messages = [{"role": ("user", "assistant")[at % 2], "content": t} for at, t in enumerate(turns)]
    return Prompt([{"role": "system", "content": system}, *messages], cache_marks=marks)


def sent(asking, *prompts):
    """The first prompt's body, once all are listed. Its key must not have moved."""
    keyed = [asking.encode(each) for each in prompts * 2]
    body = json.loads(asking.outgoing(prompts[0]))
    assert asking.encode(prompts[0]) == keyed[0] and b"cache" not in keyed[0]
    return body


def test_a_long_system_message_that_prompts_share_is_marked():
    prompts = prompt(LONG, "a"), prompt(LONG, "b")
    assert sent(arm(*CLAUDE), *prompts)["system"] == [{"type": "text", "text": LONG, **EPHEMERAL}]
    body = sent(arm(*GPT), *prompts)
    assert "instructions" not in body and body["prompt_cache_options"] == {"mode": "explicit"}
    assert body["input"] == [
        {"role": "developer", "content": [{"type": "input_text", "text": LONG, **BREAKPOINT}]},
        {"role": "user", "content": "a"},
    ]


def test_shared_examples_are_marked_at_their_end():
    prompts = [prompt("Be brief.", LONG, "Yes.", last) for last in "ab"]
    claude = arm(*CLAUDE)
    assert sent(claude, *prompts)["messages"][1]["content"][0] == {
        "type": "text",
        "text": "Yes.",
        **EPHEMERAL,
    }
    assert claude.cached_prefix(prompts[0]) == claude.cached_prefix(prompts[1]) is not None
    # An earlier answer cannot carry OpenAI's marker.
    assert sent(arm(*GPT), *prompts)["input"][0]["content"][0].items() >= BREAKPOINT.items()


@pytest.mark.parametrize(
    ("model", "settings", "systems"),
    [
        (CLAUDE, {}, [LONG + "a", LONG + "b"]),
        (CLAUDE, {}, [LONG]),
        (CLAUDE, {}, ["Be brief."] * 2),
        (CLAUDE, {"prompt_cache": False}, [LONG] * 2),
        (("anthropic", "claude-haiku-4-5"), {}, [LONG] * 2),
        (("openai", "gpt-5.4"), {}, [LONG] * 2),
        (("gemini",), {}, [LONG] * 2),
        (("compatible",), {}, [LONG] * 2),
    ],
)
def test_nothing_is_marked_where_it_would_not_pay(model, settings, systems):
    prompts = [prompt(system, str(number)) for number, system in enumerate(systems)]
    assert "cache" not in str(sent(arm(*model, **settings), *prompts))


def test_openai_is_told_not_to_write_a_long_prompt_that_nothing_shares():
    body = sent(arm(*GPT), prompt(LONG, "a"))
    assert (body["prompt_cache_options"], body["instructions"]) == ({"mode": "explicit"}, LONG)


def test_a_users_markers_are_kept_where_they_were():
    hour = {"type": "ephemeral", "ttl": "1h"}
    marked = prompt("Rules.", "Document.\nQuestion?", marks=[(0, 6, hour), (1, 9, {})])
    system = [{"type": "text", "text": "Rules.", "cache_control": hour}]
    user = [
        {"type": "text", "text": "Document.", **EPHEMERAL},
        {"type": "text", "text": "\nQuestion?"},
    ]
    body = sent(arm(*CLAUDE), marked)
    assert (body["system"], body["messages"][0]["content"]) == (system, user)
    body = sent(arm("compatible", server="openrouter"), marked)
    assert [message["content"] for message in body["messages"]] == [system, user]


@pytest.mark.parametrize(("reads_in_ten", "marks"), [(1, False), (5, True)])
def test_marking_stops_when_what_is_written_is_seldom_read(reads_in_ten, marks):
    claude = arm(*CLAUDE)
    for number in range(1000):
        kind = "read" if number % 10 < reads_in_ten else "creation"
        usage = {"input_tokens": 1, "output_tokens": 1, f"cache_{kind}_input_tokens": 2000}
        claude.interpret(200, {}, ANSWERS["anthropic"] | {"usage": usage})
    assert ("cache" in str(sent(claude, prompt(LONG, "a"), prompt(LONG, "b")))) == marks
