"""What was read from the store, each reading with the state of the store that it came from.

An outdated reading is still served, marked with its time, while a new one is taken.
"""

import asyncio
import hashlib
import shutil
import tempfile
import time
import traceback
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from effortlab_harness.dispatch import Progress, Reason, live_runs
from effortlab_harness.errors import InputError
from effortlab_harness.store import Layout

BUSY_SHARE = 0.05
"""While a run goes on as before, renewing a reading takes at most this share of the time."""
KEPT_READINGS = 32


class Version(NamedTuple):
    """The state of a store, as far as it can be told without opening it."""

    files: str
    """Changes with every write."""
    runs: tuple[tuple[object, ...], ...]
    """Changes when a run starts or ends, or a model's state or open batches do."""

    @property
    def tag(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


def version_of(layout: Layout) -> tuple[Version, dict[str, Progress]]:
    """The store's version, and the progress of the runs that are going."""
    live, marks = live_runs(layout), []
    log = layout.database.with_name(f"{layout.database.name}.wal")
    for path in (layout.database, log, *layout.segments()):
        with suppress(OSError):
            found = path.stat()
            marks.append((path.name, found.st_size, found.st_mtime_ns))
    runs = tuple(
        (run, *((m.reason, m.reason is Reason.BATCH and m.note) for m in progress.models.values()))
        for run, progress in sorted(live.items())
    )
    return Version(repr(marks), runs), live


@dataclass(slots=True)
class Reading:
    """What one look at the store gave: a value, or the `InputError` that it ended with."""

    value: Any
    version: Version
    taken_at: float
    seconds: float
    folder: Path
    is_wanted_anew: bool = False

    def is_due(self, now: Version) -> bool:
        if self.is_wanted_anew or now.runs != self.version.runs:
            return True
        rested = time.time() > self.taken_at + self.seconds / BUSY_SHARE
        return now != self.version and (rested or not now.runs)


class Readings:
    """The latest readings by name, and those that are being taken."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._taken: dict[Hashable, Reading] = {}
        self._tasks: dict[Hashable, asyncio.Task[None]] = {}

    async def get(
        self, name: Hashable, read: Callable[[Path], Awaitable[Any]], now: Version, patience: float
    ) -> Reading | None:
        """The latest result of `read`, after waiting at most `patience` seconds for a new one.

        `read` is given a folder that lasts as long as its result does.
        """
        last = self._taken.get(name)
        if name not in self._tasks and (last is None or last.is_due(now)):
            self._tasks[name] = asyncio.create_task(self._take(name, read, now))
        if (task := self._tasks.get(name)) and not (last and last.seconds > patience):
            done, _ = await asyncio.wait([task], timeout=patience)
            if done:
                task.result()
        if reading := self._taken.pop(name, None):
            self._taken[name] = reading
        return reading

    def hurry(self) -> None:
        """Take each reading anew when it is next asked for."""
        for reading in self._taken.values():
            reading.is_wanted_anew = True

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _take(
        self, name: Hashable, read: Callable[[Path], Awaitable[Any]], version: Version
    ) -> None:
        folder, started = Path(tempfile.mkdtemp(dir=self._scratch)), time.time()
        try:
            value = await read(folder)
        except Exception as error:
            value = as_input_error(error)
        finally:
            del self._tasks[name]
        outdated = [name] if name in self._taken else list(self._taken)[:-KEPT_READINGS]
        for old in outdated:
            # A page that began with the old files gets time to finish.
            gone = self._taken.pop(old).folder
            asyncio.get_running_loop().call_later(60, shutil.rmtree, gone, True)
        self._taken[name] = Reading(value, version, started, time.time() - started, folder)


def as_input_error(error: Exception) -> InputError:
    """An error in words for a page. One that nobody foresaw is printed in full on the terminal."""
    if isinstance(error, InputError):
        return error
    traceback.print_exception(error)
    return InputError(
        f"The viewer met an error of its own ({type(error).__name__}: {str(error)[:300]}). "
        "Its terminal has the details, and the store is unharmed."
    )
