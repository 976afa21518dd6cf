"""The event loop of a run: its models, and the timers that report, fold and stop them."""

import gc
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import anyio

from effortlab_harness.dispatch.progress import Progress, withdraw
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.log import log
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.store.fold_process import FoldProcess

REFOLD_SECONDS = 30.0
_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.5
_SPARE_FILES = 128
_ECHO_SECONDS = 0.1
"""Wrappers such as `timeout` and `uv run` deliver one signal twice."""

Watch = Callable[[Progress], None]
Buyer = Callable[[Sequence[ModelRunner]], None]
"""Has the runners' backlogs bought elsewhere, and their records brought to the store. It blocks."""


def supervise(
    runners: Sequence[ModelRunner],
    folder: FoldProcess,
    stop: threading.Event,
    abandon: threading.Event,
    watch: Watch | None,
    buyer: Buyer | None = None,
) -> None:
    async def work() -> None:
        async with anyio.create_task_group() as everything:
            everything.start_soon(_stop_when_asked, runners, stop, abandon, everything.cancel_scope)
            everything.start_soon(_report_and_fold, runners[0].recorder, folder, watch)
            async with anyio.create_task_group() as working:
                if buyer:
                    working.start_soon(_delegate, runners, buyer)
                for runner in () if buyer else runners:
                    working.start_soon(runner.run)
            everything.cancel_scope.cancel()

    recorder = runners[0].recorder
    _allow_connections(runners)
    # The collector would otherwise walk every imported module again and again.
    gc.freeze()
    try:
        with _signals(stop, abandon):
            anyio.run(work, backend_options={"use_uvloop": sys.platform != "win32"})
    finally:
        gc.unfreeze()
        withdraw(recorder.layout, recorder.run)
    _show(watch, recorder.progress)


async def _delegate(runners: Sequence[ModelRunner], buyer: Buyer) -> None:
    try:
        for runner in runners:
            if runner.has_work:
                await runner.wait_for_turn()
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
    runners: Sequence[ModelRunner],
    stop: threading.Event,
    abandon: threading.Event,
    scope: anyio.CancelScope,
) -> None:
    journal = runners[0].recorder.journal
    while not stop.is_set():
        await anyio.sleep(_TICK_SECONDS)
        for runner in runners if journal.fault else ():
            runner.state.stop(str(journal.fault))
    for runner in runners:
        runner.state.stop("it was interrupted")
    if in_flight := sum(runner.state.progress.in_flight for runner in runners):
        log("finishing", paid_calls_in_flight=in_flight, to_abandon_them="interrupt again")
    while not abandon.is_set():
        await anyio.sleep(_TICK_SECONDS)
    scope.cancel()


async def _report_and_fold(recorder: Recorder, folder: FoldProcess, watch: Watch | None) -> None:
    progress, journal = recorder.progress, recorder.journal
    folded, folded_at, warned = -1, 0.0, False
    while True:
        progress.measure_rates()
        progress.publish(recorder.layout)
        _show(watch, progress)
        now = time.monotonic()
        overdue = folder.obstacle and now - folded_at > REFOLD_SECONDS
        if overdue and not warned and journal.sealed > 4:
            warned = True
            log("journal_growing", why=folder.obstacle, effect="none is lost; queries get slower")
        if (journal.sealed != folded or overdue) and folder.nudge():
            folded, folded_at = journal.sealed, now
        await anyio.sleep(_REPORT_SECONDS)


def _allow_connections(runners: Sequence[ModelRunner]) -> None:
    """Raise the limit on open files, which is often 1,024, or else lower the concurrency to fit."""
    if sys.platform == "win32":
        return
    import resource

    limiters = {runner.limiter for runner in runners}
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
