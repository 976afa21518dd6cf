"""Finding the journal that a database left behind when it was moved, renamed or copied."""

from contextlib import suppress

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout

MARKER_SUFFIX = ".handoff"
"""Of the file that ties an open handoff to the journal that has its records."""
LAST_MARKER = "last-handoff"
"""What that file is called once its handoff is closed."""


def _former_homes(con: Connection, layout: Layout) -> list[Layout]:
    try:
        homes = [Layout(path) for (path,) in con.execute("FROM store.home").fetchall()]
    except (duckdb.CatalogException, duckdb.BinderException):  # Format 1, or no database yet.
        return []
    return [home for home in homes if home.database != layout.database]


def _waiting(journal: Layout) -> set[str]:
    """The names of the journal's segments, bundles and markers."""
    segments = {journal.name_of(segment).partition("/")[0] for segment in journal.segments()}
    return segments | {marker.name for marker in journal.journal.glob(f"*{MARKER_SUFFIX}")}


def left_behind(con: Connection, layout: Layout) -> Layout | None:
    """Where the database attached as `store` was moved from, if records still wait for it there."""
    gone = (home for home in _former_homes(con, layout) if not home.database.exists())
    return next(filter(_waiting, gone), None)


def copied_from(con: Connection, layout: Layout) -> Layout | None:
    """The original of a database that was copied alone, if its journal shows that it has more."""
    for home in () if layout.has_database.exists() else _former_homes(con, layout):
        folded = {name for (name,) in con.execute("FROM store.folded").fetchall()}
        known = {name for (name,) in con.execute("SELECT handoff FROM log_handoffs").fetchall()}
        # A killed run's segments may have been folded since, but its marker stays.
        marked = {marker.stem for marker in home.journal.glob(f"*{MARKER_SUFFIX}")}
        if marked - known or home.unfolded(home.segments(), folded):
            return home
    return None


def bring_journal(former: Layout, layout: Layout) -> None:
    """Move the records that wait in the `former` journal into the database's new one."""
    moved = f"{layout.database} was moved from {former.database}"
    if former.is_being_written():
        raise InputError(f"{moved} during a run. Stop that run, and try again.")
    try:
        layout.journal.mkdir(exist_ok=True)
        for name in _waiting(former):
            (former.journal / name).rename(layout.journal / name)
    except OSError:
        raise InputError(
            f"{moved} without its journal, which holds paid answers. Move the contents of "
            f"{former.journal} into {layout.journal}."
        ) from None


def refuse_lone_journal(layout: Layout) -> None:
    """Refuse a journal whose database has gone. The caller has exclusive access."""
    if layout.has_database.exists() and layout.segments():
        raise InputError(
            f"{layout.database} is missing, but its journal holds records. Put the database back, "
            "or name its new place with --store. To go on without it, and buy its answers again, "
            f"delete {layout.has_database}."
        )
    for note in (layout.has_database, layout.journal / LAST_MARKER):
        with suppress(OSError):
            note.unlink()
