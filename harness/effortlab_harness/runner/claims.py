"""The runs that buy from a model form a queue, so that two never pay for one request.

A run waits only for those ahead of it, and only while they want a request that it still lacks.
"""

import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import duckdb
import orjson
from filelock import FileLock

from effortlab_harness.log import log
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.listing import MEMORY_MB, Listing
from effortlab_harness.store.database import Connection, borrowed, file_literal
from effortlab_harness.store.layout import Layout, is_held, try_lock


class Claim(NamedTuple):
    """One run's place in the queue for an endpoint and model."""

    path: Path
    """Its record. It stands while the lock beside that is held."""
    run: str
    place: str
    listing: str

    @property
    def lock(self) -> FileLock:
        return FileLock(self.path.with_suffix(".lock"), thread_local=False)

    def stands(self) -> bool:
        return self.path.exists() and is_held(self.lock)

    def wants_any(self, con: Connection, keys: str) -> bool:
        """Whether its run's listing has one of the `keys`, which is SQL."""
        theirs = f"read_parquet({file_literal(Path(self.listing))}, hive_partitioning = false)"
        try:
            return bool(
                con.execute(f"FROM {theirs} SEMI JOIN ({keys}) USING (key) LIMIT 1").fetchall()
            )
        except duckdb.IOException:  # The work folder was cleared, so there is no telling.
            return True

    def remove(self) -> None:
        for path in (self.path, self.path.with_suffix(".lock")):
            with suppress(OSError):
                path.unlink()


def overlapping(claims: Sequence[Claim], keys: str) -> list[Claim]:
    """Keep the claims whose runs list one of the `keys`, which is SQL. No store is opened."""
    files = ", ".join(file_literal(Path(claim.listing)) for claim in claims)
    theirs = f"read_parquet([{files}], hive_partitioning = false, union_by_name = true)"
    with borrowed(memory_mb=MEMORY_MB) as con:
        query = f"SELECT DISTINCT filename FROM {theirs} AS t WHERE t.key IN ({keys})"
        try:
            found = {Path(file) for (file,) in con.execute(query).fetchall()}
        except duckdb.IOException:  # One has been listed anew, so there is no telling.
            return list(claims)
    return [claim for claim in claims if Path(claim.listing) in found]


class Claims:
    """Enters a run in the queue of each of its models, and remembers who is ahead."""

    def __init__(self, layout: Layout, run: str, arms: Sequence[Arm], listing: Listing) -> None:
        self._queue = layout.lock("claims")
        self._places = {arm.model.name: f"{arm.endpoint}\n{arm.model.model}" for arm in arms}
        self._run = run
        self._listing = str(listing.path)
        self._ahead: list[Claim] = []
        self._own: dict[str, tuple[Claim, FileLock]] = {}

    def __enter__(self) -> Self:
        folder = Path(self._queue.lock_file).parent
        with self._queue:
            for path in folder.glob("claim-*.json"):
                claim = Claim(path, "", "", "")
                if not claim.stands():
                    claim.remove()
                    continue
                with suppress(FileNotFoundError):
                    self._ahead.append(Claim(path, *orjson.loads(path.read_bytes())))
            for name, place in self._places.items():
                path = folder / f"claim-{secrets.token_hex(8)}.json"
                claim = Claim(path, self._run, place, self._listing)
                self._own[name] = claim, (lock := claim.lock)
                lock.acquire()
                path.write_bytes(orjson.dumps(claim[1:]))
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._places:
            self.release(name)

    def ahead_of(self, name: str) -> list[Claim]:
        """The claims on this model's place that stood when ours was made."""
        return [claim for claim in self._ahead if claim.place == self._places.get(name)]

    def release(self, name: str) -> None:
        if name in self._own:
            claim, lock = self._own.pop(name)
            lock.release()
            claim.remove()


def lock_run(layout: Layout, name: str, stop: threading.Event) -> FileLock:
    """Take the run's lock, waiting for any other process that runs under this name."""
    lock, started, told = layout.lock("run", name), time.monotonic(), False
    while not try_lock(lock):
        # `status` also takes the lock, for an instant.
        if not told and time.monotonic() - started > 0.5:
            told = True
            log("waiting", run=name, why="this run is already going in another process")
        if stop.wait(0.1):
            raise KeyboardInterrupt
    return lock
