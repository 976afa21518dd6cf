"""Taking each open batch one step further: find it, poll it, cancel it, collect it."""

import math
import time
from contextlib import suppress
from datetime import timedelta

from effortlab_harness.batch.client import BatchApiError, Client
from effortlab_harness.batch.collect import Collection
from effortlab_harness.batch.limits import SubmissionLimits, listing_seconds, patience_seconds
from effortlab_harness.batch.registry import Batch, BatchRegistry, OpenState, utc_now
from effortlab_harness.batch.search import Search
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.policy import Failure, Stop
from effortlab_harness.providers.batch.base import Remote

_LISTED_FOR = timedelta(days=28)
"""Providers keep results for about a month, after which absence proves nothing."""
_LEAST_MISSES = 3
_MOST_DOWNLOADS = 3
_FEW_LINES = 3
_FEW_SHARE = 0.01
"""So few replies may be missing from a batch and be asked again without the user's say."""


class BatchPoller:
    """Asks the provider about open batches, and collects those that have ended."""

    def __init__(
        self, context: Context, client: Client, registry: BatchRegistry, limits: SubmissionLimits
    ) -> None:
        self.overdue = False
        """The deadline has passed: this run's batches are cancelled, and the rest goes live."""
        self.outage: str | None = None
        self._context = context
        self._state, self._policy, _, self._recorder = context
        self._api = client.api
        self._client = client
        self._registry = registry
        self._limits = limits
        self._search = Search(client, registry)
        self._outage_since = 0.0
        self._fatal_in_a_row = 0

    @property
    def is_searching(self) -> bool:
        """Whether something went missing only a moment ago, and is worth asking for again soon."""
        recently = time.monotonic() - patience_seconds(self._state.model)
        return any(
            (batch.misses < _LEAST_MISSES or batch.missing_since > recently)
            if batch.missing_since
            else not (batch.remote_id or batch.candidates)
            for batch in self._registry.open
        )

    def outage_seconds(self) -> float:
        return time.monotonic() - self._outage_since if self.outage else 0.0

    async def poll(self, batches: list[Batch]) -> None:
        failures, answered = 0, False
        for batch in list(batches):
            if self._state.stopped or (failures >= 2 and not answered):
                return
            try:
                await self._advance(batch)
            except BatchApiError as error:
                if self._is_outage(batch, error):
                    failures += 1
                    # To the back, so that one that always fails cannot hide the others.
                    self._registry.open.remove(batch)
                    self._registry.open.append(batch)
                    continue
            answered = True
        if answered:
            self.outage, self._fatal_in_a_row = None, 0

    def _is_outage(self, batch: Batch, error: BatchApiError) -> bool:
        """Whether the error lies with the provider as a whole, rather than with this batch."""
        if error.status in (403, 404, 405, 410) or error.reply.outcome == "rejected":
            if self._has_waited(batch):
                self._give_up(batch, error.reason)
            return False
        if not self.outage:
            self._outage_since = time.monotonic()
        self.outage = error.reason
        self._fatal_in_a_row = self._fatal_in_a_row + 1 if error.reply.outcome == "fatal" else 0
        failure = Failure(error.reply, self._state.arms[0].effort, error.status)
        failure.in_a_row, failure.outage_seconds = self._fatal_in_a_row, self.outage_seconds()
        if isinstance(decision := self._policy.on_failure(failure), Stop):
            self._state.stop(decision.reason, decision.kind)
        return True

    def _give_up(self, batch: Batch, reason: str) -> None:
        if batch.account != self._registry.account:
            reason = (
                "it was sent with another API key, and this one cannot see it; run again with "
                "that key to collect it"
            )
        self._registry.give_up(batch, reason)

    def _has_waited(self, batch: Batch) -> bool:
        """Note that something is missing, and say if it has been so for long enough."""
        now = time.monotonic()
        batch.missing_since = batch.missing_since or now
        batch.misses += 1
        waited = now - batch.missing_since >= patience_seconds(self._state.model)
        return batch.misses >= _LEAST_MISSES and waited

    async def _advance(self, batch: Batch) -> None:
        if batch.remote_id:
            remote = await self._search.describe(batch.remote_id)
        elif found := await self._search.find(batch):
            batch.missing_since, batch.misses = None, 0
            self._registry.note(batch, "submitted", found.id, found.state)
            # A listing may leave out where the results are.
            remote = await self._search.describe(found.id)
        else:
            await self._not_found(batch)
            return
        self._policy.has_answered = True
        state: OpenState = "cancelling" if batch.state == "cancelling" else "submitted"
        if remote.ended:
            self._registry.note(batch, state, remote.id, remote.state)
            await self._collect(batch, remote)
            return
        batch.missing_since, batch.misses = None, 0
        if self.overdue and self._registry.is_own(batch):
            self._registry.note(batch, "cancelling", remote.id, remote.state)
            # A refusal usually means that it has just ended. If not, the next poll asks again.
            if not remote.state.startswith("cancel"):
                with suppress(BatchApiError):
                    await self._client.send(self._api.cancel(remote.id))
        else:
            self._registry.note(batch, state, remote.id, remote.state)

    async def _not_found(self, batch: Batch) -> None:
        if batch.candidates:
            batch.missing_since, batch.misses = None, 0
        elif not self._has_waited(batch):
            return
        elif batch.account != self._registry.account or utc_now() - batch.created_at > _LISTED_FOR:
            self._give_up(batch, "it is too old for the provider to list")
        elif self._is_surely_absent(batch):
            held_usd = sum(
                line.worst_usd for line in (await self._registry.lines_of(batch)).values()
            )
            self._registry.settle(batch, held_usd, 0.0)
            await self._registry.close(batch, "unsent", "the provider never received it")
            await self._client.discard(batch.file)

    def _is_surely_absent(self, batch: Batch) -> bool:
        """A list can lag behind a creation, which may itself have gone on until its timeout."""
        model, age = self._state.model, (utc_now() - batch.created_at).total_seconds()
        missing = time.monotonic() - (batch.missing_since or math.inf)
        return max(missing, age - model.timeout_seconds) >= listing_seconds(model)

    async def _collect(self, batch: Batch, remote: Remote) -> None:
        lines = await self._registry.lines_of(batch)
        collection = Collection(self._context, self._api, self._registry, batch, lines)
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
        ahead = sum(b.tokens for b in self._registry.open if b.created_at < batch.created_at)
        remark = collection.finish(remote, self._limits, ahead)
        await self._registry.close(batch, "collected", remark)
        if error := self._recorder.write_error:
            self._state.stop(error)
        await self._client.discard(batch.file)

    def _is_short(self, batch: Batch, remote: Remote, collection: Collection) -> bool:
        """Whether paid replies are missing that may yet come, so the batch must stay open."""
        unseen = collection.unseen(remote)
        promised = remote.complete or self._api.returns_partial
        few = max(_FEW_LINES, _FEW_SHARE * batch.lines) if collection.replies else 0
        if unseen <= few or (remote.state == "expired" and not promised):
            return False
        # The results can lag behind the end.
        if not self._has_waited(batch):
            return True
        if promised:
            self._registry.give_up(
                batch, f"it has ended, but {unseen:,} of its replies cannot be had"
            )
        return promised
