"""One model's part of a run. Lanes run side by side, so that no provider holds up another."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.recorder import Books
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.wakeup import Bell
from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.locks import ModelLocks
from effortlab_harness.runner.pending import Backlog, InputChanged, Survey
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect

ADMISSION_SHARE = 0.8
_JUDGED = ("valid", "repaired", "invalid")


@dataclass(frozen=True, slots=True)
class Run:
    """What the lanes of a run share."""

    manifest: Manifest
    layout: Layout
    survey: Survey
    books: Books
    budget: Budget
    bell: Bell
    detach: bool

    def connect(self) -> Connection:
        """Blocks, so call it in a thread; and close it soon, since it holds up folding."""
        self.books.journal.flush()
        return connect(self.layout.database, lean=True, memory_mb=MEMORY_MB)


class Lane:
    backlog: Backlog
    """What was left to buy at the last look."""

    def __init__(
        self,
        run: Run,
        arms: Sequence[Arm],
        progress: ModelProgress,
        limiter: Limiter,
        locks: ModelLocks,
    ) -> None:
        self.run = run
        self.arms = arms
        self.model = arms[0].model
        self.progress = progress
        self.limiter = limiter
        self.api_key: str | None = None
        self.has_open_batches = False
        self.had_work = False
        self.stopped = False
        self._closed = False
        self._expects_batches = False
        self._locks = locks
        self._file = run.layout.work_file("backlog", f"{run.books.run}\n{self.model.name}", ".csv")

    @property
    def has_work(self) -> bool:
        left = self.backlog.count or self.backlog.claimed or self.has_open_batches
        return bool(left) and not self.stopped

    def expect_batches(self) -> None:
        """Until the run's open batches are taken up, other lanes wait for the budget they hold."""
        self.has_open_batches = True
        self._expects_batches = not self.run.detach
        self.run.budget.calls_out += self._expects_batches

    def stop_expecting_batches(self) -> None:
        self.run.budget.calls_out -= self._expects_batches
        self._expects_batches = False

    def look(self, con: Connection) -> None:
        """Judge the stored replies that have no verdict yet, and list what is left to buy."""
        self.backlog = self.run.survey.take(con, self.progress, self._file)

    async def look_again(self) -> Backlog:
        def look() -> None:
            with self.run.connect() as con:
                self.look(con)

        await anyio.to_thread.run_sync(look)
        return self.backlog

    async def work(self) -> None:
        try:
            if self.has_work and await self._wait_for_lock() and await self._pass_admission():
                if self.model.delivery == "batch" or self.backlog.claimed or self.has_open_batches:
                    from effortlab_harness.batch.sender import run_batches

                    await run_batches(self)
                else:
                    await self.send_live()
        except* (InputChanged, InputError) as errors:
            self._stop_for_input(errors.exceptions[0])
        finally:
            self.close()

    async def send_live(self, requests: Iterator[Request] | None = None) -> None:
        """Buy these requests, or else the backlog, until they are settled or the lane stops."""
        self.stop_expecting_batches()
        if self.backlog.count and not self.stopped:
            # aiohttp is slow to import, and a run that is wholly cached has no use for it.
            from effortlab_harness.live.sender import LiveSender

            await LiveSender(self, self._while_input_stands(requests or iter(self.backlog))).run()

    def _while_input_stands(self, requests: Iterator[Request]) -> Iterator[Request]:
        """An error raised among the calls would cancel those in flight, which are paid for."""
        try:
            yield from requests
        except (InputChanged, InputError) as error:
            self._stop_for_input(error)

    def _stop_for_input(self, error: BaseException) -> None:
        self.run.survey.listing.path.unlink(missing_ok=True)
        self.stop(str(error).rstrip(".") or "the input changed during the run")

    def close(self) -> None:
        self.stop_expecting_batches()
        self._closed = True
        self.run.books.journal.flush()
        self._file.unlink(missing_ok=True)
        self._locks.release(self.model.name)

    def pause(self, why: str) -> None:
        if not self.stopped:
            if self.progress.note is None:
                log("paused", model=self.model.name, why=why)
            self.progress.note = why

    def resume(self) -> None:
        if self.progress.note and not self.stopped:
            self.progress.note = None
            log("resumed", model=self.model.name)

    def stop(self, why: str) -> None:
        """Send nothing more. What is unanswered stays pending, and `why` is shown and stored."""
        if not (self.stopped or self._closed):
            self.stopped = True
            self.progress.note = why
            log("stopped", model=self.model.name, why=why)
            self.run.bell.ring()

    async def sleep(self, seconds: float) -> None:
        """Sleep, but no longer than until the lane is stopped."""
        until = time.monotonic() + seconds
        while not self.stopped and (left := until - time.monotonic()) > 0:
            await anyio.sleep(min(left, 0.2))

    def redact(self, body: bytes) -> bytes:
        """Some servers quote the key in an error."""
        # A placeholder such as "EMPTY" is no secret, and could well be a word of an answer.
        if self.api_key and len(self.api_key) >= 12:
            return body.replace(self.api_key.encode(), b"[API key]")
        return body

    def worst_case_usd(self, request: Request, *, batch: bool = False) -> float:
        pricing = request.arm.pricing
        size = len(request.body)
        return pricing.worst_case_usd(size, self.model.max_output_tokens, batch) if pricing else 0.0

    def seconds_to_off_peak(self) -> float:
        pricing = self.arms[0].pricing
        return pricing.seconds_to_off_peak(datetime.now(UTC)) if pricing else 0.0

    async def _wait_for_lock(self) -> bool:
        if not self._locks.holds(self.model.name):
            while not self.stopped and not self._locks.take(self.model.name):
                self.pause("another run is buying from this model, and may buy the same requests")
                await self.sleep(0.2)
            if self.stopped:
                return False
            self.resume()
            await self.look_again()
        return True

    async def _pass_admission(self) -> bool:
        """Chen and Wang's gate: a model that cannot keep the reply contract goes no further."""
        tasks = self.run.manifest.admission_tasks
        if not tasks:
            return True
        gate = await anyio.to_thread.run_sync(self._gate)
        if open_keys := {key for _, key, state in gate if state not in _JUDGED}:
            head = itertools.islice(self.backlog, tasks * len(self.arms))
            await self.send_live(request for request in head if request.key in open_keys)
            await self.look_again()
            gate = await anyio.to_thread.run_sync(self._gate)
        for arm in self.arms:
            states = [
                state for effort, _, state in gate if effort == arm.effort and state in _JUDGED
            ]
            bad = states.count("invalid")
            if len(states) - bad < ADMISSION_SHARE * len(states):
                self.stop(
                    f'it failed the admission gate: at effort "{arm.effort}", {bad} of '
                    f"{len(states)} tasks got no usable reply. See the `reason` column of "
                    "`answers`, then change the model or its settings"
                )
        return not self.stopped

    def _gate(self) -> list[tuple[str, str, str | None]]:
        """Always each arm's first tasks, so that running again is no second chance."""
        with self.run.connect() as con:
            return con.execute(
                f"""SELECT effort, key, state FROM (
                    FROM {self.run.survey.listing.table} WHERE model = ? AND weight > 0
                    QUALIFY row_number() OVER (PARTITION BY arm ORDER BY position) <= ?
                ) LEFT JOIN (SELECT key, state FROM verdicts WHERE run = ?) USING (key)""",
                [self.model.name, self.run.manifest.admission_tasks, self.run.books.run],
            ).fetchall()
