"""Giving up a shard, a Dask run or a lost journal, which may mean paying twice."""

from operator import attrgetter
from pathlib import Path

from effortlab_harness.batch.release import record_release
from effortlab_harness.errors import InputError
from effortlab_harness.store.account import job_usd
from effortlab_harness.store.handoffs import Handoff, lost_journals, out_elsewhere
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect


def release_handoff(store: str | Path, name: str) -> tuple[Handoff, float] | None:
    """Close the handoff with this id, and book the most that it can have cost. Returns both.

    None if the store has no such open handoff.
    """
    layout = Layout(store)
    with connect(store, lean=True) as con:
        handoffs = [*lost_journals(con, layout), *out_elsewhere(con)]
        named = next((each for each in handoffs if each.handoff == name), None)
        if named is None:
            return None
        known_usd = 0.0 if named.kind == "store" else job_usd(con, named.run)
    if named.kind != "journal" and named.is_going(layout):
        raise InputError(f'"{named.run}" is still going at {named.place}. Stop it first.')
    # Each start of a shard is a handoff, and the last one's amount covers them all.
    origin = attrgetter("run", "kind", "place", "part")
    alike = [each for each in handoffs if origin(each) == origin(named)]
    last = alike[-1]
    usd = max(last.usd - known_usd, 0.0)
    hold = {"attempt": last.handoff, "run": last.run, "model": last.model, "usd": usd}
    closing = [("handoffs", each.row("released")) for each in alike]
    record_release(layout, [("holds", hold)] * (usd > 0) + closing)
    return last, usd
