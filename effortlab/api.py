"""The Python API: what the commands do, as functions that return values."""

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
from effortlab.running import (
    ManifestLike,
    as_manifest,
    open_run,
    plan_manifest,
    run_manifest,
)
from effortlab.stores import find_store
from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.runner.plan import Plan
from effortlab_harness.runner.run import Options
from effortlab_harness.store import reader
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout
from effortlab_harness.studies.prompts.checks import UserCheck

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
    from effortlab_analysis.cohorts.data.portfolios import Portfolios
    from effortlab_analysis.cohorts.effects.power import Power
    from effortlab_analysis.compare.power import Power as ComparisonPower
    from effortlab_analysis.report.document import Report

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
    """Requests, cached answers, tokens, dollars and hours. Sends nothing."""
    return plan_manifest(manifest, store, limit=limit, sample=sample, rehearse=rehearse)


def answers(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    details: bool = False,
    wide: bool = False,
    rehearse: bool = False,
) -> pd.DataFrame:
    """The table that `effortlab export` writes."""
    import pandas as pd

    parts = answers_in_arrow(manifest, store, rehearse, details=details, wide=wide)
    # Each is converted while the next ones are made.
    return pd.concat(map(to_pandas, parts), ignore_index=True)


def answers_in_arrow(
    manifest: ManifestLike, store: str | Path, rehearse: bool, **shape: bool
) -> Iterator[pa.Table]:
    from effortlab.output.export.table import answer_table, rows_job

    loaded = as_manifest(manifest)
    path = find_store(loaded, store, rehearse)
    with answer_table(path, loaded.name, rows_job(loaded, path), **shape) as table:
        yield from table.arrow_parts()


def to_pandas(table: pa.Table) -> pd.DataFrame:
    import pandas as pd
    import pyarrow as pa

    # Otherwise one pending answer would turn a column of integers into floats.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    frame: pd.DataFrame = table.to_pandas(types_mapper=nullable.get)
    return frame


def connect(store: str | Path = STORE) -> Connection:
    """A read-only DuckDB connection to all that the store holds now, during a run too."""
    Layout(store).require()
    return reader.connect(store)


def analyze(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    out: str | Path | None = None,
    draws: bool = False,
    rehearse: bool = False,
) -> Report:
    """A study's or comparison's report, whose `tables` are DataFrames. With `out`, it is saved.

    `manifest` may also be the path of a bundle.
    """
    from effortlab.variations import load_variation
    from effortlab_analysis import study

    if isinstance(manifest, str | Path) and Path(manifest).suffix.lower() == ".zip":
        from effortlab.bundle import analyze_bundle

        report: Report = analyze_bundle(Path(manifest), draws=draws)
    elif (loaded := as_manifest(manifest)).prompts:
        from effortlab.rescoring import read_comparison
        from effortlab_analysis.compare.study import report_of

        report = report_of(read_comparison(loaded, store, rehearse))
    else:
        # A cohort study quotes prompts and reasoning, which may still be in the journal.
        lean = loaded.design != "cohorts"
        with open_run(loaded, store, rehearse, lean=lean, varied=True) as (con, name):
            report = study.analyze(con, name, draws=draws, **load_variation(con, loaded))
    if out is not None:
        from effortlab_analysis.report.write import write_report

        write_report(report, out)
    return report


def load_books(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> Portfolios:
    """A finished cohort study, as `sharp_effects` and the functions like it take one."""
    from effortlab_analysis.cohorts.data.portfolios import Portfolios
    from effortlab_analysis.cohorts.data.study import load_study

    loaded = as_manifest(manifest)
    if loaded.design != "cohorts":
        raise InputError(f'{loaded.source}: only a study with design = "cohorts" has books.')
    with open_run(loaded, store, rehearse) as (con, name):
        return Portfolios(load_study(con, name))


def load_probes(
    manifest: ManifestLike, store: str | Path = STORE, *, rehearse: bool = False
) -> ProbeAnswers:
    """A finished study's probes, as `recall_test` and the functions like it take them."""
    from effortlab_analysis.cohorts.checks.hindsight import probes
    from effortlab_analysis.report.record import refuse_pending

    loaded = as_manifest(manifest)
    with open_run(loaded, store, rehearse) as (con, name):
        refuse_pending(con, name)
        found = probes.load_probes(con, name)
    if found is None:
        raise InputError(
            f"{loaded.source}: no probe was asked. Add [probes] with recall = true, and run it."
        )
    return found


def power(
    manifest: ManifestLike,
    store: str | Path = STORE,
    *,
    target_bps: float | None = None,
    target: float | None = None,
    budget_usd: float | None = None,
    rehearse: bool = False,
) -> Power | ComparisonPower:
    """From a pilot: what more dates or rows could detect, and their cost.

    `target_bps` is for a study, and `target`, a difference in score, for a comparison.
    """
    manifest = as_manifest(manifest)
    if (target_bps if manifest.prompts else target) is not None:
        raise InputError("A study's target is target_bps, and a comparison's is target.")
    if manifest.prompts:
        from effortlab.rescoring import read_comparison
        from effortlab_analysis.compare.power import power_of

        return power_of(read_comparison(manifest, store, rehearse), target, budget_usd)
    from effortlab_analysis.cohorts.effects.stored_power import power_of_run

    with open_run(manifest, store, rehearse) as (con, name):
        return power_of_run(con, name, target_bps, budget_usd=budget_usd)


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
    loaded = as_manifest(manifest)
    for pilot in ("limit", "sample"):
        if flags.get(pilot) is not None and flags[pilot] < 1:
            raise InputError(f"{pilot} must be 1 or more. Leave it out to ask everything.")

    def work() -> Progress:
        progress = run_manifest(loaded, store, options, rehearse=rehearse, check=check)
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
