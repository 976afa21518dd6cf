"""What was read from the store, kept until the store changes."""

import asyncio
import itertools
import shutil
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

from effortlab_harness.dispatch import live_runs
from effortlab_harness.errors import InputError
from effortlab_harness.store import Layout

T = TypeVar("T")

PATIENCE_SECONDS = 0.8
"""After this, a page is served from the last reading, or says that the store is being read."""
BUSY_SHARE = 0.02
"""While a run is going, renewing a reading takes at most this share of the time."""
KEPT_READINGS = 32


class StillReading(Exception):
    """There is nothing to show yet."""


@dataclass(frozen=True, slots=True)
class Reading(Generic[T]):
    value: T
    taken_at: datetime
    is_current: bool


@dataclass(frozen=True, slots=True)
class _Taken:
    value: Any
    """Or the `InputError` that the reading ended with."""
    folder: Path
    version: Hashable
    taken_at: datetime
    renew_after: float


class Cache:
    def __init__(self, layout: Layout, scratch: Path) -> None:
        self._layout = layout
        self._folders = (scratch / str(number) for number in itertools.count())
        self._taken: dict[Hashable, _Taken] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    async def get(
        self, name: Hashable, read: Callable[[Path], Awaitable[T]], *, renew: bool = False
    ) -> Reading[T]:
        """The latest result of `read`, which is given a folder that lasts as long as that does."""
        version = self._version()
        if name not in self._tasks and self._is_due(self._taken.get(name), version, renew):
            self._tasks[name] = asyncio.create_task(self._take(name, read, version))
        if task := self._tasks.get(name):
            done, _ = await asyncio.wait([task], timeout=PATIENCE_SECONDS)
            if done:
                task.result()
        if (taken := self._taken.pop(name, None)) is None:
            raise StillReading
        self._taken[name] = taken
        if isinstance(taken.value, InputError):
            raise InputError(str(taken.value))
        return Reading(taken.value, taken.taken_at, taken.version == version)

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _is_due(self, taken: _Taken | None, version: Hashable, renew: bool) -> bool:
        if taken is None or renew:
            return True
        return taken.version != version and (
            time.monotonic() > taken.renew_after or not live_runs(self._layout)
        )

    async def _take(
        self, name: Hashable, read: Callable[[Path], Awaitable[Any]], version: Hashable
    ) -> None:
        folder, taken_at, started = next(self._folders), datetime.now(UTC), time.monotonic()
        folder.mkdir()
        try:
            value = await read(folder)
        except InputError as error:
            value = error
        finally:
            del self._tasks[name]
        renew_after = started + (time.monotonic() - started) / BUSY_SHARE
        outdated = [name] if name in self._taken else list(self._taken)[:-KEPT_READINGS]
        for old in outdated:
            # A page that began with the old files gets time to finish.
            gone = self._taken.pop(old).folder
            asyncio.get_running_loop().call_later(60, shutil.rmtree, gone, True)
        self._taken[name] = _Taken(value, folder, version, taken_at, renew_after)

    def _version(self) -> Hashable:
        marks = []
        for path in (self._layout.database, *self._layout.segments()):
            with suppress(FileNotFoundError):
                found = path.stat()
                marks.append((path.name, found.st_size, found.st_mtime_ns))
        return tuple(marks)
