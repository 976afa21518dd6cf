"""Replies written from the providers' documentation, and replies that nobody documents."""

import time
from dataclasses import astuple
from email.utils import formatdate

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.job import Prompt
from effortlab_harness.providers.batch import batch_api_of
from effortlab_harness.providers.reply import Cause, Quota, Usage
from tests.harness.providers.arms import PROVIDERS, arm, model, read
from tests.harness.providers.replies import ANSWERS


def chat(content="hi", finish="stop", **message):
    return {
        "model": "served",
        "choices": [{"message": {"content": content, **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5},
    }


def response(status="completed", part=None, **members):
    part = part or {"type": "output_text", "text": "hi"}
    return {
        "status": status,
        "error": None,
        "incomplete_details": None,
        "output": [{"type": "message", "content": [part]}],
        "usage": {"input_tokens": 10, "output_tokens": 5},
        **members,
    }


def candidate(finish="STOP", text="hi"):
    return {
        "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": finish}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
    }


def message(stop="end_turn", text="hi"):
    return {
        "content": [{"type": "redacted_thinking"}, {"type": "text", "text": text}],
        "stop_reason": stop,
        "usage": {"input_tokens": 10, "output_tokens": 5},
    }


@pytest.mark.parametrize("provider", ANSWERS)
def test_an_answer_reads_alike_in_every_wire_format(provider):
    reply = read(provider, ANSWERS[provider])
    assert (reply.outcome, reply.text, reply.reasoning) == ("answered", "Four.", "Add them.")
    assert (reply.served_model, reply.usage) == ("served", Usage(100, 30, 20, 60))


def test_a_router_states_its_charge_and_its_host():
    document = chat() | {"provider": "Upstream"}
    document["usage"]["cost"] = 0.25
    reply = read("compatible", document, server="openrouter")
    assert (reply.served_model, reply.usage.billed_usd) == ("served via Upstream", 0.25)
    assert read("compatible", document).usage.billed_usd is None


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (400, {"code": "context_length_exceeded"}, Cause.PROMPT_TOO_LONG),
        (400, {"message": "prompt is too long: 300000 tokens"}, Cause.PROMPT_TOO_LONG),
        (400, {"code": "content_filter"}, Cause.CONTENT_FILTERED),
        (404, {"message": "No such File object"}, Cause.FILE_NOT_READY),
        (400, {"message": "Unknown parameter"}, None),
    ],
)
def test_an_error_names_its_cause(status, error, cause):
    assert read("openai", {"error": error}, status).cause is cause


@pytest.mark.parametrize(
    ("provider", "document", "outcome"),
    [
        ("deepseek", chat("    "), "empty"),
        ("deepseek", chat(None), "empty"),
        ("deepseek", chat(finish="length"), "truncated"),
        ("deepseek", chat(finish="insufficient_system_resource"), "failed"),
        ("deepseek", chat(finish="aborted"), "failed"),
        ("compatible", chat(finish=None), "failed"),
        ("compatible", chat(finish="tool_calls"), "empty"),
        ("compatible", chat(finish="content_filter"), "blocked"),
        ("compatible", chat(None, refusal="No."), "blocked"),
        ("compatible", chat() | {"error": {"code": 502, "message": "upstream"}}, "failed"),
        ("compatible", chat() | {"choices": [{"error": {"code": 429}}]}, "throttled"),
        (
            "openai",
            response("incomplete", incomplete_details={"reason": "content_filter"}),
            "blocked",
        ),
        ("openai", response("incomplete", incomplete_details={"reason": "new"}), "failed"),
        ("openai", response(part={"type": "refusal", "refusal": "No."}), "blocked"),
        ("openai", response("in_progress"), "failed"),
        ("openai", response("failed", error={"code": "server_error"}), "failed"),
        ("openai", response("failed", error={"code": "rate_limit_exceeded"}), "throttled"),
        ("openai", response("failed", error={"code": "bio_policy"}), "rejected"),
        ("openai", response(output=[]), "empty"),
        ("gemini", candidate("RECITATION"), "blocked"),
        ("gemini", candidate("A_NEW_FILTER"), "failed"),
        ("gemini", candidate("CONTINUATION"), "truncated"),
        ("gemini", candidate("MALFORMED_RESPONSE"), "empty"),
        ("gemini", candidate("PUP_LIMITED_DISABLED"), "fatal"),
        ("gemini", candidate(None), "failed"),
        (
            "gemini",
            candidate() | {"candidates": [], "promptFeedback": {"blockReason": "OTHER"}},
            "blocked",
        ),
        ("anthropic", message("refusal"), "blocked"),
        ("anthropic", message("model_context_window_exceeded"), "truncated"),
        ("anthropic", message("schema_enforcement_failed"), "empty"),
        ("anthropic", message(text="\n"), "empty"),
    ],
)
def test_a_200_that_is_no_answer_says_why_and_keeps_its_tokens(provider, document, outcome):
    reading = read(provider, document)
    assert (reading.outcome, bool(reading.reason)) == (outcome, True)
    assert (reading.usage.input_tokens, reading.usage.output_tokens) == (10, 5)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("body", [b"", b"\n\n \n", b'\n{"choices": [', b"<html>", b"[]", b"{}"])
