"""One model's part of a run. Models run side by side, so that no provider holds up another."""

import itertools
import time
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass

import anyio
import duckdb

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.errors import InputError
from effortlab_harness.job import InputChanged
from effortlab_harness.providers.batch import batch_api_of
from effortlab_harness.runner.backlog import FileBacklog
from effortlab_harness.runner.claims import Claims, overlapping
from effortlab_harness.store.disk import disk_fault

ADMISSION_SHARE = 0.8
_RECHECK_SECONDS = 2.0
_JUDGED = ("valid", "repaired", "invalid")


@dataclass(slots=True, eq=False)
class ModelRunner:
    """Buys one model's backlog: waits for other runs, passes the gate, then sends the rest."""

    state: ModelState
    policy: FailurePolicy
    budget: Budget
    recorder: Recorder
    backlog: FileBacklog
    limiter: Limiter
    claims: Claims
    admission_tasks: int
    detach: bool
    had_work: bool = False
    _has_open_batches: bool = False
    _expects_batches: bool = False

    @property
    def has_work(self) -> bool:
        left = self.backlog.count or self.backlog.claimed or self._has_open_batches
        return bool(left) and not self.state.stopped

    @property
    def _context(self) -> Context:
        return Context(self.state, self.policy, self.budget, self.recorder)

    @property
    def uses_batches(self) -> bool:
        return self._has_open_batches or self.state.model.delivery == "batch"

    def expect_batches(self) -> None:
        """Note open batches, so that other models wait for the budget that those hold."""
        self._has_open_batches = True
        self._expects_batches = not self.detach
        self.budget.calls_out += self._expects_batches

    async def run(self) -> None:
        try:
            if self.has_work and await self.wait_for_turn() and await self._pass_admission():
                if self.uses_batches or self.backlog.claimed:
                    await self._send_batches()
                else:
                    await self._send_live()
        except* (InputChanged, InputError) as errors:
            self._stop_for_input(errors.exceptions[0])
        except* (OSError, duckdb.Error) as errors:
            # Raising would cancel the other models' calls in flight, which are paid for.
            if not (why := disk_fault(errors, self.backlog.layout.database)):
                raise
            self.state.stop(why)
        finally:
            self.close()

    def close(self) -> None:
        self._stop_expecting_batches()
        self.state.finished = True
        self.recorder.journal.flush()
        self.backlog.close()
        self.claims.release(self.state.model.name)

    def _stop_expecting_batches(self) -> None:
        self.budget.calls_out -= self._expects_batches
        self._expects_batches = False

    async def _send_batches(self) -> None:
        from effortlab_harness.batch.sender import BatchSender

        model = self.state.model
        api = batch_api_of(model)
        if api is None:
            await self._send_live()
            self.state.stop(
                f"some requests are in an open batch, which {model.provider} cannot collect. "
                "Run the manifest that submitted it"
            )
            return
        async with aclosing(BatchSender(self._context, self.backlog, api, self.detach)) as batches:
            if self._has_open_batches or self.backlog.claimed or model.deadline_hours is not None:
                await batches.adopt()
            self._stop_expecting_batches()
            while await batches.run():
                await batches.follow_during(self._send_live)

    async def _send_live(self, requests: Iterator[Request] | None = None) -> None:
        """Buy these requests, or else the backlog, until they are settled or the model stops."""
        self._stop_expecting_batches()
        if self.backlog.count and not self.state.stopped:
            # aiohttp is slow to import, and a run that is wholly cached has no use for it.
            from effortlab_harness.live.sender import LiveSender

            guarded = self._while_input_stands(requests or iter(self.backlog))
            await LiveSender(self._context, self.limiter, guarded).run()

    def _while_input_stands(self, requests: Iterator[Request]) -> Iterator[Request]:
        """Stop the model at bad input. Raising would cancel the paid calls in flight."""
        try:
            yield from requests
        except (InputChanged, InputError) as error:
            self._stop_for_input(error)

    def _stop_for_input(self, error: BaseException) -> None:
        self.backlog.listing.path.unlink(missing_ok=True)
        self.state.stop(str(error).rstrip(".") or "the input changed during the run")

    async def wait_for_turn(self, *, collects_dask: bool = False) -> bool:
        """Wait while an earlier run buys some of the same requests. False if stopped meanwhile."""
        state, backlog = self.state, self.backlog
        if ahead := self.claims.ahead_of(state.model.name):
            ahead = await anyio.to_thread.run_sync(overlapping, ahead, backlog.wanted)
        while ahead and not state.stopped:
            # Before the store is read, so that all that a finished run bought is seen.
            standing, started = [claim for claim in ahead if claim.stands()], time.monotonic()
            await backlog.refresh()
            ahead = [
                claim
                for claim in standing
                if await anyio.to_thread.run_sync(backlog.shares_with, claim)
            ]
            until = time.monotonic() + max(_RECHECK_SECONDS, 20 * (time.monotonic() - started))
            if ahead:
                state.pause(f'another run, "{ahead[0].run}", is buying some of the same requests')
            while ahead and ahead[0].stands() and not state.stopped and time.monotonic() < until:
                await state.sleep(0.2)
        if refusal := backlog.refusal(collects_dask=collects_dask):
            state.stop(refusal, Reason.ELSEWHERE)
        state.resume()
        return not state.stopped

    async def _pass_admission(self) -> bool:
        """Buy Chen and Wang's gate: a model that cannot keep the reply contract goes no further."""
        if not self.admission_tasks:
            return True
        if open_keys := await anyio.to_thread.run_sync(self.open_gate_keys):
            head = itertools.islice(self.backlog, self.admission_tasks * len(self.state.arms))
            await self._send_live(request for request in head if request.key in open_keys)
            await self.backlog.refresh()
        self.check_gate(await anyio.to_thread.run_sync(self.gate))
        return not self.state.stopped

    def open_gate_keys(self) -> set[str]:
        """The requests of the admission gate that have no verdict yet."""
        return {key for _, key, state in self.gate() if state not in _JUDGED}

    def check_gate(self, gate: list[tuple[str, str, str | None]]) -> None:
        """Stop the model if too few of its gate's replies are usable."""
        for arm in self.state.arms:
            states = [
                state for effort, _, state in gate if effort == arm.effort and state in _JUDGED
            ]
            bad = states.count("invalid")
            if len(states) - bad < ADMISSION_SHARE * len(states):
                self.state.stop(
                    f'it failed the admission gate: at effort "{arm.effort}", {bad} of '
                    f"{len(states)} tasks got no usable reply. See the `reason` column of "
                    "`answers`, then change the model or its settings",
                    Reason.UNUSABLE,
                )

    def gate(self) -> list[tuple[str, str, str | None]]:
        """The effort, key and state of each arm's first tasks. A rerun is no second chance."""
        if not self.admission_tasks:
            return []
        with self.backlog.connect() as con:
            return con.execute(
                f"""SELECT effort, key, state FROM (
                    FROM {self.backlog.listing.table} WHERE model = ? AND weight > 0
                    QUALIFY row_number() OVER (PARTITION BY arm ORDER BY position) <= ?
                ) LEFT JOIN (SELECT key, state FROM verdicts WHERE run = ?) USING (key)""",
                [self.state.model.name, self.admission_tasks, self.recorder.run],
            ).fetchall()
