"""Divides what a run lacks among a Dask cluster's workers, and stores the records they post."""

from __future__ import annotations

import copy
import itertools
import pickle
import secrets
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
from distributed import Client, Future, fire_and_forget

from effortlab.cluster.mailbox import Mail, Mailbox, Mailboxes, Order, Remote
from effortlab.cluster.worker import load_code, run_shard
from effortlab_harness.dispatch import Progress, Reason, progress_from
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.log import log
from effortlab_harness.runner import (
    ModelRunner,
    Options,
    divide,
    recall_spend,
    require_divisible,
    run_job,
)
from effortlab_harness.store import Handoff, close_handoff, new_writer, spend, write_down
from effortlab_harness.store import digest as tables_digest
from effortlab_harness.studies import Manifest

WAVE_REQUESTS = 50_000
"""For each worker. A worker that joins, and the rest of a lost shard, wait for the next wave."""
_POLL_SECONDS = 0.5
_FOLD_SECONDS = 30
_FOLD_BYTES = 16 * 2**20
_FRUITLESS_WAVES = 3
_STATES = ("valid", "repaired", "invalid", "rejected")


def run_on_cluster(
    address: str, manifest: Manifest, job: Job, store: Path, options: Options, rehearse: bool
) -> Progress:
    """Run a job as `run_job` does, but have the cluster at `address` make its calls."""
    require_divisible(manifest, job, "--dask")
    for model in (model for model in manifest.models if model.delivery == "batch"):
        raise InputError(
            f'{manifest.source}: "{model.name}" goes by Batch, which the provider runs, so a '
            'cluster has nothing to add. Leave out --dask, or set delivery = "live".'
        )
    try:
        client = Client(address, set_as_default=False, timeout=15)
    except (OSError, ValueError):
        raise InputError(
            f"--dask {address}: no Dask scheduler answers there. Check the address, which looks "
            "like tcp://host:8786."
        ) from None
    with client:
        try:
            client.register_plugin(Mailboxes())
        except ImportError:
            raise InputError(
                f"--dask {address}: the scheduler lacks effortlab. Install this version there, and "
                "on every worker."
            ) from None
        # While the client lists the requests.
        for worker in client.nthreads():
            fire_and_forget(
                client.submit(load_code, workers=[worker], allow_other_workers=True, pure=False)
            )
        waves = _Waves(client, address, manifest, options, rehearse)
        progress = run_job(manifest, job, store, replace(options, buyer=waves.buy))
    if waves.refusal and not waves.has_stored:
        raise InputError(waves.refusal)
    return progress


