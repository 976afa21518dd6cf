"""What has arrived is kept: streams of all four formats, cut, padded and reordered at random."""

import json
import random
from typing import get_args

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import ResponseError

from effortlab_harness.providers.reply import REPLIES
from tests.harness.providers.arms import arm, read
from tests.harness.providers.replies import ANSWERS
from tests.harness.providers.test_streams import CHAT, EVENTS, chunk, decode, delta, framed, partial

COUNTS_APART = [*EVENTS["deepseek"][:-1], chunk("stop"), {"choices": [], "usage": CHAT["usage"]}]
WRITTEN = [*EVENTS.items(), ("deepseek", COUNTS_APART)]
RECORDED = {
    "openai_responses_stream": "openai",
    "google_streaming_tool_call_thought_signature": "gemini",
    "run_stream_sync_streams_real_model": "deepseek",
}
EMPTY = {
    "openai": [
        {"type": "response.output_text.delta", "delta": ""},
        {"type": "response.in_progress", "response": {"output": [], "usage": None}},
        {"type": "response.output_item.done", "item": {"type": "message", "content": []}},
    ],
    "gemini": [
        {"usageMetadata": {}},
        {"usageMetadata": {"promptTokenCount": 0, "totalTokenCount": 0}, "modelVersion": ""},
        {"candidates": [{"content": {"parts": []}, "finishReason": ""}]},
    ],
    "anthropic": [
        {"type": "message_delta", "delta": {"stop_reason": None}, "usage": {"output_tokens": 0}},
        {"type": "message_start", "message": {"content": [], "stop_reason": None, "usage": {}}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    ],
    "deepseek": [
        {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}},
        {"choices": [{"index": 0, "delta": {"content": None}, "error": None}], "error": None},
        chunk(content="", tool_calls=[{"index": 0, "id": "", "function": {"name": ""}}]),
    ],
}
LATE = [
    b'data: {"error": {"code": 502, "message": "lost"}}\n\n',
    b"event: error\ndata: upstream closed\n\n",
    b'error: {"message": "lost"}\n\n',
    b'data: {"usa',
]


@pytest.fixture(params=["written", pytest.param("recorded", marks=pytest.mark.external)])
def streams(request):
    if request.param == "written":
        return WRITTEN
    folder, found = request.getfixturevalue("shared") / "providers/tool-recordings", []
    for name, provider in RECORDED.items():
        for call in yaml.safe_load((folder / f"{name}.yaml").read_text())["interactions"]:
            lines = call["response"]["body"]["string"].splitlines()
            found.append((provider, [json.loads(x[5:]) for x in lines if x.startswith("data: {")]))
    return found


def said(reply):
    return reply.outcome, reply.text, reply.reasoning, reply.calls


def ending_of(provider, events):
    """How many events it takes for the provider to say how the reply ended."""
    marks = ('"finish_reason": "', '"finishReason"', '"stop_reason": "', '"response.completed"')
    return next(n for n, e in enumerate(events, 1) if any(m in json.dumps(e) for m in marks))


def test_a_cut_stream_is_an_answer_exactly_when_its_ending_had_come(streams):
    rng = random.Random(0)
    for provider, events in streams:
        data, whole = framed(events), decode(provider, framed(events))
        end = len(framed(events[: ending_of(provider, events)]).rstrip())
        assert whole.outcome == "answered" and whole.usage
        for at in [end - 1, end, len(data) - 3, *rng.sample(range(6, len(data)), 25)]:
            cut = decode(provider, data[:at], broke="reset")
            if at >= end:
                assert said(cut) == said(whole) and cut.usage in (whole.usage, None)
            else:
                assert (cut.outcome, cut.usage) == ("failed", None)
                assert (whole.text or "").startswith(cut.text or "")


def test_no_empty_event_and_no_fault_after_the_ending_changes_a_reply(streams):
    rng = random.Random(0)
    for provider, events in streams:
        whole = decode(provider, framed(events))
        for _ in range(15):
            padded = list(events)
            for _ in range(3):
                padded.insert(rng.randint(1, len(padded)), rng.choice(EMPTY[provider]))
            broke = rng.choice([None, "reset"])
            data = framed(padded, rng.choice(["data: {}\n\n", "data: {}\r\n\r\n", "data: {}\n"]))
            assert decode(provider, data, rng.choice(LATE), broke=broke) == whole


