"""Tool calls on the wire, against recordings of real services and against the vendors' SDKs."""

import json

import orjson
import pyarrow as pa
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.attachments import Attachments
from effortlab_harness.job import Prompt
from effortlab_harness.simulator.dialects import anthropic, chat, gemini, openai
from effortlab_harness.simulator.question import Refusal
from effortlab_harness.studies.prompts.batch_lines import read_batch_line
from effortlab_harness.studies.prompts.messages import read_messages
from effortlab_harness.studies.prompts.tools import toolset
from tests.harness.providers.arms import SCHEMA, arm
from tests.harness.providers.test_streams import chunk, decode, framed

FILES = Attachments([], [])
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Today's.", "parameters": CITY}
ASKED = {"role": "user", "content": "Weather?"}
CALL = {"id": "c1", "name": "weather", "arguments": '{"city":"Paris"}'}
CALLED = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "Sunny"}


def request(asking, messages=(ASKED,), tools=(WEATHER,), schema=None, **settings):
    offered = toolset(list(tools), **settings).offered
    prompt = Prompt(read_messages(list(messages), FILES), schema, tools=offered)
    return json.loads(asking.outgoing(prompt))


# For each recording: its provider, and the member of a request that holds the conversation.
RECORDINGS = {
    "anthropic_tool_with_thinking": ("anthropic", "messages"),
    "multiple_parallel_tool_calls": ("anthropic", "messages"),
    "deepseek_deferred_capability_with_thinking": ("deepseek", "messages"),
    "openai_tool_output": ("compatible", "messages"),
    "run_stream_sync_streams_real_model": ("compatible", "messages"),
    "google_streaming_tool_call_thought_signature": ("gemini", "contents"),
    "openai_responses_stream": ("openai", "input"),
    "openai_responses_thinking_with_tool_calls": ("openai", "input"),
}


def line_of(provider, body):
    holder = {"anthropic": "params", "gemini": "request"}.get(provider, "body")
    return read_batch_line({"custom_id": "1", holder: body}, FILES)


def essentials(value):
    """Without the ids, statuses and empty members that clients may send or leave out."""
    if isinstance(value, list):
        return [essentials(each) for each in value]
    if not isinstance(value, dict):
        return value
    optional = ("id", "status", "call_id", "response")
    kept = {k: essentials(v) for k, v in value.items() if v and k not in optional}
    # The SDK that made the recording writes base64 in its other alphabet.
    if "thoughtSignature" in kept:
        kept["thoughtSignature"] = kept["thoughtSignature"].replace("-", "+").replace("_", "/")
    return kept


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_second_turn_built_from_a_real_reply_is_the_one_that_the_service_accepted(shared, name):
    provider, member = RECORDINGS[name]
    recording = yaml.safe_load((shared / f"providers/tool-recordings/{name}.yaml").read_text())
    first, second = (each["request"]["parsed_body"] for each in recording["interactions"][:2])
    asking, response = arm(provider), recording["interactions"][0]["response"]
    if "parsed_body" in response:
        reply = asking.decode(200, {}, orjson.dumps(response["parsed_body"]))
    else:
        reply = decode(provider, response["body"]["string"].encode())
    line = line_of(provider, first)
    tools = toolset(line.tools["tools"], line.tools.get("tool_choice"))
    assert tools.judge_calls(None, reply.calls).state == "valid"

    accepted = line_of(provider, second).messages
    results = [RESULT | {"content": m["content"]} for m in accepted if m["role"] == "tool"]
    messages = [*line.messages, json.loads(reply.turn), *results[: len(reply.calls)]]
    ours = json.loads(asking.outgoing(Prompt(read_messages(messages, FILES), tools=tools.offered)))
    turns = [turn for turn in ours[member] if turn.get("role") != "system"]
    theirs = [turn for turn in second[member] if turn.get("role") != "system"]
    assert essentials(turns[1:]) == essentials(theirs[1 : len(turns)]) and len(turns) > 2
    # The recorded request itself, as a Batch line, loses nothing on its way through.
    again = json.loads(asking.outgoing(Prompt(accepted, tools=tools.offered)))[member]
    assert essentials(again[-(len(theirs) - 1) :]) == essentials(theirs[1:])
    spelled = json.dumps(first["tools"]).replace("parameters_json_schema", "parametersJsonSchema")
    assert essentials(ours["tools"]) == essentials(json.loads(spelled))


def strictly(kind, value):
    """Validate against an SDK's request type, and see that it knows every member."""
    adapter = TypeAdapter(kind)
    assert json.loads(adapter.dump_json(adapter.validate_python(value), warnings=False)) == value