def test_a_200_with_an_unusable_body_is_a_failed_attempt(provider, body):
    reading = arm(provider).decode(200, {}, body)
    assert (reading.outcome, reading.usage) == ("failed", None)


def quota_failure(quota_id, value="100"):
    violation = {"quotaId": quota_id, "quotaValue": value}
    return {"message": "check your plan and billing", "details": [{"violations": [violation]}]}


@pytest.mark.parametrize(
    ("status", "error", "outcome"),
    [
        (429, {"code": "rate_limit_exceeded"}, "throttled"),
        (429, {"code": "slow_down"}, "throttled"),
        (429, {"code": "project_spend_limit_exceeded"}, "fatal"),
        (429, {"code": None, "type": "insufficient_quota"}, "fatal"),
        (429, {"message": "Rate limit reached on requests per day (RPD): Limit 200"}, "fatal"),
        (429, {"message": "Request too large for the model on tokens per min"}, "rejected"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "fatal"),
        (429, quota_failure("GenerateRequestsPerDayPerProjectPerModel"), "fatal"),
        (429, quota_failure("GenerateRequestsPerMinutePerProjectPerModel"), "throttled"),
        (429, quota_failure("GenerateRequestsPerMinutePerProjectPerModel", "0"), "fatal"),
        (400, {"code": "model_not_found"}, "fatal"),
        (400, {"status": "FAILED_PRECONDITION"}, "fatal"),
        (400, {"message": "You have reached your specified API usage limits."}, "fatal"),
        (400, {"message": "Your credit balance is too low to access the API."}, "fatal"),
        (400, {"message": "Bad text: 'Your credit balance is too low'"}, "rejected"),
        (400, {"code": "context_length_exceeded"}, "rejected"),
        (402, {"status": "RESOURCE_EXHAUSTED"}, "fatal"),
        (402, {"metadata": {"reason": "in_flight_budget_exhausted"}}, "throttled"),
        (403, {"metadata": {"reasons": ["violence"]}}, "rejected"),
        (403, {}, "fatal"),
        (301, {}, "fatal"),
        (404, "no such model", "fatal"),
        (413, {}, "rejected"),
        (408, {}, "failed"),
        (498, {"code": "capacity_exceeded"}, "failed"),
        (529, {"type": "overloaded_error"}, "failed"),
        (200, {"type": "error", "error": {"type": "invalid_request_error"}}, "rejected"),
        (200, {"code": 3, "message": "Request contains an invalid argument."}, "rejected"),
        (200, {"code": 13, "message": "Internal error"}, "failed"),
    ],
)
def test_errors_are_classified_by_meaning(status, error, outcome):
    assert read("openai", {"error": error}, status).outcome == outcome


def test_a_gateways_page_is_quoted_in_one_short_line():
    reading = arm("gemini").decode(502, {}, b"<html>\n<h1>Bad Gateway</h1>\n" + b"x" * 10**6)
    assert reading.reason.startswith("HTTP 502: <html> <h1>Bad Gateway</h1>")
    assert len(reading.reason) < 500


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"retry-after": "7"}, 7),
        ({"retry-after-ms": "250"}, 0.25),
        ({"retry-after": "1", "retry-after-ms": "4000"}, 4),
        ({"retry-after": "Thu, 01 Jan 1970 00:00:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "-3"}, None),
        ({"retry-after": "inf"}, None),
    ],
)
def test_the_longest_stated_delay_is_taken(headers, seconds):
    assert read("openai", {}, 429, headers).retry_after_s == seconds


