"""`Project`: a manifest and its store. Every command and Python function goes through one.

Each method imports the part of the runner that it needs, so no command waits for another's.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effortlab.designs import design_for
from effortlab.designs.base import PowerQuestion
from effortlab.stores import DEFAULT_STORE, find_store, home_for_shard, note_store, rehearsal_store
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, NothingDue
from effortlab_harness.log import log
from effortlab_harness.manifest import dotenv_of
from effortlab_harness.runner import (
    Options,
    Revision,
    all_arms,
    edits_since,
    first_round,
    latest_revision,
    prepare_aside,
    require_divisible,
    require_merged,
    substantive_edits,
)
from effortlab_harness.store import Connection, Layout, connect
from effortlab_harness.studies import Manifest, load_manifest, parse_manifest

if TYPE_CHECKING:
    from effortlab.output.export.parts import AnswerTable
    from effortlab_analysis.report import Report
    from effortlab_harness.runner import ArmCheck, Findings, Frozen, Plan

ManifestLike = str | Path | Mapping[str, Any] | Manifest
"""A manifest's path, or its settings, with paths relative to the current folder."""
Runner = Callable[[Manifest, Job, Path, Options], Progress]

_CHAINED = ("attempts", "verdicts", "wanted", "members", "seals")


def as_manifest(manifest: ManifestLike) -> Manifest:
    if isinstance(manifest, Manifest):
        return manifest
    if isinstance(manifest, Mapping):
        return parse_manifest(manifest, Path.cwd())
    return load_manifest(manifest)


class StoredRun:
    """A run as its store alone knows it, which is all that the viewer and a bundle have."""

    _creates_folders = False

    def __init__(self, store: str | Path, name: str) -> None:
        self.store, self.name = Path(store), name

    @contextmanager
    def open(
        self,
        *,
        lean: bool = True,
        memory_mb: int = 1024,
        verified: bool = True,
        varied: bool = False,
    ) -> Iterator[Connection]:
        """Connect to the store, provided that neither it nor the manifest was edited since.

        An edit of the store is raised on exit, so nothing may be shown or saved before that.
        With `varied`, the manifest may differ in what only the analysis reads.
        """
        with connect(
            self.store,
            lean=lean,
            memory_mb=memory_mb,
            own_views=True,
            creates=self._creates_folders,
        ) as con:
            revision = self._revision(con)
            self._require_current(revision, varied)
            with self._checking_digests(con, revision) if verified else nullcontext():
                yield con

    def report(self, *, draws: bool = False) -> Report:
        """Analyse the run. Nothing is written, and none of the user's code runs."""
        with connect(self.store, lean=True, creates=False) as con:
            revision = self._revision(con)
        design = design_for(revision.design, revision.settings)
        with self.open(lean=not design.report_reads_text, memory_mb=design.memory_mb) as con:
            return design.stored_report(con, self.name, draws=draws)

    @contextmanager
    def _checking_digests(self, con: Connection, revision: Revision) -> Iterator[None]:
        """Check the digests beside the work. An edit outranks any error that it may cause."""
        from effortlab_harness.runner import finding_edits

        # A forward run's chain finds these edits, and leaves out only the mornings that they touch.
        ignore = _CHAINED if "forward" in revision.facts else ()
        with finding_edits(con, self.name, ignore) as checking:
            try:
                yield
            finally:
                if changes := checking.result():
                    raise InputError(
                        f"{Layout(self.store).database} cannot be trusted: {changes[0]}. Restore "
                        f"it from a backup. `effortlab verify {self._source}` says more."
                    ) from None

    def _revision(self, con: Connection) -> Revision:
        if revision := latest_revision(con, self.name):
            return revision
        database = Layout(self.store).database
        raise InputError(f'{database} has no run named "{self.name}". {self._advice_if_missing()}')

    @property
    def _source(self) -> str:
        """What a command is given to find this run."""
        return f"--store {self.store}"

    def _advice_if_missing(self) -> str:
        return "`effortlab status` lists its runs."

    def _require_current(self, revision: Revision, varied: bool) -> None:
        """Refuse a manifest that no longer describes the run. Here there is none."""


