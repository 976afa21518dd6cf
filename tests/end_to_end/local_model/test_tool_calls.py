"""A real server parses a real model's tool call, and takes it back with its result."""

import json

import pytest

import effortlab
from tests.end_to_end.local_model.test_comparison import URL, pytestmark  # noqa: F401

CITY = {"type": "string", "enum": ["Paris", "Rome"]}
PARAMETERS = {"properties": {"city": CITY}, "required": ["city"], "additionalProperties": False}
TOOLS = [{"name": "weather", "parameters": PARAMETERS}]
ASKED = {"role": "user", "content": "What is the weather in Paris?"}
# The model is too small to take up a tool unshown.
SHOWN = [
    {"role": "user", "content": "What is the weather in Rome?"},
    {"role": "assistant", "tool_calls": [{"name": "weather", "arguments": {"city": "Rome"}}]},
    {"role": "tool", "content": "Sunny"},
    {"role": "assistant", "content": "It is sunny."},
]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", ["llama.cpp", "openai", "anthropic"])
def test_a_call_is_read_and_its_turn_is_taken_back(provider, stream, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "unused")
    model = {"provider": provider, "model": "smollm2", "base_url": URL, "stream": stream}
    model |= {"api_key_env": "LOCAL_KEY", "max_output_tokens": 80}
    model["fields"] = {"chat_template_kwargs": {"enable_thinking": False}, "temperature": 0}
    store = tmp_path / "cache.duckdb"

    def ask(messages, choice):
        rows = [{"messages": json.dumps(messages), "parallel_tool_calls": False}]
        return effortlab.run_prompts(rows, model, store, tools=TOOLS, tool_choice=choice).iloc[0]

    first = ask([*SHOWN * 2, ASKED], "required")
    assert first["state"] == "valid", first["problem"]
    [call] = json.loads(first["tool_calls"])
    assert call["name"] == "weather" and call["arguments"]["city"] in CITY["enum"]
    with effortlab.connect(store) as con:
        [(turn,)] = con.execute("SELECT turn FROM results").fetchall()
    result = {"role": "tool", "content": "Rainy"}
    second = ask([*SHOWN * 2, ASKED, json.loads(turn), result], "auto")
    assert second["state"] == "valid", second["problem"]
