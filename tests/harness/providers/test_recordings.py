"""Real replies, recorded by other projects' test suites and from a real llama-server."""

import json

import pytest

from effortlab_harness.providers.batch import batch_api_of
from effortlab_harness.providers.reply import Quota
from tests.harness.providers.arms import arm, model

PROVIDER_OF = {
    "responses": "openai",
    "chat": "compatible",
    "gemini": "gemini",
    "messages": "anthropic",
}
OUTCOMES = {
    "stop": "answered",
    "length": "truncated",
    "blocked": "blocked",
}
ACTIONS = {"stop": "fatal", "reject": "rejected", "retry": "throttled"}


@pytest.fixture(scope="module")
def recorded(shared):
    folder = shared / "providers" / "recorded"

    def load(name):
        reply = json.loads((folder / name).read_text(encoding="utf-8"))
        if "responses" in reply:
            return reply["responses"]
        text = reply.get("body_text") or json.dumps(reply["body"])
        return reply["status"], reply["headers"], text.encode()

    return load


def check(reading, expected, name):
    assert reading.text == expected["text"], name
    if expected["finish"] == "error":
        assert reading.outcome == ACTIONS[expected["action"]], name
        assert reading.retry_after_s == expected.get("retry_after_s"), name
        return
    assert reading.outcome == OUTCOMES[expected["finish"]], name
    assert reading.served_model, name
    for count in ("input_tokens", "output_tokens", "reasoning_tokens", "cached_tokens"):
        assert getattr(reading.usage, count) == expected[count], (name, count)
    assert reading.usage.cache_write_tokens == expected.get("cache_write_tokens", 0), name


def test_every_live_recording_decodes_to_its_expected_values(recorded):
    live = [entry for entry in recorded("index.json") if entry["dialect"] in PROVIDER_OF]
    assert len(live) >= 22
    for entry in live:
        reading = arm(PROVIDER_OF[entry["dialect"]]).decode(*recorded(entry["file"]))
        check(reading, entry["expected"], entry["file"])


def test_every_batch_recording_decodes_to_its_expected_values(recorded):
    batches = [entry for entry in recorded("index.json") if entry["dialect"] not in PROVIDER_OF]
    assert len(batches) >= 5
    for entry in batches:
        wire, expected = batch_api_of(model(entry["provider"])), entry["expected"]
        *_, body = recorded(entry["file"])
        if entry["dialect"].endswith("status"):
            remote = wire.remote(json.loads(body))
            assert remote.ended and remote.complete and remote.created_at.year == 2026
            assert (remote.total, remote.succeeded) == (expected["total"], expected["succeeded"])
            if "output_file" in expected:
                [url] = remote.results
                assert expected["output_file"] in url
            lines = remote.inline
        else:
            lines = map(json.loads, body.splitlines())
        results = {result.key: result for result in map(wire.result, lines)}
        assert results.keys() == expected.get("items", {}).keys()
        for key, result in results.items():
            reading = arm(entry["provider"]).interpret(result.status, {}, result.document)
            check(reading, expected["items"][key], entry["file"])


@pytest.mark.parametrize(
    ("provider", "name", "opening"),
    [
        ("deepseek", "deepseek-chat-effort-high.json", "We need answer"),
        ("openai", "deepseek-responses.json", "We need answer"),
        ("compatible", "ollama-json-schema.json", "Okay, the user"),
        ("gemini", "gemini-thought-summary.json", "**My Approach"),
        ("anthropic", "anthropic-adaptive-thinking.json", "This is a straightforward"),
    ],
)
def test_reasoning_text_is_kept_apart_from_the_answer(recorded, provider, name, opening):
    assert arm(provider).decode(*recorded(name)).reasoning.startswith(opening)


def test_azure_headers_give_the_dated_model_the_id_and_the_quota(recorded):
    azure = arm("openai", server="azure")
    status, headers, body = recorded("azure-responses-luna.json")
    reading = azure.decode(status, headers, body)
    assert (reading.served_model, reading.applied_effort) == ("gpt-5.6-luna-2026-07-09", "medium")
    assert azure.request_id(headers) == "e45a342d-c835-4299-87a0-b0b18d511d21"
    assert azure.quota(headers) == Quota(50, 50_000, 49, 49_994)


def test_openrouter_states_its_charge_and_its_host(recorded):
    router = arm("compatible", server="openrouter")
    reading = router.decode(*recorded("openrouter-leading-whitespace.json"))
    assert reading.served_model.endswith(" via Amazon Bedrock")
    assert router.cost_usd(reading.usage, None, False) == 0.000241


@pytest.mark.parametrize(
    ("name", "provider", "status", "limit", "outcome"),
    [
        ("chat-completions", "compatible", 200, 450, "answered"),
        ("chat-completions-reasoning", "compatible", 200, 450, "answered"),
        ("chat-completions-truncated", "compatible", 200, 30, "truncated"),
        ("chat-completions-reasoning-truncated", "compatible", 200, 30, "truncated"),
        ("responses", "openai", 200, 450, "answered"),
        ("responses-reasoning", "openai", 200, 450, "answered"),
        ("responses-truncated", "openai", 200, 20, "truncated"),
        ("messages", "anthropic", 200, 450, "answered"),
        ("messages-thinking", "anthropic", 200, 50, "truncated"),
        ("error-400-context-overflow", "compatible", 400, 450, "rejected"),
        ("error-400-missing-messages", "compatible", 400, 450, "rejected"),
        ("error-503-loading", "compatible", 503, 450, "failed"),
        ("models", "compatible", 200, 450, "failed"),
    ],
)
def test_llama_server_replies_get_the_right_outcome(shared, name, provider, status, limit, outcome):
    body = (shared / "replies" / "llama-server" / f"{name}.json").read_bytes()
    reading = arm(provider, max_output_tokens=limit).decode(status, {}, body)
    assert reading.outcome == outcome
    assert (reading.reasoning is not None) == ("reasoning" in name or "thinking" in name)
