"""Choose which of a model's requests is sent next."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from effortlab_harness.dispatch.bytes_out import bytes_of
from effortlab_harness.dispatch.request import Request
from effortlab_harness.providers.arm import Arm

MAX_RETRIES = 2000
"""No fresh request is taken up while this many more than can be in flight wait for a retry."""
MAX_FOLLOWERS = 512
MOST_WAITING_BYTES = 256 * 2**20
WARMING_SECONDS = 20.0
"""A prompt is cached once the model has read it, which is long before a slow reply ends."""
_PREFIXES_KEPT = 4096

Prefix = tuple[Arm, int]


@dataclass(slots=True)
class _Warming:
    """One call writes a prefix to the provider's cache, and its followers wait to read it."""

    leader: Request
    until: float
    followers: list[Request] = field(default_factory=list)


class RequestQueue:
    """Orders fresh requests, retries, and those that wait for the provider's prompt cache."""

    def __init__(self, requests: Iterator[Request], concurrency: int) -> None:
        self.retries: list[tuple[float, int, Request]] = []
        self._fresh: Iterator[Request] | None = requests
        self._most_retries = MAX_RETRIES + concurrency
        self._retry_is_next = True
        self._order = itertools.count()
        self._warming: dict[Prefix, _Warming] = {}
        self._followers = 0
        self._large: dict[Request, int] = {}
        """The bytes of each large request that waits, for a retry or for a warm cache."""
        self._warm: set[Prefix] = set()

    @property
    def has_untried(self) -> bool:
        return (self._fresh is not None and not self._is_heavy) or self._followers > 0

    @property
    def next_due(self) -> float:
        """When a request that waits may go. Infinite if none does."""
        due = self.retries[0][0] if self.retries else math.inf
        return min(due, next(iter(self._warming.values())).until) if self._followers else due

    @property
    def _is_heavy(self) -> bool:
        """Whether so many bytes wait that no fresh request is taken up."""
        return bool(self._large) and sum(self._large.values()) > MOST_WAITING_BYTES

    def _keep(self, request: Request) -> None:
        if size := bytes_of(request, waiting=True):
            self._large[request] = size

    def retry(self, request: Request, due: float) -> None:
        self._keep(request)
        heapq.heappush(self.retries, (due, next(self._order), request))

    def take(self, now: float) -> Request | None:
        """Remove and return the request that may go now, if there is one."""
        while self._warming and (oldest := next(iter(self._warming.items())))[1].until <= now:
            self._release(oldest[0], now, is_warm=True)
        while (request := self._next(now)) and self._follows(request, now):
            pass
        return request

    def ended(self, request: Request, now: float, *, answered: bool) -> None:
        """Note that a call is over, and release any requests that waited for its cached prefix."""
        for prefix, warming in self._warming.items():
            if warming.leader is request:
                self._release(prefix, now, is_warm=answered)
                return

    def _next(self, now: float) -> Request | None:
        """Take a retry or a fresh request.

        Retries and fresh requests alternate, so that a later success soon follows a failure.
        """
        retry_is_due = bool(self.retries) and self.retries[0][0] <= now
        has_room = len(self.retries) < self._most_retries and self._followers < MAX_FOLLOWERS
        has_room = has_room and not self._is_heavy
        if self._fresh and has_room and not (retry_is_due and self._retry_is_next):
            self._retry_is_next = True
            if request := next(self._fresh, None):
                return request
            self._fresh = None
        if retry_is_due:
            self._retry_is_next = False
            self._large.pop(request := heapq.heappop(self.retries)[2], None)
            return request
        return None

    def _follows(self, request: Request, now: float) -> bool:
        """Hold a request back if another call is writing its prefix to the cache."""
        cached = request.arm.cached_prefix(request.task.prompt)
        if cached is None or (prefix := (request.arm, cached[0])) in self._warm:
            return False
        if prefix not in self._warming:
            self._warming[prefix] = _Warming(request, now + WARMING_SECONDS)
            return False
        self._warming[prefix].followers.append(request)
        self._followers += 1
        self._keep(request)
        return True

    def _release(self, prefix: Prefix, now: float, *, is_warm: bool) -> None:
        if is_warm:
            if len(self._warm) >= _PREFIXES_KEPT:
                self._warm.clear()
            self._warm.add(prefix)
        for request in self._warming.pop(prefix).followers:
            self._followers -= 1
            self.retry(request, now)
