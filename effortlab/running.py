"""Running, planning and opening a manifest: what the commands and the Python API share."""

import io
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from effortlab.stores import DEFAULT_STORE, find_store, note_store
from effortlab.stores import rehearsal_store as rehearsal_store
from effortlab.variations import idle_job, users_edits, varied_keys
from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue
from effortlab_harness.log import log
from effortlab_harness.runner import verify
from effortlab_harness.runner.carry_over import carry_over
from effortlab_harness.runner.listing import list_for_plan
from effortlab_harness.runner.plan import Plan, first_round, make_plan
from effortlab_harness.runner.protocol import Edit, Revision, latest_revision
from effortlab_harness.runner.run import Options, all_arms, run_job
from effortlab_harness.runner.shard import require_divisible, require_merged
from effortlab_harness.source import read_text
from effortlab_harness.store.database import Connection, transaction
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.manifest import Manifest, build_job, load_manifest, parse_manifest

_CHAINED = ("attempts", "verdicts", "wanted", "members", "seals")

ManifestLike = str | Path | Mapping[str, Any] | Manifest
"""A manifest's path, or its settings, with paths relative to the current folder."""


def as_manifest(manifest: ManifestLike) -> Manifest:
    if isinstance(manifest, Manifest):
        return manifest
    if isinstance(manifest, Mapping):
        return parse_manifest(manifest, Path.cwd())
    return load_manifest(manifest)


def run_manifest(
    manifest: ManifestLike,
    store: str | Path,
    options: Options | None = None,
    *,
    rehearse: bool = False,
    job: Job | None = None,
    check: object = None,
    runner: Callable[[Manifest, Job, Path, Options], Progress] = run_job,
) -> Progress:
    """Buy what the store lacks, and return where the run stands."""
    manifest = as_manifest(manifest)
    options = options or Options()
    # The manifest as written is checked first, and so is a rehearsal of it.
    all_arms(manifest)
    unnamed = Path(store) == DEFAULT_STORE
    store = find_store(manifest, store, rehearse)
    job = job or _job_of(manifest, store, check)
    if unnamed and not rehearse:
        note_store(manifest, store)
    if options.shard:
        merging = "STORE..."
        require_divisible(manifest, job, "--shard")
        if unnamed:
            shard, store = options.shard.beside(store)
            stores = store.with_name(re.sub(r"shard-\d+-", "shard-*-", store.name))
            merging = f"{stores} --store {shard.home}"
            options = replace(options, shard=shard)
        log("shard", store=store, when_all_have_ended=f"effortlab merge {merging}")
    else:
        require_merged(store)
    options = replace(options, environment=environment_of(manifest, options.environment, rehearse))
    with ExitStack() as stack:
        played = manifest
        if rehearse:
            from effortlab_harness.simulator.rehearsal import rehearsal

            played = stack.enter_context(rehearsal(manifest, Layout(store).work / "simulator"))
        return runner(played, job, store, options)


def environment_of(
    manifest: Manifest, given: Mapping[str, str], rehearse: bool
) -> Mapping[str, str]:
    """Where API keys are looked up. A rehearsal sees no real one."""
    if rehearse:
        from effortlab_harness.simulator.rehearsal import ENVIRONMENT

        return ENVIRONMENT
    return {**_dotenv(manifest), **given}


def _job_of(manifest: Manifest, store: str | Path, check: Any = None) -> Job:
    job = idle_job(manifest, store) or build_job(manifest, store, check)
    if manifest.compare:
        from effortlab.scoring import attach_scoring

        attach_scoring(job, manifest.compare, store)
    return job


def _dotenv(manifest: Manifest) -> dict[str, str]:
    """Variables from `.env` beside the manifest, above it or, before those, in this folder."""
    folder = Path(manifest.source).resolve().parent
    found: dict[str, str] = {}
    for path in (folder.parent / ".env", folder / ".env", Path(".env")):
        if path.is_file():
            values = dotenv_values(stream=io.StringIO(read_text(path, 2**20, "a .env file"), None))
            found.update({name: value for name, value in values.items() if value})
    return found


