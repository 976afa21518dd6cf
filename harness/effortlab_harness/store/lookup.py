"""Reading a few rows of a large store through its views, without unpacking the others' texts."""

import re
from collections.abc import Collection, Iterable

from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection, literal

_TELLING_CHARACTERS = 24
_SELDOM_SHOWN = ("body", "body_base64", "reasoning", "logprobs")


def escape_pattern(text: str) -> str:
    """`text` as a regular expression of DuckDB's that matches it alone."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def among(column: str, values: Iterable[str]) -> str:
    """SQL that holds where `column` begins as one of `values` does.

    DuckDB tests a pattern while it scans. With IN, it would first unpack every long text.
    """
    starts = {
        escape_pattern(value[:_TELLING_CHARACTERS]) + "$" * (len(value) < _TELLING_CHARACTERS)
        for value in values
    }
    pattern = literal(f"^(?:{'|'.join(sorted(starts))})")
    return f"regexp_matches({column}, {pattern})" if starts else "false"


def narrow(con: Connection, run: str, rows: Collection[tuple[str, int]], *, bodies: bool) -> None:
    """Make this connection's views hold only a run's requests with these ids and generations.

    A view finds a temporary table before the store's own. Without `bodies`, attempts have their
    text but no body or reasoning.
    """
    ids, generations = [id for id, _ in rows], [generation for _, generation in rows]
    con.execute(
        f"""CREATE TEMP TABLE log_wanted AS FROM log_wanted
        SEMI JOIN (SELECT unnest($ids::VARCHAR[]) AS id, unnest($numbers::INT[]) AS generation)
            USING (id, generation)
        WHERE run = $run AND {among("id", ids)}""",
        {"run": run, "ids": ids, "numbers": generations},
    )
    keys = among("key", (key for (key,) in con.execute("SELECT key FROM log_wanted").fetchall()))
    columns = (
        f"NULL::{kind} AS {name}" if name in _SELDOM_SHOWN and not bodies else name
        for name, kind in schema.tables()["attempts"].items()
    )
    con.execute(
        f"""CREATE TEMP TABLE log_verdicts AS FROM log_verdicts WHERE {keys};
        CREATE TEMP TABLE log_attempts AS
        SELECT {", ".join(columns)} FROM log_attempts WHERE {keys}"""
    )
