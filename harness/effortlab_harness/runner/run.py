"""A run from start to end: list, register, find what is pending, then run every model."""

import functools
import importlib
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from effortlab_harness.dispatch.progress import Progress, published
from effortlab_harness.dispatch.standing import KILLED_NOTE, Reason
from effortlab_harness.job import Job
from effortlab_harness.log import log
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.approval import approve, ask_once
from effortlab_harness.runner.assemble import assemble_runners, open_batches
from effortlab_harness.runner.claims import Claims, lock_run
from effortlab_harness.runner.home import Home
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.notify import Notifier
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.own_handoff import OwnHandoff
from effortlab_harness.runner.prepare import Prepared, all_arms, prepare
from effortlab_harness.runner.register import register
from effortlab_harness.runner.rounds import rounds_of
from effortlab_harness.runner.status import commonest_failures
from effortlab_harness.runner.supervisor import supervise
from effortlab_harness.store.disk import explaining_faults, require_locks
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import briefly
from effortlab_harness.transport.auth import auth_for
from effortlab_harness.transport.network import trust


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
    if job.buys and (why := job.why_waiting()):
        return Progress(manifest.name, unfinished=why)
    arms = all_arms(manifest)
    layout = Layout(store)
    layout.prepare()
    progress = Progress(manifest.name)
    options = replace(options, confirm=options.confirm and ask_once(options.confirm))
    with explaining_faults(layout.database), ExitStack() as stack:
        require_locks(layout)
        stack.callback(lock_run(layout, manifest.name, options.stop).release)
        stack.enter_context(published(layout, manifest.name))
        for due in rounds_of(manifest, job, layout, options) if job.has_rounds else [job]:
            progress = _run_round(manifest, due, arms, layout, options, progress)
            follows_up = progress.pilot_is_done and due.follow_ups_from() is not None
            if options.stop.is_set() or (progress.pending and not follows_up):
                break
            options = replace(options, redo_invalid=False)
        if options.finish:
            options.finish()
    return progress


def _run_round(
    manifest: Manifest,
    job: Job,
    arms: Sequence[Arm],
    layout: Layout,
    options: Options,
    earlier: Progress,
) -> Progress:
    """List, register and buy one round. `earlier` is where the round before it ended."""
    store = layout.database
    with ExitStack() as stack:
        folder = stack.enter_context(FoldProcess(layout))
        if not layout.database.exists():
            folder.start()
            threading.Thread(target=_load_transport).start()
        whole = own = prepare(manifest, job, arms, layout)
        # A shard records the whole run, and buys its own part.
        shard, home = options.shard, None
        if shard and shard.home:
            home = stack.enter_context(Home(shard, whole, layout, options.stop))
            own = home.narrow()
        elif shard:
            share = shard.share_of(manifest)
            own = Prepared(share, job, all_arms(share), shard.part_of(whole.listing))
        # Once for each model, since an api_key_command may be slow.
        auth_of = functools.cache(
            lambda arm: auth_for(
                arm,
                options.environment,
                manifest.source,
                options.stop,
                patient=bool(earlier.models),
            )
        )
        if declined := approve(own, layout, auth_of, options):
            return declined
        folder.create()
        # Made before the store is read: what is pending then, no later run will buy.
        claims = stack.enter_context(Claims(layout, manifest.name, own.arms, own.listing))
        with ExitStack() as reading:
            con = reading.enter_context(briefly(store, lean=True, memory_mb=MEMORY_MB))
            journal = stack.enter_context(Journal(store))
            handoff = stack.enter_context(OwnHandoff(con, journal, own))
            if home:
                home.hand_off(handoff)
            register(
                con,
                journal,
                manifest,
                job,
                own.arms,
                whole.listing,
                accept_revised_data=options.accept_revised_data,
                redo_invalid=options.redo_invalid,
            )
            if options.redo_invalid:
                reading.close()
                con = reading.enter_context(briefly(store, lean=True, memory_mb=MEMORY_MB))
            runners = assemble_runners(con, own, journal, claims, auth_of, options)
            if any(runner.has_work for runner in runners):
                handoff.open(con, sum(runner.backlog.count for runner in runners))
        progress = runners[0].recorder.progress
        had_bought = progress.count_cached(earlier)
        try:
            if any(runner.has_work for runner in runners):
                for caution in () if had_bought else job.facts().get("cautions", ()):
                    log("note", about_the_data=caution)
                for runner in runners:
                    _note_stop(runner, KILLED_NOTE, Reason.KILLED)
                buyer = options.buyer and functools.partial(options.buyer, handoff.opened)
                supervise(runners, folder, options.stop, options.abandon, options.watch, buyer)
        finally:
            _close(job, runners, options)
    if folder.obstacle:
        log("unfolded", why=folder.obstacle, safe_in=layout.journal, until="the next run")
    if journal.unwritten:
        log("unstored", records=journal.unwritten, why=journal.fault)
    return progress


def _load_transport() -> None:
    """Much of this is reading certificates, which goes on beside the listing."""
    trust()
    importlib.import_module("aiohttp")


def _close(job: Job, runners: Sequence[ModelRunner], options: Options) -> None:
    """Record how each model ended, and fill in what the summary says of failures and batches."""
    pilot = (
        f"--sample {options.sample}"
        if options.sample
        else options.limit and f"--limit {options.limit}"
    )
    for runner in runners:
        if not runner.state.stopped:
            progress = runner.state.progress
            limited = progress.settled < progress.requests and pilot
            progress.hold_up(f"{pilot} was given" if limited else None, Reason.LIMITED)
        if runner.had_work:
            _note_stop(runner, runner.state.progress.note, runner.state.progress.reason)
    recorder, counts = runners[0].recorder, runners[0].recorder.progress.counts
    recorder.progress.pilot_is_done = not any(runner.state.stopped for runner in runners)
    failed = counts["invalid"] + counts["rejected"]
    if failed or any(runner.uses_batches for runner in runners):
        with runners[0].backlog.connect() as con:
            recorder.progress.open_batches = open_batches(con, recorder.run)
            if failed:
                recorder.progress.failures = commonest_failures(con, recorder.run)
    for table, record in job.closing_records(runners[0].backlog.connect, recorder.run):
        recorder.journal.append(table, record)


def _note_stop(runner: ModelRunner, note: str | None, reason: Reason | None) -> None:
    """Record why a model stopped. One is written at the start too, in case of a kill."""
    recorder = runner.recorder
    row = {"run": recorder.run, "model": runner.state.model.name, "stopped_at": datetime.now(UTC)}
    recorder.journal.append("stops", {**row, "reason": note, "kind": reason})
