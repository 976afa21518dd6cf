"""The official SDKs and our arms are given the same request; a loopback server sees both."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness.providers.arms import MESSAGES, SCHEMA, arm, body

KEY = "test-key"
SYSTEM, USER = (message["content"] for message in MESSAGES)


@pytest.fixture
def server():
    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            listener.seen = listener.origin + self.path, self.headers, json.loads(sent)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Recorder) as listener:
        listener.origin = f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.handle_request, daemon=True).start()
        yield listener


def agree(server, ours, header, respell=lambda sent: sent):
    url, headers, sent = server.seen
    assert ours.urls == (url,)
    assert ours.headers(KEY)[header] == headers[header]
    assert body(ours, schema=SCHEMA) == respell(sent)


def test_responses(server):
    from openai import OpenAI

    OpenAI(base_url=f"{server.origin}/v1", api_key=KEY).responses.create(
        model="gpt-5.6-luna",
        instructions=SYSTEM,
        input=[{"role": "user", "content": USER}],
        text={"format": {"type": "json_schema", "name": "reply", "schema": SCHEMA, "strict": True}},
        reasoning={"effort": "low"},
        max_output_tokens=8000,
        store=False,
    )
    ours = arm("openai", "gpt-5.6-luna", efforts=["low"], base_url=f"{server.origin}/v1")
    agree(server, ours, "Authorization")


def test_chat_completions(server):
    from openai import OpenAI

    described = {"name": "reply", "schema": SCHEMA, "strict": True}
    OpenAI(base_url=f"{server.origin}/v1", api_key=KEY).chat.completions.create(
        model="qwen3",
        messages=MESSAGES,
        response_format={"type": "json_schema", "json_schema": described},
        reasoning_effort="low",
        max_tokens=8000,
    )
    ours = arm("compatible", "qwen3", efforts=["low"], base_url=f"{server.origin}/v1")
    agree(server, ours, "Authorization")


def test_messages(server):
    import anthropic

    schema = anthropic.transform_schema(SCHEMA)
    anthropic.Anthropic(base_url=server.origin, api_key=KEY).messages.create(
        model="claude-sonnet-5",
        system=SYSTEM,
        messages=[{"role": "user", "content": USER}],
        thinking={"type": "adaptive"},
        output_config={"effort": "low", "format": {"type": "json_schema", "schema": schema}},
        max_tokens=8000,
    )

    def in_our_words(sent):
        # Both move the bounds into the description; only the wording differs.
        score = sent["output_config"]["format"]["schema"]["properties"]["score"]
        assert score["description"] == "{minimum: -1, maximum: 1}"
        score["description"] = 'Also: {"minimum":-1,"maximum":1}'
        return sent

    ours = arm("anthropic", "claude-sonnet-5", efforts=["low"], base_url=f"{server.origin}/v1")
    agree(server, ours, "anthropic-version", in_our_words)


def test_generate_content(server):
    from google import genai

    options = {"base_url": server.origin, "api_version": "v1beta"}
    client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
    client.models.generate_content(
        model="gemini-3.1-flash-lite",
        contents=USER,
        config={
            "system_instruction": SYSTEM,
            "response_mime_type": "application/json",
            "response_json_schema": SCHEMA,
            "thinking_config": {"thinking_level": "low"},
            "max_output_tokens": 8000,
            "store": False,
        },
    )

    def in_camel_case(sent):
        # The API takes either case, and ignores the role of a system instruction.
        del sent["systemInstruction"]["role"]
        return json.loads(re.sub(r"_([a-z])", lambda at: at[1].upper(), json.dumps(sent)))

    address = f"{server.origin}/v1beta"
    ours = arm("gemini", "gemini-3.1-flash-lite", efforts=["low"], base_url=address)
    agree(server, ours, "x-goog-api-key", in_camel_case)
