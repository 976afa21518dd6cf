"""Running blocking work in a thread, so that a caller can wait for it, await it, or leave it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from effortlab_harness.runner import Options

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in a thread of its own, which Python waits for before it exits."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=settle, name="effortlab", daemon=False).start()
    return future


def blocking(work: Callable[[], T], options: Options) -> T:
    """Wait for `work`. An interrupt stops its run, and a second one abandons what is in flight."""
    future = in_thread(work)
    try:
        try:
            _wait(future)
        except KeyboardInterrupt:
            options.stop.set()
            _wait(future)
            raise
    finally:
        # However the caller leaves, nothing goes on buying behind its back.
        options.stop.set()
        options.abandon.set()
        _wait(future)
    return future.result()


async def awaited(work: Callable[[], T], options: Options) -> T:
    """Await `work`. Cancelling stops its run, and waits for the replies in flight.

    Cancelling again ends the wait, and the thread still stores those replies.
    """
    running = asyncio.wrap_future(in_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        options.stop.set()
        # Nobody is left to hear how it ends, and asyncio would log that.
        running.add_done_callback(lambda ended: ended.exception())
        await asyncio.wait([running])
        raise


def _wait(future: Future[T]) -> None:
    # Short waits, because Windows delivers Ctrl-C only between them.
    while not future.done():
        wait([future], timeout=0.2)
