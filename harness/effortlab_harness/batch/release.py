"""Giving up an open batch, which is the user's decision because it may mean paying twice."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from effortlab_harness.batch.registry import utc_now
from effortlab_harness.errors import InputError
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout, try_lock
from effortlab_harness.store.reader import connect


def release_batch(store: str | Path, batch: str) -> int:
    """Free the requests of the batch with this id, ours or the provider's; return their number."""
    layout = Layout(store)
    layout.require()
    with connect(store, lean=True) as con:
        listed = con.execute("SELECT batch, remote_id, lines FROM batches WHERE is_open").fetchall()
    found = next((row for row in listed if batch in row[:2]), None)
    if found is None:
        others = ", ".join(row[0] for row in listed[:5]) or "none"
        raise InputError(
            f'{layout.database}: no open batch is called "{batch}", and no other work that is '
            f"out. Open batches: {others}. `effortlab status` lists the rest."
        )
    batch_id, _, lines = found
    lock = layout.lock("batch", batch_id)
    if not try_lock(lock):
        raise InputError(f"A run is following batch {batch_id} right now. Stop it first.")
    try:
        row = {"batch": batch_id, "recorded_at": utc_now(), "state": "released"}
        record_release(layout, [("batch_events", row)])
    finally:
        lock.release()
    return int(lines)


def record_release(layout: Layout, rows: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
    """Store these (table, row) pairs, or say that nothing was released."""
    with FoldProcess(layout), Journal(layout.database) as journal:
        for table, row in rows:
            journal.append(table, row)
    if journal.unwritten:
        raise InputError(f"Nothing was released: {journal.fault}.")
