"""The user's own queries, run where they can reach nothing but the store."""

import asyncio
import itertools
import sys
import tempfile
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from effortlab.output.sql import Rows, as_text, run_query, write_csv
from effortlab.viewer.site import visit_of
from effortlab.viewer.worker import in_process, open_store
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, Record, records

T = TypeVar("T")

LONGEST_SECONDS = 60
SHOWN_ROWS = 500
SHOWN_COLUMNS = 200
SHOWN_CHARACTERS = 500
SAVED_ROWS = 1_000_000
SAVED_BYTES = 2 * 10**9
PROCESS_BYTES = 2 * 10**9

routes = web.RouteTableDef()


def starters() -> dict[str, str]:
    """Each query of the manual by the question that it answers."""
    text = (Path(__file__).parents[1] / "starters.sql").read_text(encoding="utf-8")
    parts = (part.partition("\n") for part in text.split("-- ")[1:])
    return {question: query.strip().removesuffix(";") for question, _, query in parts}


@routes.get("/sql")
async def editor(request: web.Request) -> web.Response:
    visit = visit_of(request)
    query = visit.query.get("q", "").strip()
    await visit.all_runs()
    views = await visit.look_up(_views)
    # A browser is sent the page first and then asks for the rows, so that it can always cancel.
    is_deferred = request.headers.get("Sec-Fetch-Mode") == "navigate" and "now" not in visit.query
    result, error, started = None, None, time.time()
    try:
        if query and not is_deferred:
            result = await _in_time(in_process(_first_rows, visit.store, query))
    except InputError as failure:
        error = str(failure)
    return visit.page(
        "sql.html",
        result=result,
        error=error,
        is_deferred=is_deferred and query,
        started=started,
        seconds=time.time() - started,
        limit=SHOWN_ROWS,
        views=views,
        starters=starters(),
    )


@routes.get("/sql.csv")
async def result_file(request: web.Request) -> web.StreamResponse:
    visit = visit_of(request)
    with tempfile.TemporaryDirectory(dir=visit.site.scratch) as folder:
        file = Path(folder) / "query.csv"
        await _in_time(in_process(_save, visit.store, visit.query.get("q", ""), file))
        return await visit.download(file)


def _views(con: Connection) -> list[Record]:
    return records(
        con,
        """SELECT table_name AS name,
            list([column_name, data_type] ORDER BY column_index) AS columns
        FROM duckdb_columns() SEMI JOIN duckdb_views() ON table_oid = view_oid
        WHERE database_name = current_database() AND NOT starts_with(table_name, 'log_')
            AND NOT internal
        GROUP BY name
        ORDER BY list_position(['results', 'attempts', 'spend', 'runs'], name), name""",
    )


async def _in_time(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, LONGEST_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The query was stopped after {LONGEST_SECONDS} seconds. `effortlab sql` has no limit."
        ) from None


@contextmanager
def _confined(store: Path, query: str) -> Iterator[tuple[list[str], Rows]]:
    """Run a query where it can touch no file, network or setting, and little memory."""
    with open_store(store) as con:
        con.execute(
            """SET TimeZone = 'UTC'; SET max_temp_directory_size = '10GB';
            SET python_enable_replacements = false; SET autoload_known_extensions = false;
            SET enable_external_access = false; SET lock_configuration = true"""
        )
        if sys.platform == "linux":
            import resource

            # DuckDB's own limit does not count single values, such as one huge string.
            # DuckDB 1 has by now reserved many gigabytes that it never uses.
            reserved = int(Path("/proc/self/statm").read_text().split()[5])
            most = reserved * resource.getpagesize() + PROCESS_BYTES
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        yield run_query(con, query)


def _first_rows(store: Path, query: str) -> tuple[list[str], list[list[object]]]:
    """Run a query, and return its names and up to one row more than is shown."""

    def cell(value: object) -> object:
        if value is None or type(value) in (int, float):
            return value
        text = as_text(value)
        return text[:SHOWN_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > SHOWN_CHARACTERS)

    with _confined(store, query) as (names, rows):
        if len(names) > SHOWN_COLUMNS:
            raise InputError(f"The result has over {SHOWN_COLUMNS} columns. Select fewer.")
        return names, [list(map(cell, row)) for row in itertools.islice(rows, SHOWN_ROWS + 1)]


def _save(store: Path, query: str, file: Path) -> None:
    def bounded(rows: Rows) -> Rows:
        for number, row in enumerate(rows):
            if number == SAVED_ROWS or (number % 100 == 0 and file.stat().st_size > SAVED_BYTES):
                raise InputError(
                    f"The result is over {SAVED_ROWS:,} rows or {SAVED_BYTES / 1e9:g} GB. "
                    "Save it with `effortlab sql --format csv`."
                )
            yield row

    with (
        _confined(store, query) as (names, rows),
        file.open("w", encoding="utf-8", newline="") as out,
    ):
        write_csv(names, bounded(rows), out)
