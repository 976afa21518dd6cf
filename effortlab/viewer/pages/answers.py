"""The grid of rows by arms, and its download."""

import tempfile
from pathlib import Path

from aiohttp import web

from effortlab.viewer import filters as choices
from effortlab.viewer import grid
from effortlab.viewer.download import write_answers
from effortlab.viewer.filters import Filters
from effortlab.viewer.index import Index
from effortlab.viewer.rows import (
    PAGE_ROWS,
    Window,
    read_finals,
    read_outline,
    read_rows,
    read_tally,
)
from effortlab.viewer.site import Visit, if_ready, visit_of, when_current
from effortlab.viewer.worker import in_process
from effortlab_harness.errors import InputError

routes = web.RouteTableDef()


@routes.get("/answers")
async def answers(request: web.Request) -> web.Response:
    visit, filters = visit_of(request), Filters.of(request)
    run, number = await visit.chosen_run(), visit.number("page")
    outline = await visit.look_up(read_outline, run)
    window, rows, index, problem = None, [], None, None
    try:
        filters.check(outline.arms)
        if window := await if_ready(grid.find_rows(visit, run, filters, number)):
            rows = await visit.look_up(read_rows, run, window.rows)
    except InputError as error:
        problem = str(error)
    finals = {}
    if outline.is_cascade and rows:
        ids = tuple(row.id for row in rows)
        finals = await visit.look_up(read_finals, run, ids, outline.generations)
    tally = await if_ready(visit.look_up(read_tally, run))
    try:
        index = await grid.index_if_ready(visit, run)
    except InputError as error:
        problem = problem or f"The filters are not available. {error}"
    is_reading = window is None and problem is None
    return visit.page(
        "answers.html",
        run,
        202 if is_reading else 400 if window is None else 200,
        outline=outline,
        filters=filters,
        arms=[arm for arm in outline.arms if arm in filters.arm or not filters.arm],
        problem=problem,
        tally=tally,
        index=index,
        window=window or Window(0, 0, ()),
        rows=rows,
        finals=finals,
        cells=await grid.cells_of(visit, run, outline, rows, index),
        page_rows=PAGE_ROWS,
        choices=choices,
        grid=grid,
    )


@routes.get("/answers.csv")
async def answers_file(request: web.Request) -> web.StreamResponse:
    filters = Filters.of(request)

    async def chosen(visit: Visit) -> tuple[str, Index, Path | None]:
        run = await visit.chosen_run()
        filters.check((await visit.look_up(read_outline, run)).arms)
        return run, *await grid.selection(visit, run, filters)

    visit, (run, index, found) = visit_of(request), await when_current(request, chosen)
    with tempfile.TemporaryDirectory(dir=visit.site.scratch) as folder:
        file = Path(folder) / "answers.csv"
        await in_process(write_answers, visit.store, run, index, filters, found, file)
        return await visit.download(file)
