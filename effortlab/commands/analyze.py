"""`effortlab analyze`: from a finished study to its report."""

from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, StoreOption


def analyze(
    manifest: ManifestArgument,
    out: Annotated[Path, typer.Option("--out", help="The folder to write into.")] = Path("report"),
    draws: Annotated[bool, typer.Option("--draws", help="Also write the bootstrap draws.")] = False,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Analyse what `run --rehearse` stored.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a study's report, with every table as CSV and LaTeX and every figure as SVG and PDF."""
    from effortlab.running import open_run
    from effortlab_analysis import study
    from effortlab_analysis.report.write import summary, write_report

    with open_run(manifest, store, rehearse=rehearse) as (con, run):
        report = study.analyze(con, run, draws=draws)
    page = write_report(report, out)
    typer.echo(f"{summary(report)}\n\nReport: {page}")
