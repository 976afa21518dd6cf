"""The bytes that a run sends, checked by Steady against OpenAI's published specification."""

import http.client
import json
import threading
from contextlib import closing
from decimal import Decimal
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import BaseModel

from tests.simulated import KEY_ENV, write_manifest

pytestmark = pytest.mark.slow


class Mood(Enum):
    GOOD = "good"
    BAD = "bad"


class Line(BaseModel):
    price: Decimal
    note: str | None = None


class Invoice(BaseModel):
    mood: Mood
    lines: list[Line]


@pytest.fixture
def recorder():
    """Keeps each request, and ends the run with a 401. Steady's own replies are random."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(401)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def complaints(steady, path, body):
    """Steady answers 200 to some faults, and names them only in its headers."""
    with closing(http.client.HTTPConnection(steady.removeprefix("http://"), timeout=60)) as mock:
        headers = {"Content-Type": "application/json", "Authorization": "Bearer unused"}
        mock.request("POST", path.removeprefix("/v1"), body, headers)
        reply = mock.getresponse()
        found = [text for name, text in reply.getheaders() if "steady-error-1" in name.lower()]
        return found if reply.status == 200 else [reply.status, *found]


@pytest.mark.parametrize("provider", ["openai", "compatible"])
@pytest.mark.parametrize(
    ("settings", "schema", "system"),
    [
        pytest.param({}, None, None, id="streamed"),
        pytest.param({"stream": False}, Invoice.model_json_schema(), None, id="schema"),
        pytest.param({}, None, "Follow the rules of the house. " * 2000, id="cached prefix"),
    ],
)
def test_requests_fit_the_specification(
    steady, recorder, cli, tmp_path, provider, settings, schema, system
):
    url, received = recorder
    model = {"name": "luna", "provider": provider, "model": "gpt-5.6-luna", "efforts": ["low"]}
    model |= {"base_url": f"{url}/v1", "api_key_env": "SIMULATOR_API_KEY", **settings}
    opening = [{"role": "system", "content": system}] if system else []
    asked = [{"messages": [*opening, {"role": "user", "content": f"Item {n}?"}]} for n in range(5)]
    (tmp_path / "asked.jsonl").write_text("\n".join(map(json.dumps, asked)))
    manifest = write_manifest(tmp_path, [model], prompts={"file": "asked.jsonl"}, schema=schema)
    cli("run", manifest, "--yes", env=KEY_ENV, code=3)

    path, body = received[0]
    assert complaints(steady, path, body) == []
    # The mock does look: the same request with one value out of range is caught.
    assert complaints(steady, path, json.dumps(json.loads(body) | {"temperature": 7}))
    if system and provider == "openai":
        assert complaints(steady, path, body.replace(b'"input_text"', b'"text"'))
