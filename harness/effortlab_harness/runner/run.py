"""A run from start to end: list, register, find what is pending, then run every model."""

import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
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
from effortlab_harness.runner.carry_over import carry_over
from effortlab_harness.runner.claims import Claims
from effortlab_harness.runner.listing import MEMORY_MB, Listing, list_requests
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.notify import Notifier
from effortlab_harness.runner.orphans import with_open_batches
from effortlab_harness.runner.pending import PendingRequests
from effortlab_harness.runner.plan import Plan, make_plan
from effortlab_harness.runner.register import register
from effortlab_harness.runner.shard import Shard
from effortlab_harness.runner.status import commonest_failures
from effortlab_harness.runner.supervisor import Buyer, supervise
from effortlab_harness.store.database import Connection
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, try_lock
from effortlab_harness.store.reader import connect
from effortlab_harness.transport.auth import Auth, auth_for


class _Event(threading.Event):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Options can be sent to another process, which has events of its own."""
        return _Event, ()


@dataclass(frozen=True, slots=True)
class Options:
    limit: int | None = None
    """Buy only among the job's first so many tasks."""
    sample: int | None = None
    """Buy only for so many of its ids, chosen at random but the same each time."""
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
    shard: Shard | None = None
    buyer: Buyer | None = None
    """Given one, this process sends nothing and needs no key."""
    journal: Callable[[Path], Journal] = Journal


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
    if manifest.notify is None:
        return _run_rounds(manifest, job, store, options)
    notifier = Notifier(manifest.notify, manifest.name, options.environment)

    def watch(progress: Progress) -> None:
        notifier.watch(progress)
        if options.watch:
            options.watch(progress)

    try:
        progress = _run_rounds(manifest, job, store, replace(options, watch=watch))
    except Exception as error:
        notifier.ended(error)
        raise
    notifier.ended(progress)
    return progress


def _run_rounds(manifest: Manifest, job: Job, store: str | Path, options: Options) -> Progress:
    arms = all_arms(manifest)
    layout = Layout(store)
    layout.prepare()
    progress = Progress(manifest.name)
    options = replace(options, confirm=options.confirm and _once(options.confirm))
    with ExitStack() as stack:
        stack.callback(_lock_run(layout, manifest.name, options.stop).release)
        for due in _rounds(manifest, job, layout, options) if job.has_rounds else [job]:
            progress = _run_round(manifest, due, arms, layout, options, progress)
            follows_up = progress.pilot_is_done and due.follow_ups_from() is not None
            if options.stop.is_set() or (progress.pending and not follows_up):
                break
            options = replace(options, redo_invalid=False)
    return progress


def _once(confirm: Callable[[Plan], bool]) -> Callable[[Plan], bool]:
    """The first round that costs money asks for them all."""
    answers: list[bool] = []

    def ask(plan: Plan) -> bool:
        if not answers:
            answers.append(confirm(plan))
        return answers[0]

    return ask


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
    manifest: Manifest,
    job: Job,
    arms: Sequence[Arm],
    layout: Layout,
    options: Options,
    earlier: Progress,
) -> Progress:
    store = layout.database
    with ExitStack() as stack:
        folder = stack.enter_context(FoldProcess(layout))
        if not layout.database.exists():
            folder.start()
        listing = list_requests(manifest, job, arms, layout)
        if layout.exists():
            with connect(store, lean=True, memory_mb=MEMORY_MB) as con:
                listing = carry_over(con, manifest.name, job, arms, listing)
        # A shard records the whole run, and buys its own part.
        own, part = manifest, listing
        if options.shard:
            own, part = options.shard.narrow(manifest, listing, layout)
            arms = all_arms(own)
        # Once for each model, since an api_key_command may be slow.
        auth_of = functools.cache(lambda arm: auth_for(arm, options.environment, manifest.source))
        if declined := _approve(own, job, arms, layout, part, auth_of, options):
            return declined
        # Made before the store is read: what is pending then, no later run will buy.
        claims = stack.enter_context(Claims(layout, manifest.name, arms, part))
        with ExitStack() as reading:
            con = reading.enter_context(connect(store, lean=True, memory_mb=MEMORY_MB))
            journal = stack.enter_context(options.journal(store))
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
            runners = _prepare(con, own, job, arms, part, journal, claims, auth_of, options)
        progress = runners[0].recorder.progress
        had_bought = progress.count_cached(earlier)
        try:
            if any(runner.has_work for runner in runners):
                for caution in () if had_bought else job.facts().get("cautions", ()):
                    log("note", about_the_data=caution)
                for runner in runners:
                    _note_stop(runner, "its process ended abruptly, as in a kill or a power cut")
                supervise(
                    runners, folder, options.stop, options.abandon, options.watch, options.buyer
                )
        finally:
            _close(job, runners, options)
    if folder.obstacle:
        log("unfolded", why=folder.obstacle, safe_in=layout.journal, until="the next run")
    if journal.unwritten:
        log("unstored", records=journal.unwritten, why=journal.fault)
    return progress


