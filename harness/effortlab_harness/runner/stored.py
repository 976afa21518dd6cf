"""Replies that are paid for but not yet judged, read in the job's order with flat memory."""

from __future__ import annotations

import itertools
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from effortlab_harness.job import Job, Task
from effortlab_harness.store.database import Connection, rows_of, transaction


def with_tasks(
    job: Job, rows: Iterable[tuple[Any, ...]]
) -> Iterator[tuple[Task, list[tuple[Any, ...]]]]:
    """Rows that begin with a position and come in its order, grouped by their task."""
    groups = itertools.groupby(rows, key=lambda row: row[0])
    ahead, behind = itertools.tee((position, list(group)) for position, group in groups)
    tasks = job.tasks_at(position for position, _ in ahead)
    return ((task, group) for (_, group), task in zip(behind, tasks, strict=False))


def with_texts(con: Connection, query: str, folder: Path) -> Iterator[tuple[Any, ...]]:
    """The rows of a query that has an `attempt` column, each with that attempt's text added.

    Sorting long texts takes memory in proportion to them. So only the rows are sorted, and the
    texts are copied to a file in the order in which they are stored.
    """
    con.execute(f"CREATE OR REPLACE TEMP TABLE unjudged AS {query}")
    [(count,)] = con.execute("SELECT count(*) FROM unjudged").fetchall()
    with tempfile.TemporaryFile(dir=folder) as file:
        starts, sizes = _spool(con, file, count)
        for *row, n in rows_of(con, "SELECT *, rowid FROM unjudged"):
            file.seek(starts[n])
            yield *row, file.read(sizes[n]).decode() or None
    con.execute("DROP TABLE unjudged")


def _spool(con: Connection, file: IO[bytes], count: int) -> tuple[array[int], array[int]]:
    starts, sizes = array("q", bytes(8 * count)), array("q", bytes(8 * count))
    # The join is kept as written, so that the texts stream past the small side.
    con.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    query = """SELECT unjudged.rowid, encode(text) FROM log_attempts JOIN unjudged USING (attempt)
        WHERE text <> ''"""

    def copy() -> None:
        file.seek(0)
        for n, text in rows_of(con, query):
            starts[n], sizes[n] = file.tell(), file.write(text)

    transaction(con, copy)
    con.execute("RESET disabled_optimizers")
    return starts, sizes