class _Waves:
    """Sends the backlog out in waves, each with one shard for every worker."""

    def __init__(
        self, client: Client, address: str, manifest: Manifest, options: Options, rehearse: bool
    ) -> None:
        self._client, self._options, self._rehearse = client, options, rehearse
        self._manifest = manifest.model_copy(update={"notify": None})
        self._address = address
        self._stored: str | None = None
        self._folded_at, self._unfolded_bytes = time.monotonic(), 0
        self.refusal: str | None = None
        """What a worker found wrong with its input, such as a missing key."""
        self.has_stored = False

    def buy(self, own: Handoff, runners: Sequence[ModelRunner]) -> None:
        """Collect what an earlier client left, then buy the rest. `own` bounds what it may cost."""
        self._runners, self._progress = runners, runners[0].recorder.progress
        self._journal = runners[0].backlog.journal
        handoff = Handoff(own.run, "dask", self._address, model=own.model, usd=own.usd)
        earlier = {each for runner in runners for each in runner.backlog.in_the_way}
        try:
            for each in earlier:
                if each.kind == "dask" and each.run == own.run:
                    self._collect_earlier(each)
            if self.has_stored:
                self._survey()
            if self._working():
                self._mailbox = Remote(self._client, handoff.handoff)
                self._mailbox.call(Mailbox.open)
                write_down(self._journal, handoff)
                self._run_waves()
                close_handoff(self._journal, handoff)
            for runner in runners:
                if runner.backlog.claimed:
                    runner.state.stop("it has open batches. Run without --dask to collect them")
        except OSError as error:
            self._stop_all(f"the Dask scheduler, or the store's disk, failed ({error})")
            # The workers' last counts include replies that never came home.
            self._survey()

    def _collect_earlier(self, handoff: Handoff) -> None:
        """Store what a killed client's shards posted. They may still be finishing their calls."""
        self._mailbox = Remote(self._client, handoff.handoff)
        if self._mailbox.call(Mailbox.was_opened):
            self._collect([], Order.STOP)
            close_handoff(self._journal, handoff)
        else:
            why = (
                f"{handoff.advice(self._journal.layout)}. The scheduler at {self._address} does "
                "not have that work: it is another one, or it was restarted"
            )
            self.refusal = f"{why}."
            self._stop_all(why, Reason.ELSEWHERE)

    def _run_waves(self) -> None:
        fruitless = 0
        while self._working() and (workers := self._workers()):
            before = copy.deepcopy(self._progress)
            futures = self._submit(workers)
            log("wave", shards=len(futures), pending=before.pending)
            self._collect(futures, Order.GO)
            results = [self._result_of(future) for future in futures]
            self._show(before, [result for result in results if result])
            if all(results) and not self._progress.pending:
                return
            self._survey()
            self._heed([result for result in results if result])
            fruitless = 0 if self._progress.pending < before.pending else fruitless + 1
            if fruitless == _FRUITLESS_WAVES:
                self._stop_all("its workers were lost again and again. See the workers' logs")

    def _working(self) -> list[ModelRunner]:
        """The models that may be sent more. One that has failed its admission gate stops here."""
        for runner in self._runners:
            if runner.has_work and runner.open_gate_keys().isdisjoint(
                row.key for row in (runner.backlog.rows() if runner.admission_tasks else ())
            ):
                runner.check_gate(runner.gate())
        return [r for r in self._runners if r.backlog.count and not r.state.stopped]

    def _workers(self) -> list[str]:
        """The workers' addresses, once there are any. Empty if the run is stopped first."""
        for tries in itertools.count():
            if self._options.stop.is_set():
                break
            if workers := list(self._client.nthreads()):
                return workers
            if not tries:
                log("waiting", why="the cluster has no worker")
            time.sleep(_POLL_SECONDS)
        return []

    def _submit(self, workers: Sequence[str]) -> list[Future[Any]]:
        parts = divide(
            self._manifest, self._working(), len(workers), WAVE_REQUESTS, self.has_stored
        )
        shards = {f"effortlab-{secrets.token_hex(8)}": pickle.dumps(part) for part in parts}
        self._mailbox.call(Mailbox.assign, self._client.id, shards)
        return [
            self._client.submit(
                run_shard,
                self._mailbox.box,
                shard,
                self._journal.layout.database,
                self._rehearse,
                tables_digest(),
                key=f"{shard}-task",
                workers=[worker],
                allow_other_workers=True,
            )
            for worker, shard in zip(workers, shards, strict=False)
        ]

    def _collect(self, futures: Sequence[Future[Any]], order: Order) -> None:
        """Store the mail until the shards have ended and none is left."""
        before, options = copy.deepcopy(self._progress), self._options
        while True:
            if options.stop.is_set() or self._journal.fault:
                order = Order.ABANDON if options.abandon.is_set() else Order.STOP
            have_ended = all(future.done() for future in futures)
            mail = self._take(order)
            if futures:
                self._show(before, [progress_from(orjson.loads(p)) for p in mail.progress])
            if mail.running or not (have_ended or order != Order.GO):
                _pause(futures)
            elif not mail.parcel:
                return

    def _take(self, order: Order) -> Mail:
        mail = self._mailbox.call(Mailbox.take, order, self._stored, new_writer())
        if mail.parcel:
            self._journal.receive(*mail.parcel)
            self._stored, self.has_stored = mail.parcel[0], True
            self._unfolded_bytes += len(mail.parcel[1])
        if self._unfolded_bytes > _FOLD_BYTES or time.monotonic() - self._folded_at > _FOLD_SECONDS:
            self._folded_at, self._unfolded_bytes = time.monotonic(), 0
            self._journal.sealed += 1
        return mail

    def _show(self, before: Progress, shards: Sequence[Progress]) -> None:
        """Set the run's counts to `before` plus what each shard, which began there, has added."""

        def total(start: float, each: Sequence[float]) -> float:
            return start + sum(value - start for value in each)

        progress = self._progress
        progress.unconfirmed_usd = total(
            before.unconfirmed_usd, [shard.unconfirmed_usd for shard in shards]
        )
        for name, model in progress.models.items():
            was, parts = before.models[name], [shard.models[name] for shard in shards]
            if costs := [part.cost_usd for part in parts if part.cost_usd is not None]:
                model.cost_usd = total(was.cost_usd or 0.0, costs)
            model.in_flight = sum(part.in_flight for part in parts)
            for (effort, arm), state in itertools.product(model.arms.items(), _STATES):
                counts = [getattr(part.arms[effort], state) for part in parts]
                setattr(arm, state, total(getattr(was.arms[effort], state), counts))
        for runner in self._runners:
            if not runner.state.stopped:
                parts = [shard.models[runner.state.model.name] for shard in shards]
                held = ((part.note, part.reason) for part in parts if part.note)
                runner.state.progress.hold_up(*next(held, (None, None)))

    def _survey(self) -> None:
        """Count what is settled and spent from the store again."""
        with self._runners[0].backlog.connect() as con:
            for runner in self._runners:
                runner.backlog.read(con)
                runner.state.progress.in_flight = 0
            spent = spend(con, self._progress.run)
            recall_spend(con, self._manifest, self._runners[0].budget)
        for name, model in self._progress.models.items():
            model.cost_usd = spent.cost_usd.get(name)
        self._progress.unconfirmed_usd = spent.unconfirmed_usd

    def _result_of(self, future: Future[Any]) -> Progress | None:
        """A shard's last counts, or None if it was lost or refused."""
        error = future.exception() if future.status == "error" else None
        result: Progress | None = future.result() if future.status == "finished" else None
        if isinstance(error, InputError | ImportError):
            self.refusal = f"On a Dask worker: {error}"
            self._stop_all(f"on a worker, {error}")
        elif result is None and not self._options.stop.is_set():
            why = repr(error) if error else "its worker left"
            log("shard_lost", why=why, then="its rest is sent again")
        return result

    def _heed(self, results: Sequence[Progress]) -> None:
        """Stop a model that one shard stopped, or each wave would pay to learn why."""
        for runner, result in itertools.product(self._runners, results):
            part = result.models[runner.state.model.name]
            if part.note and runner.backlog.count:
                runner.state.stop(f"in one of its shards, {part.note}", part.reason or Reason.FAULT)

    def _stop_all(self, why: str, reason: Reason = Reason.FAULT) -> None:
        for runner in self._runners:
            runner.state.stop(why, reason)


def _pause(futures: Sequence[Future[Any]]) -> None:
    """Wait until the next poll is due, or until a shard ends."""
    if going := next((future for future in futures if not future.done()), None):
        with suppress(TimeoutError, CancelledError):
            going.exception(timeout=_POLL_SECONDS)
    else:
        time.sleep(_POLL_SECONDS)
