"""The simulator refuses what the providers' documentation says that they refuse."""

import pytest

from effortlab_harness.simulator.server import PROVIDERS, Simulator
from tests.harness.simulator.client import ROUTES, ask, call
from tests.simulated import KEY

CLOSED = {"type": "object", "additionalProperties": False}


def strict(**schema):
    declared = {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}
    return {"text": {"format": declared}}


def structured(**schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def thinking(**config):
    return {"generationConfig": {"thinkingConfig": config}}


@pytest.fixture(scope="module")
def simulator():
    with Simulator() as running:
        yield running


@pytest.mark.parametrize(
    ("provider", "members", "words"),
    [
        ("openai", {"reasoning": {"effort": "minimal"}}, "Supported values"),
        ("openai", {"model": "gpt-4o-mini", "reasoning": {"effort": "low"}}, "not supported"),
        ("openai", {"temperature": 0}, "temperature"),
        ("openai", {"max_tokens": 100}, "Unknown parameter"),
        ("openai", {"max_output_tokens": 15}, "at least 16"),
        ("openai", {"text": {"format": {"type": "json_object"}}}, "the word 'json'"),
        ("openai", strict(type="array"), "root"),
        ("openai", strict(type="object"), "additionalProperties"),
        ("openai", strict(**CLOSED, properties={"a": {"type": "string"}}), "required"),
        ("openai", strict(**CLOSED, properties={"a": {"allOf": []}}, required=["a"]), "allOf"),
        ("deepseek", {"response_format": {"type": "json_schema"}}, "unavailable"),
        ("deepseek", {"reasoning_effort": "huge"}, "unknown variant"),
        ("compatible", {"messages": []}, "At least one message"),
        ("compatible", {"messages": [{"role": "user"}]}, "content"),
        ("gemini", thinking(thinkingLevel="none"), "not supported"),
        ("gemini", thinking(thinkingLevel="low", thinkingBudget=10), "only one"),
        ("gemini", {"generationConfig": {"presencePenalty": 1}}, "presencePenalty"),
        ("gemini", {"generationConfig": {"responseJsonSchema": {}}}, "MIME"),
        ("anthropic", {"temperature": 1}, "temperature"),
        ("anthropic", {"output_config": {"effort": "xhigh"}}, "Supported: low"),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, "below max_tokens"),
        ("anthropic", {"model": "claude-opus-5-5", "thinking": {"type": "disabled"}}, "disabled"),
        ("anthropic", {"messages": [{"role": "system", "content": "x"}]}, "role"),
        ("anthropic", structured(**CLOSED, properties={"a": {"minimum": 0}}), "minimum"),
        ("anthropic", structured(**CLOSED, properties={"a": {"$ref": "#"}}), "recursive"),
    ],
)
def test_a_request_that_breaks_a_rule_gets_a_400_and_no_bill(simulator, provider, members, words):
    billed = len(simulator.ledger.charges)
    reply = ask(simulator, provider, **members)
    assert (reply.status, len(simulator.ledger.charges)) == (400, billed)
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("provider", "members", "effort"),
    [
        ("openai", {}, "medium"),
        ("openai", {"reasoning": {"effort": "none"}, "temperature": 0}, "none"),
        ("deepseek", {}, "high"),
        ("deepseek", {"reasoning_effort": "medium"}, "high"),
        ("deepseek", {"reasoning_effort": "max", "thinking": {"type": "disabled"}}, "none"),
        ("compatible", {"chat_template_kwargs": {"enable_thinking": True}}, "medium"),
        ("compatible", {"thinking_token_budget": 64}, "budget:64"),
        ("gemini", {}, "minimal"),
        ("gemini", {"generation_config": {"thinking_config": {"thinking_level": "HIGH"}}}, "high"),
        ("anthropic", {}, "none"),
        ("anthropic", {"model": "claude-sonnet-5"}, "high"),
    ],
)
def test_defaults_and_silent_mappings_are_the_providers(simulator, provider, members, effort):
    assert ask(simulator, provider, **members).status == 200
    assert simulator.ledger.charges[-1].effort == effort


def test_only_a_compatible_server_answers_without_a_key(simulator):
    statuses = {provider: ask(simulator, provider, headers={}).status for provider in PROVIDERS}
    assert statuses == {
        "openai": 401,
        "deepseek": 401,
        "compatible": 200,
        "gemini": 400,
        "anthropic": 401,
    }


def test_anthropic_needs_its_version_header(simulator):
    assert "anthropic-version" in ask(simulator, "anthropic", headers={"x-api-key": KEY}).text


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b'{"model": 3}', b"{}"])
def test_a_body_that_is_no_request_gets_a_400(simulator, body):
    assert {call(simulator.base_url(p), ROUTES[p], body).status for p in PROVIDERS} == {400}


def test_a_schema_that_points_outside_itself_is_refused(simulator):
    schema = {"$ref": simulator.base_url("compatible") + "/schema.json"}
    declared = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    assert ask(simulator, "compatible", response_format=declared).status == 400
