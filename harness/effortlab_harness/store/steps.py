"""Telling whether the runs that a `sql` step reads are finished, and still as it read them."""

from collections.abc import Collection

import orjson

from effortlab_harness.store.database import Connection

READS = "reads"
"""The fact under which a step records `marks_of` the runs that it read."""


def marks_of(con: Connection, runs: Collection[str]) -> dict[str, str]:
    """Give each run a hash that changes with any of its rows or answers."""
    query = """SELECT run, bit_xor(md5_number(concat_ws(
            ' ', id, model, effort, variant, generation, key, state, attempt, input_digest
        )))::VARCHAR FROM answers WHERE list_contains(?, run) GROUP BY run"""
    found = dict(con.execute(query, [list(runs)]).fetchall()) if runs else {}
    return {run: found.get(run, "") for run in sorted(runs)}


def stale_steps(con: Connection) -> dict[str, str]:
    """Find the steps whose input has changed since they ran, each with the reason in words."""
    query = f"SELECT run, facts -> '{READS}' AS marks FROM runs WHERE marks IS NOT NULL"
    steps = {run: orjson.loads(marks) for run, marks in con.execute(query).fetchall()}
    now = marks_of(con, {run for marks in steps.values() for run in marks})
    stale: dict[str, str] = {}
    # Each pass follows the chains one step further.
    for _ in steps:
        for step, marks in steps.items():
            for run, mark in marks.items():
                if mark != now[run]:
                    stale[step] = f'its input "{run}" has changed since it ran'
                elif run in stale:
                    stale.setdefault(step, f'its input "{run}" is out of date')
    return stale


def why_unfinished(con: Connection, runs: Collection[str]) -> str | None:
    """Say which of these runs is not finished, if any."""
    query = """SELECT run, count(*) FROM states WHERE state = 'pending' AND list_contains(?, run)
        GROUP BY run ORDER BY run"""
    for run, pending in con.execute(query, [list(runs)]).fetchall() if runs else ():
        return f'its input "{run}" has {pending:,} requests pending'
    stale = stale_steps(con) if runs else {}
    return next((f'its input "{run}" is out of date' for run in runs if run in stale), None)
