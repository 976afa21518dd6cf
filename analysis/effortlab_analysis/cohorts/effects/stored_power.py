"""Power for the contrasts that lead a stored study's report."""

import math
from typing import Any

import duckdb

from effortlab_analysis.cohorts.data.study import load_study
from effortlab_analysis.cohorts.effects.family import Family
from effortlab_analysis.cohorts.effects.power import Power, power
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.report.record import load_record
from effortlab_analysis.stats.paired import FEWEST_DATES


def power_of_run(
    con: duckdb.DuckDBPyConnection, run: str, target_bps: float | None = None, **limits: Any
) -> Power:
    """Work out `power` for a stored run, whose other tasks may be pending, or refuse."""
    if (design := load_record(con, run).design) != "cohorts":
        raise AnalysisError(
            f'Run "{run}" is a {design} run. Power is for a study with design = "cohorts".'
        )
    family = Family.of(load_study(con, run, allow_pending=True))
    portfolios, pairs = family.portfolios, family.leading
    if not pairs:
        raise AnalysisError(
            f'Each model of run "{run}" has one effort, so there is no effect to detect. '
            "List two `efforts` for a model, and run a pilot with `effortlab run --limit`."
        )
    if (most := max(portfolios.complete(*pair).sum() for pair in pairs)) < portfolios.overlap:
        tasks, enough = (
            portfolios.study.tasks,
            math.ceil(FEWEST_DATES / portfolios.study.settings.period),
        )
        dates = portfolios.study.formation_dates[: max(portfolios.overlap, enough)]
        if len(dates) < portfolios.overlap or portfolios.study.chain:
            raise AnalysisError(
                f'Run "{run}" has {most} formation dates complete in both arms of a contrast, and '
                f"power needs {portfolios.overlap}. "
                + ("Wait for more mornings." if portfolios.study.chain else "Move `end` later.")
            )
        needed = tasks[tasks["formation_date"].isin(dates)].drop_duplicates(
            ["id", "generation", "variant"]
        )
        raise AnalysisError(
            f'Run "{run}" has {most} formation dates complete in both arms of a contrast. Power '
            f"needs {portfolios.overlap}, and does better with {enough}. Repeat your "
            f"`effortlab run` command with `--limit {len(needed)}`; stored answers are not "
            "bought again."
        )
    return power(portfolios, target_bps, pairs=pairs, **limits)
