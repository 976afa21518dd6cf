"""Time out calls with one timer for all, since a timer for each costs as much as its parsing."""

import asyncio
import math
import time
from collections.abc import Callable

_LATE_SECONDS = 0.05
_GRACE_SECONDS = 30.0

Expire = Callable[[], None]


class Deadlines:
    """Ends each call that is still out so many `seconds` after it started."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._out: dict[Expire, tuple[float, float]] = {}
        """When each call is due, and the grace that it may yet get."""
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    def add(self, expire: Expire, started: float) -> None:
        due = started + self._seconds
        self._out[expire] = due, min(self._seconds, _GRACE_SECONDS)
        if due < self._alarm_at:
            self._set_alarm(due)

    def remove(self, expire: Expire) -> None:
        self._out.pop(expire, None)

    def _set_alarm(self, due: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = due
        if due < math.inf:
            # uvloop's timers count whole milliseconds, and a shorter one would spin.
            wait = max(due - time.monotonic(), 0.001)
            self._alarm = asyncio.get_running_loop().call_later(wait, self._on_alarm)

    def _on_alarm(self) -> None:
        """A late alarm means that this process was asleep, and replies may be waiting unread."""
        now = time.monotonic()
        for expire, (due, grace) in list(self._out.items()):
            if now - due > _LATE_SECONDS and grace > _LATE_SECONDS:
                # Halved, since a loop that is always late must still come to an end.
                self._out[expire] = now + grace, grace / 2
            elif due <= now:
                del self._out[expire]
                expire()
        self._set_alarm(min((due for due, _ in self._out.values()), default=math.inf))