def _check_rerouting(arm: Arm, job: Job, source: str) -> None:
    if other := arm.rerouted_to:
        fact = f"{arm.model.model} is now answered, and billed, as {other}"
        # A study's report would put the wrong name, and the wrong cutoff, to its findings.
        if job.guards_revisions:
            raise InputError(f'{source}: model "{arm.model.name}": {fact}. Name that model.')
        log("note", model=arm.model.name, about_the_model=fact)


def _approve(
    manifest: Manifest,
    job: Job,
    arms: Sequence[Arm],
    layout: Layout,
    listing: Listing,
    auth_of: Callable[[Arm], Auth],
    options: Options,
) -> Progress | None:
    """Before anything is recorded: the keys, then the user's yes. Returns how a no leaves it."""
    paying, keyless = set(), {}
    for model in manifest.models:
        arm = next(arm for arm in arms if arm.model is model)
        try:
            _check_rerouting(arm, job, manifest.source)
            # A server of one's own has no price and takes no key.
            if options.buyer or auth_of(arm).key or arm.pricing:
                paying.add(arm.model.name)
        except InputError as error:
            keyless[arm.model.name] = error
    confirm = options.confirm if paying and manifest.budget_usd is None else None
    if not (keyless or confirm):
        return None
    with connect(layout.database, lean=True, memory_mb=MEMORY_MB) as con:
        plan = make_plan(
            con,
            manifest,
            job,
            arms,
            listing,
            options.limit,
            sample=options.sample,
            redo_invalid=options.redo_invalid,
        )
    buying = [arm for arm in plan.arms if arm.to_send]
    for part in buying:
        if part.model in keyless:
            raise keyless[part.model]
    if not (confirm and paying & {part.model for part in buying}) or confirm(plan):
        return None
    progress = Progress(manifest.name)
    for part in buying:
        shown = ModelProgress(part.model, {}, note="the cost was not accepted")
        shown = progress.models.setdefault(part.model, shown)
        shown.arms[part.effort] = ArmProgress(part.effort, part.to_send)
    return progress


def _close(job: Job, runners: Sequence[ModelRunner], options: Options) -> None:
    pilot = (
        f"--sample {options.sample}"
        if options.sample
        else options.limit and f"--limit {options.limit}"
    )
    for runner in runners:
        if not runner.state.stopped:
            progress = runner.state.progress
            limited = progress.settled < progress.requests and pilot
            progress.note = f"{pilot} was given" if limited else None
        if runner.had_work:
            _note_stop(runner, runner.state.progress.note)
    recorder, counts = runners[0].recorder, runners[0].recorder.progress.counts
    recorder.progress.pilot_is_done = not any(runner.state.stopped for runner in runners)
    failed = counts["invalid"] + counts["rejected"]
    if not (job.append_only or failed or any(runner.uses_batches for runner in runners)):
        return
    with runners[0].backlog.connect() as con:
        recorder.progress.open_batches = _open_batches(con, recorder.run)
        if failed:
            recorder.progress.failures = commonest_failures(con, recorder.run)
        for table, record in job.closing_records(con, recorder.run):
            recorder.journal.append(table, record)


def _open_batches(con: Connection, run: str) -> list[str]:
    query = "SELECT batch FROM open_batches WHERE run = ?"
    return [batch for (batch,) in con.execute(query, [run]).fetchall()]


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
    claims: Claims,
    auth_of: Callable[[Arm], Auth],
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
    pending = PendingRequests(
        job, arms, listing, recorder, datetime.now(UTC), options.limit, options.sample
    )
    budget = Budget(manifest.budget_usd, sum(paid.values()) + progress.unconfirmed_usd)
    wakeup = Wakeup()
    if manifest.budget_usd is not None and paid:
        _recall_overruns(con, manifest, budget)
    progress.open_batches = _open_batches(con, manifest.name)
    collecting = with_open_batches(con, manifest.name, arms) if progress.open_batches else []
    models = [[arm for arm in arms if arm.model is model] for model in manifest.models]
    for former in (list(own) for own in collecting if own[0] not in arms):
        with suppress(InputError):
            auth_of(former[0])
            models.append(former)
    limiters = limiters_of([arm for own in models for arm in own])
    runners = []
    for own in models:
        model = own[0].model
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
            claims,
            manifest.admission_tasks if model in manifest.models else 0,
            options.detach,
        )
        if own in collecting:
            runner.expect_batches()
        runner.backlog.read(con)
        runner.had_work = runner.has_work
        if not runner.has_work:
            runner.close()
        elif not options.buyer:
            runner.state.auth = auth_of(own[0])
        runners.append(runner)
    return runners


def _recall_overruns(con: Connection, manifest: Manifest, budget: Budget) -> None:
    """What earlier runs learnt of models that bill beyond a call's listed worst case."""
    bills = con.execute(
        """SELECT a.model, max(cost_usd), max(output_tokens), bool_or(cost_usd > usd)
        FROM log_attempts AS a LEFT JOIN log_holds USING (attempt)
        WHERE a.run = ? AND cost_usd > 0 GROUP BY ALL""",
        [manifest.name],
    ).fetchall()
    limits = {model.name: model.max_output_tokens for model in manifest.models}
    for name, most_usd, most_tokens, passed_hold in bills:
        if passed_hold or most_tokens > limits.get(name, most_tokens):
            budget.expect_overrun(name, most_usd)
