"""Giving up an open batch, which is the user's decision because it may mean paying twice."""

from pathlib import Path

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
        raise InputError(f'{layout.database}: no open batch is called "{batch}". Open: {others}.')
    batch_id, _, lines = found
    lock = layout.lock("batch", batch_id)
    if not try_lock(lock):
        raise InputError(f"A run is following batch {batch_id} right now. Stop it first.")
    try:
        with FoldProcess(layout), Journal(store) as journal:
            row = {"batch": batch_id, "recorded_at": utc_now(), "state": "released"}
            journal.append("batch_events", row)
        if journal.unwritten:
            raise InputError(f"Nothing was released: {journal.fault}.")
    finally:
        lock.release()
    return int(lines)
