"""What every page knows of the store: its runs, their nights, and its views."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effortlab.viewer.worker import MEMORY_MB
from effortlab_harness.runner import RunStatus, read_status
from effortlab_harness.store import Layout, connect, records

STEPS = 60

_TIMELINE = f"""
WITH spans AS (
    SELECT run, min(epoch(received_at)) AS first,
           greatest((max(epoch(received_at)) - first) / {STEPS - 1}, 0.1) AS width
    FROM attempts GROUP BY run
)
SELECT run, model, first, width, floor((epoch(received_at) - first) / width)::INTEGER AS step,
       count(*) FILTER (outcome = 'answered') AS answers,
       count(*) FILTER (outcome <> 'answered') AS errors,
       median(seconds) FILTER (outcome = 'answered') AS seconds, sum(cost_usd) AS cost_usd
FROM attempts JOIN spans USING (run) WHERE received_at IS NOT NULL GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True, slots=True)
class Overview:
    runs: dict[str, RunStatus]
    """The latest first."""
    timeline: list[dict[str, Any]]
    races: list[dict[str, Any]]
    views: list[dict[str, Any]]


def read_overview(store: Path) -> Overview:
    layout = Layout(store)
    statuses = read_status(layout, MEMORY_MB) if layout.exists() else []
    with connect(store, lean=True, memory_mb=MEMORY_MB) as con:
        views = """
            SELECT table_name AS name,
                list([column_name, data_type] ORDER BY column_index) AS columns
            FROM duckdb_columns() SEMI JOIN duckdb_views() ON table_oid = view_oid
            WHERE database_name = current_database() AND NOT starts_with(table_name, 'log_')
                AND NOT internal
            GROUP BY name
            ORDER BY list_position(['results', 'attempts', 'spend', 'runs'], name), name"""
        return Overview(
            {status.progress.run: status for status in reversed(statuses)},
            records(con, _TIMELINE),
            records(con, "FROM race_rounds ORDER BY run, round, arm"),
            records(con, views),
        )
