"""A Chat Completions server on loopback that costs as little as Python allows.

It parses nothing but the length of each request, so it limits none of the tools that it serves.
`GET /` returns its counts since the last such call. A stream is written all at once, in one HTTP
chunk for each event, so it measures parsing and not waking.
"""

import asyncio
import itertools
import json
import random
import ssl
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson
import uvloop

from tools.bench.workload import answer

_REPLIES = 4096
EVENTS = 200


def latencies(shortest: float, longest: float) -> Iterator[float]:
    rng = random.Random(0)
    while True:
        yield rng.uniform(shortest, longest)


def _http(body: bytes) -> bytes:
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n"
    return head.encode() + b"\r\n" + body


def _completion(rng: random.Random, streamed: bool) -> bytes:
    message = {"role": "assistant", "content": answer(rng)}
    body = {
        "id": f"chatcmpl-{rng.getrandbits(96):x}",
        "object": "chat.completion",
        "created": 1_798_000_000,
        "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 5200, "completion_tokens": 900, "total_tokens": 6100},
    }
    return _stream(body) if streamed else _http(orjson.dumps(body))


def _stream(body: dict) -> bytes:
    text = body["choices"][0]["message"]["content"]
    outer = {name: body[name] for name in ("id", "created", "model")}
    outer["object"] = "chat.completion.chunk"
    ends = [len(text) * number // EVENTS for number in range(EVENTS + 1)]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": text[start:end]} for start, end in itertools.pairwise(ends)]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    chunks = [outer | {"choices": [choice]} for choice in choices]
    chunks.append(outer | {"choices": [], "usage": body["usage"]})
    events = [b"data: %b\n\n" % data for data in (*map(orjson.dumps, chunks), b"[DONE]")]
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    return head + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in (*events, b""))


def _tls(authority_file: str) -> ssl.SSLContext:
    import trustme

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(authority_file)
    return context


class _Counts:
    def __init__(self) -> None:
        self.requests = self.bytes = 0
        self.first_at: float | None = None


async def _serve(shortest: float, longest: float, streamed: bool, authority: str) -> None:
    rng, loop = random.Random(0), asyncio.get_running_loop()
    replies = [_completion(rng, streamed) for _ in range(_REPLIES)]
    delays, counts = latencies(shortest, longest), _Counts()

    class Connection(asyncio.Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:
            self.transport, self.buffer = transport, b""

        def data_received(self, data: bytes) -> None:
            self.buffer += data
            head_ends = self.buffer.find(b"\r\n\r\n")
            if head_ends < 0:
                return
            if self.buffer.startswith(b"GET"):
                self.transport.write(_http(json.dumps(vars(counts)).encode()))
                counts.__init__()
                return
            length = self.buffer[:head_ends].lower().partition(b"content-length:")[2]
            size = int(length.partition(b"\r")[0])
            if len(self.buffer) < head_ends + 4 + size:
                return
            self.buffer = b""
            reply = replies[counts.requests % _REPLIES]
            counts.requests += 1
            counts.bytes += size + len(reply)
            counts.first_at = counts.first_at or time.time()
            if longest:
                loop.call_later(next(delays), self.transport.write, reply)
            else:
                self.transport.write(reply)

    tls = _tls(authority) if authority else None
    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=4096, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)


class Server:
    def __init__(self, port: int, authority: Path | None) -> None:
        self._trust = ssl.create_default_context(cafile=authority) if authority else None
        self._root = f"{'https' if authority else 'http'}://127.0.0.1:{port}"
        self.url = f"{self._root}/v1"

    def counts(self) -> dict:
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._trust)
        )
        with direct.open(self._root) as reply:
            return json.load(reply)


@contextmanager
def serving(
    shortest: float = 0,
    longest: float = 0,
    *,
    streamed: bool = False,
    authority: Path | None = None,
) -> Iterator[Server]:
    """With `authority` it serves TLS, and writes the certificate to trust there."""
    command = [sys.executable, "-m", "tools.bench.server", str(shortest), str(longest)]
    command += ["streamed" * streamed, str(authority or "")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Server(int(process.stdout.readline()), authority)


if __name__ == "__main__":
    import resource

    _, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(_hard, 10_000), _hard))
    uvloop.run(_serve(float(sys.argv[1]), float(sys.argv[2]), bool(sys.argv[3]), sys.argv[4]))
