"""Reading requests' results, with memory that does not grow with their texts.

The view `results` defines a result. DuckDB cannot join or sort a million long texts in little
memory, so here the short columns are sorted alone, and the texts are added from spools.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from effortlab_harness.store.database import Connection, literal, transaction
from effortlab_harness.store.spool import JoinedRows, Spool

LONG_COLUMNS = ("reasoning", "logprobs")
"""What an attempt holds beside its text that is too long to sort."""


def accepted_text(prefix: str = "") -> str:
    """SQL for the view's `text`, from the columns that `with_replies` adds."""
    text = f"coalesce({prefix}repaired, {prefix}raw)"
    return f"if({prefix}state IN ('valid', 'repaired'), {text}, NULL)"


def with_replies(
    con: Connection,
    run: str,
    query: str,
    order: Sequence[str],
    folder: Path,
    *,
    prefixes: Sequence[str] = ("",),
    long_columns: Sequence[str] = (),
    inputs: str | None = None,
) -> JoinedRows:
    """A query's rows in `order`, with the reply that each column `<prefix>attempt` names.

    That adds `<prefix>raw`, `<prefix>repaired`, `<prefix>tool_calls` and the attempt's
    `long_columns`. `inputs` is a query for `digest` and `input`, joined by `input_digest`.
    The rows wait in `folder`, and need `con` no longer.
    """
    # In two steps, since DuckDB cannot put the joins and the sort on disk at once.
    [(memory,)] = con.execute("SELECT current_setting('memory_limit')").fetchall()
    transaction(con, lambda: con.execute(f"CREATE TEMP TABLE unsorted AS {query}"))
    rows = JoinedRows(Spool(con, f"FROM unsorted ORDER BY {', '.join(order)}", folder / "rows"))
    con.execute(f"SET memory_limit = {literal(memory)}")  # The sort may have raised it.
    attempts = " UNION ALL ".join(f"SELECT hash({at}attempt) FROM unsorted" for at in prefixes)
    wanted = f"hash(attempt) IN ({attempts})"
    replies = {
        "raw": f"""SELECT {", ".join(["attempt AS raw_of, text AS raw", *long_columns])}
            FROM log_attempts WHERE {wanted}""",
        "repaired": f"""SELECT attempt AS repair_of, text AS repaired, tool_calls FROM verdicts
            WHERE run = {literal(run)} AND (text IS NOT NULL OR tool_calls IS NOT NULL)""",
    }
    spools = [Spool(con, texts, folder / name) for name, texts in replies.items()]
    given = Spool(con, inputs, folder / "given") if inputs else None
    con.execute("DROP TABLE unsorted")
    for spool in spools:
        for prefix in prefixes:
            rows.join(spool, f"{prefix}attempt", prefix)
    if given:
        rows.join(given, "input_digest", "")
    return rows


def with_texts(con: Connection, query: str, folder: Path) -> Iterator[tuple[Any, ...]]:
    """The rows of a query that has an `attempt` column, each with its text and turn added."""
    con.execute(f"CREATE OR REPLACE TEMP TABLE unjudged AS {query}")
    texts = """SELECT attempt AS text_of, text, turn FROM log_attempts
        WHERE hash(attempt) IN (SELECT hash(attempt) FROM unjudged)
            AND (text <> '' OR turn <> '')"""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        rows = JoinedRows(Spool(con, "FROM unjudged", Path(scratch, "rows")))
        rows.join(Spool(con, texts, Path(scratch, "texts")), "attempt", "reply_")
        con.execute("DROP TABLE unjudged")
        for part in rows.slices():
            columns = rows.batch(part).drop_columns("reply_text_of").columns
            yield from zip(*(column.to_pylist() for column in columns), strict=True)
