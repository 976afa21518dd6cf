"""Keeping folds out for as long as this process has the database open.

DuckDB's own lock is not enough, except on Windows. POSIX drops all of a process's locks on a file
when any one handle to it is closed, so a fold could rewrite the file under another connection.
A connection gives no notice of closing, so the process's handles are watched instead.
"""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from effortlab_harness.store.layout import Layout

if sys.platform != "win32":
    import fcntl

_POLL_SECONDS = 0.1


@dataclass(slots=True)
class _Hold:
    lock: FileIO
    database: os.stat_result
    handles: list[int] = field(default_factory=list)


_holds: dict[tuple[Path, int], _Hold] = {}
"""By path and inode, since compacting puts another file under the name."""
_changing = threading.Lock()


def hold(layout: Layout) -> None:
    """Keep folds out until this process closes the database.

    Call it within the `exclusive_access` in which the database was opened.
    """
    if sys.platform == "win32" or not layout.database.exists():
        return
    database = layout.database.stat()
    with _changing:
        if (which := (layout.database, database.st_ino)) not in _holds:
            held = _holds[which] = _Hold(FileIO(layout.read_lock, "a+"), database)
            fcntl.flock(held.lock, fcntl.LOCK_SH)
            threading.Thread(target=_watch, args=[held], name="read-lock", daemon=True).start()


def release_unused() -> None:
    """Let folds in again wherever this process no longer has the database open."""
    with _changing:
        for which, held in list(_holds.items()):
            file = held.database
            try:
                held.handles = _open_on(file, held.handles) or _open_on(file, _all_handles())
            except OSError:  # The handles cannot be listed, so one may still be open.
                continue
            if not held.handles:
                with _holds.pop(which).lock:
                    fcntl.flock(held.lock, fcntl.LOCK_UN)  # A forked child shares it.


def is_held(layout: Layout) -> bool:
    """Tell whether any process is reading the database."""
    if sys.platform == "win32":
        return False
    with FileIO(layout.read_lock, "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _watch(held: _Hold) -> None:
    while not held.lock.closed:
        time.sleep(_POLL_SECONDS)
        release_unused()


def _all_handles() -> Iterator[int]:
    yield from (int(path.name) for path in Path("/dev/fd").iterdir())


def _open_on(file: os.stat_result, handles: Iterable[int]) -> list[int]:
    found = []
    for handle in handles:
        with suppress(OSError):  # It has been closed.
            if os.path.samestat(os.fstat(handle), file):
                found.append(handle)
    return found
