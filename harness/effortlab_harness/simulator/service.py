"""Serve one simulated provider over HTTP: keys, outages, rate limits and live calls."""

import asyncio
import time
import uuid
from collections import defaultdict
from dataclasses import replace

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from effortlab_harness.simulator.account import Account, refusing_malformed
from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.faults import CALL_MISHAPS
from effortlab_harness.simulator.ledger import Call
from effortlab_harness.simulator.question import Completion, Json, Question, Refusal, require
from effortlab_harness.simulator.quota import Quota

UPLOAD_SESSIONS = "/upload/v1beta/sessions/"
"""The URL of a Gemini upload is its own credential, so it takes no key."""

_GARBAGE = (b"", b"\n\n\n", b"<html>Bad gateway</html>", b"{}", b"\xff\xfe\x00")
_LOST = Refusal("server_error", "The server had an error while it was replying.")
_LATE_SECONDS = 0.6
_UNSTREAMED = ("dropped", "late_error", "silent", "garbage", "complaint")
_ENDLESS_TOKENS = 200
"""In each event of an endless stream."""
_EVENT_STREAM = "text/event-stream"
_BODY = web.RequestKey("body", dict)
_QUOTA = web.RequestKey("quota", Quota)


class Disconnect(Exception):
    """Raised to end the connection with no reply."""


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


async def json_body(request: web.Request) -> Json:
    with refusing_malformed():
        body: Json = orjson.loads(await request.read())
    require(isinstance(body, dict), "The request body must be a JSON object.")
    return body


