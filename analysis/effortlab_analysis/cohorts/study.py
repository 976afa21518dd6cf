"""A cohort study's report, whether it looks back or runs forward."""

import duckdb
from threadpoolctl import threadpool_limits

from effortlab_analysis.cohorts.checks.hindsight.probes import load_probes
from effortlab_analysis.cohorts.data.study import load_study, release_memory
from effortlab_analysis.cohorts.forward import report as forward
from effortlab_analysis.cohorts.report import assemble as backtest
from effortlab_analysis.cohorts.report.variation import Variation
from effortlab_analysis.report.document import Report


def cohort_report(
    con: duckdb.DuckDBPyConnection,
    run: str,
    *,
    draws: bool = False,
    variation: Variation | None = None,
) -> Report:
    """Load a cohort study from the store, and report on it."""
    study = load_study(con, run)
    # The matrices are small, so more threads would only wait for each other.
    with threadpool_limits(1, "blas"):
        if study.chain:
            return forward.report(study, draws=draws)
        probes = load_probes(con, run)
        release_memory(con)
        return backtest.report(study, probes, draws=draws, con=con, variation=variation)
