"""A run from start to end: list, register, find what is pending, then run every model."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.limiter import limiters_of
from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.progress import ArmProgress, ModelProgress, Progress, withdraw
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.dispatch.wakeup import Wakeup
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue, Round
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.runner.backlog import FileBacklog
from effortlab_harness.runner.listing import MEMORY_MB, Listing, list_requests
from effortlab_harness.runner.locks import ModelLocks
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.pending import PendingRequests
from effortlab_harness.runner.plan import Plan, make_plan
from effortlab_harness.runner.register import register
from effortlab_harness.runner.supervisor import supervise
from effortlab_harness.store.database import Connection
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, try_lock
from effortlab_harness.store.reader import connect
from effortlab_harness.transport.auth import auth_for


class _Event(threading.Event):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Options can be sent to another process, which has events of its own."""
        return _Event, ()


@dataclass(frozen=True, slots=True)
class Options:
    limit: int | None = None
    """Buy only among the job's first so many tasks."""
    detach: bool = False
    redo_invalid: bool = False
    accept_revised_data: bool = False
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    stop: threading.Event = field(default_factory=_Event)
    """Set it to stop sending, and to end once the replies in flight are in."""
    abandon: threading.Event = field(default_factory=_Event)
    """Set it too, to wait for them no longer."""
    confirm: Callable[[Plan], bool] | None = None
    """Asked once, before a run with no cap spends real money."""
    watch: Callable[[Progress], None] | None = None


def all_arms(manifest: Manifest) -> list[Arm]:
    arms = []
    for index, model in enumerate(manifest.models):
        try:
            arms += arms_of(model)
        except InputError as error:
            raise InputError(f"{manifest.source}: models[{index}].{error}") from None
        if manifest.budget_usd is not None and arms[-1].pricing is None:
            raise InputError(
                f'{manifest.source}: models[{index}] ("{model.name}") has no known price, so '
                "budget_usd cannot be kept. Give it price = { input = ..., output = ... }, in USD "
                "per million tokens."
            )
    return arms


def run_job(manifest: Manifest, job: Job, store: str | Path, options: Options) -> Progress:
    """Buy what the store lacks. This blocks, and runs an event loop of its own."""
    arms = all_arms(manifest)
    layout = Layout(store)
    layout.prepare()
    progress = Progress(manifest.name)
    with ExitStack() as stack:
        stack.callback(_lock_run(layout, manifest.name, options.stop).release)
        for due in _rounds(manifest, job, layout, options) if job.has_rounds else [job]:
            progress = _run_round(manifest, due, arms, layout, options)
            if progress.pending or options.stop.is_set():
                break
            options = replace(options, redo_invalid=False, confirm=None)
    return progress


def _rounds(manifest: Manifest, job: Job, layout: Layout, options: Options) -> Iterator[Job]:
    rows: list[tuple[str, Mapping[str, Any]]] = []
    first = Round(
        manifest.name,
        manifest.source,
        redo_invalid=options.redo_invalid,
        accept_revised_data=options.accept_revised_data,
        record=lambda table, row: rows.append((table, row)),
    )
    for number in itertools.count():
        with connect(layout.database, lean=True, memory_mb=MEMORY_MB) as con:
            try:
                due = job.next_round(con, replace(first, number=number))
            except NothingDue as why:
                log("idle", run=manifest.name, why=str(why))
                due = None
        if rows:
            with FoldProcess(layout), Journal(layout.database) as journal:
                while rows:
                    journal.append(*rows.pop(0))
                journal.sync()
            if journal.unwritten:
                raise InputError(f"The next round cannot be recorded: {journal.fault}.")
        if due is None:
            return
        yield due


def _run_round(
    manifest: Manifest, job: Job, arms: Sequence[Arm], layout: Layout, options: Options
) -> Progress:
    store = layout.database
    with ExitStack() as stack:
        listing = list_requests(manifest, job, arms, layout)
        # Tried before the store is read: what is pending under a lock, nobody else is buying.
        locks = stack.enter_context(ModelLocks(layout, arms))
        with ExitStack() as reading:
            con = reading.enter_context(connect(store, lean=True, memory_mb=MEMORY_MB))
            folder = stack.enter_context(FoldProcess(layout))
            journal = stack.enter_context(Journal(store))
            register(
                con,
                journal,
                manifest,
                job,
                arms,
                listing,
                accept_revised_data=options.accept_revised_data,
                redo_invalid=options.redo_invalid,
            )
            if options.redo_invalid:
                con.close()
                con = reading.enter_context(connect(store, lean=True, memory_mb=MEMORY_MB))
            runners = _prepare(con, manifest, job, arms, listing, journal, locks, options)
            asks = options.confirm and manifest.budget_usd is None and _costs_money(runners)
            plan = make_plan(con, manifest, job, arms, listing, options.limit) if asks else None
        if plan and options.confirm and not options.confirm(plan):
            for runner in runners:
                runner.state.stop("the cost was not accepted")
        progress = runners[0].recorder.progress
        try:
            if any(runner.has_work for runner in runners):
                for caution in job.facts().get("cautions", ()):
                    log("note", about_the_data=caution)
                for runner in runners:
                    _note_stop(runner, "its process ended abruptly, as in a kill or a power cut")
                supervise(runners, folder, options.stop, options.abandon, options.watch)
        finally:
            _close(job, runners, options.limit)
    if folder.obstacle:
        log("unfolded", why=folder.obstacle, safe_in=layout.journal, until="the next run")
    if journal.unwritten:
        log("unstored", records=journal.unwritten, why=journal.fault)
    return progress