class Project(StoredRun):
    """A manifest and the store that holds its run.

    With `rehearse`, that is the rehearsal's store, and a simulator stands in for every model.
    `check` is a reply check given in Python, in place of the manifest's.
    """

    _creates_folders = True

    def __init__(
        self,
        manifest: ManifestLike,
        store: str | Path = DEFAULT_STORE,
        rehearse: bool = False,
        *,
        check: Any = None,
    ) -> None:
        self.manifest, self.rehearse = as_manifest(manifest), rehearse
        self._named_store = None if Path(store) == DEFAULT_STORE else Path(store)
        super().__init__(find_store(self.manifest, store, rehearse), self.manifest.name)
        kind = design_for(self.manifest.design, dict(self.manifest))
        self.design = kind(self.manifest, self.store, check)

    def job(self) -> Job:
        """Build the manifest's job. Its models are checked as written, even for a rehearsal."""
        all_arms(self.manifest)
        return self.design.job()

    def first_round(self) -> Job:
        """Build the job that a run would begin with now. Raises `NothingDue`."""
        job = self.job()
        if why := self.design.why_idle(job):
            raise NothingDue(why)
        if why := job.why_waiting():
            raise NothingDue(f"A run would buy nothing yet, as {why}")
        return first_round(self.manifest, job, self.store)

    def environment(self, given: Mapping[str, str] = os.environ) -> Mapping[str, str]:
        """Gather the variables in which API keys are looked up. A rehearsal sees no real one."""
        if self.rehearse:
            from effortlab_harness.simulator import ENVIRONMENT

            return ENVIRONMENT
        return {**dotenv_of(self.manifest), **given}

    def plan(self, *, limit: int | None = None, sample: int | None = None) -> Plan:
        """Work out what a run would buy, cost and take. Nothing is sent or written."""
        from effortlab_harness.runner import Plan, make_plan

        try:
            job = self.first_round()
        except NothingDue as why:
            return Plan(self.name, budget_usd=self.manifest.budget_usd, cautions=[f"{why}."])
        with (
            _played(self.manifest, self.rehearse) as manifest,
            connect(self.store, lean=True) as con,
            prepare_aside(con, manifest, job, reuse=Layout(self.store)) as prepared,
        ):
            return make_plan(con, prepared, limit, sample)

    def try_arms(self) -> list[ArmCheck]:
        """Make one tiny call to each arm, with the schema and fields of the job's first task."""
        from effortlab_harness.runner import check_arms

        example = None
        with suppress(NothingDue):
            example = next((task.prompt for task in self.first_round().tasks()), None)
        with _played(self.manifest, self.rehearse) as manifest:
            return check_arms(all_arms(manifest), example, self.environment(), manifest.source)

    def freeze(self) -> Frozen:
        """Store the protocol and its requests, and buy none of them."""
        from effortlab_harness.runner import freeze_run

        job = self.job()
        self._note_store()
        with _played(self.manifest, self.rehearse, self.store) as manifest:
            return freeze_run(manifest, job, self.store)

    def run(
        self,
        options: Options | None = None,
        *,
        job: Job | None = None,
        runner: Runner | None = None,
    ) -> Progress:
        """Buy what the store lacks, and return where the run stands."""
        from effortlab_harness.runner import run_job

        options, job, store = options or Options(), job or self.job(), self.store
        if why := self.design.why_idle(job):
            log("idle", run=self.name, why=why)
            return Progress(self.name)
        self._note_store()
        if given := options.shard:
            require_divisible(self.manifest, job, "--shard")
            merging = "STORE..."
            if not self._named_store:
                shard, store = given.beside(store)
                stores = store.with_name(re.sub(r"shard-\d+-", "shard-*-", store.name))
                merging = f"{stores} --store {shard.home}"
                options = replace(options, shard=shard)
            elif home := home_for_shard(self.manifest, store, self.rehearse):
                options = replace(options, shard=replace(given, home=home))
            log("shard", store=store, when_all_have_ended=f"effortlab merge {merging}")
        else:
            require_merged(store)
        options = replace(options, environment=self.environment(options.environment))
        with _played(self.manifest, self.rehearse, store) as manifest:
            return (runner or run_job)(manifest, job, store, options)

    def report(self, *, draws: bool = False) -> Report:
        """Analyse the run. It may show a variation, which only the analysis reads."""
        self._record_edits()
        design = self.design
        lean = not design.report_reads_text
        with self.open(lean=lean, memory_mb=design.memory_mb, varied=True) as con:
            return design.report(con, draws=draws)

    def power(self, question: PowerQuestion) -> Any:
        """Project from a pilot what a larger run could detect, and what it would cost."""
        self._record_edits()
        with self.open(
            lean=not self.design.power_reads_text, memory_mb=self.design.memory_mb
        ) as con:
            return self.design.power(con, question)

    @contextmanager
    def answer_table(self, *, inputs: bool = True, **shape: Any) -> Iterator[AnswerTable]:
        """Read the answers as an export shows them, by default beside their input rows."""
        from effortlab.output.export.table import answer_table

        rows = self.design.input_rows() if inputs else None
        views = self.design.answer_views
        with answer_table(self.store, self.name, rows, views=views, **shape) as table:
            yield table

    def verify(self, *, stand_in: bool = False) -> Findings:
        """Recompute the run's digests, answers, keys and verdicts.

        With `stand_in`, the store holds a rehearsal though its name does not say so.
        """
        from effortlab_harness.runner import verify_job, verify_store

        with self.open(lean=False, verified=False) as con:
            found, job = verify_store(con, self.name), self.job()
            if why := job.why_unverifiable() or self._changed_default(con):
                found.unchecked.append(why)
                return found
            with suppress(NothingDue):
                job = first_round(self.manifest, job, self.store)
            with (
                _played(self.manifest, self.rehearse or stand_in) as manifest,
                prepare_aside(con, manifest, job) as prepared,
            ):
                verify_job(con, self.name, job, prepared.listing, found)
        return found

    def _changed_default(self, con: Connection) -> str | None:
        last = latest_revision(con, self.name)
        for edit in edits_since(last, self.manifest) if last else ():
            if edit.kind == "default":
                return (
                    f"Keys and verdicts were not recomputed. A default has changed: {edit}. "
                    "State the earlier value in the manifest."
                )
        return None

    def _record_edits(self) -> None:
        if job := self.design.job_before_analysis():
            self.run(job=job)

    def _note_store(self) -> None:
        if not (self._named_store or self.rehearse):
            note_store(self.manifest, self.store)

    @property
    def _source(self) -> str:
        return self.manifest.source

    @property
    def _run_command(self) -> str:
        return f"effortlab run {self._source}{' --rehearse' if self.rehearse else ''}"

    def _advice_if_missing(self) -> str:
        rehearsal = Layout(rehearsal_store(self._named_store or DEFAULT_STORE))
        if not self.rehearse and rehearsal.exists():
            return f"Start it with `{self._run_command}`, or add --rehearse to use its rehearsal."
        return f"Start it with `{self._run_command}`, or check --store."

    def _require_current(self, revision: Revision, varied: bool) -> None:
        variation = self.design.varied_keys(revision)
        for edit in substantive_edits(revision, self.manifest):
            if edit.key not in variation:
                raise InputError(
                    f"{self._source} was edited after its last run: {edit}. Undo that, or record "
                    f"the amendment with `{self._run_command}`, which buys only requests that "
                    "changed."
                )
        if variation and not varied:
            raise InputError(
                f"{self._source} was edited after its last run: {min(variation.values())}. "
                "Only `analyze` shows such a variation, so undo it for this."
            )


@contextmanager
def _played(manifest: Manifest, rehearse: bool, store: Path | None = None) -> Iterator[Manifest]:
    """Yield the manifest, or for a rehearsal one whose models are a simulator's.

    Beside `store`, the simulator keeps its open batches for a later rehearsal to collect.
    """
    if not rehearse:
        yield manifest
        return
    from effortlab_harness.simulator import rehearsed

    with rehearsed(manifest, store and Layout(store).work / "simulator") as played:
        yield played
