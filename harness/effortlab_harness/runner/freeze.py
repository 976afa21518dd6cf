"""Recording a run's protocol and its requests, and buying none of them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.prepare import all_arms, prepare
from effortlab_harness.runner.register import register
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, try_lock
from effortlab_harness.store.reader import connect


@dataclass(frozen=True, slots=True)
class Frozen:
    """A stored protocol, and how many of its requests the store could already answer."""

    digest: str
    version: int
    requests: int
    answered: int


def freeze_run(manifest: Manifest, job: Job, store: str | Path) -> Frozen:
    if job.has_rounds:
        raise InputError(
            f"{manifest.source}: this run learns its requests as it goes, so they cannot be listed "
            "beforehand. Publish the manifest itself, and for a forward run each morning's head."
        )
    arms, layout = all_arms(manifest), Layout(store)
    layout.prepare()
    lock = layout.lock("run", manifest.name)
    if not try_lock(lock):
        raise InputError(f'The run "{manifest.name}" is going, so it was frozen when it began.')
    try:
        listing = prepare(manifest, job, arms, layout).listing
        with (
            connect(store, lean=True, memory_mb=MEMORY_MB) as con,
            FoldProcess(layout),
            Journal(store) as journal,
        ):
            flags = {"accept_revised_data": False, "redo_invalid": False}
            register(con, journal, manifest, job, arms, listing, **flags)
            journal.append("freezes", {"run": manifest.name, "frozen_at": datetime.now(UTC)})
            # While it is open, nothing can be folded.
            con.close()
    finally:
        lock.release()
    with connect(store, lean=True) as con:
        [row] = con.execute(
            """SELECT arg_max(digest, recorded_at), max(protocol_version),
                (SELECT count(*) FROM wanted WHERE run = $run),
                (SELECT count(DISTINCT key) FROM attempts
                 SEMI JOIN (FROM wanted WHERE run = $run) USING (key) WHERE outcome = 'answered')
            FROM protocols WHERE run = $run""",
            {"run": manifest.name},
        ).fetchall()
    return Frozen(*row)
