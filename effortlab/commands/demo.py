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
    from effortlab.demo import Unfinished, run_comparison_demo, run_demo
    from effortlab.stores import DEFAULT_STORE, rehearsal_store
    from effortlab_analysis.report import summary

    if compare and prices:
        raise InputError("The comparison uses no prices. Leave out --prices or --compare.")
    try:
        if compare:
            report, page = run_comparison_demo(Path(), store=store, seed=seed)
        else:
            report, page = run_demo(Path(), prices=prices, store=store, seed=seed)
    except Unfinished as stop:
        typer.echo(stop, err=True)
        raise typer.Exit(3) from None
    typer.echo(f"{summary(report)}\n\nReport: {page}")
    if not compare:
        typer.echo("For a comparison on labelled rows: effortlab demo --compare", err=True)
    store = store or page.parents[1] / DEFAULT_STORE
    shown = shlex.quote(str(rehearsal_store(store) if compare else store))
    typer.echo(f"Look at every answer in a browser: effortlab view --store {shown}", err=True)
