"""One row: what was asked, and each arm's reply beside the others."""

import difflib
import re
from collections.abc import Iterator

import orjson
from aiohttp import web

from effortlab.viewer import grid
from effortlab.viewer.filters import Filters
from effortlab.viewer.guard import DOCUMENT_POLICY
from effortlab.viewer.rows import PAGE_ROWS, Row, RowId, read_outline, read_rows
from effortlab.viewer.site import if_ready, visit_of
from effortlab_harness.store import Connection, Record, among, records

SHOWN_CHARACTERS = 200_000
COMPARED_WORDS = 3_000
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

routes = web.RouteTableDef()


@routes.get("/request")
async def one_request(request: web.Request) -> web.Response:
    visit, filters = visit_of(request), Filters.of(request)
    if "date" in visit.query:  # The rest of the address is that of the day that led here.
        filters = Filters(filters.arm)
    run = await visit.chosen_run()
    outline = await visit.look_up(read_outline, run)
    filters.check(outline.arms)
    place = visit.query.get("id", ""), visit.number("generation")
    if (found := await visit.look_up(_read_row, run, place)) is None:
        raise web.HTTPNotFound(text='This run has no row "{}" of generation {}.'.format(*place))
    row, prompts = found
    around: dict[int, RowId] = {}
    line = 1
    if (window := await if_ready(grid.find_rows(visit, run, filters, place))) and window.rows:
        own = window.rows.index(place)
        around, line = dict(enumerate(window.rows, -own)), window.start + own + 1
    index = await grid.index_if_ready(visit, run) if outline.is_comparison else None
    cells = await grid.cells_of(visit, run, outline, [row], index)
    arms = [arm for arm in outline.arms if arm in filters.arm or not filters.arm]
    return visit.page(
        "request.html",
        run,
        row=row,
        outline=outline,
        cells=[cells[*place, arm] for arm in arms if arm in row.cells],
        prompts=[prompt for prompt in prompts if set(prompt["arms"]) & set(arms)],
        around=around,
        line=line,
        page=(line - 1) // PAGE_ROWS + 1,
        images=IMAGES,
        limit=None if "whole" in visit.query else SHOWN_CHARACTERS,
        grid=grid,
    )


@routes.get("/file")
async def attachment(request: web.Request) -> web.Response:
    query = "SELECT media_type, content FROM files WHERE sha256 = ? LIMIT 1"
    wanted = [request.query.get("sha256", "")]
    found = await visit_of(request).site.in_thread(
        lambda con: con.execute(query, wanted).fetchone()
    )
    if found is None:
        raise web.HTTPNotFound(text="The store holds no such file.")
    kind, content = found
    if kind in IMAGES:
        return web.Response(body=content, content_type=kind, headers=DOCUMENT_POLICY)
    # A PDF can hold scripts and links of its own, so it is saved and not opened here.
    saved = {"Content-Disposition": 'attachment; filename="attachment.pdf"', **DOCUMENT_POLICY}
    return web.Response(body=content, content_type="application/octet-stream", headers=saved)


def _read_row(con: Connection, run: str, place: RowId) -> tuple[Row, list[Record]] | None:
    """Read a row with its repairs, and its prompts with the arms that got each."""
    if not (rows := read_rows(con, run, [place], whole=True)):
        return None
    cells = rows[0].cells.values()
    query = "SELECT key, repairs FROM verdicts WHERE run = ?"
    repairs = dict(con.execute(query, [run]).fetchall())
    for cell in cells:
        raw = next((a["text"] for a in cell["attempts"] if a["attempt"] == cell["attempt"]), None)
        text = cell["text"] or raw or ""
        cell["whole"] = _indented(text)
        cell["repairs"] = orjson.loads(repairs.get(cell["key"]) or "[]")
        cell["changes"] = list(_changes(raw, text)) if raw and raw != text else []
    asked = among("prompt_hash", (cell["prompt_hash"] for cell in cells))
    return rows[0], [
        {
            "arms": [cell["arm"] for cell in cells if cell["prompt_hash"] == prompt["prompt_hash"]],
            "messages": orjson.loads(prompt["messages"]),
        }
        for prompt in records(con, f"SELECT DISTINCT * FROM prompts WHERE {asked} ORDER BY ALL")
    ]


def _indented(text: str) -> str:
    """Put a JSON object on several lines. The attempt shows the reply as it came."""
    try:
        value = orjson.loads(text)
    except ValueError:
        return text
    if not isinstance(value, dict) or re.search(r"\d{16}", text):
        return text
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def _changes(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Split a repair into pieces of text, each `same`, `removed` or `added`."""
    old, new = (re.findall(r"\w+|\s+|.", text[:SHOWN_CHARACTERS]) for text in (before, after))
    if max(len(old), len(new)) > COMPARED_WORDS:
        # Matching takes quadratic time, so long replies are compared by lines.
        old, new = (text[:SHOWN_CHARACTERS].splitlines(True) for text in (before, after))
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            yield "same", "".join(old[a:b])
        else:
            yield from (("removed", "".join(old[a:b])), ("added", "".join(new[c:d])))
