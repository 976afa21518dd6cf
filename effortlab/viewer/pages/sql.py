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
from effortlab.viewer.site import SITE, download
from effortlab.viewer.worker import MEMORY_MB, in_process
from effortlab_harness.errors import InputError
from effortlab_harness.store import connect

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
    site, query = request.app[SITE], request.query.get("q", "").strip()
    overview = await site.renew_overview()
    result, error, started = None, None, time.monotonic()
    try:
        if query:
            result = await _in_time(in_process(_first_rows, site.layout.database, query))
    except InputError as failure:
        error = str(failure)
    return site.page(
        # A query may read any run, so the page is labelled for all.
        request.clone(rel_url=request.rel_url.without_query_params("run")),
        "sql.html",
        result=result,
        error=error,
        seconds=time.monotonic() - started,
        limit=SHOWN_ROWS,
        views=overview.views,
        starters=starters(),
    )


@routes.get("/sql.csv")
async def result_file(request: web.Request) -> web.StreamResponse:
    site, query = request.app[SITE], request.query.get("q", "")
    with tempfile.TemporaryDirectory(dir=site.scratch) as folder:
        file = Path(folder) / "query.csv"
        await _in_time(in_process(_save, site.layout.database, query, file))
        return await download(request, file, file.name)


async def _in_time(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, LONGEST_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The query was stopped after {LONGEST_SECONDS} seconds. `effortlab sql` has no limit."
        ) from None


@contextmanager
def _confined(store: Path, query: str) -> Iterator[tuple[list[str], Rows]]:
    with connect(store, memory_mb=MEMORY_MB) as con:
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
    """One row more than is shown, if there is one."""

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
