"""What the page of runs reads: each run's status, and charts of how it went."""

import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from effortlab.viewer.charts import Axis, Chart, Values, line_chart
from effortlab.viewer.worker import MEMORY_MB, open_store
from effortlab_harness.runner import RunStatus, read_status
from effortlab_harness.store import Connection, Layout, records

MOST_STEPS = 60
_CALLS_A_STEP = 5
_SHORTEST_STEP_SECONDS = 0.05

# A Batch line's time is when it was collected, so it is no part of a rate or a latency.
_STEPS = """
SELECT model, least(floor((epoch(received_at) - $first) / $width), $steps - 1)::INTEGER AS step,
       count(*) FILTER (batch IS NULL AND outcome = 'answered') AS answers,
       count(*) FILTER (batch IS NULL AND outcome <> 'answered') AS errors,
       count(*) FILTER (batch IS NOT NULL AND outcome = 'answered') AS collected,
       median(seconds) FILTER (batch IS NULL AND outcome = 'answered') AS seconds,
       sum(cost_usd) AS cost_usd
FROM attempts WHERE run = $run AND received_at IS NOT NULL GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True, slots=True)
class Overview:
    runs: list[RunStatus]
    """The latest first."""
    charts: dict[str, list[Chart]]
    submitted: dict[str, float]
    """When each open batch was, so that its age can go on."""
    read_at: float


def read_overview(store: Path, _: Path) -> Overview:
    read_at = time.time()
    runs = read_status(Layout(store), MEMORY_MB)[::-1]
    with open_store(store, lean=True) as con:
        charts = {run.progress.run: timeline(con, run.progress.run, run.running) for run in runs}
        query = "SELECT batch, epoch(created_at) FROM batches WHERE is_open"
        return Overview(runs, charts, dict(con.execute(query).fetchall()), read_at)


def timeline(con: Connection, run: str, running: bool) -> list[Chart]:
    """Chart a run in equal steps, from its first call to its last reply or, if it goes on, now."""
    [(first, last, calls)] = con.execute(
        """SELECT min(epoch(received_at) - coalesce(seconds, 0)), max(epoch(received_at)),
            count(received_at) FROM attempts WHERE run = ?""",
        [run],
    ).fetchall()
    if not calls:
        return []
    last = max(last, time.time() * running, first + _SHORTEST_STEP_SECONDS)
    fitting = int((last - first) / _SHORTEST_STEP_SECONDS)
    steps = max(min(MOST_STEPS, calls // _CALLS_A_STEP, fitting), 1)
    width = (last - first) / steps
    rows = records(con, _STEPS, {"run": run, "first": first, "width": width, "steps": steps})
    models = dict.fromkeys(row["model"] for row in rows)
    found = {(row["model"], row["step"]): row for row in rows}
    axis, edges = Axis.of_time(first, last), [first + width * n for n in range(steps + 1)]
    middles = [edge + width / 2 for edge in edges[:-1]]

    def column(name: str) -> dict[str, Values]:
        return {m: [found.get((m, n), {}).get(name) for n in range(steps)] for m in models}

    def whose(*names: str) -> set[str]:
        return {row["model"] for row in rows if any(row[name] for name in names)}

    def rates(name: str) -> dict[str, Values]:
        live = whose("answers", "errors")
        return {
            model: [60 * (count or 0) / width if model in live else None for count in counts]
            for model, counts in column(name).items()
        }

    def totals(name: str, known: set[str]) -> dict[str, Values]:
        return {
            model: _so_far(values) if model in known else [None] * len(edges)
            for model, values in column(name).items()
        }

    priced = {row["model"] for row in rows if row["cost_usd"] is not None}
    unpriced = ", ".join(model for model in models if model not in priced)
    spent = "Dollars spent" + f", without {unpriced} (no price)" * bool(unpriced)
    collected = totals("collected", whose("collected"))
    charts = [
        line_chart("Answers a minute", axis, middles, rates("answers")),
        line_chart("Failed calls a minute", axis, middles, rates("errors")),
        line_chart("Seconds a call, median", axis, middles, column("seconds")),
        line_chart("Answers collected from batches", axis, edges, collected),
        line_chart(spent, axis, edges, totals("cost_usd", priced), "${}"),
    ]
    return [chart for chart in charts if any(chart.lines.values())]


def _so_far(values: Iterable[float | None]) -> list[float]:
    return list(itertools.accumulate((value or 0.0 for value in values), initial=0.0))
