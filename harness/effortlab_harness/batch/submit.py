"""Cutting a lane's backlog into batches, and submitting each at most once."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, TYPE_CHECKING

import anyio

from effortlab_harness.batch.client import BatchApiError, Client
from effortlab_harness.batch.limits import Pace, patience_seconds
from effortlab_harness.batch.registry import Batch, BatchBooks, Line
from effortlab_harness.dispatch.policy import REFUSAL_STREAK, UNUSABLE_TASKS
from effortlab_harness.dispatch.request import Request
from effortlab_harness.providers.batch.base import BatchApi

if TYPE_CHECKING:
    from effortlab_harness.runner.model_runner import Lane

_BYTES_PER_TOKEN = 3
"""Between prose and tables of numbers. Where it errs, the provider's refusal corrects it."""


@dataclass(slots=True)
class _Draft:
    file: IO[bytes]
    lines: list[Line] = field(default_factory=list)
    size: int = 0
    tokens: int = 0
    held_usd: float = 0.0


class Submitter:
    def __init__(self, lane: Lane, wire: BatchApi, client: Client, books: BatchBooks, pace: Pace):
        self.obstacle: str | None = None
        """Why the last wave left requests behind, if no wait of this lane's can change that."""
        self._lane = lane
        self._wire = wire
        self._client = client
        self._books = books
        self._pace = pace
        self._next: Request | None = None

    def has_room(self) -> bool:
        return self._pace.room(self._queued_tokens()) > 0

    def _queued_tokens(self) -> int:
        return sum(batch.tokens for batch in self._books.open)

    async def wave(self, attend: Callable[[list[Batch]], Awaitable[None]]) -> None:
        """Submit the backlog as far as the queue and the budget allow."""
        lane, pace = self._lane, self._pace
        self.obstacle = None
        for arm in lane.progress.arms.values():
            if arm.invalid - arm.cached >= UNUSABLE_TASKS and not arm.valid + arm.repaired:
                pace.halted = (
                    f'none of the first {arm.invalid:,} tasks at effort "{arm.effort}" got a '
                    "usable reply. See the `reason` column of `answers`, and check "
                    "max_output_tokens and the prompt"
                )
        requests = self._sendable()
        self._next = next(requests, None)
        while self._next and self.has_room():
            if lane.stopped or pace.halted or pace.wait_seconds():
                return
            try:
                with tempfile.TemporaryFile(dir=lane.run.layout.work) as file:
                    batch = await self._send_one(_Draft(file), requests)
            except OSError as error:
                pace.halted = (
                    f"a batch cannot be written in {lane.run.layout.work} ({error.strerror}). "
                    "Free some space on that disk"
                )
                return
            if batch is None:
                return
            # OpenAI reports a full queue only when asked, and the next batch would meet it too.
            await attend([batch])
            if batch not in self._books.open:
                self.obstacle = None
                return

    def _sendable(self) -> Iterator[Request]:
        books, doubted = self._lane.run.books, 0
        for request in self._lane.backlog:
            arm = self._lane.progress.arms[request.arm.effort]
            if request.task.deadline and datetime.now(UTC) >= request.task.deadline:
                books.miss(request)
                self._books.changed = True
            elif request.key not in self._pace.hopeless:
                yield request
            elif arm.valid + arm.repaired + arm.invalid:
                books.reject(request, *self._pace.hopeless.pop(request.key))
                self._books.changed = True
            else:
                # Until one request of an arm is served, the fault may be the manifest's.
                doubted += 1
                self.obstacle = (
                    f'the provider refuses every request at effort "{arm.effort}" '
                    f"({self._pace.hopeless[request.key][1]}). Correct the manifest"
                )
                if doubted >= REFUSAL_STREAK:
                    self._pace.halted = self.obstacle
                    return

    async def _send_one(self, draft: _Draft, requests: Iterator[Request]) -> Batch | None:
        """The batch, if the provider is known to have it."""
        batch_id, batch, file = self._books.new_id(), None, None
        try:
            await self._fill(draft, requests)
            if not draft.lines or self._lane.stopped or self._pace.halted:
                return None
            file = await self._upload(batch_id, draft)
            batch = await self._books.intend(batch_id, draft.lines, draft.tokens, file)
            if fault := self._lane.run.books.journal.fault:
                self._lane.stop(fault)
            if not self._lane.stopped:
                await self._create(batch, draft)
                return batch
            await self._books.close(batch, "unsent", "the run was stopped")
        except BatchApiError as trouble:
            if batch and trouble.undone:
                await self._books.close(batch, "unsent", trouble.reason)
                await discard(self._client, self._wire, file)
            self._learn(trouble, draft)
        finally:
            if batch is None:
                self._lane.run.budget.settle(draft.held_usd, 0.0)
            elif batch not in self._books.open:
                self._books.settle(batch, draft.held_usd, 0.0)
        return None

    async def _fill(self, draft: _Draft, requests: Iterator[Request]) -> None:
        lane, pace, budget = self._lane, self._pace, self._lane.run.budget
        room = pace.room(self._queued_tokens())
        while (request := self._next) and len(draft.lines) < pace.most_requests:
            line = self._wire.line(request.key, request.body)
            tokens = len(request.body) // _BYTES_PER_TOKEN + 1
            if draft.lines:
                line = self._wire.separator + line
            # With nothing else out, one request goes whatever its size: the provider is the judge.
            if (draft.lines and draft.size + len(line) > pace.most_bytes) or (
                (draft.lines or self._books.open) and draft.tokens + tokens > room
            ):
                return
            worst_usd = lane.worst_case_usd(request, batch=True)
            if not budget.reserve(worst_usd):
                if not (budget.calls_out or draft.lines):
                    self.obstacle = budget.refusal(worst_usd)
                return
            draft.held_usd += worst_usd
            lane.run.books.store_prompt(request)
            draft.file.write(line)
            draft.size += len(line)
            draft.tokens += tokens
            draft.lines.append(
                Line(len(draft.lines) + 1, request.key, request.arm.effort, worst_usd)
            )
            if len(draft.lines) % 64 == 0:
                await anyio.lowlevel.checkpoint()
                if lane.stopped:
                    return
            self._next = next(requests, None)

    async def _upload(self, batch_id: str, draft: _Draft) -> str | None:
        """A file costs nothing, so none of this needs to be written down first."""
        opening = self._wire.open_upload(batch_id, draft.size)
        opened = (await self._client.send(opening)).headers if opening else {}
        call = self._wire.upload(batch_id, opened)
        if call is None:
            return None
        file = self._wire.uploaded((await self._client.send(call, draft.file)).document)
        if file is None:
            raise BatchApiError.garbled("an uploaded file")
        return file

    async def _create(self, batch: Batch, draft: _Draft) -> None:
        call = self._wire.create(batch.id, batch.file)
        give_up, wait = time.monotonic() + patience_seconds(self._lane.model), 0.1
        while True:
            try:
                remote = self._wire.remote((await self._client.send(call, draft.file)).document)
                break
            except BatchApiError as trouble:
                # A file that was uploaded a moment ago may not be visible yet.
                too_soon = trouble.status in (400, 403, 404) and "file" in trouble.reason.lower()
                if (
                    not (batch.file and too_soon)
                    or time.monotonic() > give_up
                    or self._lane.stopped
                ):
                    raise
            await self._lane.sleep(wait := min(2 * wait, 4.0))
        if remote is None:
            raise BatchApiError.garbled("a batch")
        self._books.note(batch, "submitted", remote.id, remote.state)

    def _learn(self, trouble: BatchApiError, draft: _Draft) -> None:
        reading = trouble.reading
        if reading.outcome == "fatal":
            self._pace.halted = trouble.reason
        elif reading.outcome == "throttled":
            queued = self._queued_tokens()
            self._pace.overflowed(draft.tokens, queued, trouble.reason, reading.retry_after_s)
        elif reading.outcome == "rejected":
            self._pace.refused(len(draft.lines), trouble.reason)
        else:
            self._pace.hold_off(trouble.reason, reading.retry_after_s, probing=True)


async def discard(client: Client, wire: BatchApi, file: str | None) -> None:
    """Ask the provider to forget uploaded prompts. If it will not, they expire by themselves."""
    if file and (call := wire.discard(file)):
        with suppress(BatchApiError):
            await client.send(call)
