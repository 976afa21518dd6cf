"""The grid of rows by arms, and its download."""

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from aiohttp import web

from effortlab.viewer import filters
from effortlab.viewer.cache import Reading
from effortlab.viewer.download import write_answers
from effortlab.viewer.filters import Selection
from effortlab.viewer.index import Index, build_index
from effortlab.viewer.site import SITE, download, whole_number
from effortlab.viewer.worker import in_process
from effortlab_harness.store import records

PAGE_LINES = 50

routes = web.RouteTableDef()


async def selected(request: web.Request, run: str) -> tuple[Reading[Index], Selection]:
    site, query = request.app[SITE], request.query
    store, renew = site.layout.database, "renew" in query
    index = await site.cache.get(
        ("index", run), lambda folder: in_process(build_index, store, run, folder), renew=renew
    )
    found = None
    if text := query.get("text"):
        within = query.get("within", "reply")
        search = await site.cache.get(
            ("search", run, text, within, index.taken_at),
            lambda folder: in_process(filters.search, store, run, text, within, folder),
        )
        found = search.value
    return index, filters.select(query, found)


@routes.get("/answers")
async def answers(request: web.Request) -> web.Response:
    site = request.app[SITE]
    run = await site.chosen_run(request)
    index, selection = await selected(request, run.progress.run)
    if "renew" in request.query:
        raise web.HTTPFound(request.rel_url.without_query_params("renew"))
    number = max(whole_number(request, "page"), 1)
    count, lines = await asyncio.to_thread(_page, index.value, selection, number)
    return site.page(
        request,
        "answers.html",
        run,
        reading=index,
        index=index.value,
        lines=lines,
        count=count,
        number=number,
        pages=-(-count // PAGE_LINES),
        choices=filters,
    )


def _page(index: Index, selection: Selection, number: int) -> tuple[int, list[dict[str, Any]]]:
    with index.open() as con:
        con.execute(f"CREATE TEMP TABLE matching AS {selection.lines}")
        [(count,)] = con.execute("SELECT count(*) FROM matching").fetchall()
        wanted = con.execute(
            "SELECT line FROM matching ORDER BY rank, line LIMIT ? OFFSET ?",
            [PAGE_LINES, (number - 1) * PAGE_LINES],
        ).fetchall()
        lines: dict[int, dict[str, Any]] = {line: {"cells": {}} for (line,) in wanted}
        listed = f"line IN ({', '.join(map(str, lines)) or 'NULL'})"
        for line in records(con, f"FROM lines WHERE {listed}"):
            lines[line["line"]] |= line
        for cell in records(
            con,
            f"""SELECT line, arm, state, shortened(reason) AS reason, {selection.shown} AS shown,
                input, truth, score, cost_usd, reasoning_tokens FROM cells WHERE {listed}""",
        ):
            line = lines[cell["line"]]
            line["cells"][cell["arm"]] = cell
            line |= {name: line.get(name) or cell[name] for name in ("input", "truth")}
    return count, list(lines.values())


@routes.get("/answers.csv")
async def answers_file(request: web.Request) -> web.StreamResponse:
    site = request.app[SITE]
    run = await site.chosen_run(request)
    index, selection = await selected(request, run.progress.run)
    with tempfile.TemporaryDirectory(dir=site.scratch) as folder:
        file = Path(folder) / "answers.csv"
        store, name = site.layout.database, run.progress.run
        await in_process(write_answers, store, name, run.simulated, index.value, selection, file)
        return await download(request, file, file.name)
