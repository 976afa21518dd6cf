"""The files that make up a store, and the locks that keep its users out of each other's way."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from effortlab_harness.errors import InputError

_LONGEST_TURN_SECONDS = 30


class _Turn:
    def __init__(self) -> None:
        self.lock, self.taken = threading.RLock(), 0


_turns: dict[tuple[int, Path], _Turn] = {}


class Layout:
    """Names the database, the journal, the work folder and the locks of one store."""

    def __init__(self, store: str | Path) -> None:
        self.database = Path(store).resolve()
        self.journal = self.database.with_name(f"{self.database.name}.journal")
        """Records that the database does not hold yet, paid answers among them; and locks."""
        self.has_database = self.journal / "has-database"
        """Left by a fold, so that a journal whose database has gone is not taken for a new one."""
        self.read_lock = self.journal / "locks" / "read.lock"
        self.work = self.database.with_name(f"{self.database.name}.work")
        """Listings and scratch files. Nothing here is needed once every run has ended."""

    def exists(self) -> bool:
        return self.database.exists() or bool(self.segments())

    def require(self) -> None:
        if not self.exists():
            raise InputError(
                f"{self.database}: there is no store here. Run a manifest first, "
                "or name the store with --store."
            )

    def prepare(self) -> None:
        try:
            self.work.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self.work}: cannot write here ({error.strerror}). Choose another --store."
            ) from None

    def segments(self) -> list[Path]:
        """List the journal's segments and the files of its bundles, oldest writer first."""
        return sorted([*self.journal.glob("*.jsonl"), *self.journal.glob("*.bundle/*")])

    def unfolded(self, segments: list[Path], folded: set[str]) -> list[Path]:
        # Format 1 folded a bundle whole, under its folder's name.
        return [s for s in segments if folded.isdisjoint((self.name_of(s), s.parent.name))]

    def name_of(self, segment: Path) -> str:
        return segment.relative_to(self.journal).as_posix()

    def work_file(self, kind: str, name: str, suffix: str) -> Path:
        """Name a file in the work folder after `name`, which may be any text."""
        return self.work / f"{kind}-{hashlib.sha256(name.encode()).hexdigest()[:16]}{suffix}"

    def lock(self, kind: str, name: str = "") -> FileLock:
        """Make a lock that the system releases when its process dies."""
        # Kept with the journal: clearing the work folder must not let a second run in.
        path = self.journal / "locks" / self.work_file(kind, name, ".lock").name
        return FileLock(path, thread_local=False)

    def writer_lock(self, writer: str) -> FileLock:
        return FileLock(self.journal / f"{writer}.lock", thread_local=False)

    def is_being_written(self) -> bool:
        return any(is_held(self.writer_lock(lock.stem)) for lock in self.journal.glob("*.lock"))

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """Take turns with this process's other threads, whose reading would keep a fold out."""
        turn = _turns.setdefault((os.getpid(), self.database), _Turn())
        is_ours, seen = False, None
        # Only speed depends on it, so it is given up if one holder is stuck, as in a user's check.
        while not is_ours and seen != turn.taken:
            seen = turn.taken
            is_ours = turn.lock.acquire(timeout=_LONGEST_TURN_SECONDS)
        turn.taken += is_ours
        try:
            yield
        finally:
            if is_ours:
                turn.lock.release()

    @contextmanager
    def exclusive_access(self) -> Iterator[None]:
        """Keep our other processes from opening the database or deleting segments."""
        held = self.lock("turn")
        # Whoever waits holds the queue, so a busy fold process cannot keep the store to itself.
        with self.lock("queue").acquire(poll_interval=0.01):
            held.acquire(poll_interval=0.01)
        try:
            yield
        finally:
            held.release()


def try_lock(lock: FileLock) -> bool:
    """Take the lock if it is free, without waiting."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


def is_held(lock: FileLock) -> bool:
    if not try_lock(lock):
        return True
    lock.release()
    return False
