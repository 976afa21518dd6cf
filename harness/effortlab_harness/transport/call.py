"""Make one live HTTP call, and hand its reply to the provider's reader as it arrives.

aiohttp's connector gives the connection, with its DNS, TLS, proxy and pooling. Its session layer
is skipped: building the same request anew for each call took a third of a run's time, its
redirects would carry the API key to hosts that the manifest never named, and its reader drops
what has arrived when a connection breaks.
"""

import asyncio
import time
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import aiohttp
import httptools
from yarl import URL

from effortlab_harness.providers.streams.guard import Afford
from effortlab_harness.providers.streams.incoming import Incoming
from effortlab_harness.transport.deadlines import Deadlines
from effortlab_harness.transport.network import proxy_for
from effortlab_harness.transport.pool import MAX_REPLY_BYTES, Fault, Reply, fault_of

_QUIET_SECONDS = 0.25
_QUIET_LOOKS_FOR_COUNTS = 20
"""How long a stream that has ended may keep silent about its token counts: five seconds."""
_MOST_HEAD_BYTES = 2**20
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_LENGTH = "Content-Length"


@dataclass(slots=True)
class Watch:
    """What the payer of a call needs to know while it is out."""

    afford: Afford | None = None
    arrived: Reply | Fault | None = None
    """Set to what had come of the reply, if the call is cancelled."""


class Route:
    """Posts one arm's requests to one URL."""

    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        assert session.connector and session.timeout.total
        self._connector = session.connector
        self._deadlines = Deadlines(session.timeout.total)
        self._timeout = aiohttp.ClientTimeout(
            connect=session.timeout.total, sock_connect=session.timeout.sock_connect
        )
        proxy = proxy_for(url)
        self._request = aiohttp.ClientRequest(
            "POST",
            URL(url),
            headers={**session.headers, "Accept-Encoding": "gzip"},
            proxy=URL(proxy) if proxy else None,
            loop=asyncio.get_running_loop(),
        )
        self._headers: Mapping[str, str] | None = None
        self._head = b""

    async def post(
        self,
        body: bytes,
        headers: Mapping[str, str],
        incoming: Incoming,
        watch: Watch | None = None,
    ) -> Reply | Fault:
        """Send `body`, and return the reply or why there is none. A broken stream is a reply."""
        started = time.monotonic()
        try:
            connection = await self._connector.connect(self._request, [], self._timeout)
        except TimeoutError:
            return self._fault(aiohttp.ConnectionTimeoutError())
        except (aiohttp.ClientError, OSError) as error:
            return self._fault(error)
        try:
            transport = connection.transport
            if transport is None or transport.is_closing():
                return self._fault(aiohttp.ServerDisconnectedError())
            # Only now, since connecting may add a proxy's credentials to the request.
            if headers is not self._headers:
                self._headers, self._head = headers, _head_of(self._request, headers)
            reader = _Reader(transport, incoming, started)
            self._deadlines.add(expire := reader.expire, started)
            try:
                transport.writelines((self._head, b"%d\r\n\r\n" % len(body), body))
                await reader.finished
            except asyncio.CancelledError:
                if watch and reader.reply:
                    stopped = Fault("timeout", "the run was stopped while this call was in flight")
                    arrived = self._result(reader, incoming, stopped)
                    watch.arrived = arrived if isinstance(arrived, Reply) else None
                raise
            finally:
                self._deadlines.remove(expire)
                if reader.detach():
                    connection.release()
        finally:
            connection.close()
        return self._result(reader, incoming)

    def _fault(self, error: Exception) -> Fault:
        return fault_of(error, self._request.url, bool(self._request.proxy))

    def _result(
        self, reader: "_Reader", incoming: Incoming, stopped: Fault | None = None
    ) -> Reply | Fault:
        reply, error = reader.reply, reader.error
        if isinstance(error, _TooLarge):
            return Fault("cut", str(error), begun=True)
        fault = self._fault(error) if error else None if reader.is_complete else stopped
        if fault and incoming.stream is None and not incoming.is_whole():
            return Fault(fault.kind, fault.reason, begun=reply is not None)
        assert reply
        reply.body = incoming.body(fault.reason if fault else None)
        if (stream := incoming.stream) and stream.ended and not fault:
            reply.uncounted = not stream.counts
        return reply


class _TooLarge(Exception):
    pass


