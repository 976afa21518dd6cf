"""The walk-forward study's report."""

import sys
from collections.abc import Callable

import duckdb

from effortlab_analysis.report.document import Report, Section
from effortlab_analysis.report.shared import (
    failures_table,
    protocol_section,
    repairs_block,
    usage_table,
)
from effortlab_analysis.walk_forward import sections, wording
from effortlab_analysis.walk_forward.results import compute


def _on_stderr(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


def report(
    con: duckdb.DuckDBPyConnection,
    run: str,
    *,
    draws: bool = False,
    progress: Callable[[str], None] = _on_stderr,
) -> Report:
    """`progress` hears of each step of the refitting. This design keeps no `draws`."""
    results = compute(con, run, progress)
    record, tasks = results.study.record, results.study.tasks
    return Report(
        run=run,
        simulated=record.simulated,
        headline=wording.headline(results),
        answer=wording.answer(results),
        cautions=wording.cautions(results),
        sections=[
            sections.ranking(results),
            sections.tested_hypotheses(results),
            sections.levels(results),
            sections.backtest(results),
            Section(
                "Reliability and cost",
                [failures_table(record, tasks), repairs_block(record), usage_table(record, tasks)],
            ),
            sections.design(results),
            protocol_section(record),
        ],
    )
