"""A run's handle on the process that folds its journal.

That process takes longer to start than a small run takes, so one is kept for the next run.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import nullcontext, suppress
from typing import Self

from effortlab_harness.store import read_lock
from effortlab_harness.store.layout import Layout

PATIENCE_SECONDS = 2.0
"""How long the last fold waits for a query to finish. A notebook may hold the file for days."""
_KEPT_AFTER_BYTES = 2**22
"""A process that has folded more at once holds much memory, and is not kept."""
_LITTLE_BYTES = 2**19
_FEW_SEGMENTS = 8

Process = subprocess.Popen[bytes]
_spare: list[Process] = []
_changing = threading.Lock()


class FoldProcess:
    """Asks a second process to fold, and on exit waits until all is folded or it cannot be."""

    def __init__(self, layout: Layout) -> None:
        self.obstacle: str | None = None
        """Why the last fold failed. The journal keeps everything until one succeeds."""
        self._layout = layout
        self._large: Process | None = None
        self._thread: threading.Thread | None = None
        self._has_spawned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread:
            self._thread.join()
        give_up = time.monotonic() + PATIENCE_SECONDS
        while self._layout.segments():
            self._fold()
            if not self.obstacle or time.monotonic() > give_up:
                break
            time.sleep(0.1)
        if self._large:
            self._large.communicate()

    @property
    def has_little(self) -> bool:
        """Whether a fold would now be mostly its fixed cost."""
        return self._layout.database.exists() and self._journal_bytes() <= _LITTLE_BYTES

    def start(self) -> None:
        """Let the process load while the run does other work. It folds nothing yet."""
        with suppress(OSError), _changing:
            if not _spare:
                _spare.append(self._spawn())
                self._has_spawned = True

    def create(self) -> None:
        """Make a new store's database now. Its first reader would otherwise define every view."""
        # To wait for a process that this run has only just started would cost more than that.
        if not (self._has_spawned or self._layout.exists()):
            self._fold()

    def tidy(self) -> None:
        """Fold now if that is quick and would spare the next readers many small segments."""
        is_cluttered = _spare and len(self._layout.segments()) > _FEW_SEGMENTS
        if is_cluttered and self._journal_bytes() <= _KEPT_AFTER_BYTES:
            self._fold()

    def nudge(self) -> bool:
        """Start a fold in the background; False if one is under way."""
        if self._thread and self._thread.is_alive():
            return False
        self._thread = threading.Thread(target=self._fold, name="fold", daemon=True)
        self._thread.start()
        return True

    def _spawn(self) -> Process:
        # -P keeps the user's own modules, such as a `secrets.py`, from being imported.
        command = [sys.executable, "-P", "-m", "effortlab_harness.store.fold"]
        return subprocess.Popen(
            [*command, self._layout.database], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def _fold(self) -> None:
        is_large = self._large is not None or self._journal_bytes() > _KEPT_AFTER_BYTES
        # A large fold takes seconds, and readers of this process need not wait for all of it.
        with nullcontext() if is_large else self._layout.in_turn():
            read_lock.release_unused()
            try:
                process = self._take()
                assert process.stdin and process.stdout
                process.stdin.write(f"{json.dumps(str(self._layout.database))}\n".encode())
                process.stdin.flush()
                answer = process.stdout.readline().decode()
                if is_large:
                    self._large = process
                else:
                    _keep(process)
            except OSError as error:
                answer = str(error)
        self.obstacle = (answer.strip() or None) if answer else "the folding process ended early"

    def _take(self) -> Process:
        with _changing:
            process = self._large or (_spare.pop() if _spare else None)
        return process if process and process.poll() is None else self._spawn()

    def _journal_bytes(self) -> int:
        size = 0
        for segment in self._layout.segments():
            with suppress(OSError):  # Another fold may have taken it.
                size += segment.stat().st_size
        return size


def _keep(process: Process) -> None:
    with _changing:
        if not _spare:
            _spare.append(process)
            return
    process.communicate()


@atexit.register
def _end_spare() -> None:
    while _spare:
        _spare.pop().communicate()


def _forget_spare() -> None:
    """Close a forked child's copy of the pipe, which would keep its parent's process waiting."""
    while _spare:
        if pipe := _spare.pop().stdin:
            pipe.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_spare)
