"""On the client: divide what is pending among the workers, and store what they post."""

from __future__ import annotations

import copy
import itertools
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
from distributed import Client, Future

from effortlab.cluster.mailbox import ABANDON, GO, STOP, Mailboxes
from effortlab.cluster.worker import Assignment, run_shard
from effortlab_harness.dispatch.progress import ModelProgress, Progress, progress_from
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.log import log
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.run import run_job
from effortlab_harness.runner.shard import require_divisible, shard_of, with_share
from effortlab_harness.store.database import file_literal
from effortlab_harness.store.journal import LONG_LINE_BYTES
from effortlab_harness.store.migrations import FORMAT
from effortlab_harness.studies.manifest import Manifest

WAVE_REQUESTS = 50_000
"""For each worker. A worker that joins, and the rest of a lost shard, wait for the next wave."""
_POLL_SECONDS = 0.5
_FOLD_SECONDS = 30
_FRUITLESS_WAVES = 3
_STATES = ("valid", "repaired", "invalid", "rejected")


def run_on_cluster(
    address: str, manifest: Manifest, job: Job, store: Path, options: Options, rehearse: bool
) -> Progress:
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
        waves = _Waves(client, manifest, options, rehearse)
        progress = run_job(manifest, job, store, replace(options, buyer=waves.buy))
    if waves.refusal and not waves.has_stored:
        raise InputError(waves.refusal)
    return progress


