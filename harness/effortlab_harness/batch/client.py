"""HTTP for the Batch APIs. Uploads and downloads stream, so memory is flat in a batch's size."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import aiohttp
from yarl import URL

from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.providers.batch.base import BatchApi, Call
from effortlab_harness.providers.documents import parse
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.reply import ParsedReply
from effortlab_harness.transport.network import proxy_for
from effortlab_harness.transport.pool import CONNECT_SECONDS, MAX_REPLY_BYTES, fault_of

_CHUNK_BYTES = 2**18
_SMALL_CALL_SECONDS = 120.0
_MOST_REDIRECTS = 3
_MAY_BE_DONE = (303, 408, 409, 499)
"""See other, timeout, conflict and cancelled: each can follow a call that took effect."""

Consumer = Callable[[aiohttp.ClientResponse], Awaitable[bytes]]


@dataclass(slots=True)
class Answer:
    """A Batch API's reply to a small call."""

    document: dict[str, Any]
    headers: Mapping[str, str]


class BatchApiError(Exception):
    """A call that brought nothing usable."""

    def __init__(self, reply: ParsedReply, status: int | None = None, *, left: bool = True) -> None:
        super().__init__(reply.reason)
        self.reply = reply
        self.reason = reply.reason or reply.outcome
        self.status = status
        self.undone = not left or (300 <= (status or 0) < 500 and status not in _MAY_BE_DONE)
        """Whether the provider is certain not to have acted on it."""

    @classmethod
    def garbled(cls, expected: str) -> BatchApiError:
        return cls(ParsedReply("failed", reason=f"the provider's reply is not {expected}"))


class Client:
    """Makes one provider's Batch API calls, and turns every failure into `BatchApiError`."""

    def __init__(self, session: aiohttp.ClientSession, state: ModelState, api: BatchApi) -> None:
        self._session = session
        self.api = api
        self._state = state
        self._origin = URL(api.address.origin).origin()

    async def send(self, call: Call, lines: IO[bytes] | None = None) -> Answer:
        """Make a call whose reply is small. Raises `BatchApiError`."""
        seconds = self._state.model.timeout_seconds
        if not call.around_lines:
            seconds = min(seconds, _SMALL_CALL_SECONDS)
        headers, body = await self._exchange(call, lines, seconds, _whole)
        document = parse(self._state.redact(body)) if body else None
        # Some steps answer in their headers alone, so callers judge the document.
        return Answer(document if type(document) is dict else {"unreadable": True}, headers)

    async def download(self, url: str, take: Callable[[bytes], None]) -> None:
        """Hand each line of a file to `take` as it arrives. Raises `BatchApiError`."""

        async def split(response: aiohttp.ClientResponse) -> bytes:
            begun = bytearray()
            async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    take(self._redact_line(bytes(begun) + end))
                    begun.clear()
                # A line past the limit is left unreadable, and so counts as missing.
                if len(begun) <= MAX_REPLY_BYTES:
                    begun += rest
            take(self._redact_line(bytes(begun)))
            return b""

        await self._exchange(Call("GET", url), None, self._state.model.timeout_seconds, split)

    def _redact_line(self, line: bytes) -> bytes:
        return self._state.redact(line, is_error=b'"message"' in line and b'"usage' not in line)

    async def discard(self, file: str | None) -> None:
        """Ask the provider to forget uploaded prompts. If it will not, they expire anyway."""
        if file and (call := self.api.discard(file)):
            with suppress(BatchApiError):
                await self.send(call)

    async def _exchange(
        self, call: Call, lines: IO[bytes] | None, seconds: float, consume: Consumer
    ) -> tuple[Mapping[str, str], bytes]:
        url = call.url
        for _ in range(1 + _MOST_REDIRECTS):
            used = await self._state.auth.headers()
            status, headers, body = await self._request(url, call, lines, seconds, consume)
            if await self._state.auth.renew(used, status):
                continue
            if status in (401, 403) and (outage := self._state.auth.outage):
                raise BatchApiError(ParsedReply("failed", reason=outage), left=False)
            if status < 300:
                return headers, body
            if status >= 400 or call.method != "GET" or "location" not in headers:
                break
            url = str(URL(url).join(URL(headers["location"], encoded=True)))
        body = self._state.redact(body)
        raise BatchApiError(failure(status, headers, parse(body), body), status)

    async def _headers(self, url: str, call: Call) -> dict[str, str]:
        """Upload and download addresses come from replies. The key goes to the manifest's alone."""
        try:
            is_own = URL(url).origin() == self._origin
        except ValueError:
            raise BatchApiError.garbled("a usable address") from None
        return {
            **(await self._state.auth.headers() if is_own else {}),
            **call.headers,
        }

    async def _request(
        self, url: str, call: Call, lines: IO[bytes] | None, seconds: float, consume: Consumer
    ) -> tuple[int, Mapping[str, str], bytes]:
        headers, proxy = await self._headers(url, call), proxy_for(url)
        data: bytes | AsyncIterator[bytes] | None = call.body
        if call.around_lines and lines:
            size = lines.seek(0, 2) + sum(map(len, call.around_lines))
            headers["Content-Length"] = str(size)
            data = _stream(lines, *call.around_lines)
        try:
            async with self._session.request(
                call.method,
                url,
                data=data,
                headers=headers,
                proxy=proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=CONNECT_SECONDS),
            ) as response:
                body = await (consume if response.status < 300 else _whole)(response)
                return response.status, response.headers, body
        except (aiohttp.ClientError, OSError) as error:
            fault = fault_of(error, URL(url), bool(proxy))
        reply = ParsedReply("fatal" if fault.kind == "untrusted" else "failed", reason=fault.reason)
        raise BatchApiError(reply, left=fault.kind in ("timeout", "cut"))


async def _stream(lines: IO[bytes], opening: bytes, closing: bytes) -> AsyncIterator[bytes]:
    yield opening
    lines.seek(0)
    while chunk := lines.read(_CHUNK_BYTES):
        yield chunk
    yield closing


async def _whole(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise BatchApiError.garbled(f"under {MAX_REPLY_BYTES // 2**20} MB")
    return bytes(body)
