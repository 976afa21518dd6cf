"""Reading a comparison back, scored by the labels and settings as they are now."""

from pathlib import Path

from effortlab.running import open_run, run_manifest, substantive_edits
from effortlab.scoring import attach_scoring, score_function
from effortlab.stores import find_store
from effortlab_analysis.compare.data import Comparison, load_comparison
from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.files import files_at
from effortlab_harness.job import Job
from effortlab_harness.log import log
from effortlab_harness.runner.protocol import latest_revision
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.compare.job import CompareJob
from effortlab_harness.studies.manifest import Manifest, build_job

_DUCKDB_MB = 512
"""Beyond it DuckDB spills to disk, which keeps the analysis of a million answers under 1 GB."""


def read_comparison(manifest: Manifest, store: str | Path, rehearse: bool = False) -> Comparison:
    """An edit to the labels or to `[compare]` is recorded first. Nothing is bought."""
    if job := _job_to_record_edits(manifest, find_store(manifest, store, rehearse)):
        log("rescoring", why="the input or [compare] may have changed", buys="nothing")
        run_manifest(manifest, store, rehearse=rehearse, job=job)
    with open_run(manifest, store, rehearse, lean=False, memory_mb=_DUCKDB_MB) as (con, name):
        return load_comparison(con, name, score_function(manifest.compare))


def _job_to_record_edits(manifest: Manifest, store: Path) -> Job | None:
    """A job that buys nothing, if only the scoring or the input has changed since the last run."""
    if not (manifest.compare and manifest.prompts):
        return None
    with connect(store, lean=True) as con:
        if not (last := latest_revision(con, manifest.name)):
            return None
    edits = [edit.key for edit in substantive_edits(last, manifest)]
    if not all(key.startswith("compare") for key in edits):
        return None
    if not edits and _is_gone(manifest.prompts.file):
        return None
    job = build_job(manifest, store)
    assert isinstance(job, CompareJob)
    if not edits and job.input_digest and job.input_digest == last.facts["compare"]["input"]:
        return None
    attach_scoring(job, manifest.compare, store)
    job.buys = False
    return job


def _is_gone(location: Input | None) -> bool:
    """The store holds the labels too, so a run can be analysed away from its input."""
    try:
        return isinstance(location, Path) and not files_at(location)
    except InputError:
        return True
