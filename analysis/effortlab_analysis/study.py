"""From a store to a report, whatever the study's design."""

from importlib import import_module

import duckdb

from effortlab_analysis.report.document import Report
from effortlab_analysis.report.record import design_of

REPORTS = {
    "prompts": "effortlab_analysis.compare.study",
    "cohorts": "effortlab_analysis.cohorts.study",
    "walk-forward": "effortlab_analysis.walk_forward.study",
}
"""The module with each design's `report(con, run, *, draws)`. Only the one in use is loaded."""


def analyze(
    con: duckdb.DuckDBPyConnection, run: str, *, draws: bool = False, **options: object
) -> Report:
    """Analyse a run of any design. With `draws`, a study's bootstrap draws are a table too."""
    design = design_of(con, run)
    report: Report = import_module(REPORTS[design]).report(con, run, draws=draws, **options)
    return report