@pytest.mark.parametrize("choice", ["required", "none", "weather"])
def test_the_three_sdks_know_every_member_that_is_sent(choice):
    from anthropic import types as claude
    from google.genai import types as google
    from openai.types import chat as completions
    from openai.types import responses

    history = (ASKED, CALLED, RESULT)
    body = request(arm("openai"), history, choice=choice)
    strictly(responses.FunctionToolParam, *body["tools"])
    strictly(responses.response_create_params.ToolChoice, body["tool_choice"])
    strictly(responses.ResponseFunctionToolCallParam, body["input"][1])
    strictly(responses.response_input_param.FunctionCallOutput, body["input"][2])
    body = request(arm("compatible"), history, choice=choice)
    strictly(completions.ChatCompletionFunctionToolParam, *body["tools"])
    strictly(completions.ChatCompletionToolChoiceOptionParam, body["tool_choice"])
    strictly(completions.ChatCompletionAssistantMessageParam, body["messages"][1])
    strictly(completions.ChatCompletionToolMessageParam, body["messages"][2])
    body = request(arm("anthropic"), history, choice=choice, parallel=False)
    strictly(claude.ToolParam, *body["tools"])
    strictly(claude.ToolChoiceParam, body["tool_choice"])
    strictly(claude.ToolUseBlockParam, *body["messages"][1]["content"])
    strictly(claude.ToolResultBlockParam, *body["messages"][2]["content"])
    body = request(arm("gemini"), history, choice=choice)
    google.Tool.model_validate(*body["tools"])  # These forbid unknown members.
    google.ToolConfig.model_validate(body["toolConfig"])
    call = google.Content.model_validate_json(json.dumps(body["contents"][1])).parts[0]
    assert call.thought_signature == b"skip_thought_signature_validator"
    assert google.Content.model_validate(body["contents"][2]).parts[0].function_response.response


BUDGET = {"efforts": ["some"], "thinking_budgets": {"some": 2000}}
ARMS = [
    (openai.Responses(), "openai", "gpt-5.6-luna", {"efforts": ["low"]}),
    (chat.OpenAIChat(), "azure-chat", "gpt-5.6-luna", {"efforts": ["none"]}),
    (chat.OpenAIChat(), "azure-chat", "gpt-5.6-luna", {"efforts": ["low"]}),
    (chat.OpenAIChat(), "azure-chat", "gpt-5.6-luna", {}),
    (chat.DeepSeekChat(), "deepseek", "deepseek-flash", {"efforts": ["none"]}),
    (chat.DeepSeekChat(), "deepseek", "deepseek-flash", {}),
    (anthropic.Anthropic(), "anthropic", "claude-haiku-4-5", BUDGET),
    (anthropic.Anthropic(), "anthropic", "claude-sonnet-4-6", {"efforts": ["low"]}),
    (anthropic.Anthropic(), "anthropic", "claude-opus-5-5", {}),
    (gemini.Gemini(), "gemini", "gemini-2.5-flash-lite", {}),
    (gemini.Gemini(), "gemini", "gemini-3.1-flash-lite", {}),
]
OFFERS = st.sampled_from(
    [
        WEATHER,
        WEATHER | {"name": "weather.now"},
        WEATHER | {"name": "1st"},
        WEATHER | {"strict": True},
    ]
)


@pytest.mark.parametrize(("witness", "provider", "model_id", "settings"), ARMS)
@given(OFFERS, st.sampled_from(["auto", "required", "none"]), st.booleans(), st.booleans())
def test_what_the_simulator_refuses_is_refused_here_first(
    witness, provider, model_id, settings, tool, choice, has_history, has_schema
):
    where = (
        {"provider": "compatible", "server": "azure"} if "-" in provider else {"provider": provider}
    )
    asking = arm(model_id=model_id, **where, **settings)
    messages = (ASKED, CALLED, RESULT) if has_history else (ASKED,)
    try:
        body = request(asking, messages, [tool], SCHEMA if has_schema else None, choice=choice)
    except InputError:
        assert (tool, choice, has_history, has_schema) != (WEATHER, "auto", False, False) or (
            provider == "azure-chat"
        )
    else:
        assert witness.read(body, model_id).offer.tools.keys() == {tool["name"]}


@pytest.mark.parametrize(
    ("witness", "provider", "takes_it", "refuses_it", "added"),
    [
        (anthropic.Anthropic(), "anthropic", "claude-opus-5", "claude-opus-5-5", {}),
        (chat.Chat(), "compatible", "gpt-5", "gpt-5.6-luna", {"reasoning_effort": "low"}),
        (chat.DeepSeekChat(), "compatible", "m", "deepseek-flash", {}),
    ],
)
def test_the_simulator_refuses_those_combinations_too(
    witness, provider, takes_it, refuses_it, added
):
    body = request(arm(provider, takes_it), choice="required") | added
    with pytest.raises(Refusal, match="tool"):
        witness.read(body, refuses_it)


@pytest.mark.parametrize(
    ("provider", "model_id", "asked", "why"),
    [
        ("bedrock", "anthropic.claude-opus-5", {"tools": [WEATHER | {"strict": True}]}, "strict"),
        ("ollama", "m", {"choice": "required"}, "cannot be made to call"),
        ("groq", "m", {"schema": SCHEMA}, "not both"),
        ("gemini", "m", {"parallel": False}, "one call"),
        ("openai", "m", {"messages": [ASKED, CALLED]}, "1 tool calls, and 0 results"),
        ("openai", "m", {"messages": [ASKED, RESULT]}, "follows no call"),
        ("openai", "m", {"messages": [ASKED, CALLED, RESULT | {"tool_call_id": "x"}]}, "its id"),
        ("openai", "m", {"tools": [WEATHER, WEATHER]}, "same name"),
        ("openai", "m", {"tools": [WEATHER | {"examples": [1]}]}, "cannot be sent"),
        ("openai", "m", {"tools": [{"type": "web_search"}]}, "not a function"),
        ("openai", "m", {"choice": "rain"}, "tool_choice"),
    ],
)
def test_other_mistakes_are_named_before_anything_is_sent(provider, model_id, asked, why):
    with pytest.raises(InputError, match=why):
        request(arm(provider, model_id), **asked)


