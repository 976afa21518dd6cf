"""Streams written from the providers' documentation, and the ways in which they break."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.providers.reply import Cause
from tests.harness.providers.arms import arm
from tests.harness.providers.replies import ANSWERS

OPENAI, GEMINI, ANTHROPIC, CHAT = ANSWERS.values()


def chunk(finish=None, logprobs=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish, "logprobs": logprobs}
    return {
        "id": "chat_1",
        "object": "chat.completion.chunk",
        "model": "served",
        "choices": [choice],
        "usage": None,
    }


def partial(*parts, **members):
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, **members}],
        "usageMetadata": {"promptTokenCount": 100},
        "modelVersion": "served",
    }


def block(index, **content):
    return {"type": "content_block_start", "index": index, "content_block": content}


def delta(index, **members):
    [name] = members
    members["type"] = f"{name}_delta"
    return {"type": "content_block_delta", "index": index, "delta": members}


BEGUN = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1}
# In each, the last event is the first to say how the reply ended.
EVENTS = {
    "openai": [
        {"type": "response.created", "response": OPENAI | {"status": "queued", "output": []}},
        {"type": "keepalive"},
        {"type": "response.output_text.delta", "delta": "Fo"},
        {"type": "response.output_text.delta", "delta": "ur."},
        {"type": "response.completed", "response": OPENAI},
    ],
    "gemini": [
        partial({"text": "Add ", "thought": True}),
        partial({"text": "them.", "thought": True}, {"text": "Fo"}),
        partial({"text": "ur."}),
        partial({"text": "", "thoughtSignature": "c2ln"}, finishReason="STOP")
        | {"usageMetadata": GEMINI["usageMetadata"]},
    ],
    "anthropic": [
        {
            "type": "message_start",
            "message": ANTHROPIC | {"content": [], "stop_reason": None, "usage": BEGUN},
        },
        block(0, type="thinking", thinking=""),
        {"type": "ping"},
        delta(0, thinking="Add them."),
        delta(0, signature="c2ln"),
        block(1, type="text", text=""),
        delta(1, text="Fo"),
        delta(1, text="ur."),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {
                "input_tokens": None,
                "output_tokens": 30,
                "output_tokens_details": {"thinking_tokens": 20},
            },
        },
    ],
    "deepseek": [
        chunk(role="assistant", content=""),
        chunk(role="assistant", content=None, reasoning_content="Add them."),
        chunk(content="Fo"),
        chunk(content="ur."),
        chunk("stop") | {"usage": CHAT["usage"]},
    ],
}


def framed(events, frame="data: {}\n\n"):
    return "".join(frame.format(json.dumps(event)) for event in events).encode()


def assemble(provider, *chunks, broke=None):
    incoming = arm(provider).incoming()
    for each in chunks:
        incoming.feed(each)
    return incoming.body(broke)


def decode(provider, *chunks, broke=None):
    return arm(provider).decode(200, {}, assemble(provider, *chunks, broke=broke))


@pytest.mark.parametrize("provider", EVENTS)
@pytest.mark.parametrize(
    "frame",
    [
        "data: {}\n\n",
        "data:{}\r\n\r\n",
        "data: {}\r\r",
        "data: {}\n",
        ": working\n\nevent: any\ndata: {}\nid: 7\n\ndata: ping\n\n",
    ],
)
def test_a_stream_is_stored_as_the_unstreamed_reply(provider, frame):
    assert json.loads(assemble(provider, framed(EVENTS[provider], frame))) == ANSWERS[provider]


@given(st.sampled_from(list(EVENTS)), st.integers(1, 90))
def test_where_the_network_splits_a_stream_changes_nothing(provider, size):
    lines = (json.dumps(event, indent=1).replace("\n", "\r\ndata: ") for event in EVENTS[provider])
    whole = "".join(f"data: {line}\r\n\r\n" for line in lines).encode()
    pieces = [whole[at : at + size] for at in range(0, len(whole), size)]
    assert json.loads(assemble(provider, *pieces)) == ANSWERS[provider]


@pytest.mark.parametrize("provider", EVENTS)
def test_plain_json_is_kept_byte_for_byte(provider):
    whole = b"\n\n " + json.dumps(ANSWERS[provider]).encode()
    assert assemble(provider, whole[:2], whole[2:9], whole[9:]) == whole


@pytest.mark.parametrize("provider", EVENTS)
@pytest.mark.parametrize(
    ("tail", "broke"), [(b"", None), (b"data: [DONE]\n\n", None), (b'data: {"ty', "reset")]
)
def test_a_stream_that_stops_early_keeps_its_text_and_is_no_answer(provider, tail, broke):
    body = assemble(provider, framed(EVENTS[provider][:-1]), tail, broke=broke)
    reply = arm(provider).decode(200, {}, body)
    assert (reply.outcome, reply.cause, reply.usage) == ("failed", Cause.STREAM_BROKEN, None)
    assert reply.text == "Four."


@pytest.mark.parametrize("provider", EVENTS)
def test_a_reply_that_has_ended_survives_a_break_after_it(provider):
    assert decode(provider, framed(EVENTS[provider]), broke="reset").outcome == "answered"


def test_a_stream_that_comes_as_a_json_list_is_put_together_too():
    assert json.loads(assemble("gemini", json.dumps(EVENTS["gemini"]).encode())) == GEMINI


def test_a_break_before_the_token_counts_costs_only_the_counts():
    stream = framed([chunk(content="Four."), chunk("stop")])
    assert decode("compatible", stream, broke="reset").outcome == "answered"
    assert decode("compatible", stream, b"data: [DONE]\n\n").outcome == "answered"


def test_an_unreadable_event_may_have_held_text_so_the_reply_is_no_answer():
    first, last = framed([chunk(content="1")]), framed([chunk("stop", content="0")])
    assert decode("compatible", first, b'data: {"choices": [{"de\n\n', last).outcome == "failed"


@pytest.mark.parametrize(
    ("provider", "error", "outcome"),
    [
        ("openai", framed([{"type": "error", "code": "rate_limit_exceeded"}]), "throttled"),
        ("anthropic", framed([{"type": "error", "error": {"type": "overloaded_error"}}]), "failed"),
        ("deepseek", framed([{"error": {"code": "content_filter"}}, chunk("stop")]), "rejected"),
        (
            "deepseek",
            b'event: error\ndata: {"message": "lost"}\n\n' + framed([chunk("stop")]),
            "failed",
        ),
        ("gemini", b'{\n "error": {\n  "code": 429\n }\n}\n', "throttled"),
    ],
)
def test_an_error_in_a_stream_is_the_providers_and_its_bill_is_unknown(provider, error, outcome):
    reply = decode(provider, framed(EVENTS[provider][:-1]), error)
    assert (reply.outcome, reply.usage) == (outcome, None)


def test_a_character_split_between_events_is_whole_again():
    events = [chunk(content="\ud83d"), chunk("stop", content="\ude00")]
    assert decode("compatible", framed(events)).text == "\U0001f600"


def test_thinking_that_comes_as_a_list_of_chunks_stays_apart_from_the_answer():
    thoughts = [
        chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": text}]}])
        for text in ("Add ", "them.")
    ]
    events = [chunk(content=""), *thoughts, chunk(content="Fo"), chunk("stop", content="ur.")]
    reply = decode("compatible", framed(events))
    assert (reply.text, reply.reasoning) == ("Four.", "Add them.")


TEXTS = st.text(st.sampled_from('a"\\\n}\ud83d\ude00'), max_size=3)
DELTAS = st.dictionaries(st.sampled_from(["content", "reasoning", "refusal"]), TEXTS, max_size=2)


@given(st.lists(st.tuples(DELTAS, st.integers(1, 12), st.booleans()), max_size=8))
def test_joining_like_chunks_before_they_are_parsed_changes_nothing(runs):
    token = {"content": [{"token": "a"}]}
    events = [
        chunk(logprobs=token if scored else None, **delta)
        for delta, times, scored in runs
        for _ in range(times)
    ]
    joined = assemble("compatible", framed(events))
    # With a member that differs in each, no two chunks are alike.
    apart = [event | {"obfuscation": str(at)} for at, event in enumerate(events)]
    assert joined == assemble("compatible", framed(apart))


def test_a_long_stream_keeps_every_token_and_its_log_probability():
    tokens = [{"token": f"{number} ", "logprob": -1} for number in range(1500)]
    events = [chunk(content=token["token"], logprobs={"content": [token]}) for token in tokens]
    body = assemble("compatible", *(framed([event]) for event in [*events, chunk("stop")]))
    [choice] = json.loads(body)["choices"]
    assert choice["logprobs"]["content"] == tokens
    assert choice["message"]["content"] == "".join(token["token"] for token in tokens)


@pytest.mark.parametrize(("provider", "silent"), [*zip(EVENTS, (2, 0, 3, 1), strict=True)])
def test_the_first_token_is_the_first_event_with_something_in_it(provider, silent):
    incoming = arm(provider).incoming()
    incoming.feed(framed(EVENTS[provider][:silent]))
    assert not incoming.begun
    incoming.feed(framed(EVENTS[provider][silent : silent + 1]))
    assert incoming.begun


@pytest.mark.parametrize("provider", EVENTS)
@pytest.mark.parametrize("value", [None, 1, "x", [], [1], [{}], {}, {"a": 1}])
def test_no_misshapen_event_makes_assembly_raise(provider, value):
    from tests.harness.providers.test_decoding import mutations

    reader = arm(provider)
    for events in mutations(EVENTS[provider], value):
        incoming = reader.incoming()
        incoming.feed(framed(events if type(events) is list else [events]))
        reply = reader.decode(200, {}, incoming.body(None))
        assert reply.text if reply.outcome == "answered" else reply.reason
