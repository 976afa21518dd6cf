"""What each rival's script starts from: `python SCRIPT URL PROMPTS [stream]`, in a new folder."""

import sys
from pathlib import Path

import orjson

URL, _prompts, *STREAM = sys.argv[1:]
STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}} if STREAM else {}
IN_FLIGHT = 64
SCHEMA = orjson.loads(Path(_prompts).with_name("schema.json").read_bytes())
RESPONSE_FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "reply", "schema": SCHEMA, "strict": True},
}


def rows():
    with Path(_prompts).open("rb", buffering=2**20) as file:
        yield from map(orjson.loads, file)


def _loopback_only(event, arguments):
    """Some tools fetch prices or send telemetry by default. None may do so here."""
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError("the benchmark stays on loopback")


sys.addaudithook(_loopback_only)
