"""Calling a user's function that may never return."""

import ctypes
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

import anyio.from_thread

T = TypeVar("T")

_local = threading.local()


class Overtime(BaseException):
    """Ends a call that took too long. It is no `Exception`, so handlers let it through."""


def call_within(seconds: float, function: Callable[[], T]) -> T:
    """Call a function, and raise `Overtime` if it has not returned within `seconds`."""
    # Only a signal can break into a runaway regular expression, and only the main thread gets one.
    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        handler = signal.signal(signal.SIGALRM, _interrupt)
        timer = signal.setitimer(signal.ITIMER_REAL, seconds, 1.0)
        try:
            return function()
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, handler)
    result: Future[T] = Future()
    try:
        # A worker of the run's event loop hands over to it, which is often the main thread.
        anyio.from_thread.run_sync(_settle, result, partial(call_within, seconds, function))
    except RuntimeError:
        return _on_helper(seconds, function)
    return result.result()


def _settle(result: Future[T], function: Callable[[], T]) -> None:
    try:
        result.set_result(function())
    except BaseException as error:
        result.set_exception(error)


def _on_helper(seconds: float, function: Callable[[], T]) -> T:
    helper: _Helper = getattr(_local, "helper", None) or _Helper()
    _local.helper = None
    result = helper.start(function)
    if not wait([result], seconds).done:
        helper.interrupt()
        raise Overtime
    _local.helper = helper
    return result.result()


def _interrupt(*_: object) -> None:
    raise Overtime


class _Helper:
    """A thread that, unlike those of an executor, does not hold up the program's exit."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._calls = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=(self._calls,), daemon=True)
        self._thread.start()

    def __del__(self) -> None:
        self._calls.put(None)

    def start(self, function: Callable[[], T]) -> Future[T]:
        result: Future[T] = Future()
        self._calls.put((function, result))
        return result

    def interrupt(self) -> None:
        """Ends an endless loop. A call that sleeps or waits is simply left behind."""
        thread = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Overtime))

    @staticmethod
    def _serve(calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]) -> None:
        for function, result in iter(calls.get, None):
            _settle(result, function)
