"""A run's rows as the store holds them: their order, and each arm's result for a few of them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from effortlab_harness.dispatch import Reason
from effortlab_harness.runner import last_stops
from effortlab_harness.store import (
    Connection,
    Failures,
    Record,
    among,
    failures_by_cause,
    literal,
    narrow,
    records,
)

PAGE_ROWS = 50
LISTED_CAUSES = 200
ARM = "concat_ws('/', model, effort, nullif(variant, 'default'))"
"""SQL for an arm's name."""

RowId = tuple[str, int]
"""An id and a generation."""


@dataclass(frozen=True, slots=True)
class Outline:
    """What the pages need to know of a run to lay out its rows."""

    arms: list[str]
    generations: int
    is_cascade: bool
    is_comparison: bool
    is_judged: bool
    answer_field: str | None
    """The part of a reply that a comparison scores."""
    truth_column: str | None
    stops: dict[str, tuple[str | None, Reason | None]]


def read_outline(con: Connection, run: str) -> Outline:
    arms = con.execute(
        f"""SELECT {ARM}, generations FROM (
            SELECT model, effort, variant, max(generation) AS generations FROM wanted
            WHERE run = $run GROUP BY ALL
        ), (FROM runs WHERE run = $run)
        ORDER BY starts_with(variant, 'judge:'), list_position(arms ->> '$[*].model', model),
            list_position(list_zip(arms ->> '$[*].model', arms ->> '$[*].effort'), (model, effort)),
            list_position(json_keys(settings, '$.prompts.templates'), variant), variant""",
        {"run": run},
    ).fetchall()
    [(compares, scorer, answer, truth)] = con.execute(
        """SELECT json_type(settings, 'compare') = 'OBJECT', settings ->> '$.compare.scorer',
            settings ->> '$.compare.answer', facts ->> '$.compare.truth' FROM runs WHERE run = ?""",
        [run],
    ).fetchall()
    names, generations = [name for name, _ in arms], max((last for _, last in arms), default=1)
    is_cascade = bool(con.execute("SELECT 1 FROM cascades WHERE run = ?", [run]).fetchone())
    scoring = bool(compares), scorer == "judge", answer, truth
    return Outline(names, generations, is_cascade, *scoring, last_stops(con, run))


@dataclass(frozen=True, slots=True)
class Tally:
    """A run's requests by state, and its failures by cause."""

    states: dict[str, int]
    failures: list[Failures]


def read_tally(con: Connection, run: str) -> Tally:
    query = "SELECT state, count(*) FROM states WHERE run = ? GROUP BY 1 ORDER BY 2 DESC, 1"
    states = dict(con.execute(query, [run]).fetchall())
    has_failures = states.keys() & {"invalid", "rejected"}
    return Tally(states, failures_by_cause(con, run, LISTED_CAUSES) if has_failures else [])


def in_input_order(run: str) -> str:
    """A query for a run's rows, each with its number as `line`."""
    return f"""SELECT row_number() OVER (ORDER BY min(input_row), id, generation)::INTEGER AS line,
        id, generation FROM wanted WHERE run = {literal(run)} GROUP BY id, generation"""


@dataclass(frozen=True, slots=True)
class Window:
    """Some consecutive rows of all that match."""

    count: int
    start: int
    """How many come before them."""
    rows: tuple[RowId, ...]


def window_of(con: Connection, lines: str, place: int | RowId) -> Window:
    """Cut a page from a query for `line`, `id` and `generation`, or a row with its neighbours."""
    con.execute(f"CREATE TEMP TABLE matching AS {lines}")
    [(count,)] = con.execute("SELECT count(*) FROM matching").fetchall()
    if isinstance(place, int):
        last_page = max(count - 1, 0) // PAGE_ROWS
        start, size = min(max(place - 1, 0), last_page) * PAGE_ROWS, PAGE_ROWS
    else:
        query = "SELECT line FROM matching WHERE id = ? AND generation = ?"
        if (found := con.execute(query, place).fetchone()) is None:
            return Window(count, 0, ())
        start, size = max(found[0] - 2, 0), 3
    query = "SELECT id, generation FROM matching WHERE line BETWEEN ? AND ? ORDER BY line"
    return Window(count, start, tuple(con.execute(query, [start + 1, start + size]).fetchall()))


@dataclass(frozen=True, slots=True)
class Row:
    """One input row and generation, with each arm's result."""

    id: str
    generation: int
    input: dict[str, str]
    cells: dict[str, Record]
    """By arm: a row of the view `results`, with its `attempts`."""


def read_rows(con: Connection, run: str, ids: Sequence[RowId], whole: bool = False) -> list[Row]:
    """Read these rows. With `whole`, their attempts have their reasoning and raw bodies too."""
    narrow(con, run, ids, bodies=whole)
    attempts: dict[str, list[Record]] = {}
    for attempt in records(con, "FROM attempts ORDER BY received_at, attempt"):
        attempts.setdefault(attempt["key"], []).append(attempt)
    query = "SELECT id, max(input_digest) FROM wanted GROUP BY id"
    digests = dict(con.execute(query).fetchall())
    query = f"FROM stored_inputs WHERE {among('digest', filter(None, digests.values()))}"
    inputs = {row["digest"]: row["input"] for row in records(con, query)}
    rows: dict[RowId, Row] = {}
    query = f"""SELECT {ARM} AS arm, * EXCLUDE (input, reply, logprobs) FROM results
        WHERE run = ? ORDER BY input_row"""
    for cell in records(con, query, [run]):
        id, generation = place = cell["id"], cell["generation"]
        if place not in rows:
            given = orjson.loads(inputs.get(digests[id]) or cell["labels"] or "{}")
            rows[place] = Row(id, generation, {k: as_shown(v) for k, v in given.items()}, {})
        cell["attempts"] = attempts.get(cell["key"], [])
        cell["tool_calls"] = orjson.loads(cell.get("tool_calls") or "[]")
        rows[place].cells[cell["arm"]] = cell
    return [rows[place] for place in ids if place in rows]


def read_finals(
    con: Connection, run: str, ids: Sequence[str], generations: int
) -> dict[str, Record]:
    """Read a cascade's final answer to each of these rows, and which request gave it."""
    narrow(con, run, list(itertools.product(ids, range(1, generations + 1))), bodies=False)
    query = f"""SELECT final.*, {ARM} AS arm, generation FROM cascade_answers AS final
        JOIN cascade_states USING (run, id) WHERE run = ?"""
    return {row["id"]: row | {"tool_calls": []} for row in records(con, query, [run])}


def as_shown(value: Any) -> str:
    """A JSON value as text, with no quotes round a string."""
    if value is None or isinstance(value, str):
        return value or ""
    return orjson.dumps(value).decode()
