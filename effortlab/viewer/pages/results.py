"""What a run found: its decision, its race, and the days and holdings behind a study's returns."""

import itertools
from collections import defaultdict
from datetime import date
from pathlib import Path
from typing import Any

from aiohttp import web

from effortlab.viewer.charts import Chart, Point, line_chart
from effortlab.viewer.findings import Findings, find
from effortlab.viewer.guard import DOCUMENT_POLICY
from effortlab.viewer.site import SITE, url
from effortlab.viewer.worker import in_process
from effortlab_harness.errors import InputError
from effortlab_harness.runner import RunStatus
from effortlab_harness.store import engine, file_literal, records

routes = web.RouteTableDef()


async def _findings(request: web.Request, run: RunStatus) -> Findings:
    site, name = request.app[SITE], run.progress.run
    reading = await site.cache.get(
        ("findings", name), lambda folder: in_process(find, site.layout.database, name, folder)
    )
    return reading.value


@routes.get("/results")
async def results(request: web.Request) -> web.Response:
    site = request.app[SITE]
    run = await site.chosen_run(request)
    rounds = [row for row in site.overview.races if row["run"] == run.progress.run]
    found, panels, returns = None, [], None
    why_not = "The results will appear here when the run has ended."
    try:
        found = None if run.running else await _findings(request, run)
    except InputError as error:
        why_not = str(error)
    if found and (found.folder / "returns.parquet").exists():
        days = _query(found.folder, "FROM returns")
        panels = list(dict.fromkeys(day["panel"] for day in days))
        panel = request.query.get("panel", panels[0])
        returns = _cumulative(run.progress.run, panel, [d for d in days if d["panel"] == panel])
    return site.page(
        request,
        "results.html",
        run,
        running=run.running,
        found=found,
        why_not=why_not,
        race=_race(rounds) if rounds else None,
        standings=[row for row in rounds if row["round"] == rounds[-1]["round"]],
        panels=panels,
        returns=returns,
    )


@routes.get("/day")
async def day(request: web.Request) -> web.Response:
    site = request.app[SITE]
    run = await site.chosen_run(request)
    folder = (await _findings(request, run)).folder
    wanted = {name: request.query.get(name, "") for name in ("panel", "date")}
    query = """
        SELECT *, lag(date) OVER days AS earlier, lead(date) OVER days AS later
        FROM returns WHERE panel = $panel WINDOW days AS (PARTITION BY portfolio ORDER BY date)
        QUALIFY date::VARCHAR = $date ORDER BY portfolio"""
    if not (folder / "returns.parquet").exists() or not (earned := _query(folder, query, wanted)):
        raise web.HTTPNotFound(text=f'This run has no return on "{wanted["date"]}".')
    held = _query(
        folder,
        """SELECT p.* FROM positions AS p JOIN returns AS r USING (panel, portfolio)
        WHERE panel = $panel AND r.date::VARCHAR = $date AND formed <= formed_by
        QUALIFY dense_rank() OVER (PARTITION BY portfolio ORDER BY formed DESC) <= cohorts
        ORDER BY portfolio, formed DESC, weight DESC, ticker""",
        wanted,
    )
    return site.page(request, "day.html", run, earned=earned, held=held, **wanted)


@routes.get("/report")
@routes.get("/figure")
async def report_file(request: web.Request) -> web.StreamResponse:
    found = await _findings(request, await request.app[SITE].chosen_run(request))
    file = found.folder / "report.html"
    if request.path == "/figure":
        if (name := request.query.get("name")) not in [block["name"] for block in found.blocks]:
            raise web.HTTPNotFound(text="The report has no such figure.")
        file = found.folder / "figures" / f"{name}.svg"
    return web.FileResponse(file, headers=DOCUMENT_POLICY)


def _query(folder: Path, query: str, values: object = None) -> list[dict[str, Any]]:
    with engine(threads=1) as con:
        for name in ("returns", "positions"):
            file = file_literal(folder / f"{name}.parquet")
            con.execute(f"CREATE VIEW {name} AS FROM read_parquet({file})")
        return records(con, query, values)


def _cumulative(run: str, panel: str, days: list[dict[str, Any]]) -> Chart:
    lines: dict[str, list[Point]] = defaultdict(list)
    for row in sorted(days, key=lambda row: row["date"]):
        line = lines[row["portfolio"]]
        so_far = line[-1][1] if line else 0
        line.append((row["date"].toordinal(), so_far + (row["net_bps"] or 0) / 100))

    def named(ordinal: float) -> str:
        return date.fromordinal(int(ordinal)).isoformat()

    return line_chart(
        "Sum of daily returns, after trading costs",
        lines,
        named,
        "{:,.10g}%",
        lambda ordinal: url("/day", run=run, panel=panel, date=named(ordinal)),
    )


def _race(rounds: list[dict[str, Any]]) -> Chart:
    """An arm's line ends where it stopped being asked."""
    scored = sorted((row for row in rounds if row["score"] is not None), key=lambda row: row["arm"])
    lines = {
        arm: list(dict.fromkeys((row["rows"], 100 * row["score"]) for row in own))
        for arm, own in itertools.groupby(scored, lambda row: row["arm"])
    }
    title = "Score as more rows are asked"
    return line_chart(title, lines, "{:,.0f} rows".format, "{:.10g}%", from_zero=False)
