"""Cutting a model's backlog into batches, and submitting each at most once."""

import secrets
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

import anyio

from effortlab_harness.batch.client import BatchApiError, Client
from effortlab_harness.batch.limits import (
    FEWEST_FIRST_LINES,
    FIRST_BATCH_TASKS,
    LARGE_JOB_REQUESTS,
    SubmissionLimits,
    patience_seconds,
)
from effortlab_harness.batch.registry import Batch, BatchRegistry, Line
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.policy import Reject, Stop
from effortlab_harness.dispatch.request import Backlog, Request
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.providers.reply import Cause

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
    """Fills batches from the backlog, and creates them at the provider."""

    def __init__(
        self,
        context: Context,
        backlog: Backlog,
        client: Client,
        registry: BatchRegistry,
        limits: SubmissionLimits,
    ) -> None:
        self.obstacle: Stop | None = None
        """Why the last wave left requests behind, if waiting cannot change that."""
        self._state, self._policy, self._budget, self._recorder = context
        self._backlog = backlog
        self._api = client.api
        self._client = client
        self._registry = registry
        self._limits = limits
        self._next: Request | None = None

    @property
    def is_on_trial(self) -> bool:
        """Whether a large job must first see a small batch answered, as no reply has come yet."""
        out = sum(batch.lines for batch in self._registry.open)
        left = self._backlog.count - self._registry.sent
        if self._policy.has_replies or out + left <= self._most_unvouched():
            return False
        arms = self._state.progress.arms.values()
        return any(arm.settled < arm.requests and not arm.valid + arm.repaired for arm in arms)

    def _most_unvouched(self) -> int:
        within_cap = self._budget.unbounded_calls(self._state.arms[0], batch=True)
        return int(min(LARGE_JOB_REQUESTS, max(within_cap, FEWEST_FIRST_LINES)))

    def has_room(self) -> bool:
        if self.is_on_trial and self._registry.open:
            return False
        return self._limits.room(self._queued_tokens()) > 0

    def _queued_tokens(self) -> int:
        return sum(batch.tokens for batch in self._registry.open)

    async def wave(self, poll: Callable[[list[Batch]], Awaitable[None]]) -> None:
        """Submit the backlog as far as the queue and the budget allow."""
        state, limits, folder = self._state, self._limits, self._backlog.layout.work
        self.obstacle = None
        for arm in state.arms:
            unusable = self._recorder.unusable[arm]
            if stop := self._policy.on_unusable(arm.effort, unusable, before_reasks=True):
                limits.halted = stop
        requests = self._sendable()
        self._next = next(requests, None)
        while self._next and self.has_room():
            if state.stopped or limits.halted or limits.wait_seconds():
                return
            try:
                with tempfile.TemporaryFile(dir=folder) as file:
                    batch = await self._send_one(_Draft(file), requests)
            except OSError as error:
                limits.halted = Stop(
                    f"a batch cannot be written in {folder} ({error.strerror}). "
                    "Free some space on that disk"
                )
                return
            if batch is None:
                return
            # OpenAI reports a full queue only when asked, and the next batch would meet it too.
            await poll([batch])
            if batch not in self._registry.open:
                self.obstacle = None
                return

    def _sendable(self) -> Iterator[Request]:
        registry, waiting = self._registry, 0
        for request in self._backlog:
            if request.is_overdue:
                self._recorder.miss(request)
                registry.changed = True
            elif self._policy.must_wait(request):
                waiting += 1
                self.obstacle = self._policy.on_waiting(waiting, "see `attempts`")
            elif request.key not in registry.deferred:
                yield request
            else:
                attempt, reason = registry.deferred[request.key]
                match self._policy.on_deferred(request.arm.effort, reason):
                    case Reject():
                        del registry.deferred[request.key]
                        self._recorder.reject(request, attempt, reason)
                        registry.changed = True
                    case Stop() as stop:
                        self.obstacle = stop

    async def _send_one(self, draft: _Draft, requests: Iterator[Request]) -> Batch | None:
        """The batch, if the provider is known to have it."""
        batch_id, batch, file = f"effortlab-{secrets.token_hex(10)}", None, None
        try:
            await self._fill(draft, requests)
            if not draft.lines or self._state.stopped or self._limits.halted:
                return None
            file = await self._upload(batch_id, draft)
            batch = await self._registry.record_intent(batch_id, draft.lines, draft.tokens, file)
            if write_error := self._recorder.write_error:
                self._state.stop(write_error)
            if not self._state.stopped:
                await self._create(batch, draft)
                return batch
            await self._registry.close(batch, "unsent", "the run was stopped")
        except BatchApiError as error:
            if batch and error.undone:
                await self._registry.close(batch, "unsent", error.reason)
                await self._client.discard(file)
            lines, queued = len(draft.lines), self._queued_tokens()
            stalled = self._limits.stalled_seconds()
            if error.reply.outcome == "fatal" and self._policy.may_pass(error.status, stalled):
                self._limits.back_off(error.reason, probing=True)
            else:
                self._limits.batch_failed(error.reply, lines, draft.tokens, queued, probing=True)
        finally:
            if batch is None:
                self._budget.settle(draft.held_usd, 0.0)
            elif batch not in self._registry.open:
                self._registry.settle(batch, draft.held_usd, 0.0)
        return None

    async def _fill(self, draft: _Draft, requests: Iterator[Request]) -> None:
        state, limits, budget = self._state, self._limits, self._budget
        room = limits.room(self._queued_tokens())
        most = limits.most_requests
        if self.is_on_trial:
            most = min(most, FIRST_BATCH_TASKS * len(state.arms), self._most_unvouched())
        while (request := self._next) and len(draft.lines) < most:
            line = self._api.line(request.key, request.arm.outgoing(request.prompt))
            tokens = request.size // _BYTES_PER_TOKEN + 1
            if draft.lines:
                line = self._api.separator + line
            # With nothing else out, one request goes whatever its size: the provider is the judge.
            if (draft.lines and draft.size + len(line) > limits.most_bytes) or (
                (draft.lines or self._registry.open) and draft.tokens + tokens > room
            ):
                return
            worst_usd = budget.worst_case_usd(request, batch=True)
            if not budget.reserve(worst_usd):
                if not (budget.calls_out or draft.lines):
                    self.obstacle = Stop(budget.refusal(worst_usd), Reason.CAP)
                return
            draft.held_usd += worst_usd
            self._recorder.store_prompt(request)
            draft.file.write(line)
            draft.size += len(line)
            draft.tokens += tokens
            draft.lines.append(
                Line(len(draft.lines) + 1, request.key, request.arm.effort, worst_usd)
            )
            if len(draft.lines) % 64 == 0:
                await anyio.lowlevel.checkpoint()
                if state.stopped:
                    return
            self._next = next(requests, None)

    async def _upload(self, batch_id: str, draft: _Draft) -> str | None:
        """Upload the batch's lines. A file costs nothing, so it is not written down first."""
        opening = self._api.open_upload(batch_id, draft.size)
        opened = (await self._client.send(opening)).headers if opening else {}
        call = self._api.upload(batch_id, opened)
        if call is None:
            return None
        file = self._api.uploaded((await self._client.send(call, draft.file)).document)
        if file is None:
            raise BatchApiError.garbled("an uploaded file")
        return file

    async def _create(self, batch: Batch, draft: _Draft) -> None:
        call = self._api.create(batch.id, batch.file)
        give_up, wait = time.monotonic() + patience_seconds(self._state.model), 0.1
        while True:
            try:
                remote = self._api.remote((await self._client.send(call, draft.file)).document)
                break
            except BatchApiError as error:
                # A file that was uploaded a moment ago may not be visible yet.
                too_soon = batch.file and error.reply.cause is Cause.FILE_NOT_READY
                if not too_soon or time.monotonic() > give_up or self._state.stopped:
                    raise
            await self._state.sleep(wait := min(2 * wait, 4.0))
        if remote is None:
            raise BatchApiError.garbled("a batch")
        self._registry.note(batch, "submitted", remote.id, remote.state)
