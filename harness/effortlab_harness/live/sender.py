"""Send one model's live calls: one loop admits them, and each then runs in a task of its own."""

import asyncio
import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from effortlab_harness.dispatch.budget import Hold
from effortlab_harness.dispatch.bytes_out import BYTES_OUT, bytes_of
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.dispatch.policy import (
    UNUSABLE_BEFORE_REASKS,
    Decision,
    Defer,
    Failure,
    Reject,
    Retry,
    Stop,
    Wait,
)
from effortlab_harness.dispatch.recorder import Unusable
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.job import InputChanged
from effortlab_harness.live.history import CallHistory
from effortlab_harness.live.payments import Call, Payments
from effortlab_harness.live.queue import RequestQueue
from effortlab_harness.live.replicas import Replica, choose
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import REPLIES, ParsedReply
from effortlab_harness.transport.call import Watch
from effortlab_harness.transport.caller import Caller
from effortlab_harness.transport.pool import Fault, Reply, open_session

FIRST_CALLS = 4
"""A bad key shows at once, so only this many calls go out in the first half second."""
_STOPPED = Fault("timeout", "the run was stopped while this call was in flight")


class LiveSender:
    """Buys a model's pending requests within its rate limits and the budget, with retries."""

    def __init__(self, context: Context, limiter: Limiter, requests: Iterator[Request]) -> None:
        self._state, self._policy, self._budget, self._recorder = context
        self._payments = Payments(context)
        self._limiter = limiter
        self._history = CallHistory(self._policy)
        self._deferred: list[tuple[Call, str | None]] = []
        """Refusals that wait for a later call of their arm to succeed."""
        self._held_reasks: list[Call] = []
        """Re-asks that wait while their arm's replies are all unusable."""
        self._waiting = 0
        self._why_waiting: str | None = None
        self._replicas = [Replica(index) for index in range(len(self._state.arms[0].urls))]
        self._callers: dict[str, list[Caller]] = {}
        self._queue = RequestQueue(requests, limiter.concurrency)
        self._started = time.monotonic()
        self._failing_since: float | None = None
        self._last_failure = ""
        self._quota_read_at = -math.inf
        self._has_queued_replies = False

    async def run(self) -> None:
        """Send until every request is settled or the model is stopped."""
        state = self._state
        async with open_session(state.model.timeout_seconds) as session:
            for arm in state.arms:
                self._callers[arm.effort] = [
                    Caller(session, arm, replica.index, state.auth) for replica in self._replicas
                ]
            # asyncio's own group, since anyio's takes several times as long to start a task.
            async with asyncio.TaskGroup() as calls:
                while call := await self._admit():
                    task = calls.create_task(self._call(call))
                    if call.size:
                        BYTES_OUT.count(call.size, task)
        if not state.stopped:
            self._settle_deferred(None)
        if self._waiting:
            state.stop(self._policy.on_waiting(self._waiting, self._why_waiting).reason)

    async def _admit(self) -> Call | None:
        """Wait until a request may leave. None once there will be no more."""
        state, queue, request = self._state, self._queue, None
        while not state.stopped:
            if error := self._recorder.write_error:
                state.stop(error)
                break
            now = time.monotonic()
            replica, wait = choose(self._replicas, now)
            wait = max(wait, self._limiter.wait(now), self._hold_back(now))
            if request is None and (wait <= 0 or not queue.retries):
                request = queue.take(now)
            if request is None:
                if queue.next_due == math.inf and not state.progress.in_flight:
                    if not self._held_reasks:
                        return None
                    self._release_reasks(None)
                    continue
                wait = max(wait, queue.next_due - now)
            elif request.is_overdue:
                self._recorder.miss(request)
                request = None
                continue
            elif not BYTES_OUT.has_room(size := bytes_of(request)):
                # The calls in the way may be another run's, whose end wakes nothing here.
                wait = max(wait, 0.05)
            elif replica and wait <= 0:
                with self._limiter.lock:
                    if self._limiter.wait(now) > 0:
                        continue  # Another thread's run took its place.
                    if hold := self._budget.hold(request):
                        return self._begin(request, replica, hold, now, size)
                if not self._budget.calls_out:
                    state.stop(
                        self._budget.refusal(self._budget.worst_case_usd(request)), Reason.CAP
                    )
                    continue
                wait = math.inf
                if not any(model.in_flight for model in self._recorder.progress.models.values()):
                    state.pause("waiting for the part of the budget that open batches hold")
            self._explain_wait(now)
            await state.wakeup.wait(wait)
        return None

    def _hold_back(self, now: float) -> float:
        """Seconds to wait for off-peak hours, or for the first replies to prove the key."""
        if wait := self._seconds_to_off_peak():
            return wait
        if not self._policy.has_answered:
            doublings = min(max(now - self._started - 0.5, 0.0) * 20, 30)
            if self._state.progress.in_flight >= FIRST_CALLS * 2**doublings:
                return 0.02
        return 0.0

    def _seconds_to_off_peak(self) -> float:
        pricing = self._state.model.off_peak_only and self._state.arms[0].pricing
        return pricing.seconds_to_off_peak(datetime.now(UTC)) if pricing else 0.0

    def _begin(self, request: Request, replica: Replica, hold: Hold, now: float, size: int) -> Call:
        attempt, position = self._recorder.new_attempt(), self._history.sending(request)
        if hold.usd:
            self._recorder.hold(attempt, self._state.model.name, hold.usd)
        meter = self._limiter.meter
        tokens = meter.estimate(request.arm, request.size)
        output = meter.mean_output.get(request.arm, 0.0)
        replica.sending(now)
        self._state.progress.in_flight += 1
        in_replica = replica.failures.next() if position.in_model else None
        in_quota = self._limiter.admit(tokens, now, output)
        counted = in_replica, in_quota, tokens, output
        return Call(
            request, attempt, now, position, replica, *counted, hold, self._store(request), size
        )

    def _store(self, request: Request) -> Fault | None:
        """Queue the prompt for the journal, or return why the call cannot leave."""
        try:
            self._recorder.store_prompt(request)
        except InputChanged:
            return self._file_changed()
        return None

    def _file_changed(self) -> Fault:
        self._state.stop("an attached file changed during the run. Run it again")
        return Fault("unreachable", "it was not sent, since an attached file had changed")

    async def _call(self, call: Call) -> None:
        request, journal = call.request, self._recorder.journal
        watch = Watch(partial(self._payments.afford, call))
        result: Reply | Fault | None = None
        try:
            try:
                journal.flush()
                if call.unsent:
                    result = call.unsent
                elif journal.fault:
                    result = Fault("unreachable", "it was not sent, since it could not be stored")
                else:
                    caller = self._callers[request.arm.effort][call.replica.index]
                    result = await caller.ask(request.prompt, watch)
            except InputChanged:
                result = self._file_changed()
            finally:
                result = result or watch.arrived or _STOPPED
                now, received_at = time.monotonic(), datetime.now(UTC)
                self._has_queued_replies = True
                reply = self._payments.record(call, result, now, received_at)
            # Replies that came in together are written together, before any is checked.
            await asyncio.sleep(0)
        finally:
            # Verdicts, which cost nothing to make again, wait for the next write.
            if self._has_queued_replies:
                self._has_queued_replies = False
                journal.flush_soon()
            call.replica.in_flight -= 1
            self._limiter.release()
            self._state.progress.in_flight -= 1
            self._budget.calls_out -= 1
        if isinstance(result, Reply) and now - self._quota_read_at > 0.5:
            self._quota_read_at = now
            if quota := request.arm.quota(result.headers):
                self._limiter.advertise(quota)
                self._limiter.meter.observe(request.arm, quota, reply.usage)
        self._queue.ended(request, now, answered=reply.outcome in REPLIES)
        if reply.outcome in REPLIES:
            self._on_reply(call, reply, now, received_at)
        else:
            self._on_failure(call, result, reply, now)
        self._state.wakeup.notify()

    def _on_reply(self, call: Call, reply: ParsedReply, now: float, received_at: datetime) -> None:
        request = call.request
        call.replica.served(call.sent_at)
        self._history.succeeded(call.position)
        self._policy.on_success(request.arm.effort, request.failures, now - call.sent_at)
        if self._deferred:
            self._settle_deferred(call)
        self._failing_since = None
        extra = extra_output = 0.0
        if usage := reply.usage:
            extra = self._limiter.meter.measure(request.arm, request.size, usage) - call.tokens
            extra_output = usage.output_tokens - call.output_tokens
        self._limiter.served(extra, call.sent_at, now, extra_output)
        if self._state.progress.note and call.replica.down_since is None:
            self._state.resume()
        verdict = self._recorder.judge(request, call.attempt, reply, received_at)
        unusable = self._recorder.unusable.get(request.arm)
        if verdict is None and unusable and unusable.tasks >= UNUSABLE_BEFORE_REASKS:
            self._held_reasks.append(call)
        elif verdict is None:
            self._act(call, Retry(0.0), None)
        if unusable:
            if stop := self._policy.on_unusable(request.arm.effort, unusable):
                self._state.stop(stop.reason, stop.kind)
        elif self._held_reasks:
            self._release_reasks(request.arm)

    def _release_reasks(self, usable: Arm | None) -> None:
        """Let held re-asks go: those of the `usable` arm, or all once work has run out."""
        held, self._held_reasks = self._held_reasks, []
        for call in held:
            arm = call.request.arm
            if usable in (arm, None):
                unusable = self._recorder.unusable.get(arm) or Unusable()
                stop = self._policy.on_unusable(arm.effort, unusable, before_reasks=True)
                self._act(call, stop or Retry(0.0), None)
            else:
                self._held_reasks.append(call)

    def _settle_deferred(self, success: Call | None) -> None:
        """Settle the refusals that came before this success, or all once the work has run out."""
        deferred, self._deferred = self._deferred, []
        for call, reason in deferred:
            arm = call.request.arm
            if success is None or (
                success.request.arm is arm and success.position.number > call.position.number
            ):
                self._act(call, self._policy.on_deferred(arm.effort, reason), reason)
            else:
                self._deferred.append((call, reason))

    def _act(self, call: Call, decision: Decision, why: str | None) -> None:
        match decision:
            case Retry(delay_s):
                self._queue.retry(call.request, time.monotonic() + delay_s)
            case Defer():
                self._deferred.append((call, why))
            case Wait():
                self._waiting, self._why_waiting = self._waiting + 1, why
            case Reject(reason) if not self._state.stopped:
                self._recorder.reject(call.request, call.attempt, reason)
            case Stop(reason, kind):
                self._state.stop(reason, kind)

    def _on_failure(
        self, call: Call, result: Reply | Fault, reply: ParsedReply, now: float
    ) -> None:
        request = call.request
        status = result.status if isinstance(result, Reply) else None
        kind = result.kind if isinstance(result, Fault) else None
        if reply.outcome == "rejected":
            call.replica.served(call.sent_at)
        else:
            self._note_outage(call, reply, status, kind, now)
        # A server that cannot be reached, or is known to be down, holds nothing against a request.
        down = call.replica.down_since is not None and len(self._replicas) > 1
        if reply.outcome != "rejected" and (kind == "unreachable" or down):
            failure = Failure(reply, request.arm.effort, failures=request.failures)
        else:
            failure = self._history.failed(request, call.position, reply, status)
            failure.no_more_evidence = self._is_out_of_evidence(request)
        if call.may_be_billed:
            request.billed_failures += 1
            call.replica.billed_probes += call.replica.is_probe(call.sent_at)
            failure.billed_failures = request.billed_failures
            failure.billed_probes = call.replica.billed_probes
        failure.outage_seconds = now - (self._failing_since or now)
        self._act(call, self._policy.on_failure(failure), reply.reason)

    def _note_outage(
        self, call: Call, reply: ParsedReply, status: int | None, kind: str | None, now: float
    ) -> None:
        self._last_failure = reply.reason or f"HTTP {status}"
        self._failing_since = self._failing_since or now
        if reply.outcome == "throttled":
            if call.request.isolated_failures < 2:
                self._limiter.refused(call.in_quota, call.sent_at, now, reply.retry_after_s)
        elif call.in_replica or kind in ("unreachable", "untrusted"):
            call.replica.failed(call.in_replica or call.replica.failures.next(), now)
        if self._policy.has_waited_enough(now - self._failing_since):
            self._state.stop(
                f"no call has succeeded within outage_hours ({self._last_failure})", Reason.GAVE_UP
            )

    def _is_out_of_evidence(self, request: Request) -> bool:
        """Whether no other request is left whose success could show that the provider works."""
        if self._queue.has_untried or self._state.progress.in_flight:
            return False
        if request.isolated_failures:
            return all(other.isolated_failures for *_, other in self._queue.retries)
        return len(self._queue.retries) < 2

    def _explain_wait(self, now: float) -> None:
        state = self._state
        if self._seconds_to_off_peak():
            state.pause("waiting for off-peak hours")
        elif outage := state.auth.outage:
            state.pause(outage, Reason.KEY)
        elif all(replica.down_since is not None for replica in self._replicas):
            state.pause(
                f"the provider is down, and is being probed ({self._last_failure})", Reason.OUTAGE
            )
        elif self._limiter.paused_until > now + 2:
            state.pause(f"over the provider's rate limit ({self._last_failure})", Reason.RATE_LIMIT)
