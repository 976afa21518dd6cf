"""Live calls for one model: one loop admits them, and each then runs in a task of its own."""

from __future__ import annotations

import asyncio
import heapq
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from effortlab_harness.dispatch.policy import Blame, Call
from effortlab_harness.dispatch.request import Request
from effortlab_harness.live.replicas import LONGEST_PROBE_SECONDS, Replica, choose
from effortlab_harness.providers.reply import REPLIES, ParsedReply
from effortlab_harness.transport.call import Route
from effortlab_harness.transport.pool import Fault, Reply, open_session

if TYPE_CHECKING:
    from effortlab_harness.runner.model_runner import Lane

FIRST_CALLS = 4
"""A bad key shows at once, so only this many calls go out in the first half second."""
FIRST_BACKOFF_SECONDS = 0.1
MAX_WAITING = 2000
"""No fresh request is taken up while this many more than can be in flight wait for a retry."""
_MAY_BE_BILLED = frozenset({200, 504, 524})


@dataclass(slots=True)
class _Admitted:
    call: Call
    replica: Replica
    in_replica: int | None
    in_quota: int
    tokens: int
    held_usd: float


class LiveSender:
    def __init__(self, lane: Lane, requests: Iterator[Request]) -> None:
        self._lane = lane
        self._books = lane.run.books
        self._budget = lane.run.budget
        self._limiter = lane.limiter
        self._blame = Blame(self._books, lane.progress, lane.stop)
        self._replicas = [Replica(index) for index in range(len(lane.arms[0].urls))]
        self._routes: dict[str, list[Route]] = {}
        self._fresh: Iterator[Request] | None = requests
        self._retries: list[tuple[float, int, Request]] = []
        self._retry_is_next = True
        self._started = time.monotonic()
        self._failing_since: float | None = None
        self._last_failure = ""
        self._quota_read_at = -math.inf
        self._tokens_per_byte = 0.3

    async def run(self) -> None:
        lane = self._lane
        async with open_session(lane.model.timeout_seconds) as session:
            for arm in lane.arms:
                headers = arm.headers(lane.api_key)
                self._routes[arm.effort] = [Route(session, url, headers) for url in arm.urls]
            # asyncio's own group, since anyio's takes several times as long to start a task.
            async with asyncio.TaskGroup() as calls:
                while admitted := await self._admit():
                    calls.create_task(self._call(admitted))
        if not lane.stopped:
            self._blame.close()

    async def _admit(self) -> _Admitted | None:
        """Wait until a request may leave. None once there will be no more."""
        lane, request = self._lane, None
        while not lane.stopped:
            if fault := self._books.journal.fault:
                lane.stop(fault)
                break
            now = time.monotonic()
            replica, wait = choose(self._replicas, now)
            wait = max(wait, self._limiter.wait(now), self._hold_back(now))
            if request is None and (wait <= 0 or not self._retries):
                request = self._take(now)
            if request is None:
                if not (self._retries or lane.progress.in_flight):
                    return None
                wait = max(wait, self._retries[0][0] - now if self._retries else math.inf)
            elif request.task.deadline and datetime.now(UTC) >= request.task.deadline:
                self._books.miss(request)
                request = None
                continue
            elif replica and wait <= 0:
                held_usd = lane.worst_case_usd(request) if self._budget.cap_usd is not None else 0.0
                if self._budget.reserve(held_usd):
                    return self._book(request, replica, held_usd, now)
                if not self._budget.calls_out:
                    lane.stop(self._budget.refusal(held_usd))
                    continue
                wait = math.inf
                if not any(model.in_flight for model in self._books.progress.models.values()):
                    lane.pause("waiting for the part of the budget that open batches hold")
            self._explain_wait(now)
            await lane.run.bell.wait(wait)
        return None

    def _hold_back(self, now: float) -> float:
        lane = self._lane
        if lane.model.off_peak_only and (wait := lane.seconds_to_off_peak()):
            return wait
        if not self._blame.has_witness:
            doublings = min(max(now - self._started - 0.5, 0.0) * 20, 30)
            if lane.progress.in_flight >= FIRST_CALLS * 2**doublings:
                return 0.02
        return 0.0

    def _take(self, now: float) -> Request | None:
        """Retries and fresh requests alternate, so that every failure soon has a witness."""
        retry_is_due = bool(self._retries) and self._retries[0][0] <= now
        has_room = len(self._retries) < MAX_WAITING + self._limiter.concurrency
        if self._fresh and has_room and not (retry_is_due and self._retry_is_next):
            self._retry_is_next = True
            if request := next(self._fresh, None):
                return request
            self._fresh = None
        if retry_is_due:
            self._retry_is_next = False
            return heapq.heappop(self._retries)[2]
        return None

    def _book(self, request: Request, replica: Replica, held_usd: float, now: float) -> _Admitted:
        call = self._blame.sending(request, now)
        self._books.store_prompt(request)
        if held_usd:
            self._books.hold(call.attempt, self._lane.model.name, held_usd)
        tokens = request.arm.quota_tokens(int(len(request.body) * self._tokens_per_byte), None)
        replica.sending(now)
        self._lane.progress.in_flight += 1
        self._budget.calls_out += 1
        in_replica = replica.failures.next() if call.in_model else None
        return _Admitted(
            call, replica, in_replica, self._limiter.admit(tokens, now), tokens, held_usd
        )

    async def _call(self, admitted: _Admitted) -> None:
        request, journal = admitted.call.request, self._books.journal
        result: Reply | Fault = Fault("cut", "the run was stopped while this call was in flight")
        try:
            try:
                journal.flush()
                if journal.fault:
                    result = Fault("unreachable", "it was not sent, since it could not be stored")
                else:
                    route = self._routes[request.arm.effort][admitted.replica.index]
                    result = await route.post(request.body)
            finally:
                now, received_at = time.monotonic(), datetime.now(UTC)
                reading = self._record(admitted, result, now, received_at)
            # Replies that came in together are written together, before any is checked.
            await asyncio.sleep(0)
        finally:
            journal.flush()
            admitted.replica.in_flight -= 1
            self._limiter.in_flight -= 1
            self._lane.progress.in_flight -= 1
            self._budget.calls_out -= 1
        if isinstance(result, Reply) and now - self._quota_read_at > 0.5:
            self._quota_read_at = now
            if quota := request.arm.quota(result.headers):
                self._limiter.advertise(quota)
        if reading.outcome in REPLIES:
            self._on_reply(admitted, reading, now, received_at)
        elif reading.outcome == "rejected":
            admitted.replica.served(admitted.call.sent_at)
            self._blame.refused(admitted.call, reading.reason)
        else:
            self._on_failure(admitted, result, reading, now)
        self._lane.run.bell.ring()

    def _record(
        self, admitted: _Admitted, result: Reply | Fault, now: float, received_at: datetime
    ) -> ParsedReply:
        call = admitted.call
        arm = call.request.arm
        status = body = request_id = None
        if isinstance(result, Reply):
            status, body = result.status, self._lane.redact(result.body)
            reading = arm.decode(status, result.headers, body)
            request_id = arm.request_id(result.headers)
            may_be_billed = reading.usage is None and status in _MAY_BE_BILLED
        else:
            fatal = result.kind == "untrusted"
            reading = ParsedReply("fatal" if fatal else "failed", reason=result.reason)
            may_be_billed = result.kind in ("timeout", "cut")
        charged_usd = self._books.record(
            call.attempt,
            call.request.key,
            arm,
            status,
            body,
            reading,
            received_at,
            seconds=now - call.sent_at,
            request_id=request_id,
            unconfirmed_usd=(may_be_billed and self._lane.worst_case_usd(call.request)) or None,
        )
        self._budget.settle(admitted.held_usd, charged_usd)
        return reading

    def _on_reply(
        self, admitted: _Admitted, reading: ParsedReply, now: float, received_at: datetime
    ) -> None:
        call, request = admitted.call, admitted.call.request
        admitted.replica.served(call.sent_at)
        self._blame.served(call)
        self._failing_since = None
        used = admitted.tokens
        if usage := reading.usage:
            used = request.arm.quota_tokens(usage.input_tokens, usage.output_tokens)
            measured = usage.input_tokens / len(request.body)
            self._tokens_per_byte += 0.1 * (measured - self._tokens_per_byte)
        self._limiter.served(used - admitted.tokens, call.sent_at, now)
        if self._lane.progress.note and admitted.replica.down_since is None:
            self._lane.resume()
        match self._books.judge(request, call.attempt, reading, received_at):
            case None:
                heapq.heappush(self._retries, (now, call.number, request))
            case "invalid":
                self._blame.found_invalid(request, reading.reason)

    def _on_failure(
        self, admitted: _Admitted, result: Reply | Fault, reading: ParsedReply, now: float
    ) -> None:
        call, request = admitted.call, admitted.call.request
        status = result.status if isinstance(result, Reply) else None
        kind = result.kind if isinstance(result, Fault) else None
        self._last_failure = reading.reason or f"HTTP {status}"
        if self._failing_since is None:
            self._failing_since = now
        if reading.outcome == "throttled":
            if request.strikes < 2:
                self._limiter.refused(admitted.in_quota, call.sent_at, now, reading.retry_after_s)
        elif admitted.in_replica:
            admitted.replica.failed(admitted.in_replica, now)
        elif kind == "unreachable":
            admitted.replica.failed(admitted.replica.failures.next(), now)
        # A server that cannot be reached, or is known to be down, holds nothing against a request.
        down = admitted.replica.down_since is not None and len(self._replicas) > 1
        if kind != "unreachable" and not down:
            self._blame.failed(
                call,
                fatal=reading.outcome == "fatal",
                garbled=status is not None and status < 400,
                reason=reading.reason,
            )
            if kind == "timeout" and request.strikes:
                request.strikes += 3  # Each further try takes long and may be billed.
            at_end = self._fresh is None and not self._lane.progress.in_flight
            waiting = [entry[2] for entry in self._retries] if at_end else None
            if not self._lane.stopped and self._blame.is_hopeless(request, status, waiting):
                self._books.reject(request, call.attempt, self._last_failure)
                return
        if now - self._failing_since > 3600 * self._lane.run.manifest.outage_hours:
            self._lane.stop(f"no call has succeeded within outage_hours ({self._last_failure})")
        backoff = min(
            FIRST_BACKOFF_SECONDS * 2 ** min(request.recent_faults, 8), LONGEST_PROBE_SECONDS
        )
        delay = max(backoff * random.uniform(0.5, 1), min(reading.retry_after_s or 0.0, 10.0))
        heapq.heappush(self._retries, (now + delay, call.number, request))

    def _explain_wait(self, now: float) -> None:
        lane = self._lane
        if lane.model.off_peak_only and lane.seconds_to_off_peak():
            lane.pause("waiting for off-peak hours")
        elif all(replica.down_since is not None for replica in self._replicas):
            lane.pause(f"the provider is down, and is being probed ({self._last_failure})")
        elif self._limiter.paused_until > now + 2:
            lane.pause(f"over the provider's rate limit ({self._last_failure})")
