"""From a store to a report, whatever the study's design."""

from dataclasses import replace

import duckdb

from effortlab_analysis.cohorts.forward.report import report as forward_report
from effortlab_analysis.cohorts.further import sections
from effortlab_analysis.cohorts.hindsight.probes import load_probes
from effortlab_analysis.cohorts.primary.data import load_study
from effortlab_analysis.cohorts.report import report as cohort_report
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.document import Report
from effortlab_analysis.report.record import design_of


def analyze(con: duckdb.DuckDBPyConnection, run: str, *, draws: bool = False) -> Report:
    """Analyse a finished study or a forward run. With `draws`, bootstrap draws are a table too."""
    design = design_of(con, run)
    if design == "walk-forward":
        # Imported here because scikit-learn and arch take seconds to load.
        from effortlab_analysis.walk_forward.study import report as walk_forward_report

        return walk_forward_report(con, run)
    if design != "cohorts":
        raise AnalysisError(
            f'Run "{run}" is a file of prompts, so it has no portfolios to analyse. '
            "Read its answers with `effortlab export` or `effortlab sql`."
        )
    study = load_study(con, run)
    if study.chain:
        return forward_report(study, draws=draws)
    beyond = sections(study, load_probes(con, run))
    report = cohort_report(study, draws=draws, further=beyond.sections)
    return replace(
        report,
        answer=[*report.answer, *beyond.answer],
        cautions=[*beyond.cautions, *report.cautions],
    )
