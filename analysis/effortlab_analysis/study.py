"""From a store to a report, whatever the study's design."""

from importlib import import_module

import duckdb

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.document import Report
from effortlab_analysis.report.record import design_of

REPORTS = {
    "cohorts": "effortlab_analysis.cohorts.study",
    "walk-forward": "effortlab_analysis.walk_forward.study",
}
"""The module with each design's `report(con, run, *, draws)`. Only the one in use is loaded."""


def analyze(
    con: duckdb.DuckDBPyConnection, run: str, *, draws: bool = False, **options: object
) -> Report:
    """Analyse a finished study or a forward run. With `draws`, bootstrap draws are a table too."""
    if (design := design_of(con, run)) not in REPORTS:
        raise AnalysisError(
            f'Run "{run}" is a file of prompts, so it has no portfolios to analyse. '
            "Read its answers with `effortlab export` or `effortlab sql`."
        )
    report: Report = import_module(REPORTS[design]).report(con, run, draws=draws, **options)
    return report
