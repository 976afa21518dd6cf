"""Each run's progress, spend and night."""

import itertools
from datetime import UTC, datetime
from typing import Any

from aiohttp import web

from effortlab.viewer.charts import Chart, Point, line_chart
from effortlab.viewer.site import SITE

routes = web.RouteTableDef()


@routes.get("/")
async def runs(request: web.Request) -> web.Response:
    site = request.app[SITE]
    overview = await site.renew_overview()
    by_run = itertools.groupby(overview.timeline, lambda step: step["run"])
    timelines = {run: _timeline(list(steps)) for run, steps in by_run}
    # This page shows every run, so it is labelled for every run.
    return site.page(request.clone(rel_url="/"), "runs.html", timelines=timelines)


@routes.get("/alive")
async def alive(_: web.Request) -> web.Response:
    return web.Response(status=204)


def _timeline(steps: list[dict[str, Any]]) -> list[Chart]:
    first, width = steps[0]["first"], steps[0]["width"]
    places = range(max(step["step"] for step in steps) + 1)
    models: dict[str, dict[int, dict[str, Any]]] = {}
    for step in steps:
        models.setdefault(step["model"], {})[step["step"]] = step

    def totals(column: str, scale: float) -> dict[str, list[Point]]:
        return {
            model: [(n, scale * (own.get(n, {}).get(column) or 0)) for n in places]
            for model, own in models.items()
        }

    def clock(place: float) -> str:
        moment = datetime.fromtimestamp(first + place * width, UTC)
        return f"{moment:%d %b %H:%M:%S} UTC" if place == 0 else f"{moment:%d %b %H:%M:%S}"

    latency = {
        model: [(n, step["seconds"]) for n, step in own.items() if step["seconds"] is not None]
        for model, own in models.items()
    }
    spent = {
        model: list(itertools.accumulate(points, lambda total, new: (new[0], total[1] + new[1])))
        for model, points in totals("cost_usd", 1).items()
    }
    return [
        line_chart("Answers a minute", totals("answers", 60 / width), clock),
        line_chart("Failed calls a minute", totals("errors", 60 / width), clock),
        line_chart("Seconds a call, median", latency, clock),
        line_chart("Dollars spent", spent, clock, "${:,.10g}"),
    ]