def test_a_delay_may_be_a_date_or_lie_in_the_body():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert read("openai", {}, 429, headers).retry_after_s == pytest.approx(3600, abs=300)
    error = {"error": {"details": [{"retryDelay": "1.5s"}]}}
    assert read("gemini", error, 429).retry_after_s == 1.5


def test_anthropic_counts_its_cache_beside_the_input():
    counts = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    document = message() | {"usage": counts | {"output_tokens": 5}}
    assert read("anthropic", document).usage == Usage(321, 5, None, 20, 300)


def test_reasoning_counted_beside_the_output_is_added_once():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 45}
    usage["completion_tokens_details"] = {"reasoning_tokens": 30}
    assert read("compatible", chat() | {"usage": usage}).usage == Usage(10, 35, 30)


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"completion_tokens": 10, "total_tokens": 4000}, Usage(10, 3990, 3980)),
        ({"total_tokens": 4000}, Usage(10, 3990)),
        ({"completion_tokens": 10, "reasoning_tokens": 50}, Usage(10, 60, 50)),
        ({"completion_tokens": 10, "total_tokens": 0}, Usage(10, 10)),
        (
            {"completion_tokens": 5, "total_tokens": 85, "prompt_cache_hit_tokens": 70},
            Usage(80, 5, None, 70),
        ),
    ],
)
def test_tokens_that_show_only_in_the_total_are_counted(counts, usage):
    assert read("compatible", chat() | {"usage": {"prompt_tokens": 10, **counts}}).usage == usage


def test_geminis_total_gives_away_thoughts_that_are_not_itemised():
    document = candidate()
    document["usageMetadata"]["totalTokenCount"] = 100
    assert read("gemini", document).usage == Usage(10, 90, 85)


def test_an_error_in_place_of_the_models_words_is_an_error():
    text = '{"error": {"message": "Slow down.", "code": 429}}'
    unwritten = {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    assert read("compatible", chat(text) | unwritten).outcome == "throttled"
    assert (
        read("compatible", {"object": "error", "message": "?", "code": 400}).outcome == "rejected"
    )
    assert read("compatible", chat(text)).outcome == "answered"


def test_log_probabilities_have_one_shape():
    top = [{"token": "hi", "logprob": -0.5}]
    expected = [top[0] | {"top_logprobs": top}]
    in_chat, in_gemini = chat(), candidate()
    in_chat["choices"][0]["logprobs"] = {"content": expected}
    theirs = [{"token": "hi", "logProbability": -0.5}]
    result = {"chosenCandidates": theirs, "topCandidates": [{"candidates": theirs}]}
    in_gemini["candidates"][0]["logprobsResult"] = result
    in_responses = response(part={"type": "output_text", "text": "hi", "logprobs": expected})
    for found in (("compatible", in_chat), ("gemini", in_gemini), ("openai", in_responses)):
        assert read(*found).logprobs == expected


PROSE = "The board met on Tuesday, and revenue rose 12.5% to $3,400 million. "


@pytest.mark.parametrize(
    ("server", "text", "tokens", "outcome"),
    [
        ("ollama", PROSE * 900, 2050, "rejected"),
        ("ollama", "x" * 60_000, 2050, "rejected"),
        ("ollama", PROSE * 200, 3000, "rejected"),
        (None, PROSE * 900, 4096, "rejected"),
        ("ollama", PROSE * 200, 4096, "answered"),
        ("ollama", ("-" * 80 + " " * 80) * 400, 1200, "answered"),
        (None, PROSE * 900, 10, "answered"),
    ],
    ids=range(7),
)
def test_an_answer_to_a_prompt_that_the_server_cut_is_not_accepted(server, text, tokens, outcome):
    document = chat() | {"usage": {"prompt_tokens": tokens, "completion_tokens": 5}}
    prompt = Prompt([{"role": "user", "content": text}])
    reply = arm("compatible", server=server).decode(200, {}, orjson.dumps(document), prompt)
    assert (reply.outcome, reply.usage.input_tokens) == (outcome, tokens)
    assert ("OLLAMA_CONTEXT_LENGTH" in (reply.reason or "")) == (outcome == "rejected")


@pytest.mark.parametrize(
    ("provider", "document"), [("openai", response()), ("anthropic", message())]
)
def test_ollama_is_known_by_its_port_in_the_other_formats_too(provider, document):
    prompt = Prompt([{"role": "user", "content": PROSE * 100}])
    ollama = arm(provider, base_url="http://127.0.0.1:11434/v1")
    assert ollama.decode(200, {}, orjson.dumps(document), prompt).outcome == "rejected"


def test_a_server_that_says_completed_at_the_output_limit_was_cut_short():
    assert read("openai", response(), max_output_tokens=16).outcome == "answered"
    full = response(usage={"input_tokens": 1, "output_tokens": 16})
    assert read("openai", full, max_output_tokens=16).outcome == "truncated"


@pytest.mark.parametrize("tokens", [-1, 1e30, "12", True, None])
def test_an_absurd_count_is_unknown_and_costs_no_answer(tokens):
    reading = read(
        "deepseek", chat() | {"usage": {"prompt_tokens": 1, "completion_tokens": tokens}}
    )
    assert (reading.text, reading.usage) == ("hi", None)


@pytest.mark.parametrize("half", [rb"\ud83d", b"\xf0\x9f"])
def test_half_a_character_does_not_lose_a_paid_answer(half):
    body = orjson.dumps(chat("a HALF b")).replace(b"HALF", half)
    reading = arm("compatible").decode(200, {"x-ms-served-model": "m\udcff"}, body)
    assert (reading.outcome, reading.text) == ("answered", "a \ufffd b")
    assert reading.served_model == "m?"


def test_quotas_follow_each_providers_headers_and_rule():
    headers = {
        "anthropic-ratelimit-requests-limit": "50",
        "anthropic-ratelimit-input-tokens-limit": "30000",
        "anthropic-ratelimit-requests-remaining": "0",
    }
    assert arm("anthropic").quota(headers) == Quota(50, 30_000, 0, None)
    assert arm("gemini").quota({}) is None
    counted = [arm(p, max_output_tokens=500).quota_tokens(100, 20) for p in PROVIDERS]
    assert counted == [500, 100, 100, 120, 120]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)
