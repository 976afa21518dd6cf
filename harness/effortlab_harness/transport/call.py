"""One live call, from its first byte to its last.

aiohttp's connector gives the connection, with its DNS, TLS, proxy and pooling, and aiohttp parses
the reply. Its session layer is skipped: building the same request anew for each call took a third
of a run's time, and its redirects would carry the API key to hosts that the manifest never named.
No other file leans on aiohttp's internals, and pyproject.toml bounds its version for this one.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from effortlab_harness.providers.streams import Incoming
from effortlab_harness.transport.pool import MAX_REPLY_BYTES, Fault, Reply, fault_of, proxy_for

_GATHER_SECONDS = 0.25
_BURST_BYTES = 2**16
_LENGTH = "Content-Length"


class Route:
    """Where one arm's calls go on one replica."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        assert session.connector
        self._connector = session.connector
        self._timeout = session.timeout
        proxy = proxy_for(url)
        self._request = aiohttp.ClientRequest(
            "POST",
            URL(url),
            headers=session.headers,
            proxy=URL(proxy) if proxy else None,
            loop=asyncio.get_running_loop(),
        )
        self._headers: Mapping[str, str] | None = None
        self._head = b""

    async def post(
        self, body: bytes, headers: Mapping[str, str], incoming: Incoming
    ) -> Reply | Fault:
        connection = reply = fault = None
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._timeout.total):
                connection = await self._connect()
                protocol, transport = connection.protocol, connection.transport
                if protocol is None or transport is None or transport.is_closing():
                    raise aiohttp.ServerDisconnectedError
                # Only now, since connecting may add a proxy's credentials to the request.
                if headers is not self._headers:
                    self._headers, self._head = headers, _head_of(self._request, headers)
                protocol.set_response_params(read_until_eof=True)
                transport.writelines((self._head, b"%d\r\n\r\n" % len(body), body))
                message, content = await protocol.read()
                while 100 <= message.code < 200:
                    message, content = await protocol.read()
                reply, size = Reply(message.code, message.headers, b""), 0
                while chunk := _arrived(content) or await content.readany():
                    incoming.feed(chunk)
                    if incoming.begun and reply.first_token_s is None:
                        reply.first_token_s = time.monotonic() - started
                    # A stream is mostly framing, so it is measured by what is kept of it.
                    size += len(chunk)
                    if (
                        size > MAX_REPLY_BYTES
                        and 2 * (size := incoming.kept_bytes()) > MAX_REPLY_BYTES
                    ):
                        return Fault(
                            "cut", f"the reply is too large ({size // 2**20} MB so far)", begun=True
                        )
                    if incoming.begun and len(chunk) < _BURST_BYTES:
                        is_quiet = await _let_gather(content)
                        if is_quiet and incoming.is_whole():
                            break
            # The pool keeps it only if the reply was read to its end.
            connection.release()
        except (aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError, OSError) as error:
            fault = fault_of(error, self._request.url, bool(self._request.proxy))
            if incoming.stream is None:
                return Fault(fault.kind, fault.reason, begun=reply is not None)
        finally:
            if connection and connection.protocol is not None:
                connection.close()
        assert reply
        reply.body = incoming.body(fault.reason if fault else None)
        if (stream := incoming.stream) and stream.ended and not fault:
            reply.uncounted = not stream.counted
        return reply

    async def _connect(self) -> aiohttp.connector.Connection:
        try:
            return await self._connector.connect(self._request, [], self._timeout)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None


def _head_of(request: aiohttp.ClientRequest, own: Mapping[str, str]) -> bytes:
    """The request line and the headers, up to the value of Content-Length."""
    target = request.url if request.proxy and not request.is_ssl() else request.url.raw_path_qs
    headers = request.headers.copy()
    headers.update(own)
    lines = [f"{name}: {value}" for name, value in headers.items() if name != _LENGTH]
    assert all(line.isprintable() for line in lines)
    return "\r\n".join([f"POST {target} HTTP/1.1", *lines, f"{_LENGTH}: "]).encode()


async def _let_gather(content: aiohttp.StreamReader) -> bool:
    """Wait a moment, as waking for each token costs more than reading it. True if nothing came."""
    if content.is_eof() or content.exception():
        return False
    with suppress(Exception):  # The next read raises it again, after what had arrived.
        async with asyncio.timeout(_GATHER_SECONDS):
            await content.wait_eof()
    return not (content._buffer or content.is_eof())


def _arrived(content: aiohttp.StreamReader) -> bytes:
    """All that is buffered. `readany` pays for each event, and drops them all after a break."""
    if content is aiohttp.EMPTY_PAYLOAD or not content._buffer:
        return b""
    data = b"".join(content._buffer)
    content._buffer.clear()
    content._size = 0
    content._cursor += len(data)
    if content._http_chunk_splits:
        content._http_chunk_splits.clear()
    if not content.is_eof() and content.exception() is None:
        content._protocol.resume_reading()
    return data
