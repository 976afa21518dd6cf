"""Timing a whole process, from its start to its exit, with its children."""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

EFFORTLAB = (sys.executable, "-P", "-m", "effortlab")


@dataclass(frozen=True)
class Measure:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The largest sum of the resident memory of the process and its children."""


class Running:
    def __init__(self, command: Sequence[object], folder: Path, **options: object) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._peak = 0
        self.started_at = time.time()
        self.process = subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stderr=self._output,
            **{"stdout": self._output} | options,
        )
        self._ended = threading.Event()
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _watch_memory(self) -> None:
        with suppress(psutil.Error):
            root = psutil.Process(self.process.pid)
            while not self._ended.wait(0.05):
                with suppress(psutil.NoSuchProcess, OSError):
                    tasks = Path(f"/proc/{root.pid}/task").glob("*/children")
                    children = [
                        psutil.Process(int(n)) for f in tasks for n in f.read_text().split()
                    ]
                    # Between fork and exec a child would count its parent's memory again.
                    own = [child for child in children if child.cmdline() != root.cmdline()]
                    self._peak = max(self._peak, sum(p.memory_info().rss for p in (root, *own)))

    def has_ended(self) -> bool:
        """Leaves the process to be waited for."""
        options = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self.process.pid, options) is not None

    def wait(self, codes: Sequence[int] = (0,)) -> Measure:
        _, status, usage = os.wait4(self.process.pid, 0)
        seconds = time.time() - self.started_at
        self._ended.set()
        self.process.returncode = os.waitstatus_to_exitcode(status)
        with self._output:
            if self.process.returncode not in codes:
                self._output.seek(0)
                raise SystemExit(
                    f"{self.process.args} failed:\n{self._output.read()[-3000:].decode()}"
                )
        # A child inherits this process's high-water mark, so its own tells only above that.
        inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak = max(self._peak, usage.ru_maxrss * 1024 * (usage.ru_maxrss > inherited))
        return Measure(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6)


def measure(command: Sequence[object], folder: Path, **options: object) -> Measure:
    return Running(command, folder, **options).wait()


def is_slower(seconds: float, before: float | None) -> bool:
    """Whether it takes over 5% longer, and by more than a clock's noise."""
    return before is not None and seconds > max(1.05 * before, before + 0.02)


def megabytes(*paths: Path) -> float:
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*"))]
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def store_megabytes(folder: Path) -> float:
    """The database, its journal and its work folder."""
    return megabytes(*folder.glob("cache.duckdb*"))
