"""One provider's HTTP front: keys, outages, limits and live calls."""

import asyncio
import time
import uuid
from collections import defaultdict

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from effortlab_harness.simulator.account import Account, refusing_malformed
from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.faults import CALL_MISHAPS
from effortlab_harness.simulator.ledger import Call
from effortlab_harness.simulator.question import Json, Question, Refusal, require
from effortlab_harness.simulator.quota import Quota

UPLOAD_SESSIONS = "/upload/v1beta/sessions/"
"""The URL of a Gemini upload is its own credential, so it takes no key."""

_GARBAGE = (b"", b"\n\n\n", b"<html>Bad gateway</html>", b"{}", b"\xff\xfe\x00")
_BODY = web.RequestKey("body", dict)
_QUOTA = web.RequestKey("quota", Quota)


class Disconnect(Exception):
    """End the connection with no reply."""


def json_response(body: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


async def json_body(request: web.Request) -> Json:
    with refusing_malformed():
        body: Json = orjson.loads(await request.read())
    require(isinstance(body, dict), "The request body must be a JSON object.")
    return body


class Service:
    def __init__(self, account: Account, dialect: Dialect, *, keep_calls: bool) -> None:
        self.account = account
        self._dialect = dialect
        self._keep_calls = keep_calls
        self._quotas: defaultdict[str, Quota] = defaultdict(Quota)
        self._in_flight = 0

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
        async def handle(request: web.Request) -> web.Response:
            body = request[_BODY] = await json_body(request)
            question = self.account.read(dialect, body, request.match_info.get("model"))
            self.account.check_funds()
            faults = self.account.luck.faults
            if faults.concurrency is not None and self._in_flight >= faults.concurrency:
                raise Refusal("too_many_requests", "Too many concurrent requests.")
            quota = request[_QUOTA] = self._quotas[question.model]
            quota.admit(faults, dialect.quota_tokens(question), counts_output=dialect.counts_output)
            self._in_flight += 1
            peaks, provider = self.account.ledger.peak_in_flight, self.account.provider
            peaks[provider] = max(peaks[provider], self._in_flight)
            try:
                return await self._answer(dialect, question, body, quota)
            finally:
                self._in_flight -= 1

        return handle

    async def _answer(
        self, dialect: Dialect, question: Question, body: Json, quota: Quota
    ) -> web.Response:
        luck = self.account.luck
        mishap = luck.draw(*CALL_MISHAPS)
        if mishap in ("server_error", "overloaded", "throttled", "reset"):
            await self._fail(mishap)
        # Billed before the wait: a caller who hangs up pays all the same.
        completion = self.account.complete(question, body, fate=mishap)
        quota.add_output(completion.output_tokens)
        spread = luck.faults.latency_spread_seconds * luck.random.random()
        if latency := luck.faults.latency_seconds + spread:
            await asyncio.sleep(latency)
        await self._fail(mishap)
        reply = orjson.dumps(dialect.reply(question, completion))
        if mishap == "garbage":
            reply = luck.random.choice((*_GARBAGE, reply[: len(reply) // 2]))
        return web.Response(body=reply, content_type="application/json")

    async def _fail(self, how: str | None) -> None:
        match how:
            case "server_error":
                raise Refusal("server_error", "The server had an error processing your request.")
            case "overloaded":
                raise Refusal("overloaded", "The service is overloaded. Try again later.")
            case "throttled":
                raise Refusal("too_many_requests", "Slow down.", 0.05)
            case "reset" | "dropped":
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
