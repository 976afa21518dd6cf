from pathlib import Path
from typing import Annotated

import typer


def demo(
    prices: Annotated[
        Path | None,
        typer.Option(help="Your own daily prices, in place of the generated market."),
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(help="The DuckDB file of answers; by default one in the new folder."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the market and the samples.")] = 1,
) -> None:
    """Run a whole study against simulated models, with no key and no network."""
    from effortlab.demo import Unfinished, run_demo
    from effortlab_analysis.report.write import summary

    try:
        report, page = run_demo(Path(), prices=prices, store=store, seed=seed)
    except Unfinished as stop:
        typer.echo(stop, err=True)
        raise typer.Exit(3) from None
    typer.echo(f"{summary(report)}\n\nReport: {page}")
