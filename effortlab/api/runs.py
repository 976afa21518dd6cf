"""Running and planning a manifest from Python."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from effortlab.api.background import awaited, blocking
from effortlab.api.errors import UnfinishedWarning
from effortlab.api.staggering import staggered
from effortlab.output import notebook
from effortlab.output.display import summary, watching
from effortlab.output.terminal import escape_controls
from effortlab.project import ManifestLike, Project
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.runner import Options
from effortlab_harness.studies.prompts import UserCheck

if TYPE_CHECKING:
    from effortlab_harness.runner import Plan

STORE = "cache.duckdb"
_OPTIONS = ("limit", "sample", "detach", "redo_invalid", "accept_revised_data")

notebook.register_displays()


class RunOptions(TypedDict, total=False):
    """The flags of `effortlab run`, and a `check` to use in place of `prompts.check`."""

    limit: int | None
    sample: int | None
    rehearse: bool
    detach: bool
    redo_invalid: bool
    accept_revised_data: bool
    check: Callable[..., object] | UserCheck | None


def run(manifest: ManifestLike, store: str | Path = STORE, **flags: Unpack[RunOptions]) -> Progress:
    """Buy the answers that the store lacks. This blocks, and works inside a running event loop.

    `manifest` is a path, or a dict of the same settings. `limit`, `sample`, `rehearse`, `detach`,
    `redo_invalid` and `accept_revised_data` are the command's options, and `check` is a function
    to use in place of `prompts.check`.

    An interrupt waits for the replies in flight; a second one leaves at once. If work is left,
    but for what `limit` or `sample` held back, it warns with `UnfinishedWarning`.
    """
    with watched(flags) as options:
        progress = blocking(partial(_run, manifest, store, flags, options), options)
    warn_of_work_left(progress, options)
    return progress


async def run_async(
    manifest: ManifestLike, store: str | Path = STORE, **flags: Unpack[RunOptions]
) -> Progress:
    """Await `run`, with the same arguments, leaving the event loop free.

    Cancelling it stops the buying, and the replies in flight are still stored.
    """
    with watched(flags) as options:
        progress = await awaited(partial(_run, manifest, store, flags, options), options)
    warn_of_work_left(progress, options)
    return progress


def plan(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    limit: int | None = None,
    sample: int | None = None,
    rehearse: bool = False,
) -> Plan:
    """Count requests and cached answers, and estimate tokens, dollars and hours. Sends nothing."""
    return Project(manifest, store, rehearse).plan(limit=limit, sample=sample)


@contextmanager
def watched(flags: RunOptions) -> Iterator[Options]:
    """Turn a call's flags into a run's options, which show progress while the block lasts."""
    for pilot, size in (("limit", flags.get("limit")), ("sample", flags.get("sample"))):
        if size is not None and size < 1:
            raise InputError(f"{pilot} must be 1 or more. Leave it out to ask everything.")
    given: dict[str, Any] = {name: value for name, value in flags.items() if name in _OPTIONS}
    with notebook.watching() if notebook.is_kernel() else watching() as watch:
        yield Options(watch=watch, **given)


def run_project(project: Project, options: Options, job: Job | None = None) -> Progress:
    """Run a project beside this process's other runs, and print how it ended."""

    def watch(progress: Progress) -> None:
        is_sending()
        if options.watch:
            options.watch(progress)

    with staggered(project.store, options.stop) as is_sending:
        progress = project.run(replace(options, watch=watch, shares_limits=True), job=job)
    print(escape_controls(summary(progress, simulated=project.rehearse)), file=sys.stderr)
    return progress


def warn_of_work_left(progress: Progress | None, options: Options) -> None:
    """Warn the caller of a public function, unless its run finished or was a pilot that did."""
    is_pilot = options.limit or options.sample
    if progress is None or progress.is_finished or (is_pilot and progress.pilot_is_done):
        return
    why = " ".join(progress.notices(running=False)) or f"It is {progress.standing(running=False)}"
    message = f'The run "{progress.run}" is not finished, with {progress.pending:,} pending. {why}'
    warnings.warn(escape_controls(message), UnfinishedWarning, stacklevel=3)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a misspelt keyword, as Python would if each were a parameter."""
    if unknown := [name for name in given if name not in known]:
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")


def _run(
    manifest: ManifestLike, store: str | Path, flags: RunOptions, options: Options
) -> Progress:
    refuse_unknown(flags, RunOptions.__optional_keys__)
    project = Project(manifest, store, flags.get("rehearse", False), check=flags.get("check"))
    return run_project(project, options)