def _costs_money(runners: Sequence[ModelRunner]) -> bool:
    """A server of one's own has no price and takes no key."""
    return any(
        runner.backlog.count and (runner.state.arms[0].pricing or runner.state.auth.key)
        for runner in runners
    )


def _close(job: Job, runners: Sequence[ModelRunner], limit: int | None) -> None:
    for runner in runners:
        if not runner.state.stopped:
            progress = runner.state.progress
            limited = progress.settled < progress.requests and limit is not None
            progress.note = f"--limit {limit} was given" if limited else None
        if runner.had_work:
            _note_stop(runner, runner.state.progress.note)
    if job.append_only:
        with runners[0].backlog.connect() as con:
            for table, record in job.closing_records(con, runners[0].recorder.run):
                runners[0].recorder.journal.append(table, record)


def _note_stop(runner: ModelRunner, reason: str | None) -> None:
    """The latest note stands, so the one written at the start speaks if no other follows."""
    recorder = runner.recorder
    row = {"run": recorder.run, "model": runner.state.model.name, "stopped_at": datetime.now(UTC)}
    recorder.journal.append("stops", {**row, "reason": reason})


def _lock_run(layout: Layout, name: str, stop: threading.Event) -> FileLock:
    lock, started, told = layout.lock("run", name), time.monotonic(), False
    while not try_lock(lock):
        # `status` also takes the lock, for an instant.
        if not told and time.monotonic() - started > 0.5:
            told = True
            log("waiting", run=name, why="this run is already going in another process")
        if stop.wait(0.1):
            raise KeyboardInterrupt
    withdraw(layout, name)
    return lock


def _prepare(
    con: Connection,
    manifest: Manifest,
    job: Job,
    arms: Sequence[Arm],
    listing: Listing,
    journal: Journal,
    locks: ModelLocks,
    options: Options,
) -> list[ModelRunner]:
    """Every model's runner, with its backlog. All that can be wrong with the input shows here."""
    simulated = any(arm.simulated for arm in arms)
    progress = Progress(manifest.name, budget_usd=manifest.budget_usd, simulated=simulated)
    recorder = Recorder(journal, progress, manifest.reasks, job.check_version)
    spend = con.execute(
        "SELECT model, cost_usd, unconfirmed_usd FROM spend WHERE run = ?", [manifest.name]
    ).fetchall()
    progress.unconfirmed_usd = sum(unconfirmed for *_, unconfirmed in spend)
    paid = {model: cost for model, cost, _ in spend if cost is not None}
    pending = PendingRequests(job, arms, listing, recorder, datetime.now(UTC), options.limit)
    budget = Budget(manifest.budget_usd, sum(paid.values()) + progress.unconfirmed_usd)
    wakeup = Wakeup()
    batched = con.execute(
        "SELECT DISTINCT model FROM open_batch_keys WHERE run = ?", [recorder.run]
    )
    with_open_batches = {model for (model,) in batched.fetchall()}
    limiters = limiters_of(arms)
    runners = []
    for model in manifest.models:
        own = [arm for arm in arms if arm.model is model]
        shown = ModelProgress(model.name, {a.effort: ArmProgress(a.effort) for a in own})
        shown.cost_usd = paid.get(model.name)
        progress.models[model.name] = shown
        runner = ModelRunner(
            ModelState(own, shown, wakeup),
            FailurePolicy(shown, manifest.outage_hours),
            budget,
            recorder,
            FileBacklog(pending, shown),
            limiters[model.name],
            locks,
            manifest.admission_tasks,
            options.detach,
        )
        if model.name in with_open_batches:
            runner.expect_batches()
        runner.backlog.read(con)
        for arm in shown.arms.values():
            arm.cached = arm.settled
        runner.had_work = runner.has_work
        if not runner.has_work:
            runner.close()
        else:
            runner.state.auth = auth_for(own[0], options.environment, manifest.source)
        runners.append(runner)
    return runners
