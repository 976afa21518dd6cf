"""A call against raw sockets that frame their replies in each way that HTTP allows, or break it."""

import asyncio
import base64
import gzip
import re
import ssl

import pytest
import trustme

from effortlab_harness.transport import call as route_module
from effortlab_harness.transport.call import Route
from effortlab_harness.transport.pool import Fault, open_session
from tests.harness.providers.arms import arm

ARM = arm("compatible")
OK = b"HTTP/1.1 200 OK\r\n"
PLAIN = OK + b"Content-Length: 2\r\n\r\nhi"
ZIPPED = gzip.compress(b"hi")


class Server:
    """Answers each request with the next reply. One that ends in None also ends the connection."""

    def __init__(self, *replies, tunnel=None):
        self.replies, self.tunnel = list(replies), tunnel
        self.heads, self.bodies, self.connections = [], [], 0

    async def serve(self, reader, writer):
        self.connections += 1
        try:
            while True:
                self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
                if self.heads[-1].startswith("CONNECT"):
                    writer.write(OK + b"\r\n")
                    await writer.start_tls(self.tunnel)
                    continue
                (length,) = re.findall(r"Content-Length: (\d+)", self.heads[-1])
                self.bodies.append(await reader.readexactly(int(length)))
                for part in self.replies.pop(0):
                    if part is None:
                        return
                    writer.write(part)
                    await asyncio.sleep(0.01)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    def post(self, *bodies, url="http://127.0.0.1:{port}/v1?a=b", seconds=5, before=None):
        async def calls():
            async with await asyncio.start_server(self.serve, "127.0.0.1", 0) as listening:
                port = listening.sockets[0].getsockname()[1]
                async with open_session(seconds) as session:
                    if before:
                        before(port, session)
                    route = Route(session, url.format(port=port))
                    headers = {"Authorization": "Bearer k"}
                    return [await route.post(body, headers, ARM.incoming()) for body in bodies]

        return asyncio.run(calls())


@pytest.mark.parametrize(
    "parts",
    [
        [PLAIN],
        [PLAIN[:9], PLAIN[9:-1], PLAIN[-1:]],
        [OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n", b"1\r\ni\r\n", b"0\r\n\r\n"],
        [OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(ZIPPED), ZIPPED],
        [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\n\r\n", PLAIN],
    ],
    ids=["whole", "in pieces", "chunked", "gzip", "after interim replies"],
)
def test_each_framing_gives_the_body_and_keeps_the_connection(parts):
    server, sent = Server(parts, parts), [b"small", b"large" * 10**6]
    assert [(r.status, r.body) for r in server.post(*sent)] == [(200, b"hi")] * 2
    assert (server.bodies, server.connections) == (sent, 1)
    assert server.heads[0].startswith("POST /v1?a=b HTTP/1.1\r\n")
    assert "Authorization: Bearer k\r\n" in server.heads[0]


@pytest.mark.parametrize(
    "parts",
    [
        [b"HTTP/1.0 200 OK\r\n\r\nhi", None],
        [OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi"],
    ],
)
def test_a_connection_that_the_server_ends_is_not_used_again(parts):
    server = Server(parts, [PLAIN])
    assert [reply.body for reply in server.post(b"a", b"b")] == [b"hi", b"hi"]
    assert server.connections == 2


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ([None], "cut"),
        ([PLAIN[:-1], None], "cut"),
        ([b"not HTTP at all\r\n\r\n"], "cut"),
        ([OK + b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n", None], "cut"),
        ([OK + b"Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\nplain"], "cut"),
        ([OK + b"Content-Length: 999\r\n\r\n" + b"x" * 999], "cut"),
        ([], "timeout"),
        ([PLAIN[:-1]], "timeout"),
    ],
)
def test_a_broken_reply_is_a_fault_and_the_next_call_gets_its_own(parts, kind, monkeypatch):
    monkeypatch.setattr(route_module, "MAX_REPLY_BYTES", 100)
    server = Server(parts, [OK + b"Content-Length: 4\r\n\r\nmine"])
    broken, after = server.post(b"a", b"b", seconds=1)
    assert isinstance(broken, Fault)
    assert (broken.kind, after.body, server.connections) == (kind, b"mine", 2)


def test_a_redirect_is_not_followed():
    server = Server([b"HTTP/1.1 307 Moved\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n"])
    assert [reply.status for reply in server.post(b"a")] == [307]
    assert len(server.heads) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_gets_its_password_and_through_a_tunnel_never_the_key(scheme, monkeypatch):
    authority, inside = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("model.invalid").configure_cert(inside)

    def through_proxy(port, session):
        monkeypatch.setenv(f"{scheme}_proxy", f"http://me:secret@127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        trusting = ssl.create_default_context()
        authority.configure_trust(trusting)
        monkeypatch.setattr(session.connector, "_ssl", trusting)

    server = Server([PLAIN], [PLAIN], tunnel=inside)
    replies = server.post(b"a", b"b", url=f"{scheme}://model.invalid/v1", before=through_proxy)
    assert [reply.body for reply in replies] == [b"hi", b"hi"]
    password = base64.b64encode(b"me:secret").decode()
    seen = [(head.split()[1], password in head, "Bearer k" in head) for head in server.heads]
    if scheme == "http":
        assert seen == [("http://model.invalid/v1", True, True)] * 2
    else:
        assert seen == [("model.invalid:443", True, False)] + [("/v1", False, True)] * 2
