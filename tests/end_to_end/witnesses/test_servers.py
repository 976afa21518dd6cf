"""Whole runs against a real model, in each wire format that a real server or gateway speaks."""

import json
import os

import pytest

from tests.simulated import write_manifest
from tests.stores import rows

pytestmark = pytest.mark.slow

SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}
TEXT_PATHS = {
    "compatible": "$.choices[0].message.content",
    "openai": "$.output[#-1].content[0].text",
    "anthropic": "$.content[#-1].text",
    "gemini": "$.candidates[0].content.parts[0].text",
}
STEADY_OLLAMA = {"server": "ollama", "fields": {"temperature": 0}}
QUESTIONS = {"france": "What is the capital of France?", "sky": "What colour is the sky?"}


def manifest_for(folder, provider, url, questions=QUESTIONS, schema=None, **settings):
    lines = [json.dumps({"id": name, "prompt": text}) for name, text in questions.items()]
    (folder / "questions.jsonl").write_text("\n".join(lines))
    model = {"name": "smol", "provider": provider, "model": "smol", "base_url": url}
    model |= {"max_output_tokens": 40, "concurrency": 1, "api_key_env": "WITNESS_KEY", **settings}
    prompts = {"file": "questions.jsonl"}
    return write_manifest(folder, [model], prompts=prompts, schema=schema, reasks=0)


def assert_streamed_and_bought_once(cli, folder, provider, url, key="unused-key", **settings):
    manifest = manifest_for(folder, provider, url, **settings)
    for _ in range(2):
        cli("run", manifest, env={"WITNESS_KEY": key})
    # llama-server closes a connection that it said it would keep, and a call on it never arrives.
    attempts = rows(
        folder / "cache.duckdb",
        f"""SELECT outcome, text, body ->> '{TEXT_PATHS[provider]}', input_tokens, output_tokens,
            first_token_seconds, seconds FROM attempts WHERE status IS NOT NULL""",
    )
    assert len(attempts) == len(QUESTIONS), attempts
    for outcome, text, in_body, tokens_in, tokens_out, first_token, seconds in attempts:
        assert outcome in ("answered", "truncated")
        assert text.strip()
        assert in_body.strip() == text.strip()
        assert tokens_in > 5
        assert 0 < tokens_out <= 40
        assert 0 < first_token < seconds


@pytest.fixture
def llama_server():
    if not (url := os.environ.get("EFFORTLAB_LLAMA_URL")):
        pytest.skip("needs a real model: run it under tools/local_model/serve.py")
    return url


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
def test_ollama_streams(ollama, cli, tmp_path, provider):
    assert_streamed_and_bought_once(cli, tmp_path, provider, f"{ollama}/v1")


@pytest.mark.parametrize("provider", ["compatible", "openai", "anthropic"])
def test_llama_server_streams(llama_server, cli, tmp_path, provider):
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    assert_streamed_and_bought_once(cli, tmp_path, provider, llama_server, fields=no_thinking)


@pytest.mark.parametrize("provider", TEXT_PATHS)
def test_litellm_streams(gateway, cli, tmp_path, provider):
    url, key = gateway
    version = "v1beta" if provider == "gemini" else "v1"
    assert_streamed_and_bought_once(cli, tmp_path, provider, f"{url}/{version}", key)


def test_a_key_that_the_gateway_refuses_stops_the_run_and_is_not_kept(gateway, cli, tmp_path):
    wrong = "sk-wrong-9b7e21c4d0a85f36"
    manifest = manifest_for(tmp_path, "compatible", f"{gateway[0]}/v1")
    done = cli("run", manifest, env={"WITNESS_KEY": wrong}, code=3)
    store = tmp_path / "cache.duckdb"
    assert rows(store, "SELECT DISTINCT state FROM answers") == [("pending",)]
    assert wrong not in done.stdout + done.stderr + str(rows(store, "FROM attempts"))


def test_ollama_enforces_the_schema_that_it_is_sent(ollama, cli, tmp_path):
    url = f"{ollama}/v1"
    manifest = manifest_for(tmp_path, "compatible", url, schema=SCHEMA, **STEADY_OLLAMA)
    cli("run", manifest, env={"WITNESS_KEY": "unused-key"})
    answers = rows(tmp_path / "cache.duckdb", "SELECT state, text ->> 'colour' FROM answers")
    assert len(answers) == len(QUESTIONS)
    assert all(state == "valid" and colour in ("red", "green", "blue") for state, colour in answers)


def test_a_prompt_that_ollama_cuts_to_its_context_is_not_answered(ollama, cli, tmp_path):
    long = " ".join(f"Item {number} is blue." for number in range(400)) + " Is item 3 blue?"
    questions = {"long": long, "short": QUESTIONS["sky"]}
    manifest = manifest_for(
        tmp_path, "compatible", f"{ollama}/v1", questions, SCHEMA, **STEADY_OLLAMA
    )
    cli("run", manifest, env={"WITNESS_KEY": "unused-key"})
    [(state, reason), (short, _)] = rows(
        tmp_path / "cache.duckdb", "SELECT state, reason FROM answers ORDER BY id"
    )
    assert state in ("invalid", "rejected")
    assert "OLLAMA_CONTEXT_LENGTH" in reason
    assert short == "valid"