SOUND = [chat(), response(), candidate(), message(), {"error": quota_failure("PerDay")}]


def mutations(document, value):
    """The document with each of its members in turn replaced by `value`."""
    yield value
    if isinstance(document, dict):
        for name, member in document.items():
            yield from (document | {name: changed} for changed in mutations(member, value))
    elif isinstance(document, list):
        for at, member in enumerate(document):
            for changed in mutations(member, value):
                yield [*document[:at], changed, *document[at + 1 :]]


ARMS = [arm(provider) for provider in PROVIDERS[:3]] + [arm("compatible", server="openrouter")]
WIRES = [batch_api_of(model(provider)) for provider in PROVIDERS[:3]]


@given(ANY_JSON, st.sampled_from([200, 200, 400, 429]))
def test_no_misshapen_member_makes_decoding_raise(value, status):
    for sound in SOUND:
        for document in mutations(sound, value):
            for each in ARMS:
                reading = each.decode(status, {}, orjson.dumps(document))
                assert reading.text if reading.outcome == "answered" else reading.reason


@given(st.binary(max_size=40), st.integers(100, 599), st.text(max_size=30))
def test_whatever_the_bytes_a_reading_can_be_stored(body, status, header):
    for each in ARMS:
        headers = {"retry-after": header, "retry-after-ms": header}
        assert orjson.dumps(astuple(each.decode(status, headers, body)))


def test_deep_nesting_is_a_failed_attempt():
    assert arm("openai").decode(200, {}, b"[" * 100_000).outcome == "failed"


@given(ANY_JSON)
def test_no_misshapen_member_makes_a_batch_reply_raise(value):
    sound = {
        "id": "b", "name": "b", "status": "failed", "processing_status": "ended", "created_at": 1,
        "request_counts": {"total": 1}, "errors": {"data": [{}]}, "error": {"code": 1},
        "metadata": {"state": "X", "createTime": "2026", "batchStats": {"requestCount": "1"}},
        "response": {"status_code": 200, "responsesFile": "f"}, "result": {"type": "errored"},
        "data": [{"id": "b"}], "has_more": True, "operations": [{}], "custom_id": "k", "key": "k",
    }  # fmt: skip
    for document in mutations(sound, value):
        if isinstance(document, dict):
            for wire in WIRES:
                wire.page(document)
                wire.remote(document)
                assert isinstance(wire.result(document).key, str | None)
