"""Taking each open batch one step further: find it, poll it, cancel it, collect it."""

from __future__ import annotations

import time
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from effortlab_harness.batch.client import BatchApiError, Client
from effortlab_harness.batch.collect import Collection
from effortlab_harness.batch.limits import Pace, patience_seconds
from effortlab_harness.batch.registry import Batch, BatchBooks, OpenState, utc_now
from effortlab_harness.batch.search import Search
from effortlab_harness.batch.submit import discard
from effortlab_harness.dispatch.policy import FATAL_STREAK
from effortlab_harness.providers.batch.base import BatchApi, Remote

if TYPE_CHECKING:
    from effortlab_harness.runner.model_runner import Lane

_LISTED_FOR = timedelta(days=28)
"""Providers keep results for about a month, after which absence proves nothing."""
_LEAST_LOOKS = 3
_MOST_DOWNLOADS = 3
_FEW_LINES = 3
_FEW_SHARE = 0.01
"""So few replies may be missing from a batch and be asked again without the user's say."""


class Follower:
    def __init__(self, lane: Lane, wire: BatchApi, client: Client, books: BatchBooks, pace: Pace):
        self.overdue = False
        """The deadline has passed: this run's batches are cancelled, and the rest goes live."""
        self.outage: str | None = None
        self._lane = lane
        self._wire = wire
        self._client = client
        self._books = books
        self._pace = pace
        self._search = Search(wire, client, books)
        self._outage_since = 0.0
        self._fatal_in_a_row = 0

    @property
    def in_doubt(self) -> bool:
        return any(batch.doubted_since is not None for batch in self._books.open)

    def outage_seconds(self) -> float:
        return time.monotonic() - self._outage_since if self.outage else 0.0

    async def attend(self, batches: list[Batch]) -> None:
        failures, answered = 0, False
        for batch in list(batches):
            if self._lane.stopped or (failures >= 2 and not answered):
                return
            try:
                await self._advance(batch)
            except BatchApiError as trouble:
                if self._meet(batch, trouble):
                    failures += 1
                    # To the back, so that one that always fails cannot hide the others.
                    self._books.open.remove(batch)
                    self._books.open.append(batch)
                    continue
            answered = True
        if answered:
            self.outage, self._fatal_in_a_row = None, 0

    def _meet(self, batch: Batch, trouble: BatchApiError) -> bool:
        """Whether the trouble lies with the provider as a whole, rather than with this batch."""
        if trouble.status in (403, 404, 405, 410) or trouble.reading.outcome == "rejected":
            if self._has_waited(batch):
                self._books.give_up(batch, trouble.reason)
            return False
        if not self.outage:
            self._outage_since = time.monotonic()
        self.outage = trouble.reason
        self._fatal_in_a_row = self._fatal_in_a_row + 1 if trouble.reading.outcome == "fatal" else 0
        if self._fatal_in_a_row >= FATAL_STREAK:
            self._lane.stop(trouble.reason)
        return True

    def _has_waited(self, batch: Batch) -> bool:
        """Note that something is out of sight, and say if it has been so for long enough."""
        now = time.monotonic()
        batch.doubted_since = batch.doubted_since or now
        batch.doubts += 1
        waited = now - batch.doubted_since >= patience_seconds(self._lane.model)
        return batch.doubts >= _LEAST_LOOKS and waited

    async def _advance(self, batch: Batch) -> None:
        if batch.remote_id:
            remote = await self._search.describe(batch.remote_id)
        elif found := await self._search.find(batch):
            batch.doubted_since, batch.doubts = None, 0
            self._books.note(batch, "submitted", found.id, found.state)
            # A listing may leave out where the results are.
            remote = await self._search.describe(found.id)
        else:
            await self._not_found(batch)
            return
        state: OpenState = "cancelling" if batch.state == "cancelling" else "submitted"
        if remote.ended:
            self._books.note(batch, state, remote.id, remote.state)
            await self._collect(batch, remote)
            return
        batch.doubted_since, batch.doubts = None, 0
        if self.overdue and self._books.is_own(batch):
            self._books.note(batch, "cancelling", remote.id, remote.state)
            # A refusal usually means that it has just ended. If not, the next look asks again.
            if not remote.state.startswith("cancel"):
                with suppress(BatchApiError):
                    await self._client.send(self._wire.cancel(remote.id))
        else:
            self._books.note(batch, state, remote.id, remote.state)

    async def _not_found(self, batch: Batch) -> None:
        if batch.candidates:
            batch.doubted_since, batch.doubts = None, 0
        elif not self._has_waited(batch):
            return
        elif batch.account != self._books.account:
            self._books.give_up(
                batch, "it was sent with another API key, and this one cannot see it"
            )
        elif utc_now() - batch.created_at > _LISTED_FOR:
            self._books.give_up(batch, "it is too old for the provider to list")
        else:
            held_usd = sum(line.worst_usd for line in (await self._books.lines_of(batch)).values())
            self._books.settle(batch, held_usd, 0.0)
            await self._books.close(batch, "unsent", "the provider never received it")
            await discard(self._client, self._wire, batch.file)

    async def _collect(self, batch: Batch, remote: Remote) -> None:
        collection = Collection(
            self._lane, self._wire, self._books, batch, await self._books.lines_of(batch)
        )
        for document in remote.inline:
            collection.take(document)
        # A file that is cut short on a line's end looks whole, except to the provider's count.
        for _ in range(_MOST_DOWNLOADS):
            for url in remote.results:
                await self._client.download(url, collection.take_line)
            if not collection.unseen(remote):
                break
        if self._is_short(batch, remote, collection):
            return
        ahead = sum(b.tokens for b in self._books.open if b.created_at < batch.created_at)
        remark = collection.finish(remote, self._pace, ahead)
        await self._books.close(batch, "collected", remark)
        if fault := self._lane.run.books.journal.fault:
            self._lane.stop(fault)
        await discard(self._client, self._wire, batch.file)

    def _is_short(self, batch: Batch, remote: Remote, collection: Collection) -> bool:
        """Whether paid replies are missing that may yet come, so the batch must stay open."""
        unseen = collection.unseen(remote)
        promised = remote.complete or self._wire.returns_partial
        few = max(_FEW_LINES, _FEW_SHARE * batch.lines) if collection.replies else 0
        if unseen <= few or (remote.state == "expired" and not promised):
            return False
        # The results can lag behind the end.
        if not self._has_waited(batch):
            return True
        if promised:
            self._books.give_up(batch, f"it has ended, but {unseen:,} of its replies cannot be had")
        return promised
