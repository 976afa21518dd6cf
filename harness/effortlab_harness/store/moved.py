"""Reuniting a database that was moved or renamed with the journal that it left behind."""

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout


def left_behind(con: Connection, layout: Layout) -> Layout | None:
    """Where the database attached as `store` came from, if records still wait for it there."""
    try:
        homes = [Layout(path) for (path,) in con.execute("FROM store.home").fetchall()]
    except duckdb.CatalogException:  # Format 1 did not record it.
        return None
    # A database that is still there was copied, not moved, and the journal is its own.
    gone = (home for home in homes if home.database != layout.database and home.segments())
    return next((home for home in gone if not home.database.exists()), None)


def bring_journal(former: Layout, layout: Layout) -> None:
    """Move the records that wait in the `former` journal into the database's new one."""
    moved = f"{layout.database} was moved from {former.database}"
    if former.is_being_written():
        raise InputError(f"{moved} during a run. Stop that run, and try again.")
    try:
        layout.journal.mkdir(exist_ok=True)
        for name in {former.name_of(segment).partition("/")[0] for segment in former.segments()}:
            (former.journal / name).rename(layout.journal / name)
    except OSError:
        raise InputError(
            f"{moved} without its journal, which holds paid answers. Move the contents of "
            f"{former.journal} into {layout.journal}."
        ) from None


def refuse_lone_journal(layout: Layout) -> None:
    """Refuse a journal whose database has gone. The caller has exclusive access."""
    if not layout.has_database.exists():
        return
    if layout.segments():
        raise InputError(
            f"{layout.database} is missing, but its journal holds records. Put the database back, "
            "or name its new place with --store. To go on without it, and buy its answers again, "
            f"delete {layout.has_database}."
        )
    layout.has_database.unlink()
