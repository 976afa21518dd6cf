"""`effortlab analyze`: from a finished study to its report."""

from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption

_GATES = {
    "pass": (0, "is shown to be within the margin of every other arm"),
    "fail": (1, "is shown to be more than the margin behind another arm"),
    "undecided": (3, "is neither shown to be good enough nor shown not to be"),
}


def analyze(
    manifest: ManifestArgument,
    out: Annotated[Path, typer.Option("--out", help="The folder to write into.")] = Path("report"),
    draws: Annotated[bool, typer.Option("--draws", help="Also write the bootstrap draws.")] = False,
    require: Annotated[
        str | None,
        typer.Option(
            "--require",
            metavar="ARM",
            help="For a comparison: exit 0 if this arm is shown to be within the margin of every "
            "other, 1 if it is shown not to be, and 3 if the rows cannot tell.",
        ),
    ] = None,
    json: Annotated[
        bool,
        typer.Option(
            "--json", help="Print the headline, decision, cautions and main tables as one object."
        ),
    ] = False,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a study's report, with every table as CSV and LaTeX and every figure as SVG and PDF."""
    from effortlab.api import results
    from effortlab.output.terminal import escape_controls
    from effortlab_analysis.report import as_json, summary, write_report

    report = results.analyze(manifest, store, draws=draws, rehearse=rehearse)
    gate = None if require is None else report.gate(require)
    page = write_report(report, out)
    if json:
        required = {"require": {"arm": require, "gate": gate}} if gate else {}
        typer.echo(as_json(report, report=str(page), **required))
    else:
        verdict = f"\n\nGate {gate}: {require} {_GATES[gate][1]}." if gate else ""
        typer.echo(escape_controls(f"{summary(report)}{verdict}\n\nReport: {page}"))
    if gate:
        raise typer.Exit(_GATES[gate][0])
