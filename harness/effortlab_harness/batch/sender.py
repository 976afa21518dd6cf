"""A lane's work when batches are involved: submit in waves, follow, and go live when told to."""

from __future__ import annotations

import math
from datetime import datetime
from typing import TYPE_CHECKING

import anyio

from effortlab_harness.batch.client import Client
from effortlab_harness.batch.limits import Pace
from effortlab_harness.batch.poller import Follower
from effortlab_harness.batch.registry import BatchBooks, utc_now
from effortlab_harness.batch.submit import Submitter
from effortlab_harness.providers.batch import batch_api_of
from effortlab_harness.providers.batch.base import BatchApi
from effortlab_harness.transport.pool import open_session

if TYPE_CHECKING:
    from effortlab_harness.runner.model_runner import Lane

_DOUBT_SECONDS = 2.0
_OUTAGE_SECONDS = 10.0
_DETACHED_PATIENCE_SECONDS = 60.0
"""How long a run that is meant to exit keeps trying a provider that will not have its work."""


async def run_batches(lane: Lane) -> None:
    wire = batch_api_of(lane.model)
    if wire is None:
        await lane.send_live()
        lane.stop(
            f"some requests are in an open batch, which {lane.model.provider} cannot collect. "
            "Run the manifest that submitted it"
        )
        return
    books = BatchBooks(lane)
    try:
        async with open_session(lane.model.timeout_seconds) as session:
            await _Cycle(lane, wire, Client(session, lane, wire), books).run()
    finally:
        books.leave_all()


