"""Waiting for a time, or until something happens."""

import asyncio


class Wakeup:
    """Notified after every call, so it costs almost nothing while nobody waits."""

    def __init__(self) -> None:
        self._waiting: list[asyncio.Future[None]] = []

    def notify(self) -> None:
        while self._waiting:
            waiter = self._waiting.pop()
            if not waiter.done():
                waiter.set_result(None)

    async def wait(self, seconds: float) -> None:
        """Return at the next `notify`, or within `seconds`; callers test their condition again."""
        loop = asyncio.get_running_loop()
        self._waiting.append(waiter := loop.create_future())
        # uvloop's timers count whole milliseconds, and a shorter one would spin.
        timer = loop.call_later(min(max(seconds, 0.001), 1.0), self.notify)
        try:
            await waiter
        finally:
            timer.cancel()
