"""`effortlab demo`: a whole study against simulated models."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from effortlab_harness.errors import InputError


def demo(
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Compare efforts and prompts on labelled rows instead."),
    ] = False,
    cascade: Annotated[
        bool,
        typer.Option("--cascade", help="Ask at high effort only the rows that need it, instead."),
    ] = False,
    prices: Annotated[
        Path | None,
        typer.Option(help="Your own daily prices, in place of the generated market."),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(help="The DuckDB file of answers; by default one in the new folder."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the data and the samples.")] = 1,
) -> None:
    """Run a whole study against simulated models, with no key and no network."""
    from effortlab.demo import Unfinished, run_demo, run_tickets_demo
    from effortlab.stores import DEFAULT_STORE, rehearsal_store
    from effortlab_analysis.report import summary

    if compare + cascade + bool(prices) > 1:
        raise InputError("--compare, --cascade and --prices are three demos. Give one of them.")
    example = "compare" if compare else "cascade" if cascade else None
    try:
        if example:
            report, page = run_tickets_demo(Path(), example, store=store, seed=seed)
        else:
            report, page = run_demo(Path(), prices=prices, store=store, seed=seed)
    except Unfinished as stop:
        typer.echo(stop, err=True)
        raise typer.Exit(3) from None
    typer.echo(f"{summary(report)}\n\nReport: {page}")
    if not example:
        typer.echo("For rows to label: effortlab demo --compare, or --cascade", err=True)
    store = store or page.parents[1] / DEFAULT_STORE
    shown = shlex.quote(str(rehearsal_store(store) if example else store))
    typer.echo(f"Look at every answer in a browser: effortlab view --store {shown}", err=True)
