"""Pacing calls to a quota: one that is stated, read from headers, or inferred from refusals."""

import math
import os
import threading
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from effortlab_harness.dispatch.consecutive import ConsecutiveFailures
from effortlab_harness.dispatch.tokens import TokenMeter
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import Quota

HEADROOM = 0.985
BURST_SECONDS = 0.1
"""Providers may enforce a minute's quota second by second, so calls are spread evenly."""
LONGEST_PAUSE_SECONDS = 600.0
_SHARED_POLL_SECONDS = 0.02
_SURGE_EVERY, _SURGE_CALLS, _SURGE_REFUSALS, _SURGE_FACTOR = 1500, 60, 3, 1.5


class Pace:
    """Spaces calls to a limit per minute. It spends first and waits after, so any cost fits."""

    def __init__(self, per_minute: float | None) -> None:
        self._stated = per_minute or math.inf
        self.per_second = self._stated * HEADROOM / 60
        self.ready_at = 0.0
        self._credit = 0.0

    def advertise(self, per_minute: float | None) -> None:
        if per_minute:
            self.per_second = min(self._stated, per_minute) * HEADROOM / 60

    def spend(self, cost: float, now: float) -> None:
        """Put off the next call by this cost. A negative one is a refund for later calls."""
        if self.per_second == math.inf:
            return
        owed = cost - self._credit
        self._credit = min(max(-owed, 0.0), 5 * self.per_second)
        if owed > 0:
            delay = min(owed / self.per_second, 60 / HEADROOM)
            self.ready_at = max(self.ready_at, now - BURST_SECONDS) + delay


class InferredPace:
    """The rate of a quota that shows itself only by refusing calls.

    At each refusal the provider's allowance is empty, so what it accepted between two refusals is
    what it refills in that time. We send just under that, and probe above it along a cubic, as TCP
    does: slowly near the estimate, then fast in case the quota has grown.

    Stray refusals look the same at any pace, and would pin it wherever it happened to be. So now
    and then a refusal is answered with a short surge, which a real quota refuses at once.
    """

    def __init__(self) -> None:
        self.ready_at = 0.0
        self._estimate: float | None = None
        self._anchor = 0.0
        self._since: float | None = None
        self._refused_at = 0.0
        self._accepted = 0
        self._patience = 1.0
        self._refused_share = 0.0
        self._calls_since_surge = 0
        self._surging = False
        self._surge_refusals = 0

    def spend(self, now: float) -> None:
        if self._since is None:
            self._since = now
        self._accepted += 1
        self._refused_share *= 0.95
        self._calls_since_surge += 1
        if self._surging and self._calls_since_surge >= _SURGE_CALLS:
            self._surge_passed(now - self._since, now)
        if self._estimate is None:
            return
        age = (now - self._refused_at) / self._patience
        if age > 7:
            self._estimate, self._since, self._accepted, self._surging = None, now, 1, False
            return
        factor = _SURGE_FACTOR if self._surging else math.exp(0.03 * (age - 1) ** 3)
        self.ready_at = max(self.ready_at, now - BURST_SECONDS) + 1 / (self._estimate * factor)

    def _surge_passed(self, elapsed: float, now: float) -> None:
        """Surge again from the higher pace, until something else than this pace sets the rate."""
        if self._estimate and self._accepted > 1.2 * self._estimate * elapsed:
            self._estimate = self._anchor = _SURGE_FACTOR * self._estimate
        else:
            self._surging = False
        self._since = self._refused_at = now
        self._accepted = self._calls_since_surge = self._surge_refusals = 0

    def refused(self, sent_at: float, now: float) -> None:
        self._refused_share += 0.05
        if self._since is None or sent_at < self._since:
            return
        self._accepted -= 1
        self._refused_at = now
        if self._surging:
            self._surge_refusals += 1
            self._surging = self._surge_refusals < _SURGE_REFUSALS
            return
        elapsed, heavy = now - self._since, self._refused_share > 0.2
        if self._estimate is None:
            self._estimate = self._anchor = max(self._accepted / max(elapsed, 0.25), 4.0)
            self._patience = 2.0
        elif elapsed >= 1.0 and self._accepted >= 3:
            rate = self._accepted / elapsed
            self._anchor = rate if heavy else max(self._anchor, rate)
            # Stray refusals that have nothing to do with our pace must not grind it down.
            self._estimate = max(rate, 0.7 * self._anchor)
            # Many refusals may be a spell that passes, so what they suggest is soon tested again.
            longest = 10.0 if heavy else max(10.0, 400 / self._estimate)
            self._patience = min(5 * elapsed, longest)
        else:
            return
        self._since, self._accepted = now, 0
        if self._calls_since_surge >= _SURGE_EVERY and not heavy:
            self._surging, self._calls_since_surge, self._surge_refusals = True, 0, 0