class _Cycle:
    def __init__(self, lane: Lane, wire: BatchApi, client: Client, books: BatchBooks) -> None:
        self._lane = lane
        self._books = books
        self._pace = Pace(lane.model, wire)
        self._submitter = Submitter(lane, wire, client, books, self._pace)
        self._follower = Follower(lane, wire, client, books, self._pace)
        self._first_sent_at: datetime | None = None

    async def run(self) -> None:
        lane, books = self._lane, self._books
        has_deadline = lane.model.deadline_hours is not None
        if lane.has_open_batches or lane.backlog.claimed or has_deadline:
            self._follower.overdue = await books.adopt() and has_deadline
        lane.stop_expecting_batches()
        while not lane.stopped:
            await self._attend()
            await self._look()
            if self._may_send():
                await self._send()
                await self._look()
            if lane.stopped or not (
                books.open or self._left or lane.backlog.claimed or books.unaccounted
            ):
                break
            if reason := self._reason_to_stop():
                lane.stop(reason)
                break
            lane.progress.note = self._explanation()
            await lane.sleep(self._interval())
            if lane.backlog.claimed and not (books.open or self._left):
                # Another model of this run follows the batch, and may have finished or stopped.
                await books.adopt()
                books.changed = True
        await self._look()
        if not lane.stopped:
            lane.progress.note = None

    async def _attend(self) -> None:
        if self._seconds_to_deadline() <= 0:
            self._follower.overdue = True
        await self._follower.attend(self._books.open)

    async def _look(self) -> None:
        if self._books.changed:
            self._books.changed, self._books.sent = False, 0
            await self._lane.look_again()

    @property
    def _left(self) -> int:
        return self._lane.backlog.count - self._books.sent

    @property
    def _goes_live(self) -> bool:
        return self._lane.model.delivery == "live" or self._follower.overdue

    def _may_send(self) -> bool:
        if self._lane.stopped or not self._left:
            return False
        if self._goes_live:
            return not any(batch.state == "cancelling" for batch in self._books.open)
        held_up = self._follower.outage or self._pace.halted or self._pace.wait_seconds()
        return not held_up and self._submitter.has_room()

    async def _send(self) -> None:
        # The backlog's file still lists what the last wave sent.
        self._books.changed |= self._books.sent > 0
        await self._look()
        if not self._goes_live:
            # The deadline also runs while the provider will take no batch at all.
            self._first_sent_at = self._first_sent_at or utc_now()
            await self._submitter.wave(self._follower.attend)
        else:
            self._lane.progress.note = None
            sent = anyio.Event()
            async with anyio.create_task_group() as group:
                group.start_soon(self._attend_until, sent)
                await self._lane.send_live()
                sent.set()
            self._books.changed = True

    async def _attend_until(self, sent: anyio.Event) -> None:
        """Live calls may be waiting for the part of the budget that these batches hold."""
        while self._books.open and not self._lane.stopped:
            with anyio.move_on_after(self._interval()):
                await sent.wait()
                return
            await self._attend()

    def _seconds_to_deadline(self) -> float:
        """Counted from the first wave, so that later ones do not push the end away."""
        own = [batch.created_at for batch in self._books.open if self._books.is_own(batch)]
        self._first_sent_at = self._first_sent_at or min(own, default=None)
        hours = self._lane.model.deadline_hours
        if hours is None or self._first_sent_at is None or self._follower.overdue:
            return math.inf
        return 3600 * hours - (utc_now() - self._first_sent_at).total_seconds()

    def _interval(self) -> float:
        waits = [self._lane.model.poll_seconds, max(self._seconds_to_deadline(), 0.0)]
        if self._follower.outage:
            # Slower as it lasts, and never a flood, however short `poll_seconds` is.
            return min(0.5 + self._follower.outage_seconds() / 4, _OUTAGE_SECONDS)
        if self._follower.in_doubt or self._has_unconfirmed():
            waits.append(_DOUBT_SECONDS)
        if self._left and (not self._books.open or self._pace.wait_seconds()):
            waits.append(self._pace.wait_seconds() or 1.0)
        return min(waits)

    def _has_unconfirmed(self) -> bool:
        return any(not (batch.remote_id or batch.candidates) for batch in self._books.open)

    def _reason_to_stop(self) -> str | None:
        lane, books, pace, follower = self._lane, self._books, self._pace, self._follower
        detach = lane.run.detach
        patience = _DETACHED_PATIENCE_SECONDS if detach else 3600 * lane.run.manifest.outage_hours
        if follower.outage_seconds() > patience:
            return f"the provider's Batch API does not answer ({follower.outage})"
        if books.open:
            if not detach or follower.in_doubt or follower.outage or self._has_unconfirmed():
                return None
            more = self._left and not (self._goes_live or pace.halted)
            stalled = self._submitter.obstacle or pace.stalled_seconds() > patience
            if more and not stalled and self._submitter.has_room():
                return None
            return pace.halted or f"{self._waiting_for()}. Run again to collect"
        if self._left:
            if self._goes_live:
                return None
            if pace.stalled_seconds() > patience:
                return f"no batch has got through for too long ({pace.setback})"
            return pace.halted or self._submitter.obstacle
        if books.unaccounted:
            batch_id, why = next(iter(books.unaccounted.items()))
            return (
                f"batch {batch_id} may have been paid for, but cannot be accounted for ({why}). "
                f"Run again to look once more, or `effortlab release {batch_id}` to buy its "
                "requests again"
            )
        return "its requests are in another model's batch. Run again to collect" if detach else None

    def _explanation(self) -> str:
        if self._follower.outage:
            return f"the provider is down, and is being probed ({self._follower.outage})"
        if self._books.open:
            halted = f"; no more are sent ({self._pace.halted})" if self._pace.halted else ""
            return self._waiting_for() + halted
        if self._left and self._pace.setback:
            return f"waiting to submit again ({self._pace.setback})"
        if self._left:
            return "waiting for the part of the budget that other models' calls and batches hold"
        return "waiting for another model's batches"

    def _waiting_for(self) -> str:
        batches = self._books.open
        lines = sum(batch.lines for batch in batches)
        return f"{lines:,} requests are in {len(batches)} open batch{'es' * (len(batches) > 1)}"
