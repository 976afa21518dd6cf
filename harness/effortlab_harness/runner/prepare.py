"""Turning a job into its keyed requests: the step that run, plan, freeze and verify share."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue, Round
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.runner.carry_over import carry_over
from effortlab_harness.runner.listing import MEMORY_MB, Listing, copy_listing, list_requests
from effortlab_harness.runner.protocol import latest_revision
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import briefly, connect


@dataclass(frozen=True, slots=True)
class Prepared:
    """A job whose every request is listed, under the key that the store knows it by."""

    manifest: Manifest
    job: Job
    arms: Sequence[Arm]
    listing: Listing


def all_arms(manifest: Manifest) -> list[Arm]:
    """Make an arm for each model and effort, refusing any that cannot be asked or capped."""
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


def first_round(manifest: Manifest, job: Job, store: Path) -> Job:
    """Find what a run would begin with now, recording nothing. Raises `NothingDue`."""
    if not job.has_rounds:
        return job
    with connect(store, lean=True) as con:
        due = job.next_round(con, Round(manifest.name, manifest.source, planning=True))
    if due is None:
        raise NothingDue("Its last round is finished")
    return due


def prepare(manifest: Manifest, job: Job, arms: Sequence[Arm], layout: Layout) -> Prepared:
    """List the requests in the store's work folder. The caller holds the run's lock."""
    listing = list_requests(manifest, job, arms, layout)
    if layout.exists():
        with briefly(layout.database, lean=True, memory_mb=MEMORY_MB) as con:
            listing = carry_over(con, manifest.name, job, arms, listing)
    return Prepared(manifest, job, arms, listing)


@contextmanager
def prepare_aside(
    con: Connection, manifest: Manifest, job: Job, reuse: Layout | None = None
) -> Iterator[Prepared]:
    """List the requests in a temporary folder, so as neither to wait for a run nor leave a trace.

    A plan gives the store as `reuse`. A listing that it keeps is copied instead of made again.
    """
    arms = all_arms(manifest)
    # A run stays settled only while its input rows stand, such as a truth that no request holds.
    # No other plan depends on them.
    last = latest_revision(con, manifest.name) if reuse else None
    needs_inputs = bool(last and last.is_settled)
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        scratch = Layout(Path(folder) / "aside")
        scratch.prepare()
        kept = copy_listing(manifest, job, arms, reuse, scratch) if reuse else None
        listing = kept or list_requests(manifest, job, arms, scratch, copies_inputs=needs_inputs)
        yield Prepared(manifest, job, arms, carry_over(con, manifest.name, job, arms, listing))
