"""One row: what was asked, and each arm's reply beside the others."""

import asyncio
import difflib
import re
from collections.abc import Iterator
from typing import Any

import orjson
from aiohttp import web

from effortlab.viewer.filters import Selection
from effortlab.viewer.guard import DOCUMENT_POLICY
from effortlab.viewer.index import Index
from effortlab.viewer.pages.answers import selected
from effortlab.viewer.site import SITE, whole_number
from effortlab_harness.store import Connection, literal, records

SHOWN_CHARACTERS = 200_000
COMPARED_WORDS = 3_000
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

Record = dict[str, Any]

routes = web.RouteTableDef()


@routes.get("/request")
async def one_request(request: web.Request) -> web.Response:
    site = request.app[SITE]
    run = await site.chosen_run(request)
    index, selection = await selected(request, run.progress.run)
    row = request.query.get("id", ""), whole_number(request, "generation")
    cells, neighbours = await asyncio.to_thread(_row, index.value, selection, *row)
    prompts = await site.look_up(lambda con: _add_history(con, run.progress.run, cells))
    return site.page(
        request,
        "request.html",
        run,
        id=row[0],
        generation=row[1],
        index=index.value,
        cells=cells,
        prompts=prompts,
        images=IMAGES,
        limit=SHOWN_CHARACTERS,
        **neighbours,
    )


@routes.get("/file")
async def attachment(request: web.Request) -> web.Response:
    query = "SELECT media_type, content FROM files WHERE sha256 = ? LIMIT 1"
    wanted = [request.query.get("sha256", "")]
    found = await request.app[SITE].look_up(lambda con: con.execute(query, wanted).fetchone())
    if found is None:
        raise web.HTTPNotFound(text="The store holds no such file.")
    kind, content = found
    if kind in IMAGES:
        return web.Response(body=content, content_type=kind, headers=DOCUMENT_POLICY)
    # A PDF can hold scripts and links of its own, so it is saved and not opened here.
    saved = {"Content-Disposition": 'attachment; filename="attachment.pdf"', **DOCUMENT_POLICY}
    return web.Response(body=content, content_type="application/octet-stream", headers=saved)


def _row(
    index: Index, selection: Selection, id: str, generation: int
) -> tuple[list[Record], dict[str, Record | None]]:
    """Its cells, and the rows before and after it under the grid's filters."""
    with index.open() as con:
        query = "SELECT line FROM lines WHERE id = ? AND generation = ?"
        if (found := con.execute(query, [id, generation]).fetchone()) is None:
            raise web.HTTPNotFound(text=f'This run has no row "{id}" of generation {generation}.')
        cells = records(con, "FROM cells WHERE line = ?", found)
        con.execute(f"CREATE TEMP TABLE matching AS {selection.lines}")
        neighbours = {}
        for name, sign, way in (("earlier", "<", "DESC"), ("later", ">", "ASC")):
            near = f"""SELECT id, generation FROM lines WHERE line = (
                SELECT other.line FROM matching AS other, (FROM matching WHERE line = ?) AS own
                WHERE (other.rank, other.line) {sign} (own.rank, own.line)
                ORDER BY other.rank {way}, other.line {way} LIMIT 1)"""
            neighbours[name] = next(iter(records(con, near, found)), None)
    return sorted(cells, key=lambda cell: index.arms.index(cell["arm"])), neighbours


def _add_history(con: Connection, run: str, cells: list[Record]) -> list[Record]:
    """Give each cell its attempts and repairs. Return the prompts, with the arms that got each."""

    def among(column: str) -> str:
        # With IN, DuckDB would unpack every long text in the store before it tests the hash.
        return f"contains({literal(' '.join(cell[column] for cell in cells))}, {column})"

    attempts = records(
        con,
        f"SELECT * EXCLUDE (body_bytes) FROM attempts WHERE {among('key')} ORDER BY received_at",
    )
    repaired = {}
    if any(cell["state"] == "repaired" for cell in cells):
        query = f"SELECT key, text, repairs FROM verdicts WHERE run = ? AND {among('key')}"
        repaired = {row["key"]: row for row in records(con, query, [run]) if row["repairs"]}
    for cell in cells:
        cell["attempts"] = [attempt for attempt in attempts if attempt["key"] == cell["key"]]
        own: Record = next(
            (one for one in cell["attempts"] if one["attempt"] == cell["attempt"]), {}
        )
        raw, verdict = own.get("text") or "", repaired.get(cell["key"], {})
        cell["whole"] = _indented(verdict.get("text") or raw)
        cell["reasoning"] = own.get("reasoning")
        cell["repairs"] = orjson.loads(verdict.get("repairs") or "[]")
        cell["changes"] = list(_changes(raw, verdict["text"])) if verdict.get("text") else []
    return [
        {
            "arms": [cell["arm"] for cell in cells if cell["prompt_hash"] == prompt["prompt_hash"]],
            "messages": orjson.loads(prompt["messages"]),
        }
        for prompt in records(con, f"SELECT DISTINCT * FROM prompts WHERE {among('prompt_hash')}")
    ]


def _indented(text: str) -> str:
    """Short JSON objects read better on several lines. The attempt shows the reply as it came."""
    try:
        value = orjson.loads(text)
    except ValueError:
        return text
    if not isinstance(value, dict) or re.search(r"\d{16}", text):
        return text
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def _changes(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Pieces of text, each `same`, `removed` or `added`."""
    old, new = (re.findall(r"\w+|\s+|.", text[:SHOWN_CHARACTERS]) for text in (before, after))
    if max(len(old), len(new)) > COMPARED_WORDS:
        # Matching takes quadratic time, so long replies are compared by lines.
        old, new = (text[:SHOWN_CHARACTERS].splitlines(True) for text in (before, after))
    for change, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            yield "same", "".join(old[a:b])
        else:
            yield from (("removed", "".join(old[a:b])), ("added", "".join(new[c:d])))
