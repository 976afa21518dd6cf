"""One model's batches: submit them in waves, and follow them until they are collected."""

import math
from collections.abc import Awaitable, Callable
from datetime import datetime

import anyio

from effortlab_harness.batch.client import Client
from effortlab_harness.batch.limits import SubmissionLimits
from effortlab_harness.batch.poller import BatchPoller
from effortlab_harness.batch.registry import BatchRegistry, utc_now
from effortlab_harness.batch.submit import Submitter
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.policy import Stop
from effortlab_harness.dispatch.request import Backlog
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.providers.batch.base import BatchApi
from effortlab_harness.transport.pool import open_session

_SEARCH_SECONDS = 2.0
_OUTAGE_SECONDS = 10.0


class BatchSender:
    """Buys one model's backlog by Batch, until it is collected, stopped or due to go live."""

    def __init__(self, context: Context, backlog: Backlog, api: BatchApi, detach: bool) -> None:
        self._state, self._policy, _, self._recorder = context
        self._backlog = backlog
        self._detach = detach
        self._registry = BatchRegistry(context, backlog, detach=detach)
        self._limits = SubmissionLimits(self._state.model, api)
        self._session = open_session(self._state.model.timeout_seconds)
        client = Client(self._session, self._state, api)
        self._submitter = Submitter(context, backlog, client, self._registry, self._limits)
        self._poller = BatchPoller(context, client, self._registry, self._limits)
        self._first_sent_at: datetime | None = None

    async def aclose(self) -> None:
        self._registry.leave_all()
        await self._session.close()

    async def adopt(self) -> None:
        """Take up the batches that earlier runs left open."""
        was_overdue = await self._registry.adopt()
        self._poller.overdue = was_overdue and self._state.model.deadline_hours is not None

    async def run(self) -> bool:
        """Submit and collect. Returns True as soon as the backlog is to be sent live instead."""
        state, registry, backlog = self._state, self._registry, self._backlog
        while not state.stopped:
            await self._poll()
            await self._refresh()
            if self._may_send():
                # The backlog's file still lists what the last wave sent.
                registry.changed |= registry.sent > 0
                await self._refresh()
                if self._goes_live:
                    state.progress.hold_up(None)
                    return True
                # The deadline also runs while the provider will take no batch at all.
                self._first_sent_at = self._first_sent_at or utc_now()
                await self._submitter.wave(self._poller.poll)
                await self._refresh()
            if state.stopped or not (
                registry.open or self._left or backlog.claimed or registry.unaccounted
            ):
                break
            if stop := self._reason_to_stop():
                state.stop(stop.reason, stop.kind)
                break
            if self._poller.outage:
                state.pause(
                    f"the provider is down, and is being probed ({self._poller.outage})",
                    Reason.OUTAGE,
                )
            else:
                state.progress.hold_up(
                    self._explanation(), Reason.BATCH if registry.open else Reason.TURN
                )
                state.progress.paused_at = None
            await state.sleep(self._interval())
            if backlog.claimed and not (registry.open or self._left):
                # Another model of this run follows the batch, and may have finished or stopped.
                await registry.adopt()
                registry.changed = True
        await self._refresh()
        if not state.stopped:
            state.progress.hold_up(None)
        return False

    async def follow_during(self, send_live: Callable[[], Awaitable[None]]) -> None:
        """Keep polling while live calls go, as they may wait for budget that batches hold."""
        sent = anyio.Event()
        async with anyio.create_task_group() as group:
            group.start_soon(self._poll_until, sent)
            await send_live()
            sent.set()
        self._registry.changed = True

    async def _poll(self) -> None:
        if self._seconds_to_deadline() <= 0:
            self._poller.overdue = True
        await self._poller.poll(self._registry.open)

    async def _refresh(self) -> None:
        if self._registry.changed:
            self._registry.changed, self._registry.sent = False, 0
            await self._backlog.refresh()

    @property
    def _left(self) -> int:
        return self._backlog.count - self._registry.sent

    @property
    def _goes_live(self) -> bool:
        return self._state.model.delivery == "live" or self._poller.overdue

    def _may_send(self) -> bool:
        if self._state.stopped or not self._left:
            return False
        if self._goes_live:
            return not any(batch.state == "cancelling" for batch in self._registry.open)
        held_up = self._poller.outage or self._limits.halted or self._limits.wait_seconds()
        return not held_up and self._submitter.has_room()

    async def _poll_until(self, sent: anyio.Event) -> None:
        while self._registry.open and not self._state.stopped:
            with anyio.move_on_after(self._interval()):
                await sent.wait()
                return
            await self._poll()

    def _seconds_to_deadline(self) -> float:
        """Counted from the first wave, so that later ones do not push the end away."""
        own = [batch.created_at for batch in self._registry.open if self._registry.is_own(batch)]
        self._first_sent_at = self._first_sent_at or min(own, default=None)
        hours = self._state.model.deadline_hours
        if hours is None or self._first_sent_at is None or self._poller.overdue:
            return math.inf
        return 3600 * hours - (utc_now() - self._first_sent_at).total_seconds()

    def _interval(self) -> float:
        waits = [self._state.model.poll_seconds, max(self._seconds_to_deadline(), 0.0)]
        if self._poller.outage:
            # Slower as it lasts, and never a flood, however short `poll_seconds` is.
            return min(0.5 + self._poller.outage_seconds() / 4, _OUTAGE_SECONDS)
        if self._poller.is_searching:
            waits.append(_SEARCH_SECONDS)
        if self._left and (not self._registry.open or self._limits.wait_seconds()):
            waits.append(self._limits.wait_seconds() or 1.0)
        return min(waits)

    def _reason_to_stop(self) -> Stop | None:
        registry, limits, poller, detach = self._registry, self._limits, self._poller, self._detach
        is_stalled = self._policy.has_waited_enough(limits.stalled_seconds(), detached=detach)
        if self._policy.has_waited_enough(poller.outage_seconds(), detached=detach):
            why = f"the provider's Batch API does not answer ({poller.outage})"
            return Stop(why, Reason.GAVE_UP)
        if registry.open:
            if not detach or poller.is_searching or poller.outage:
                return None
            more = self._left and not (self._goes_live or limits.halted)
            stalled = self._submitter.obstacle or is_stalled
            if more and not stalled and self._submitter.has_room():
                return None
            why = f"{self._waiting_for()}. Run again to collect"
            return limits.halted or Stop(why, Reason.DETACHED)
        if self._left:
            if self._goes_live:
                return None
            if is_stalled:
                why = f"no batch has got through for too long ({limits.last_failure})"
                return Stop(why, Reason.GAVE_UP)
            return limits.halted or self._submitter.obstacle
        if registry.unaccounted:
            batch_id, why = next(iter(registry.unaccounted.items()))
            return Stop(
                f"batch {batch_id} may have been paid for, but cannot be accounted for ({why}). "
                f"Run again to look once more, or `effortlab release {batch_id}` to buy its "
                "requests again"
            )
        why = "its requests are in another model's batch. Run again to collect"
        return Stop(why, Reason.DETACHED) if detach else None

    def _explanation(self) -> str:
        if self._registry.open:
            stop = self._limits.halted
            return self._waiting_for() + (f"; no more are sent ({stop.reason})" if stop else "")
        if self._left and self._limits.last_failure:
            return f"waiting to submit again ({self._limits.last_failure})"
        if self._left:
            return "waiting for the part of the budget that other models' calls and batches hold"
        return "waiting for another model's batches"

    def _waiting_for(self) -> str:
        batches = self._registry.open
        lines = sum(batch.lines for batch in batches)
        text = f"{lines:,} requests are in {len(batches)} open batch{'es' * (len(batches) > 1)}"
        if any(batch.missing_since and not batch.remote_id for batch in batches):
            return f"{text}, of which the provider's list still lacks one"
        if self._left and self._submitter.is_on_trial:
            return f"{text}, and {self._left:,} wait to see that its replies are usable"
        return text