class Service:
    """Handles a provider's calls, and makes the faults that are set for it happen."""

    def __init__(self, account: Account, dialect: Dialect, *, keep_calls: bool) -> None:
        self.account = account
        self._dialect = dialect
        self._keep_calls = keep_calls
        self._quotas: defaultdict[str, Quota] = defaultdict(Quota)
        self._in_flight = self._bytes_in_flight = 0

    def front(self, handler: Handler) -> Handler:
        """Put a handler behind what every call to the provider passes through."""

        async def handle(request: web.Request) -> web.StreamResponse:
            arrived, status = time.monotonic(), 0
            try:
                response = await self._respond(request, handler)
                status = response.status
                return response
            except (Disconnect, ConnectionError):
                if request.transport:
                    request.transport.close()
                return web.Response()
            finally:
                self._record(request, arrived, status)

        return handle

    async def _respond(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            await self._fail(self.account.luck.faults.outage)
            if not request.path.startswith(UPLOAD_SESSIONS):
                self._authenticate(request)
            response = await handler(request)
        except Refusal as refusal:
            response = self._refuse(refusal)
        if not response.prepared:
            self._label(request, response)
        return response

    def live(self, dialect: Dialect) -> Handler:
        """Make the handler for live calls in one wire format."""

        async def handle(request: web.Request) -> web.StreamResponse:
            body = request[_BODY] = await json_body(request)
            faults = self.account.luck.faults
            streams = body.get("stream") or request.query.get("alt") == "sse"
            require(not streams or faults.streams != "refused", "Streaming is not supported.")
            question = self.account.read(dialect, body, request.match_info.get("model"))
            self.account.check_funds()
            if faults.concurrency is not None and self._in_flight >= faults.concurrency:
                raise Refusal("too_many_requests", "Too many concurrent requests.")
            quota = request[_QUOTA] = self._quotas[question.model]
            tokens = (
                dialect.quota_tokens(question) if faults.reserves_output else question.input_tokens
            )
            quota.admit(faults, tokens, counts_output=dialect.counts_output)
            self._in_flight += 1
            self._bytes_in_flight += (size := request.content_length or 0)
            ledger = self.account.ledger
            ledger.peak_bytes_in_flight = max(ledger.peak_bytes_in_flight, self._bytes_in_flight)
            peaks, provider = ledger.peak_in_flight, self.account.provider
            peaks[provider] = max(peaks[provider], self._in_flight)
            try:
                return await self._answer(
                    request, dialect, question, bool(streams) and faults.streams == "served"
                )
            finally:
                self._in_flight -= 1
                self._bytes_in_flight -= size

        return handle

    async def _answer(
        self, request: web.Request, dialect: Dialect, question: Question, streams: bool
    ) -> web.StreamResponse:
        luck, body, quota = self.account.luck, request[_BODY], request[_QUOTA]
        mishap = luck.draw(*CALL_MISHAPS)
        if mishap in ("server_error", "overloaded", "throttled", "reset"):
            await self._fail(mishap)
        spread = luck.faults.latency_spread_seconds * luck.random.random()
        latency, idle = luck.faults.latency_seconds + spread, luck.faults.idle_seconds
        if mishap == "late_error":
            latency = max(latency, _LATE_SECONDS)
        streams = streams and mishap not in _UNSTREAMED
        if not streams and mishap in ("cut_after_ending", "error_after_ending", "endless"):
            mishap = None
        times_out = not streams and idle and latency > idle
        # Billed before the wait: a caller who hangs up pays all the same.
        fate = "timeout" if times_out else mishap
        completion = self.account.complete(question, dialect.question_alone(body), fate=fate)
        quota.add_output(completion.output_tokens)
        reply = dialect.reply(question, completion)
        if streams:
            events = list(dialect.events(reply, body))
            if mishap == "endless":
                return await self._stream_endlessly(request, dialect, question, completion)
            if mishap == "cut_after_ending":
                del events[dialect.events_to_ending(events) :]
            elif mishap == "error_after_ending":
                events.insert(dialect.events_to_ending(events), dialect.error_event(_LOST))
            elif mishap:
                events[len(events) // 2 :] = [dialect.error_event(_LOST)] * (
                    mishap == "stream_error"
                )
            cut = mishap in ("stream_cut", "cut_after_ending")
            return await self._stream(request, dialect, events, latency, cut=cut)
        if latency:
            await asyncio.sleep(min(latency, idle or latency))
        if times_out:
            raise Refusal("timeout", "The gateway timed out.")
        if mishap in ("dropped", "stream_cut", "stream_error"):
            await web.StreamResponse(headers={"Content-Type": "application/json"}).prepare(request)
            raise Disconnect
        if mishap == "complaint":
            error = {"code": "json_validate_failed", "failed_generation": completion.text[:10]}
            return json_response({"error": error | {"message": "Adjust your prompt."}}, 400)
        if mishap == "late_error":
            return web.Response(status=502, text="<html>Bad gateway</html>")
        await self._fail(mishap)
        whole = orjson.dumps(reply)
        if mishap == "garbage":
            whole = luck.random.choice((*_GARBAGE, whole[: len(whole) // 2]))
        return web.Response(body=whole, content_type="application/json")

    async def _stream(
        self, request: web.Request, dialect: Dialect, events: list[bytes], wait: float, *, cut: bool
    ) -> web.StreamResponse:
        if not (wait or cut):
            return web.Response(body=b"".join(events), content_type=_EVENT_STREAM)
        response = web.StreamResponse(headers={"Content-Type": _EVENT_STREAM})
        self._label(request, response)
        await response.prepare(request)
        await response.write(dialect.keepalive)
        await asyncio.sleep(wait)
        await response.write(b"".join(events))
        if cut:
            raise Disconnect
        return response

    async def _stream_endlessly(
        self, request: web.Request, dialect: Dialect, question: Question, completion: Completion
    ) -> web.StreamResponse:
        rambling = replace(completion, text="and " * 4 * _ENDLESS_TOKENS, calls=())
        events = dialect.events(dialect.reply(question, rambling), request[_BODY])
        response = web.StreamResponse(headers={"Content-Type": _EVENT_STREAM})
        await response.prepare(request)
        while b"and and" not in (words := next(events)):
            await response.write(words)
        while True:
            self.account.bill_more(completion, _ENDLESS_TOKENS)
            await response.write(words)
            await asyncio.sleep(0.02)

    async def _fail(self, how: str | None) -> None:
        match how:
            case "server_error":
                raise Refusal("server_error", "The server had an error processing your request.")
            case "overloaded":
                raise Refusal("overloaded", "The service is overloaded. Try again later.")
            case "throttled":
                raise Refusal("too_many_requests", "Slow down.", 0.05)
            case "not_found":
                raise Refusal("not_found", "No route matches this path.")
            case "reset":
                raise Disconnect
            case "silent":
                await asyncio.Event().wait()

    def _authenticate(self, request: web.Request) -> None:
        given, wanted = self._dialect.key(request.headers), self.account.luck.faults.api_key
        accepted = given == wanted if wanted else given or self.account.provider == "compatible"
        if not accepted:
            # Real services repeat part of the key. Repeating it all tests the caller harder.
            raise Refusal("bad_key", f"Incorrect API key provided: {given}")
        self._dialect.check_headers(request.headers)

    def _refuse(self, refusal: Refusal) -> web.Response:
        if not self.account.luck.faults.quota_headers:
            refusal = Refusal(refusal.cause, refusal.message)
        status, body = self._dialect.error(refusal)
        response = json_response(body, status)
        if refusal.retry_after_s is not None:
            response.headers.update(self._dialect.retry_headers(refusal.retry_after_s))
        return response

    def _label(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._dialect.id_header:
            response.headers[self._dialect.id_header] = f"req_{uuid.uuid4().hex}"
        if _QUOTA in request and self.account.luck.faults.quota_headers:
            response.headers.update(self._dialect.quota_headers(request[_QUOTA].buckets))

    def _record(self, request: web.Request, arrived: float, status: int) -> None:
        ledger = self.account.ledger
        ledger.statuses[status] += 1
        if self._keep_calls:
            headers = {name.lower(): value for name, value in request.headers.items()}
            provider, body = self.account.provider, request.get(_BODY)
            ledger.calls.append(
                Call(provider, request.method, request.path, arrived, status, headers, body)
            )