class Limiter:
    """Says when the next call may leave, for all the arms that share a quota."""

    def __init__(
        self, concurrency: int, requests_per_minute: float | None, tokens_per_minute: float | None
    ) -> None:
        self.concurrency = concurrency
        self.in_flight = 0
        self.paused_until = 0.0
        self.meter = TokenMeter()
        self.lock = threading.Lock()
        """Held from asking `wait` until `admit`, since runs in other threads may share it."""
        self._wait_when_full = math.inf
        self._requests = Pace(requests_per_minute)
        self._tokens = Pace(tokens_per_minute)
        self._output = Pace(None)
        self._inferred = InferredPace()
        self._refusals = ConsecutiveFailures()
        self._pause = 0.0
        self._paused_at = 0.0

    def wait(self, now: float) -> float:
        """Seconds until the next call may leave; infinite until one in flight ends."""
        if self.in_flight >= self.concurrency:
            return self._wait_when_full
        paces = (self._requests.ready_at, self._tokens.ready_at, self._output.ready_at)
        return max(self.paused_until, self._inferred.ready_at, *paces) - now

    def admit(self, tokens: float, now: float, output_tokens: float = 0) -> int:
        """Count a call as it leaves, and return its number."""
        self.in_flight += 1
        self._requests.spend(1, now)
        self._tokens.spend(tokens, now)
        self._output.spend(output_tokens, now)
        self._inferred.spend(now)
        return self._refusals.next()

    def release(self) -> None:
        """Count a call as ended."""
        with self.lock:
            self.in_flight -= 1

    def shared_as(self, quota: object) -> "Limiter":
        """Give the process's one limiter of this quota, which is this one if it is the first."""
        # The end of another run's call wakes nobody here, and its arms must be free to go.
        self._wait_when_full, self.meter.mean_output = _SHARED_POLL_SECONDS, WeakKeyDictionary()
        return _shared.setdefault((os.getpid(), quota), self)

    def served(
        self, extra_tokens: float, sent_at: float, now: float, extra_output: float = 0
    ) -> None:
        """Correct the paces by what a call really used, less what it was admitted with."""
        self._tokens.spend(extra_tokens, now)
        self._output.spend(extra_output, now)
        if sent_at > self._paused_at:
            self._pause = 0.0

    def refused(self, number: int, sent_at: float, now: float, retry_after_s: float | None) -> None:
        self._inferred.refused(sent_at, now)
        if self._refusals.add(number) >= 3 and sent_at >= self.paused_until:
            self._pause = min(max(2 * self._pause, 0.25), 10.0)
            wait = retry_after_s if retry_after_s is not None else self._pause
            self._paused_at = now
            self.paused_until = now + min(max(wait, self._pause), LONGEST_PAUSE_SECONDS)

    def advertise(self, quota: Quota) -> None:
        self._requests.advertise(quota.requests_per_minute)
        self._tokens.advertise(quota.tokens_per_minute)
        self._output.advertise(quota.output_tokens_per_minute)


_shared: dict[object, Limiter] = {}


def _quota_of(arm: Arm) -> object:
    return arm.model.quota or (arm.endpoint, arm.model.model)


def quota_groups(arms: Sequence[Arm]) -> list[list[Model]]:
    """Group the models that name one quota, or are the same model at the same place."""
    groups: dict[object, dict[str, Model]] = {}
    for arm in arms:
        groups.setdefault(_quota_of(arm), {})[arm.model.name] = arm.model
    return [list(group.values()) for group in groups.values()]


def lowest(limits: Iterable[float | None]) -> float | None:
    return min((limit for limit in limits if limit), default=None)


def limiters_of(arms: Sequence[Arm], shared: bool = False) -> dict[str, Limiter]:
    """Each model's limiter, by name. Where the models of a quota disagree, the lowest holds."""
    limiters = {}
    for models in quota_groups(arms):
        limits = (
            min(model.concurrency for model in models),
            lowest(model.requests_per_minute for model in models),
            lowest(model.tokens_per_minute for model in models),
        )
        limiter = Limiter(*limits)
        if shared:
            quota = _quota_of(next(arm for arm in arms if arm.model is models[0]))
            limiter = limiter.shared_as((quota, limits))
        limiters.update({model.name: limiter for model in models})
    return limiters
