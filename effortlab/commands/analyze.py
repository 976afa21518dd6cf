"""`effortlab analyze`: from a finished study to its report."""

from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption


def analyze(
    manifest: ManifestArgument,
    out: Annotated[Path, typer.Option("--out", help="The folder to write into.")] = Path("report"),
    draws: Annotated[bool, typer.Option("--draws", help="Also write the bootstrap draws.")] = False,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a study's report, with every table as CSV and LaTeX and every figure as SVG and PDF."""
    from effortlab.api import results
    from effortlab_analysis.report import summary, write_report

    report = results.analyze(manifest, store, draws=draws, rehearse=rehearse)
    typer.echo(f"{summary(report)}\n\nReport: {write_report(report, out)}")