def test_an_edited_turn_is_refused_and_another_model_gets_no_signature():
    parts = [{"functionCall": {"name": "weather", "args": {}}, "thoughtSignature": "c2ln"}]
    events = [{"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}]
    turn = json.loads(decode("gemini", framed(events)).turn)
    for model_id, is_own in (("new-model", True), ("other", False)):
        assert (
            "c2ln" in json.dumps(request(arm("gemini", model_id), [ASKED, turn, RESULT]))
        ) == is_own
    with pytest.raises(InputError, match="was edited"):
        request(arm("gemini"), [ASKED, turn | {"tool_calls": [CALL]}, RESULT])


def test_a_signature_stays_on_the_part_that_carried_it():
    parts = [{"text": "One "}, {"text": "moment", "thoughtSignature": "c2ln"}, {"text": "."}]
    parts.append({"functionCall": {"name": "weather", "args": {}}})
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    reply = decode("gemini", framed([*events, {"candidates": [{"finishReason": "STOP"}]}]))
    body = request(arm("gemini"), [ASKED, json.loads(reply.turn), RESULT])
    assert body["contents"][1]["parts"] == parts


@given(st.randoms(), st.lists(st.text('a"\\ö', max_size=6), min_size=1, max_size=4), st.booleans())
def test_pieces_of_several_calls_may_come_in_any_interleaving(rng, cities, one_index):
    queues = []
    for index, city in enumerate(cities):
        text, place = json.dumps({"city": city}), {"index": 0 if one_index else index}
        opening = {**place, "id": f"c{index}", "function": {"name": "weather", "arguments": ""}}
        cuts = range(0, len(text), 3)
        queues.append(
            [opening, *({**place, "function": {"arguments": text[n : n + 3]}} for n in cuts)]
        )
    events = []
    while waiting := [queue for queue in queues if queue]:
        queue = waiting[0] if one_index else rng.choice(waiting)
        events.append(chunk(tool_calls=[queue.pop(0)]))
    reply = decode("compatible", framed([*events, chunk("tool_calls")]))
    assert [json.loads(call["arguments"])["city"] for call in reply.calls] == cities


@pytest.mark.parametrize(
    ("name", "arguments", "state"),
    [
        ("weather", '{"city": "Paris", "n": 12345678901234567890123}', "valid"),
        ("weather", '```json\n{"city": "Paris",}\n```', "repaired"),
        ("weather", '{"city": 7}', "invalid"),
        ("weather", '{"city": "Par', "invalid"),
        ("weather", '{"city": "Paris", "city": "Rome"}', "invalid"),
        ("weather", '["Paris"]', "invalid"),
        ("rain", '{"city": "Paris"}', "invalid"),
    ],
)
def test_arguments_are_repaired_and_checked_as_any_reply_is(name, arguments, state):
    verdict = toolset([WEATHER]).judge_calls(None, [CALL | {"name": name, "arguments": arguments}])
    assert (verdict.state, verdict.tool_calls is None) == (state, state == "invalid")
    if state == "valid":
        assert json.loads(verdict.tool_calls) == [
            {"name": name, "arguments": json.loads(arguments)}
        ]


def test_every_spelling_of_a_tool_gives_the_same_request():
    about = {"name": "weather", "description": "Today's."}
    capitals = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}, "required": ["city"]}
    with_nulls = CITY | {"properties": CITY["properties"] | {"other": None}, "enum": None}
    spellings = [
        [{"type": "function", "function": WEATHER}],
        [{"type": "function", **WEATHER, "strict": None}],
        [about | {"input_schema": CITY}],
        {"tools": [about | {"inputSchema": CITY, "title": "Weather"}]},
        [{"functionDeclarations": [about | {"parameters": capitals}]}],
        [about | {"parameters": with_nulls}],
        about | {"parameters": json.dumps(CITY)},
    ]
    assert {toolset(each).sha256 for each in spellings} == {toolset([WEATHER]).sha256}


def test_the_nulls_that_a_typed_table_adds_reach_no_model():
    calls = [CALL | {"id": name, "arguments": {name: 1}} for name in "ab"]
    messages = [ASKED, CALLED | {"tool_calls": calls}, RESULT, RESULT]
    tools = [WEATHER, {"name": "b", "parameters": {"properties": {"city": {"default": "Rome"}}}}]
    [row] = pa.Table.from_pylist([{"messages": messages, "tools": tools}]).to_pylist()
    assert request(arm("openai"), **row) == request(arm("openai"), messages, tools)
