"""`effortlab run`: buying the answers that the store lacks."""

import io
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, StoreOption

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from effortlab_harness.runner import Plan


def run(
    manifest: ManifestArgument,
    store: StoreOption = DEFAULT_STORE,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="A pilot: ask each arm only the first N tasks."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="A pilot: ask only N random rows, the same each time."
        ),
    ] = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Play it against the simulator, for free.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit batches and exit; a later run collects them.")
    ] = False,
    redo_invalid: Annotated[
        bool, typer.Option("--redo-invalid", help="Ask invalid tasks again, as an amendment.")
    ] = False,
    accept_revised_data: Annotated[
        bool,
        typer.Option("--accept-revised-data", help="Buy answered dates again on revised data."),
    ] = False,
    shard: Annotated[
        str | None,
        typer.Option(
            metavar="I/N", help="Buy part I of N, counted from 0, into a store of its own."
        ),
    ] = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Buy on the workers of this Dask scheduler."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before spending.")] = False,
) -> None:
    """Buy the answers that the store lacks. Run it again to resume."""
    from effortlab_harness.store import FoldProcess, Layout

    if not store.exists():
        FoldProcess(Layout(store)).start()  # It loads on another core while this process does.

    from effortlab_harness.store import start_engine  # Only now, since it loads DuckDB.

    start_engine()

    from effortlab.output.display import summary, watching
    from effortlab.output.terminal import escape_controls
    from effortlab.project import Project
    from effortlab.stores import rehearsal_store
    from effortlab_harness.runner import Options, Shard

    _outlive_stderr()
    asks = sys.stdin is not None and sys.stdin.isatty() and not (yes or rehearse)
    with watching() as watch:
        options = Options(
            limit=limit,
            sample=sample,
            detach=detach,
            redo_invalid=redo_invalid,
            accept_revised_data=accept_revised_data,
            confirm=_confirm if asks else None,
            watch=watch,
            shard=None if shard is None else Shard.parse(shard),
        )
        if dask is None:
            progress = Project(manifest, store, rehearse).run(options)
        else:
            from effortlab.cluster import run_manifest_on

            progress = run_manifest_on(dask, manifest, store, options, rehearse)
    print(escape_controls(summary(progress, simulated=rehearse)), file=sys.stderr)
    if rehearse and not shard:
        print(f"Nothing was paid. The rehearsal is in {rehearsal_store(store)}.", file=sys.stderr)
    raise typer.Exit(0 if progress.is_finished else 3)


class _Unfailing(io.FileIO):
    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data) or len(bytes(data))
        except OSError:
            return len(bytes(data))


def _outlive_stderr() -> None:
    """Once its pipe or terminal has closed, output is dropped and the exit code still holds."""
    if sys.stderr is sys.__stderr__ and sys.stderr and sys.platform != "win32":
        raw = _Unfailing(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(
            io.BufferedWriter(raw), "utf-8", "backslashreplace", line_buffering=True
        )


def _confirm(plan: "Plan") -> bool:
    from effortlab.output.display import describe_plan
    from effortlab.output.terminal import escape_controls

    print(escape_controls(describe_plan(plan)), file=sys.stderr)
    try:
        return typer.confirm("No budget_usd caps this run. Go ahead?", err=True)
    except typer.Abort:
        print(file=sys.stderr)
        return False