class _Waves:
    def __init__(
        self, client: Client, manifest: Manifest, options: Options, rehearse: bool
    ) -> None:
        self._client, self._manifest, self._options = client, manifest, options
        self._rehearse = rehearse
        self._wave, self._stored, self._folded_at = "", None, time.monotonic()
        self.refusal: str | None = None
        """What a worker found wrong with its input, such as a missing key."""
        self.has_stored = False

    def buy(self, runners: Sequence[ModelRunner]) -> None:
        self._runners, self._recorder = runners, runners[0].recorder
        token = self._recorder.layout.work_file("mailbox", self._recorder.run, ".txt")
        if not token.exists():
            token.write_text(secrets.token_hex(16), encoding="ascii")
        self._box = token.read_text(encoding="ascii")
        try:
            # An earlier client's shards may still be finishing their calls.
            self._await([], STOP)
            self._run_waves()
        except OSError as error:
            self._stop_all(f"the Dask scheduler, or the store's disk, failed ({error})")
            # The workers' last counts include replies that never came home.
            self._survey()

    def _run_waves(self) -> None:
        progress, fruitless = self._recorder.progress, 0
        committed = self._survey()
        while self._working() and (workers := self._workers()):
            self._wave, pending = secrets.token_hex(8), progress.pending
            self._take(GO)
            futures = [
                self._client.submit(
                    run_shard, part, key=part.name, workers=[worker], allow_other_workers=True
                )
                for worker, part in zip(
                    workers, self._divide(len(workers), committed), strict=False
                )
            ]
            log("wave", shards=len(futures), pending=pending)
            self._await(futures, GO)
            committed = self._survey()
            for future in futures:
                self._heed(future)
            fruitless = 0 if progress.pending < pending else fruitless + 1
            if fruitless == _FRUITLESS_WAVES:
                self._stop_all("its workers were lost again and again. See the workers' logs")
        for runner in self._working(claimed=True):
            runner.state.stop("it has open batches. Run without --dask to collect them")

    def _working(self, claimed: bool = False) -> list[ModelRunner]:
        return [
            runner
            for runner in self._runners
            if not runner.state.stopped
            and (runner.backlog.claimed if claimed else runner.backlog.count)
        ]

    def _workers(self) -> list[str]:
        for tries in itertools.count():
            if self._options.stop.is_set():
                break
            if workers := list(self._client.nthreads()):
                return workers
            if not tries:
                log("waiting", why="the cluster has no worker")
            time.sleep(_POLL_SECONDS)
        return []

    def _survey(self) -> float:
        """Count from the store again, and return all that is spent or may be."""
        progress = self._recorder.progress
        with self._runners[0].backlog.connect() as con:
            for runner in self._runners:
                runner.backlog.read(con)
                runner.state.progress.in_flight = 0
            query = "SELECT model, cost_usd, unconfirmed_usd FROM spend WHERE run = ?"
            spend = con.execute(query, [self._recorder.run]).fetchall()
        for model, cost, _ in spend:
            if model in progress.models:
                progress.models[model].cost_usd = cost
        progress.unconfirmed_usd = sum(unconfirmed for *_, unconfirmed in spend)
        return float(progress.unconfirmed_usd + sum(cost or 0 for _, cost, _ in spend))

    def _divide(self, count: int, committed: float) -> Iterator[Assignment]:
        backlogs = [runner.backlog for runner in self._working()]
        files = ", ".join(file_literal(backlog.path) for backlog in backlogs)
        with backlogs[0].connect() as con:
            rows = con.execute(
                f"""WITH listed AS (FROM {backlogs[0].listing.table}), due AS (
                    SELECT key FROM listed WHERE weight > 0 AND key IN (
                        SELECT #3 FROM read_csv([{files}], header = false, all_varchar = true,
                            delim = ',', hive_partitioning = false)
                    ) ORDER BY position, arm LIMIT {count * WAVE_REQUESTS}
                )
                SELECT {shard_of(count)}, position, list(arm), list(coalesce(own_key, key)),
                    list([own_key, key]) FILTER (own_key IS NOT NULL)
                FROM listed SEMI JOIN due USING (key) GROUP BY ALL ORDER BY 1, 2"""
            ).fetchall()
        cap = self._manifest.budget_usd
        for index, group in itertools.groupby(rows, key=lambda row: row[0]):
            tasks = list(group)
            requests = [(at, dict(zip(arms, keys, strict=True))) for _, at, arms, keys, _ in tasks]
            share = len(requests) / len(rows)
            manifest = with_share(self._manifest, share, cap and max(cap - committed, 0) * share)
            yield Assignment(
                self._box,
                self._wave,
                f"{self._wave}-{index}",
                manifest.model_copy(update={"notify": None}),
                self._recorder.layout.database,
                self._rehearse,
                requests,
                dict(pair for *_, pairs in tasks for pair in pairs or ()),
            )

    def _await(self, futures: Sequence[Future[Any]], order: int) -> None:
        """Store the mail until the shards have ended and none is left."""
        before, options = copy.deepcopy(self._recorder.progress), self._options
        while True:
            if options.stop.is_set() or self._recorder.journal.fault:
                order = ABANDON if options.abandon.is_set() else STOP
            # A task that has not begun never will, once the order is to stop.
            ended = order != GO or all(future.done() for future in futures)
            mail = self._take(order)
            self._show(
                before, [progress_from(orjson.loads(p)) for p in mail["progress"].values() if p]
            )
            if not (ended and not mail["running"]):
                time.sleep(_POLL_SECONDS)
            elif not mail["parcel"]:
                return

    def _take(self, order: int) -> Any:
        client, journal = self._client, self._recorder.journal
        if client.scheduler is None:
            raise OSError("the connection is closed")
        mail = client.sync(
            client.scheduler.effortlab_take,
            box=self._box,
            client=client.id,
            wave=self._wave,
            order=order,
            stored=self._stored,
        )
        if mail["parcel"]:
            self._stored, records = mail["parcel"]
            _save_segment(journal.layout.journal, mail["parcel"][0], records)
            self.has_stored = True
        if time.monotonic() - self._folded_at > _FOLD_SECONDS:
            self._folded_at = time.monotonic()
            journal.sealed += 1
        return mail

    def _show(self, before: Progress, shards: Sequence[Progress]) -> None:
        progress = self._recorder.progress
        progress.unconfirmed_usd = sum(part.unconfirmed_usd for part in (before, *shards))
        for name, model in progress.models.items():
            parts: list[ModelProgress] = [part.models[name] for part in (before, *shards)]
            costs = [part.cost_usd for part in parts if part.cost_usd is not None]
            model.cost_usd = sum(costs) if costs else None
            model.in_flight = sum(part.in_flight for part in parts)
            for (effort, arm), state in itertools.product(model.arms.items(), _STATES):
                setattr(arm, state, sum(getattr(part.arms[effort], state) for part in parts))
        for runner in self._working():
            notes = (part.models[runner.state.model.name].note for part in shards)
            runner.state.progress.note = next(filter(None, notes), None)

    def _heed(self, future: Future[Any]) -> None:
        """A model that one shard stopped stops for all, or each wave would pay to learn why."""
        error = future.exception() if future.status == "error" else None
        result = future.result() if future.status == "finished" else None
        if isinstance(error, InputError | ImportError):
            self.refusal = f"On a Dask worker: {error}"
            self._stop_all(f"on a worker, {error}")
        elif result is None and not self._options.stop.is_set():
            log(
                "shard_lost",
                why=repr(error) if error else "its worker left",
                then="its rest is sent again",
            )
        if result is None:
            return
        for runner in self._working():
            model = result.models[runner.state.model.name]
            if model.settled < model.requests:
                runner.state.stop(f"in one of its shards, {model.note}")

    def _stop_all(self, why: str) -> None:
        for runner in self._runners:
            runner.state.stop(why)


def _save_segment(journal: Path, writer: str, records: bytes) -> None:
    """As the work of a writer that has ended. A name that was folded before is not loaded again."""
    long = len(records) > LONG_LINE_BYTES and max(map(len, records.split(b"\n"))) > LONG_LINE_BYTES
    path = journal / f"{writer}-0000001.f{FORMAT}{'.long' * long}.jsonl"
    draft = journal / f"{writer}.part"
    with draft.open("wb") as file:
        file.write(records)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
