"""The walk-forward study's report."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd

from effortlab_analysis.kept import Kept
from effortlab_analysis.report.document import Report, Section
from effortlab_analysis.report.inputs import data_notes
from effortlab_analysis.report.shared import (
    failures_table,
    protocol_section,
    repairs_block,
    run_cautions,
)
from effortlab_analysis.walk_forward import sections, summary, wording
from effortlab_analysis.walk_forward.baselines import RIDGE
from effortlab_analysis.walk_forward.results import Results, compute
from effortlab_analysis.walk_forward.trace import trace


def _on_stderr(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


def report(
    con: duckdb.DuckDBPyConnection,
    run: str,
    *,
    draws: bool = False,
    progress: Callable[[str], None] = _on_stderr,
    kept: Path | None = None,
) -> Report:
    """Report on a walk-forward study.

    `progress` hears of each step of the refitting. The folder `kept` saves a later analysis that
    work. This design keeps no `draws`.
    """
    results = compute(con, run, progress, Kept(kept))
    record, tasks = results.study.record, results.study.tasks
    data = data_notes(record, _ranked_on(results))
    return Report(
        run=run,
        simulated=record.simulated,
        headline=wording.headline(results),
        answer=wording.answer(results),
        cautions=[*run_cautions(record, tasks), *data.cautions, *wording.cautions(results)],
        sections=summary.sections(results),
        trace=partial(trace, results.study, results.books),
        kept=Kept(kept),
        appendix=[
            sections.ranking(results),
            sections.tested_hypotheses(results),
            sections.levels(results),
            sections.backtest(results),
            Section("Reliability", [failures_table(record, tasks), repairs_block(record)]),
            *data.appendix,
            sections.design(results),
            protocol_section(record),
        ],
    )


def _ranked_on(results: Results) -> pd.DataFrame:
    """Session x ticker: whether that day's return is part of an outcome that was forecast."""
    horizon, sessions = results.study.settings.horizons[-1], results.study.close_to_close.index
    asked = results.largest(horizon).scores[RIDGE].reindex(sessions).notna().astype(float)
    return asked.shift().rolling(horizon, min_periods=1).max() > 0
