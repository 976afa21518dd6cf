"""The event loop of a run: its models, and the timers that report, fold and stop them."""

import gc
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import anyio

from effortlab_harness.dispatch.limiter import Limiter
from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.log import log
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.handoffs import Handoff
from effortlab_harness.store.journal import Journal, Sink

REFOLD_SECONDS = 30.0
_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.5
_SPARE_FILES = 128
_ECHO_SECONDS = 0.1
"""Wrappers such as `timeout` and `uv run` deliver one signal twice."""

Work = Callable[[], Coroutine[Any, Any, None]]
Watch = Callable[[Progress], None]
Buyer = Callable[[Handoff, Sequence[ModelRunner]], None]
"""Has the runners' backlogs bought elsewhere, and their records brought to the store. It blocks."""


def supervise(
    runners: Sequence[ModelRunner],
    folder: FoldProcess,
    stop: threading.Event,
    abandon: threading.Event,
    watch: Watch | None,
    buyer: Callable[[Sequence[ModelRunner]], None] | None = None,
) -> None:
    """Run every model, or else the `buyer`, while showing progress and folding the journal."""
    journal, progress = runners[0].backlog.journal, runners[0].recorder.progress
    folding = _Folding(journal, folder)

    def report() -> None:
        progress.measure_rates()
        progress.publish(journal.layout)
        journal.flush()  # So that a reader of the store finds all that is shown.
        _show(watch, progress)
        folding.nudge()

    work: Sequence[Work] = [runner.run for runner in runners]
    if buyer:
        work = [partial(_delegate, runners, buyer)]
    states, limiters = [r.state for r in runners], {r.limiter for r in runners}
    try:
        run_until_stopped(work, states, limiters, journal, stop, abandon, report)
    finally:
        progress.publish(journal.layout)
    _show(watch, progress)


def run_until_stopped(
    work: Sequence[Work],
    states: Sequence[ModelState],
    limiters: Collection[Limiter],
    sink: Sink,
    stop: threading.Event,
    abandon: threading.Event,
    report: Callable[[], None],
) -> None:
    """Do the `work` on a new event loop, and `report` twice a second.

    The models stop at a signal, at `stop`, or once their records cannot be kept.
    """

    async def keep_reporting() -> None:
        while True:
            report()
            await anyio.sleep(_REPORT_SECONDS)

    async def main() -> None:
        async with anyio.create_task_group() as everything:
            scope = everything.cancel_scope
            everything.start_soon(_stop_when_asked, states, sink, stop, abandon, scope)
            everything.start_soon(keep_reporting)
            async with anyio.create_task_group() as working:
                for each in work:
                    working.start_soon(each)
            scope.cancel()

    _allow_connections(limiters)
    # The collector would otherwise walk every imported module again and again.
    gc.freeze()
    try:
        with _signals(stop, abandon):
            anyio.run(main, backend_options={"use_uvloop": sys.platform != "win32"})
    finally:
        gc.unfreeze()


async def _delegate(
    runners: Sequence[ModelRunner], buyer: Callable[[Sequence[ModelRunner]], None]
) -> None:
    try:
        for runner in runners:
            if runner.has_work:
                await runner.wait_for_turn(collects_dask=True)
        await anyio.to_thread.run_sync(buyer, runners)
    finally:
        for runner in runners:
            runner.close()


def _show(watch: Watch | None, progress: Progress) -> None:
    # rich answers a closed pipe with SystemExit.
    with suppress(OSError, SystemExit):
        if watch:
            watch(progress)


@contextmanager
def _signals(stop: threading.Event, abandon: threading.Event) -> Iterator[None]:
    """Let a first signal set `stop`, and a second one `abandon`."""
    first_at = math.inf

    def interrupt(number: int, _: object) -> None:
        nonlocal first_at
        first_at = min(first_at, time.monotonic())
        stop.set()
        # A terminal and its shell each send a hang-up, and neither means to hurry.
        if number in hurrying and time.monotonic() - first_at > _ECHO_SECONDS:
            abandon.set()

    numbers = hurrying = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers = [*hurrying, signal.SIGHUP]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def _stop_when_asked(
    states: Sequence[ModelState],
    sink: Sink,
    stop: threading.Event,
    abandon: threading.Event,
    scope: anyio.CancelScope,
) -> None:
    while not stop.is_set():
        await anyio.sleep(_TICK_SECONDS)
        for state in states:
            if sink.fault:
                state.stop(sink.fault)
            elif outage := state.auth.outage:
                state.pause(outage, Reason.KEY)
    for state in states:
        state.stop("it was interrupted", Reason.INTERRUPTED)
    if in_flight := sum(state.progress.in_flight for state in states):
        log("finishing", paid_calls_in_flight=in_flight, to_abandon_them="interrupt again")
    while not abandon.is_set():
        await anyio.sleep(_TICK_SECONDS)
    scope.cancel()


class _Folding:
    """Starts a fold when the journal has a new segment, and now and then after one has failed."""

    def __init__(self, journal: Journal, folder: FoldProcess) -> None:
        self._journal, self._folder = journal, folder
        self._folded, self._folded_at, self._has_warned = -1, 0.0, False
        self._is_first = True

    def nudge(self) -> None:
        is_first, self._is_first = self._is_first, False
        if is_first and self._folder.has_little:
            self._folder.start()  # A run that ends before the next report then folds only once.
            return
        sealed, folder, now = self._journal.sealed, self._folder, time.monotonic()
        overdue = folder.obstacle and now - self._folded_at > REFOLD_SECONDS
        if overdue and not self._has_warned and sealed > 4:
            self._has_warned = True
            log("journal_growing", why=folder.obstacle, effect="none is lost; queries get slower")
        if (sealed != self._folded or overdue) and folder.nudge():
            self._folded, self._folded_at = sealed, now


def _allow_connections(limiters: Collection[Limiter]) -> None:
    """Raise the limit on open files, which is often 1,024, or else lower the concurrency to fit."""
    if sys.platform == "win32":
        return
    import resource

    wanted = sum(limiter.concurrency for limiter in limiters)
    soft, hard = (
        math.inf if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    # Twice over, for the idle connections to other replicas.
    raised = min(2 * wanted + _SPARE_FILES, hard)
    if soft < raised:
        with suppress(ValueError, OSError):
            ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (int(raised), ceiling))
            soft = raised
    if wanted > soft - _SPARE_FILES:
        for limiter in limiters:
            limiter.concurrency = max(1, int(limiter.concurrency * (soft - _SPARE_FILES) / wanted))
        log("concurrency_lowered", open_file_limit=soft, to_raise_it="ulimit -Hn")