def plan_manifest(
    manifest: ManifestLike,
    store: str | Path,
    *,
    limit: int | None = None,
    sample: int | None = None,
    rehearse: bool = False,
) -> Plan:
    manifest = as_manifest(manifest)
    store = find_store(manifest, store, rehearse)
    if rehearse:
        from effortlab_harness.simulator.rehearsal import rehearsal

        with rehearsal(manifest) as played:
            return plan_manifest(played, store, limit=limit, sample=sample)
    arms, job = all_arms(manifest), _job_of(manifest, store)
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        scratch = Layout(Path(folder) / "plan")
        scratch.prepare()
        with connect(store, lean=True) as con:
            try:
                job = first_round(con, manifest, job)
            except NothingDue as why:
                return Plan(manifest.name, budget_usd=manifest.budget_usd, cautions=[f"{why}."])
            listing = list_for_plan(manifest, job, arms, Layout(store), scratch)
            listing = carry_over(con, manifest.name, job, arms, listing)
            return make_plan(con, manifest, job, arms, listing, limit, sample)


@contextmanager
def open_run(
    manifest: ManifestLike,
    store: str | Path,
    rehearse: bool = False,
    *,
    lean: bool = True,
    verified: bool = True,
    varied: bool = False,
    memory_mb: int = 1024,
) -> Iterator[tuple[Connection, str]]:
    """The store and the run's name, provided that neither was edited after the run.

    An edit of the store is raised on exit, so nothing may be shown or saved before that.
    With `varied`, the manifest may differ in what only a cohort study's analysis reads.
    """
    manifest = as_manifest(manifest)
    layout = Layout(find_store(manifest, store, rehearse))
    again = f"effortlab run {manifest.source}{' --rehearse' if rehearse else ''}"
    with connect(layout.database, lean=lean, memory_mb=memory_mb, own_views=True) as con:
        revision = latest_revision(con, manifest.name)
        if revision is None:
            rehearsed = not rehearse and Layout(rehearsal_store(store)).exists()
            raise InputError(
                f'{layout.database} has no run named "{manifest.name}". Start it with `{again}`, '
                + ("or add --rehearse to use its rehearsal." if rehearsed else "or check --store.")
            )
        variation = varied_keys(revision, manifest)
        if edits := [e for e in substantive_edits(revision, manifest) if e.key not in variation]:
            raise InputError(
                f"{manifest.source} was edited after its last run: {edits[0]}. Undo that, or "
                f"record the amendment with `{again}`, which buys only requests that changed."
            )
        if variation and not varied:
            raise InputError(
                f"{manifest.source} was edited after its last run: {min(variation.values())}. "
                "Only `analyze` shows such a variation, so undo it for this."
            )
        # A forward run's chain finds these edits, and leaves out only the mornings that they touch.
        ignore = _CHAINED if "forward" in revision.facts else ()
        with _verifying(con, manifest, layout, ignore) if verified else nullcontext():
            yield con, manifest.name


@contextmanager
def _verifying(
    con: Connection, manifest: Manifest, layout: Layout, ignore: Collection[str]
) -> Iterator[None]:
    """The digests are checked beside the work. An edit outranks any error that it may cause."""
    with con.cursor() as own, ThreadPoolExecutor(1) as beside:
        edits = beside.submit(transaction, own, lambda: verify.edits(own, manifest.name, ignore))
        try:
            yield
        finally:
            if changes := edits.result():
                raise InputError(
                    f"{layout.database} cannot be trusted: {changes[0]}. Restore it from a backup. "
                    f"`effortlab verify {manifest.source}` says more."
                ) from None


def substantive_edits(revision: Revision, manifest: Manifest) -> list[Edit]:
    return [edit for edit in users_edits(revision, manifest) if edit.kind == "substantive"]
