"""A run's handle on the process that folds its journal."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from effortlab_harness.store import read_lock
from effortlab_harness.store.layout import Layout

PATIENCE_SECONDS = 2.0
"""How long the last fold waits for a query to finish. A notebook may hold the file for days."""


class FoldProcess:
    """Asks a second process to fold, and on exit waits until all is folded or it cannot be."""

    def __init__(self, layout: Layout) -> None:
        self.obstacle: str | None = None
        """Why the last fold failed. The journal keeps everything until one succeeds."""
        self._layout = layout
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None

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
        if self._process:
            self._process.communicate()

    def start(self) -> None:
        """Let the process load while the run does other work. It folds nothing yet."""
        with suppress(OSError):
            self._spawn()

    def nudge(self) -> bool:
        """Start a fold in the background; False if one is under way."""
        if self._thread and self._thread.is_alive():
            return False
        self._thread = threading.Thread(target=self._fold, name="fold", daemon=True)
        self._thread.start()
        return True

    def _spawn(self) -> None:
        if self._process is None or self._process.poll() is not None:
            # -P keeps the user's own modules, such as a `secrets.py`, from being imported.
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "effortlab_harness.store.fold",
                    self._layout.database,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )

    def _fold(self) -> None:
        read_lock.release_unused()
        try:
            self._spawn()
            assert self._process and self._process.stdin and self._process.stdout
            self._process.stdin.write(b"\n")
            self._process.stdin.flush()
            answer = self._process.stdout.readline().decode()
        except OSError as error:
            answer = str(error)
        self.obstacle = (answer.strip() or None) if answer else "the folding process ended early"
