"""Each run's state, progress and spend."""

import time
from dataclasses import replace

from aiohttp import web

from effortlab.viewer.overview import Overview, read_overview
from effortlab.viewer.site import Visit, visit_of
from effortlab_harness.runner import RunStatus

routes = web.RouteTableDef()


@routes.get("/")
async def runs(request: web.Request) -> web.Response:
    visit, overview = visit_of(request), Overview([], {}, {}, time.time())
    if await visit.all_runs():
        overview = await visit.work_out(read_overview)
    shown = [_latest(visit, status, overview.read_at) for status in overview.runs]
    return visit.page(
        "runs.html",
        statuses=sorted(shown, key=lambda status: not status.running),
        charts=overview.charts,
        submitted=overview.submitted,
        now=time.time(),
        counts_are_live=all(
            status.progress.run in visit.live for status in shown if status.running
        ),
        exists=visit.site.layout.exists(),
        nearby=sorted(path.name for path in visit.store.parent.glob("*.duckdb")),
    )


@routes.get("/alive")
async def alive(_: web.Request) -> web.Response:
    return web.Response(status=204)


def _latest(visit: Visit, stored: RunStatus, read_at: float) -> RunStatus:
    """The newer of what the store said and what the run published, so that no count goes back."""
    seen_at, progress = visit.site.last_live.get(stored.progress.run, (0.0, stored.progress))
    if seen_at < read_at or not progress.models:
        return stored
    return replace(stored, progress=progress, running=True)
