"""What the grid and the page of one row share: which rows match, and what each cell says."""

import asyncio
from pathlib import Path
from typing import Any

import orjson

from effortlab.viewer.filters import Filters, search
from effortlab.viewer.index import Index, build_index
from effortlab.viewer.rows import Outline, Row, RowId, Window, as_shown, in_input_order, window_of
from effortlab.viewer.site import Visit, if_ready
from effortlab_harness.dispatch import Reason, Standing
from effortlab_harness.store import Connection, Record

_LONGEST_READING = 40


async def selection(visit: Visit, run: str, filters: Filters) -> tuple[Index, Path | None]:
    """The run's index, and the result of the filters' search if they have one."""
    searching = (search, run, filters.text, filters.within)
    if filters.text:
        await if_ready(visit.work_out(*searching, wait=False))  # It starts beside the index.
    index = await visit.work_out(build_index, run)
    return index, await visit.work_out(*searching) if filters.text else None


async def find_rows(visit: Visit, run: str, filters: Filters, place: int | RowId) -> Window:
    """A page of the matching rows, or one row with its neighbours. Only filters need the index."""
    if not filters.need_index:
        return await visit.look_up(_unfiltered, run, place)
    index, found = await selection(visit, run, filters)

    def filtered() -> Window:
        with index.open() as con:
            return window_of(con, filters.lines(con, index, found), place)

    name = index.file, found, filters, place
    return await visit.read(visit.site.quick, name, lambda _: asyncio.to_thread(filtered))


def _unfiltered(con: Connection, run: str, place: int | RowId) -> Window:
    return window_of(con, in_input_order(run), place)


async def index_if_ready(visit: Visit, run: str) -> Index | None:
    """Start the index, without waiting for it."""
    return await if_ready(visit.work_out(build_index, run, wait=False))


async def cells_of(
    visit: Visit, run: str, outline: Outline, rows: list[Row], index: Index | None
) -> dict[tuple[str, int, str], Record]:
    """Each cell by id, generation and arm, with its score and the reason why it is pending."""
    ids = [(row.id, row.generation) for row in rows]
    scored = await asyncio.to_thread(index.scores, ids) if index else []
    # The index may be older than the rows, and a score belongs to one reply.
    scores = {(s["id"], s["generation"], s["arm"], s["attempt"]): s for s in scored}
    cells = {}
    for row in rows:
        for arm, cell in row.cells.items():
            place = row.id, row.generation, arm
            own = scores.get((*place, cell["attempt"]), {})
            cells[place] = cell | {"score": own.get("score"), "read_as": own.get("answer")}
            if cell["state"] == "pending":
                cells[place]["reason"] = _why_pending(visit, run, outline, cell)
    return cells


def _why_pending(visit: Visit, run: str, outline: Outline, cell: Record) -> str | None:
    failed = [a["reason"] for a in cell["attempts"] if a["outcome"] != "answered" and a["reason"]]
    if live := visit.live.get(run):
        model = live.models.get(cell["model"])
        standing = model.standing(running=True) if model else None
    else:
        note, reason = outline.stops.get(cell["model"], (None, None))
        standing = Standing.because(reason or (Reason.FAULT if note else Reason.UNSENT), note)
    said = [f"{cell['model']} {standing}"] if standing and standing.reason else []
    said += [f"Its last call: {why}" for why in failed[-1:] if why not in "".join(said)]
    return " ".join(said) or None


def shown(cell: Record, show: str, outline: Outline) -> str | None:
    """The part of a cell's reply that the grid shows, as the model wrote it."""
    if cell["tool_calls"] and not show.startswith("reply."):
        return "\n".join(map(call_text, cell["tool_calls"]))
    text: str | None = cell["text"]
    path = [show.removeprefix("reply.")] if show.startswith("reply.") else []
    if not show and outline.answer_field:
        path = outline.answer_field.split(".")
    if text is None:
        return None
    try:
        value: Any = orjson.loads(text)
        for name in path:
            value = value[name]
    except (ValueError, LookupError, TypeError):
        return "" if show.startswith("reply.") else text
    return as_shown(value) if path or "\\u" in text else text


def read_as(cell: Record, text: str | None) -> str | None:
    """What the scorer took from a longer reply, if that is short and not already plain."""
    answer: str | None = cell["read_as"]
    if not answer or len(answer) > _LONGEST_READING or cell["tool_calls"]:
        return None
    return answer if len(answer) < len((text or "").strip()) / 2 else None


def json_type(value: object) -> str:
    names = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
    return names.get(type(value), "number")


def call_text(call: Record) -> str:
    """A tool call as one line, in which a string keeps its quotes and a number has none."""
    arguments = call.get("arguments")
    if not isinstance(arguments, dict):
        return f"{call.get('name')}({as_shown(arguments)})"
    written = (f"{name}={orjson.dumps(value).decode()}" for name, value in arguments.items())
    return f"{call.get('name')}({', '.join(written)})"
