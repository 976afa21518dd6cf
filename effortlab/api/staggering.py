"""Starting one process's runs on a store one after another.

Runs that start together each read the others' journals, and so take longer than they would in
turn. A run holds up the next only until it has to wait for its provider.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_LONGEST_START_SECONDS = 2.0
_QUICK_REPLY_SECONDS = 0.1

_latest: dict[tuple[int, Path], threading.Event] = {}
"""By process and store: set once the run that came last lets another start."""
_queuing = threading.Lock()


@contextmanager
def staggered(store: Path, stop: threading.Event) -> Iterator[Callable[[], None]]:
    """Wait for the runs that came earlier. Yields a function to call when this one sends."""
    own, timers = threading.Event(), []
    with _queuing:
        earlier = _latest.get(place := (os.getpid(), store.absolute()))
        _latest[place] = own

    def make_way_in(seconds: float) -> None:
        if not own.is_set():
            timers.append(timer := threading.Timer(seconds, own.set))
            timer.start()

    try:
        while earlier and not (earlier.wait(0.2) or stop.is_set()):
            pass
        make_way_in(_LONGEST_START_SECONDS)
        yield lambda: make_way_in(_QUICK_REPLY_SECONDS)
    finally:
        own.set()
        for timer in timers:
            timer.cancel()
