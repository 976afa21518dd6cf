"""What a run found: its decision, its race, and the days and holdings behind a study's returns."""

import asyncio
import itertools
import re
from dataclasses import dataclass
from datetime import date

from aiohttp import web

from effortlab.viewer.charts import Axis, Chart, line_chart
from effortlab.viewer.findings import Findings, find
from effortlab.viewer.guard import DOCUMENT_POLICY
from effortlab.viewer.site import StillReading, Visit, visit_of, when_current
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, Record, records

routes = web.RouteTableDef()


@dataclass(frozen=True, slots=True)
class Days:
    """One panel's portfolios, and their returns by date in the order that the address asks for."""

    panel: str
    portfolios: list[str]
    returns: dict[date, dict[str, Record]]


async def _findings(visit: Visit) -> Findings:
    run = await visit.chosen_run()
    if run in visit.live:
        raise InputError("The results will appear here when the run has ended.")
    return await visit.work_out(find, run)


async def _days(visit: Visit, found: Findings) -> Days:
    panel, sort = (
        visit.query.get("panel", next(iter(found.portfolios), "")),
        visit.query.get("sort"),
    )
    if panel not in found.portfolios:
        known = ", ".join(found.portfolios) or "none"
        raise web.HTTPNotFound(text=f'This run has no portfolios "{panel}". It has: {known}.')
    if sort and sort not in found.portfolios[panel]:
        raise InputError(f'In the address, sort is "{sort}", which is no portfolio of "{panel}".')
    returns: dict[date, dict[str, Record]] = {}
    for row in await asyncio.to_thread(found.days, panel):
        returns.setdefault(row["date"], {})[row["portfolio"]] = row
    if sort:
        sign = -1 if visit.query.get("order") == "best" else 1
        known_days = (day for day in returns if sort in returns[day])
        order = sorted(known_days, key=lambda day: sign * returns[day][sort]["net_bps"])
        returns = {day: returns[day] for day in order} | returns
    return Days(panel, found.portfolios[panel], returns)


@routes.get("/results")
async def results(request: web.Request) -> web.Response:
    visit = visit_of(request)
    run = await visit.chosen_run()
    rounds = await visit.look_up(_rounds, run)
    found, why_not = None, None
    try:
        found = await _findings(visit)
    except InputError as error:
        why_not = str(error)
    days = (
        await _days(visit, found)
        if found and (found.portfolios or "panel" in visit.query)
        else None
    )
    return visit.page(
        "results.html",
        run,
        found=found,
        why_not=why_not,
        # A store that is refused shows no standings either.
        race=_race(rounds) if found or run in visit.live else None,
        standings=[row for row in rounds if row["round"] == rounds[-1]["round"]],
        days=days,
        returns=days and _cumulative(visit, run, days),
    )


@routes.get("/day")
async def day(request: web.Request) -> web.Response:
    visit = visit_of(request)
    found = await _findings(visit)
    days, wanted = await _days(visit, found), visit.query.get("date", "")
    dates = [day.isoformat() for day in days.returns]
    if wanted not in dates:
        raise web.HTTPNotFound(text=f'This run has no return on "{wanted}".')
    returns = days.returns[date.fromisoformat(wanted)]
    held: dict[str, list[Record]] = {}
    for row in await asyncio.to_thread(found.holdings, days.panel, date.fromisoformat(wanted)):
        held.setdefault(row["portfolio"], []).append(row)
    return visit.page(
        "day.html",
        await visit.chosen_run(),
        earned=[
            returns[name] | {"number": number}
            for number, name in enumerate(days.portfolios, 1)
            if name in returns
        ],
        held=held,
        around=dict(enumerate(dates, -dates.index(wanted))),
        panel=days.panel,
        date=wanted,
    )


@routes.get("/report")
async def report(request: web.Request) -> web.Response:
    """The report as `analyze` writes it, under a way back and links to its tables."""
    visit = visit_of(request)
    found = await _findings(visit)
    if visit.as_of and not visit.live:
        raise StillReading  # The report runs no script, so it could not renew itself.
    links = visit.site.templates.get_template("report.html").render(
        run=await visit.chosen_run(), tables=found.tables, as_of=visit.as_of
    )
    page = (found.folder / "report.html").read_text(encoding="utf-8")
    page = re.sub(r"<body[^>]*>", lambda opening: opening[0] + links, page, count=1)
    return web.Response(text=page, content_type="text/html", headers=DOCUMENT_POLICY)


@routes.get("/figure")
async def figure(request: web.Request) -> web.StreamResponse:
    found, name = await _findings(visit_of(request)), request.query.get("name")
    if name not in [block["name"] for block in found.blocks if not block["grid"]]:
        raise web.HTTPNotFound(text="The report has no such figure.")
    return web.FileResponse(found.folder / "figures" / f"{name}.svg", headers=DOCUMENT_POLICY)


@routes.get("/table.csv")
async def table(request: web.Request) -> web.StreamResponse:
    found, name = await when_current(request, _findings), request.query.get("name")
    if name not in found.tables:
        raise web.HTTPNotFound(text="The report has no such table.")
    return await visit_of(request).download(found.folder / f"{name}.csv")


def _rounds(con: Connection, run: str) -> list[Record]:
    return records(con, "FROM race_rounds WHERE run = ? ORDER BY round, arm", [run])


def _cumulative(visit: Visit, run: str, days: Days) -> Chart:
    dates = sorted(days.returns)
    lines: dict[str, list[float | None]] = {}
    for name in days.portfolios:
        earned = [days.returns[day].get(name, {}).get("net_bps") for day in dates]
        totals = itertools.accumulate((bps or 0) / 100 for bps in earned)
        lines[name] = [None if bps is None else t for bps, t in zip(earned, totals, strict=True)]

    def named(ordinal: float) -> str:
        return date.fromordinal(int(ordinal)).isoformat()

    places = [day.toordinal() for day in dates]
    return line_chart(
        "Sum of daily returns, after trading costs",
        Axis.over(places, named),
        places,
        lines,
        "{}%",
        lambda ordinal: visit.site.url("/day", run=run, panel=days.panel, date=named(ordinal)),
    )


def _race(rounds: list[Record]) -> Chart | None:
    """Chart each arm's score by round. Its line ends where it stopped being asked."""
    scores = {(r["arm"], r["rows"]): 100 * r["score"] for r in rounds if r["score"] is not None}
    if not (places := sorted({rows for _, rows in scores})):
        return None
    lines = {arm: [scores.get((arm, rows)) for rows in places] for arm, _ in sorted(scores)}
    axis = Axis.over(places, "{:,.0f} rows".format)
    return line_chart("Score as more rows are asked", axis, places, lines, "{}%", from_zero=False)
