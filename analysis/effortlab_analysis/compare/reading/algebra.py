"""Work out and compare LaTeX expressions with math-verify, in a process of its own.

A reply can hold a power that would take years. math-verify's own time limit is a signal, which
only the main thread gets and which cannot break into one long multiplication. A process can be
ended whatever it is doing, and starts only when an answer needs more than reading digits.
"""

import atexit
import contextlib
import functools
import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from effortlab_analysis.errors import AnalysisError

SECONDS = 10.0
"""For one expression. Ordinary ones take a hundredth of a second."""

_lock = threading.Lock()


@functools.lru_cache(maxsize=100_000)
def value_of(expression: str) -> float | None:
    """Work out an expression, if it is one real number."""
    value: float | None = _ask(expression)
    return value


@functools.lru_cache(maxsize=100_000)
def are_equal(given: str, true: str) -> bool | None:
    """Compare two expressions. None if either cannot be read, or the time runs out."""
    equal: bool | None = _ask(given, true)
    return equal


def _ask(*expressions: str) -> Any:
    with _lock:
        worker = _worker()
        assert worker.stdin and worker.stdout
        line = ""
        try:
            with contextlib.suppress(OSError):
                print(json.dumps([SECONDS, *expressions]), file=worker.stdin, flush=True)
                line = worker.stdout.readline()
        finally:
            # After an interrupt too, or its late reply would be taken for the next question's.
            if not line:
                _end(worker)
                _worker.cache_clear()
        return json.loads(line or "null")


@functools.cache
def _worker() -> "subprocess.Popen[str]":
    command = [sys.executable, "-P", str(Path(__file__).with_name("algebra_worker.py"))]
    pipe = subprocess.PIPE
    worker = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
    )
    atexit.register(_end, worker)
    if not (worker.stdout and worker.stdout.readline()):
        raise AnalysisError("Scoring these answers needs math-verify: pip install math-verify")
    return worker


def _end(worker: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(OSError), worker:
        worker.kill()
