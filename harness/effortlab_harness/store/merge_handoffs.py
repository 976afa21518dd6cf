"""What a merge makes of the source's handoffs: those that it brings home, and those still out.

The source's connection has the target's rows as the view `our_handoffs`.
"""

from datetime import UTC, datetime

from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection
from effortlab_harness.store.handoffs import lost_journals, open_handoffs
from effortlab_harness.store.layout import Layout


def require_whole(theirs: Connection, origin: Layout, target: Layout) -> None:
    """Refuse a source that lacks its journal, unless the target has what is missing."""
    closed = theirs.execute("SELECT handoff FROM our_handoffs WHERE state <> 'out'").fetchall()
    for lost in lost_journals(theirs, origin):
        is_the_targets = lost.place == str(target.database) and target.exists()
        if not is_the_targets and (lost.handoff,) not in closed:
            raise InputError(f"Nothing was merged. {lost.advice(origin)}.")


def stage_handoffs(theirs: Connection, origin: Layout, was_written: bool) -> bool:
    """Leave the target's new rows in the table `new_handoffs`. True if the source may gain more.

    A killed run's handoff is closed, since the merge brings its journal. That of a run which is
    going, or of which the source is only a copy, stays open as work in another store.
    """
    is_written = was_written or origin.is_being_written()
    own = [each for each in open_handoffs(theirs) if each.kind == "journal"]
    ended = [
        each.handoff
        for each in own
        if each.marker(origin).exists()
        and not is_written
        and (each.place == str(origin.database) or not Layout(each.place).exists())
    ]
    theirs.execute(
        """CREATE TEMP TABLE new_handoffs AS
        FROM (
            SELECT * REPLACE (if(kind = 'journal', 'store', kind) AS kind, NULL::VARCHAR AS home)
            FROM log_handoffs
            UNION ALL BY NAME
            SELECT handoff, run, $now::TIMESTAMP AS recorded_at, 'collected' AS state
            FROM open_handoffs WHERE list_contains($ended::VARCHAR[], handoff)
        ) ANTI JOIN our_handoffs USING (handoff, state)""",
        {"now": datetime.now(UTC).replace(tzinfo=None), "ended": ended},
    )
    return len(ended) < len(own)
