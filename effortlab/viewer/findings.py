"""A run's report as `analyze` would give it, with a study's days and holdings in files to query."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from effortlab_harness.store import Record, engine, file_literal, literal, records

_TRACED = ("days", "holdings", "choices")

# A stock that no open cohort chose is what is left of the latest one that did.
_HOLDINGS = """
WITH held AS (FROM holdings WHERE panel = $panel AND date = $date), earlier AS (
    SELECT *, held_to >= $date AS is_open FROM choices
    WHERE panel = $panel AND held_from <= $date
    QUALIFY is_open OR chosen_on = max(chosen_on) OVER (PARTITION BY portfolio, ticker)
        AND NOT bool_or(is_open) OVER (PARTITION BY portfolio, ticker)
)
FROM held LEFT JOIN (
    SELECT portfolio, ticker, NOT bool_or(is_open) AS is_left_over,
        list({chosen_on: chosen_on, is_long: is_long, id: id, arm: arm, asset: asset}
            ORDER BY chosen_on DESC) AS choices
    FROM earlier GROUP BY ALL
) USING (portfolio, ticker)
ORDER BY gross_bps, ticker
"""


@dataclass(frozen=True, slots=True)
class Findings:
    folder: Path
    """The report's files, and for a study a Parquet file for each table of its `Trace`."""
    headline: str
    answer: list[str]
    cautions: list[str]
    blocks: list[dict[str, Any]]
    """The figures and the first table of the report's main sections."""
    tables: list[str]
    portfolios: dict[str, list[str]]
    """By panel, in the report's order."""

    def days(self, panel: str) -> list[Record]:
        """Each portfolio's return on each day, by date."""
        return self._query("FROM days WHERE panel = ? ORDER BY date", [panel])

    def holdings(self, panel: str, date: object) -> list[Record]:
        """What each portfolio held on a day, worst first, with the choices that put it there."""
        return self._query(_HOLDINGS, {"panel": panel, "date": date})

    def _query(self, query: str, values: object) -> list[Record]:
        with engine(threads=1) as con:
            for name in _TRACED:
                file = file_literal(self.folder / f"{name}.parquet")
                con.execute(f"CREATE VIEW {name} AS FROM read_parquet({file})")
            return records(con, query, values)


def find(store: Path, run: str, folder: Path) -> Findings:
    from effortlab.project import StoredRun
    from effortlab_analysis.report import Figure, Table, grid, write_report

    report = StoredRun(store, run).report()
    write_report(report, folder)
    portfolios: dict[str, list[str]] = {}
    if report.trace and len((trace := report.trace()).days):
        for panel, name in trace.days[["panel", "portfolio"]].drop_duplicates().to_numpy():
            portfolios.setdefault(panel, []).append(name)
        with engine() as con:
            for name in _TRACED:
                con.register("frame", getattr(trace, name))
                dates = ("chosen_on", "held_from", "held_to") if name == "choices" else ("date",)
                typed = ", ".join(f"{column}::DATE AS {column}" for column in dates)
                file = literal(folder / f"{name}.parquet")
                con.execute(f"COPY (SELECT * REPLACE ({typed}) FROM frame) TO {file}")
    main = [block for section in report.sections for block in section.on_page]
    first = next((block for block in main if isinstance(block, Table)), None)
    blocks = [
        {"name": block.name, "title": block.title, "note": block.how_to_read}
        | {"grid": asdict(grid(block)) if isinstance(block, Table) else None}
        for block in main
        if isinstance(block, Figure | Table) and (block is first or isinstance(block, Figure))
    ]
    words = report.headline, [*report.answer], [*report.cautions]
    return Findings(folder, *words, blocks, sorted(report.tables), portfolios)
