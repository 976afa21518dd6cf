"""Running and planning a manifest from Python."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from effortlab.output import notebook
from effortlab.output.display import summary, watching
from effortlab.output.terminal import escape_controls
from effortlab.project import ManifestLike, Project
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.runner import Options, Plan
from effortlab_harness.studies.prompts import UserCheck

if TYPE_CHECKING:
    pass

STORE = "cache.duckdb"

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

    An interrupt waits for the replies in flight; a second one leaves at once.
    """
    with _started(manifest, store, **flags) as (future, options):
        try:
            return _result(future)
        except KeyboardInterrupt:
            options.stop.set()
            _result(future)
            raise


async def run_async(
    manifest: ManifestLike, store: str | Path = STORE, **flags: Unpack[RunOptions]
) -> Progress:
    """As `run`, leaving the caller's loop free. Cancelling it acts as an interrupt does."""
    with _started(manifest, store, **flags) as (future, options):
        running = asyncio.wrap_future(future)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            options.stop.set()
            await asyncio.wait([running])
            raise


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
def _started(
    manifest: ManifestLike,
    store: str | Path,
    *,
    check: Callable[..., object] | UserCheck | None = None,
    rehearse: bool = False,
    **flags: Any,
) -> Iterator[tuple[Future[Progress], Options]]:
    """The run gets a thread for its event loop, since the caller's may have one already."""
    project = Project(manifest, store, rehearse, check=check)
    for pilot in ("limit", "sample"):
        if flags.get(pilot) is not None and flags[pilot] < 1:
            raise InputError(f"{pilot} must be 1 or more. Leave it out to ask everything.")

    def work() -> Progress:
        progress = project.run(options)
        print(escape_controls(summary(progress, simulated=rehearse)), file=sys.stderr)
        return progress

    watcher = notebook.watching() if notebook.is_kernel() else watching()
    with watcher as watch, ThreadPoolExecutor(1, "effortlab") as thread:
        options = Options(watch=watch, **flags)
        try:
            yield thread.submit(work), options
        finally:
            # However the caller leaves, nothing goes on buying behind its back.
            options.stop.set()
            options.abandon.set()


def _result(future: Future[Progress]) -> Progress:
    # Short waits, because Windows delivers Ctrl-C only between them.
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()
