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

GRACE_SECONDS = 10.0
"""How long an interrupted run waits for the replies in flight, which are already paid for."""
REFOLD_SECONDS = 30.0
_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.5
_SPARE_FILES = 128

Watch = Callable[[Progress], None]


def supervise(
    runners: Sequence[ModelRunner],
    folder: FoldProcess,
    stop: threading.Event,
    abandon: threading.Event,
    watch: Watch | None,
) -> None:
    async def work() -> None:
        async with anyio.create_task_group() as everything:
            everything.start_soon(_stop_when_asked, runners, stop, abandon, everything.cancel_scope)
            everything.start_soon(_report_and_fold, runners[0].recorder, folder, watch)
            async with anyio.create_task_group() as working:
                for runner in runners:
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
    if watch:
        watch(recorder.progress)


@contextmanager
def _signals(stop: threading.Event, abandon: threading.Event) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        (abandon if stop.is_set() else stop).set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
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
        log("finishing", in_flight=in_flight, wait_s=GRACE_SECONDS, to_leave_now="interrupt again")
    give_up = time.monotonic() + GRACE_SECONDS
    while not abandon.is_set() and time.monotonic() < give_up:
        await anyio.sleep(_TICK_SECONDS)
    scope.cancel()


async def _report_and_fold(recorder: Recorder, folder: FoldProcess, watch: Watch | None) -> None:
    progress, journal = recorder.progress, recorder.journal
    folded, folded_at, warned = -1, 0.0, False
    while True:
        progress.measure_rates()
        progress.publish(recorder.layout)
        if watch:
            watch(progress)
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
