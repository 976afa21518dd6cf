"""Recording a run's protocol and its requests, and buying none of them."""

from pathlib import Path

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.carry_over import carry_over
from effortlab_harness.runner.listing import MEMORY_MB, list_requests
from effortlab_harness.runner.register import register
from effortlab_harness.runner.run import all_arms
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, try_lock
from effortlab_harness.store.reader import connect


def freeze(manifest: Manifest, job: Job, store: str | Path) -> None:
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
        listing = list_requests(manifest, job, arms, layout)
        with connect(store, lean=True, memory_mb=MEMORY_MB) as con:
            listing = carry_over(con, manifest.name, job, arms, listing)
        with (
            connect(store, lean=True, memory_mb=MEMORY_MB) as con,
            FoldProcess(layout),
            Journal(store) as journal,
        ):
            flags = {"accept_revised_data": False, "redo_invalid": False}
            register(con, journal, manifest, job, arms, listing, **flags)
            # While it is open, nothing can be folded.
            con.close()
    finally:
        lock.release()