class _Reader(asyncio.Protocol):
    """Reads one reply from a pooled connection, in place of the pool's own protocol.

    It works in the event loop's callbacks, so no task wakes for each token of a stream. The
    methods named `on_...` are called by the HTTP parser.
    """

    def __init__(self, transport: asyncio.Transport, incoming: Incoming, started: float) -> None:
        self._loop = asyncio.get_running_loop()
        self.finished: asyncio.Future[None] = self._loop.create_future()
        self.reply: Reply | None = None
        self.error: Exception | None = None
        self._incoming = incoming
        self._started = started
        self._headers: dict[str, str] = {}
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._size = 0
        self._inflate: Callable[[bytes, int], bytes] | None = None
        self.is_complete = self._keeps_alive = False
        self._watch: asyncio.TimerHandle | None = None
        self._quiet_looks = 0
        self._parser = httptools.HttpResponseParser(self)
        # As lenient as aiohttp's client is with a server's line ends and headers.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self._transport, self._pool_protocol = transport, transport.get_protocol()
        transport.set_protocol(self)

    def detach(self) -> bool:
        """Stop reading. Returns whether the connection can serve another call."""
        self._finish(None)
        if self._watch:
            self._watch.cancel()
        del self._parser  # It refers back to this reader.
        transport = self._transport
        if not self._keeps_alive or transport.is_closing() or transport.get_write_buffer_size():
            return False
        transport.set_protocol(self._pool_protocol)
        return True

    def expire(self) -> None:
        self._finish(TimeoutError())

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.setdefault(name.decode("latin-1").lower(), value.decode(errors="replace"))

    def on_headers_complete(self) -> None:
        status, headers, self._headers = self._parser.get_status_code(), self._headers, {}
        if status >= 200 and self.reply is None:
            self.reply, self._size = Reply(status, headers, b""), 0
            if headers.get("content-encoding", "").lower() in ("gzip", "deflate"):
                self._inflate = zlib.decompressobj(_GZIP_OR_ZLIB).decompress

    def on_message_complete(self) -> None:
        if self.reply:
            self.is_complete, self._keeps_alive = True, self._parser.should_keep_alive()

    def data_received(self, data: bytes) -> None:
        if self.finished.done():
            self._keeps_alive = False
            return
        error: Exception | None = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as broken:
            error, self._keeps_alive = None if self.is_complete else broken, False
        try:
            if self.reply is None:
                self._size += len(data)
                if self._size > _MOST_HEAD_BYTES:
                    raise _TooLarge("the reply's headers are too large")
            elif self._pieces:
                self._take_body(self.reply)
        except (zlib.error, _TooLarge) as unreadable:
            error, self._keeps_alive = unreadable, False
        if error or self.is_complete:
            self._finish(error)
        elif self._incoming.must_be_cut():
            self._finish(None)
        elif self._incoming.stream:
            self._quiet_looks = -1
            self._watch = self._watch or self._loop.call_later(_QUIET_SECONDS, self._look)

    def _take_body(self, reply: Reply) -> None:
        chunk, incoming = b"".join(self._pieces), self._incoming
        self._pieces.clear()
        if self._inflate:
            chunk = self._inflate(chunk, 2 * MAX_REPLY_BYTES)
        incoming.feed(chunk)
        if incoming.begun and reply.first_token_s is None:
            reply.first_token_s = time.monotonic() - self._started
        # A stream is mostly framing, so it is measured by what is kept of it.
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            self._size = incoming.kept_bytes()
            if 2 * self._size > MAX_REPLY_BYTES or len(chunk) >= 2 * MAX_REPLY_BYTES:
                raise _TooLarge(f"the reply is too large ({self._size // 2**20} MB so far)")

    def _look(self) -> None:
        """End a stream that has fallen quiet and is whole, though its connection stays open."""
        self._quiet_looks, self._watch = self._quiet_looks + 1, None
        if self._quiet_looks and not self._incoming.has_ended():
            return
        if self._quiet_looks > _QUIET_LOOKS_FOR_COUNTS or (
            self._quiet_looks and self._incoming.is_whole()
        ):
            self._finish(None)
        else:
            self._watch = self._loop.call_later(_QUIET_SECONDS, self._look)

    def connection_lost(self, error: Exception | None) -> None:
        self._keeps_alive = False
        headers = self.reply.headers if self.reply else None
        is_framed = headers is None or "content-length" in headers or "transfer-encoding" in headers
        self._finish(error or (aiohttp.ServerDisconnectedError() if is_framed else None))
        self._pool_protocol.connection_lost(error)

    def _finish(self, error: Exception | None) -> None:
        if not self.finished.done():
            self.error = error
            self.finished.set_result(None)


def _head_of(request: aiohttp.ClientRequest, own: Mapping[str, str]) -> bytes:
    """The request line and the headers, up to the value of Content-Length."""
    target = request.url if request.proxy and not request.is_ssl() else request.url.raw_path_qs
    headers = request.headers.copy()
    headers.update(own)
    lines = [f"{name}: {value}" for name, value in headers.items() if name != _LENGTH]
    assert all(line.isprintable() for line in lines)
    return "\r\n".join([f"POST {target} HTTP/1.1", *lines, f"{_LENGTH}: "]).encode()
