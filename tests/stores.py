"""Small stores written straight into a journal, for tests that need no server."""

from datetime import datetime, timedelta
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq

from effortlab_harness.store import fold as folding
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect

_SERIAL = count(1)


def write_run(store, wants, answered, *, run="study", hashes="{}", returns=None):
    """A run with a task for each letter of `wants`. Each answer names its store, and costs $1."""
    revision = f"{next(_SERIAL):08x}" * 2
    now = datetime(2026, 1, 1) + timedelta(seconds=next(_SERIAL))
    arm = {"run": run, "model": "m", "effort": "low"}
    with Journal(store) as journal:
        protocol = {"design": "prompts", "hashes": hashes, "settings": '{"reasks": 1}'}
        journal.append(
            "revisions", {"run": run, "revision": revision, "recorded_at": now, **protocol}
        )
        for key in wants:
            task = {"id": key, "generation": 1, "key": key, "prompt_hash": key}
            journal.append("wanted", {**arm, **task, "revision": revision})
        if returns:
            part = {"name": "returns", "part": "2024", "digest": str(returns), "recorded_at": now}
            with journal.bundle() as folder:
                rows = {"digest": [str(returns)], "ticker": ["T"], "close_to_close": [returns]}
                pq.write_table(pa.table(rows), folder / "returns.parquet")
                pq.write_table(
                    pa.Table.from_pylist([{"run": run, **part}]), folder / "parts.parquet"
                )
    answer(store, answered, run=run)
    return store


def answer(store, keys, *, run="study", state="valid"):
    now = datetime(2026, 1, 1) + timedelta(seconds=next(_SERIAL))
    with Journal(store) as journal:
        for key in keys:
            bought = {"run": run, "key": key, "attempt": f"attempt-{next(_SERIAL)}"}
            reply = {"outcome": "answered", "text": store.stem, "cost_usd": 1, "received_at": now}
            journal.append("prompts", {"prompt_hash": key, "messages": "[]"})
            journal.append("attempts", {**bought, **reply, "model": "m", "effort": "low"})
            journal.append("verdicts", {**bought, "state": state, "decided_at": now})


def fold(store):
    folding.fold(Layout(store))


def rows(store, query):
    with connect(store) as con:
        return con.execute(query).fetchall()
