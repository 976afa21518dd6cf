"""Plain HTTP calls to a simulator, with bodies written from the providers' documentation."""

import http.client
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.simulated import KEY, MODELS

ROUTES = {
    "openai": "/responses",
    "deepseek": "/chat/completions",
    "compatible": "/chat/completions",
    "anthropic": "/messages",
    "gemini": f"/models/{MODELS['gemini']}:generateContent",
}
HEADERS = {
    "authorization": f"Bearer {KEY}",
    "x-goog-api-key": KEY,
    "anthropic-version": "2026-10-21",
}


def body_for(provider, text="Hello"):
    if provider == "gemini":
        return {"contents": [{"role": "user", "parts": [{"text": text}]}]}
    if provider == "openai":
        return {"model": MODELS[provider], "input": text, "max_output_tokens": 2000}
    messages = [{"role": "user", "content": text}]
    return {"model": MODELS[provider], "messages": messages, "max_tokens": 2000}


def call(base_url, route, body=None, *, method=None, headers=HEADERS):
    url = urlsplit(base_url)
    connection = http.client.HTTPConnection(url.netloc, timeout=60)
    try:
        sent = body if isinstance(body, bytes | None) else json.dumps(body)
        method = method or ("GET" if body is None else "POST")
        connection.request(method, url.path + route, sent, headers)
        reply = connection.getresponse()
        content = reply.read()
    finally:
        connection.close()
    return SimpleNamespace(
        status=reply.status,
        headers=reply.headers,
        text=content.decode(errors="replace"),
        json=lambda: json.loads(content),
    )


def ask(simulator, provider, text="Hello", /, *, headers=HEADERS, **members):
    body = body_for(provider, text) | members
    return call(simulator.base_url(provider), ROUTES[provider], body, headers=headers)