def test_endings_and_counts_are_taken_from_wherever_they_came(streams):
    rng = random.Random(0)
    wordless = ("message_start", "message_delta", "response.completed", "response.created")
    for provider, events in streams:
        whole = decode(provider, framed(events))
        for at, event in enumerate(events):
            if event.get("type") in wordless or at + 1 >= ending_of(provider, events):
                if provider == "gemini" and event["candidates"][0]["content"]["parts"][0]["text"]:
                    continue
                moved = events[:at] + events[at + 1 :]
                moved.insert(rng.randint(0, len(moved)), event)
                assert decode(provider, framed(moved)) == whole


USAGE = CHAT["usage"]
THOUGHT, ANSWER, STOP = chunk(reasoning_content="Add them."), chunk(content="Four."), chunk("stop")
COUNTED = STOP | {"usage": USAGE}
DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Add them."}]
FINAL = EVENTS["openai"][-1]["response"]
SUMMARY = {"type": "response.reasoning_summary_text.delta", "delta": "Add them."}
SHAPES = {
    "counts in the choice": [THOUGHT, ANSWER, {"choices": [STOP["choices"][0] | {"usage": USAGE}]}],
    "counts in the delta": [THOUGHT, ANSWER, chunk("stop", usage=USAGE)],
    "counts under a vendor's name": [THOUGHT, ANSWER | {"x_groq": {"usage": USAGE}}, STOP],
    "a message for a delta": [CHAT],
    "a message after the deltas": [THOUGHT, ANSWER, CHAT],
    "text for a delta": [THOUGHT, {"choices": [{"text": "Four."}]}, COUNTED],
    "reasoning in details": [chunk(reasoning_details=DETAILS), ANSWER, COUNTED],
    "events in a list": [[THOUGHT, ANSWER], COUNTED],
    "responses with an empty ending": [
        SUMMARY,
        *EVENTS["openai"][:-1],
        {"type": "response.completed", "response": FINAL | {"output": [{"type": "message"}]}},
    ],
    "responses with counts apart": [
        {"type": "response.completed", "response": FINAL | {"usage": None}},
        {"type": "response.usage", "usage": FINAL["usage"]},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_text_reasoning_and_counts_are_read_in_any_shape(shape):
    reply = decode("openai" if "responses" in shape else "compatible", framed(SHAPES[shape]))
    assert said(reply) == ("answered", "Four.", "Add them.", None)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (100, 30)


@pytest.mark.parametrize("frame", ["error: {}\n\n", "event: error\ndata: {}\n\n", "data: {}\n\n"])
@pytest.mark.parametrize("provider", EVENTS)
def test_an_error_is_read_on_any_line(provider, frame):
    error = {"code": 400, "message": "the prompt is larger than the context size"}
    error |= {"object": "error"} if frame.startswith("data") else {}
    reply = decode(provider, framed([error], frame), b"data: [DONE]\n\n")
    assert reply.outcome == "rejected" and error["message"] in reply.reason


def test_a_later_stop_does_not_hide_a_truncation_and_a_later_error_keeps_its_charge():
    last = STOP | {"error": {"code": 400, "message": "limit"}, "usage": USAGE | {"cost": 0.25}}
    reply = decode("openrouter", framed([ANSWER, chunk("length"), last]))
    assert (reply.outcome, reply.usage.billed_usd) == ("truncated", 0.25)
    reply = decode("openrouter", framed([ANSWER, last]))
    assert (reply.outcome, reply.usage, reply.stated_usd) == ("failed", None, 0.25)


@pytest.mark.parametrize("status", [200, 400, 502])
def test_a_stated_charge_needs_neither_counts_nor_a_success(status):
    assert read("openrouter", CHAT | {"usage": {"cost": 0.5}}, status).stated_usd == 0.5


ENDLESS = {
    "blanks": ("compatible", chunk(content=" \n" * 200)),
    "a refusal": ("compatible", chunk(refusal="No. " * 100)),
    "arguments": (
        "compatible",
        chunk(tool_calls=[{"index": 0, "function": {"arguments": "1," * 200}}]),
    ),
    "a summary": ("openai", SUMMARY | {"delta": "Hm. " * 5000}),
    "a tool's input": ("anthropic", delta(0, partial_json="1," * 200)),
    "thoughts": ("gemini", partial({"text": "Hm. " * 5000, "thought": True})),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_whatever_a_stream_writes_without_end_is_cut_and_counted(kind):
    provider, event = ENDLESS[kind]
    asking = arm(provider, max_output_tokens=100)
    incoming = asking.incoming()
    for _ in range(20):
        incoming.feed(framed([event]))
        if incoming.must_be_cut():
            break
    reply = asking.decode(200, {}, incoming.body(None))
    assert reply.outcome == "truncated" and reply.seen_tokens > 300


def test_counts_from_before_the_text_are_not_booked_as_its_price():
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}
    claude = decode("anthropic", framed([*EVENTS["anthropic"][:-1], ending]))
    ending = {"candidates": [{"finishReason": "STOP"}]}
    gemini = decode("gemini", framed([*EVENTS["gemini"][:-1], ending]), broke="reset")
    assert [(reply.outcome, reply.usage) for reply in (claude, gemini)] == [("answered", None)] * 2


def test_a_server_that_says_stop_in_every_event_has_not_ended_when_it_is_cut():
    stream = framed([chunk("stop", content="Fo"), chunk("stop", content="ur")])
    assert decode("compatible", stream, broke="reset").outcome == "failed"
    assert decode("compatible", stream).text == "Four"


UNKNOWN = st.from_regex(r"(network|NEW|x)_[a-z]{1,8}", fullmatch=True)


@given(st.sampled_from(list(ANSWERS)), UNKNOWN)
def test_an_unknown_ending_is_sent_again(provider, word):
    text = json.dumps(ANSWERS[provider])
    for known in ('"stop"', '"STOP"', '"end_turn"'):
        text = text.replace(known, json.dumps(word))
    document = json.loads(text)
    if provider == "openai":
        document |= {"status": "incomplete", "incomplete_details": {"reason": word}}
    reply = read(provider, document)
    assert (reply.outcome, reply.text, reply.usage.output_tokens) == ("failed", "Four.", 30)


@given(st.sampled_from(list(ANSWERS)), st.sampled_from([200, 400, 418, 422, 500]), UNKNOWN)
def test_an_unknown_error_never_makes_a_task_invalid(provider, status, word):
    assert read(provider, {"error": {"code": word, "message": word}}, status).outcome not in REPLIES


@pytest.mark.parametrize(
    "error",
    [
        {"code": "json_validate_failed", "message": "See failed_generation."},
        {"code": "tool_use_failed", "message": "Failed to call a function."},
        {"code": "brand_new", "failed_generation": "{"},
        {"code": 422, "message": "The model's output did not match the schema."},
        {"message": "Failed to generate valid JSON"},
    ],
)
def test_a_complaint_about_the_models_output_is_asked_again(error):
    assert read("groq", {"error": error}, 400).outcome == "empty"
    assert decode("groq", framed([ANSWER, {"error": error}])).outcome == "empty"


def test_a_complaint_about_our_request_is_not_taken_for_one_about_the_output():
    for message in ("Failed to parse JSON body", "max_tokens is over the model's output limit"):
        assert read("groq", {"error": {"message": message}}, 400).outcome == "rejected"


@pytest.mark.parametrize("code", get_args(ResponseError.model_fields["code"].annotation))
def test_only_the_passing_errors_of_openais_sdk_are_sent_again(code):
    failed = {"status": "failed", "output": [], "error": {"code": code, "message": "No."}}
    reply = decode("openai", framed([{"type": "response.failed", "response": failed}]))
    passing = {"server_error": "failed", "vector_store_timeout": "failed"}
    others = {"rate_limit_exceeded": "throttled", "data_residency_mismatch": "fatal"}
    assert reply.outcome == (passing | others).get(code, "rejected")
