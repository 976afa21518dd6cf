"""A run's report, and its portfolios in one shape whatever the study's design."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effortlab.viewer.worker import MEMORY_MB
from effortlab_harness.store import Connection, connect, literal

# `returns` has a row for each portfolio and day: its positions were formed on the latest `cohorts`
# dates up to `formed_by`. `positions` names the request behind each one.
_COHORTS = {
    "returns": """
        SELECT condition AS panel, {arm} AS portfolio, return_date::DATE AS date, net_bps,
            return_date::DATE AS formed_by, active_cohorts AS cohorts FROM daily""",
    "positions": """
        SELECT condition AS panel, {arm} AS portfolio, formation_date AS formed, ticker, weight,
            asset, id
        FROM (SELECT * REPLACE (formation_date::DATE AS formation_date) FROM holdings
              WHERE generation = 1)
        LEFT JOIN (SELECT formation_date, ticker, chunk FROM members WHERE run = $run)
            USING (formation_date, ticker)
        LEFT JOIN (SELECT DISTINCT formation_date, condition, chunk, id FROM cohort_tasks
                   WHERE run = $run) USING (formation_date, condition, chunk)""",
}
_WALK_FORWARD = {
    "returns": """
        SELECT format('universe {{}}, horizon {{}}', universe, horizon) AS panel,
            forecaster AS portfolio, return_date::DATE AS date, net_bps,
            return_date::DATE - 1 AS formed_by, 1 AS cohorts
        FROM pnl_daily WHERE trade_at = (SELECT trade_at FROM pnl_daily LIMIT 1)""",
    "positions": """
        SELECT format('universe {{}}, horizon {{}}', universe, horizon) AS panel,
            forecaster AS portfolio, w.date::DATE AS formed, ticker, weight, ticker AS asset, id
        FROM weights AS w ASOF LEFT JOIN (
            SELECT DISTINCT id, (labels ->> 'date')::DATE AS asked,
                (labels ->> 'universe')::INTEGER AS u, (labels ->> 'horizon')::INTEGER AS h
            FROM states WHERE run = $run
        ) ON universe = u AND horizon = h AND w.date::DATE >= asked""",
}


@dataclass(frozen=True, slots=True)
class Findings:
    folder: Path
    """The report's files, and for a study `returns.parquet` and `positions.parquet`."""
    headline: str
    answer: list[str]
    cautions: list[str]
    blocks: list[dict[str, Any]]
    """The figures and the first table of the report's main sections."""


def find(store: Path, run: str, folder: Path) -> Findings:
    from dataclasses import asdict

    from effortlab.project import StoredRun
    from effortlab_analysis.report import Figure, Table, grid, write_report

    report = StoredRun(store, run).report()
    with connect(store, lean=True, memory_mb=2 * MEMORY_MB) as con:
        _write_portfolios(con, run, report.tables, folder)
    write_report(report, folder)
    main = [block for section in report.sections for block in section.on_page]
    first = next((block for block in main if isinstance(block, Table)), None)
    blocks = [
        {"name": block.name, "title": block.title, "note": block.how_to_read}
        | {"grid": asdict(grid(block)) if isinstance(block, Table) else None}
        for block in main
        if isinstance(block, Figure | Table) and (block is first or isinstance(block, Figure))
    ]
    return Findings(folder, report.headline, [*report.answer], [*report.cautions], blocks)


def _write_portfolios(con: Connection, run: str, tables: dict[str, Any], folder: Path) -> None:
    for names, queries in (
        (("daily", "holdings"), _COHORTS),
        (("pnl_daily", "weights"), _WALK_FORWARD),
    ):
        if not all(name in tables and len(tables[name]) for name in names):
            continue
        for name in names:
            con.register(name, tables[name])
        parts = [part for part in ("model", "effort", "variant") if part in tables[names[0]]]
        for name, query in queries.items():
            rows = query.format(arm=f"concat_ws('/', {', '.join(parts)})")
            file = literal(folder / f"{name}.parquet")
            con.execute(f"COPY ({rows.replace('$run', literal(run))}) TO {file}")
