"""How far a run has got. It is also written to a file, for `status` in another terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from effortlab_harness.atomic import replacing
from effortlab_harness.dispatch.standing import RUNNING, Activity, Reason, Standing
from effortlab_harness.store.layout import Layout, is_held

SILENT_SECONDS = 30.0
"""With calls in flight and no answer for so long, a model is called silent."""


@dataclass(slots=True)
class ArmProgress:
    """How many of one model's requests at one effort are in each state."""

    effort: str
    requests: int = 0
    valid: int = 0
    repaired: int = 0
    invalid: int = 0
    rejected: int = 0
    missed: int = 0
    skipped: int = 0
    cached: int = 0
    """Settled with nothing bought since this process started."""

    @property
    def settled(self) -> int:
        return (
            self.valid + self.repaired + self.invalid + self.rejected + self.missed + self.skipped
        )


@dataclass(slots=True)
class ModelProgress:
    """One model's counts, spend and rate, and why it is held up if it is."""

    name: str
    arms: dict[str, ArmProgress]
    cost_usd: float | None = None
    in_flight: int = 0
    per_second: float = 0.0
    note: str | None = None
    """Why it is paused or stopped, in words."""
    reason: Reason | None = None
    """The same as one of the known kinds."""
    paused_at: float | None = None
    """Since when, by the wall clock."""
    heard_at: float | None = None
    """When it last settled a request, or had no call in flight."""

    def hold_up(self, note: str | None, reason: Reason | None = None) -> None:
        """Say why it is not going. With no `note`, it is going again."""
        self.note, self.reason = note, reason if note else None
        if not note:
            self.paused_at = None

    def standing(self, running: bool) -> Standing:
        """What it is doing, given whether its run's process is `running`."""
        if self.note and running and not self.reason:
            return Standing(Activity.PAUSED, "held up", detail=self.note)
        if self.note:
            return Standing.because(self.reason or Reason.FAULT, self.note)
        if not self.pending:
            return Standing.finished(self.unusable)
        if not running:
            return Standing.because(Reason.UNSENT, f"{self.pending:,} requests are pending")
        if self.silent_seconds:
            calls = f"{self.in_flight:,} call{'s' * (self.in_flight > 1)} in flight"
            detail = f"no answer has come for {self.silent_seconds:,.0f} s, with {calls}"
            return Standing.because(Reason.SILENCE, detail)
        return RUNNING

    @property
    def silent_seconds(self) -> float:
        """How long its calls have gone unanswered, or 0 while that is not worth saying."""
        seconds = time.time() - self.heard_at if self.heard_at and self.in_flight else 0.0
        return seconds if seconds >= SILENT_SECONDS else 0.0

    @property
    def requests(self) -> int:
        return sum(arm.requests for arm in self.arms.values())

    @property
    def settled(self) -> int:
        return sum(arm.settled for arm in self.arms.values())

    @property
    def cached(self) -> int:
        return sum(arm.cached for arm in self.arms.values())

    @property
    def pending(self) -> int:
        return self.requests - self.settled

    @property
    def unusable(self) -> int:
        return sum(arm.invalid + arm.rejected + arm.missed for arm in self.arms.values())

    @property
    def is_unpriced(self) -> bool:
        """Whether it has bought answers whose cost is unknown."""
        return self.cost_usd is None and self.settled > self.cached

    @property
    def seconds_left(self) -> float | None:
        return self.pending / self.per_second if self.per_second else None


@dataclass(slots=True)
class Progress:
    """A run's counts and spend, by model."""

    run: str
    models: dict[str, ModelProgress] = field(default_factory=dict)
    unconfirmed_usd: float = 0.0
    budget_usd: float | None = None
    simulated: bool = False
    pilot_is_done: bool = False
    """All that is pending was held back on purpose, by a limit or a sample."""
    failures: list[str] = field(default_factory=list)
    """Once the run has ended, the commonest causes of its invalid and rejected requests."""
    open_batches: list[str] = field(default_factory=list)
    """Once the run has ended, the ids of its batches that are still to be collected."""
    unfinished: str | None = None
    """Why a step is not finished though none of its requests may be pending."""
    _marks: list[tuple[float, dict[str, int]]] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        """The number of requests in each state."""
        arms = [arm for model in self.models.values() for arm in model.arms.values()]
        states = ("valid", "repaired", "invalid", "rejected", "missed", "skipped")
        counts = {state: sum(getattr(arm, state) for arm in arms) for state in states}
        return {**counts, "pending": sum(arm.requests - arm.settled for arm in arms)}

    @property
    def pending(self) -> int:
        return self.counts["pending"]

    @property
    def is_finished(self) -> bool:
        return not (self.pending or self.open_batches or self.unfinished)

    def standing(self, running: bool) -> Standing:
        """What the run is doing: what its most active model does, or else why one stopped."""
        standings = [model.standing(running) for model in self.models.values()]
        if unfinished := [one for one in standings if one.activity is not Activity.FINISHED]:
            return min(unfinished, key=lambda one: one.urgency)
        if running:
            return RUNNING
        if self.unfinished:
            return Standing.because(Reason.INPUT, self.unfinished)
        if batches := self.open_batches:
            detail = f"paid for, but not collected: {', '.join(batches[:5])}"
            return Standing.because(Reason.DETACHED, detail)
        return Standing.finished(sum(one.unusable for one in standings))

    def notices(self, running: bool) -> list[str]:
        """A line for each thing that holds models up, with its advice."""
        models: dict[Standing, list[str]] = {}
        for model in self.models.values():
            models.setdefault(model.standing(running), []).append(model.name)
        return [
            f"{', '.join(names)} {standing}"
            for standing, names in models.items()
            if standing.detail
        ] + (
            [f"It is {Standing.because(Reason.INPUT, self.unfinished)}"] if self.unfinished else []
        )

    @property
    def seconds_left(self) -> float | None:
        """Unknown unless every unfinished model is moving."""
        left = [model.seconds_left for model in self.models.values() if model.pending]
        return None if None in left else max(filter(None, left), default=None)

    @property
    def cost_usd(self) -> float:
        """What the models that have a price have spent."""
        return sum(model.cost_usd or 0.0 for model in self.models.values())

    def count_cached(self, earlier: "Progress") -> int:
        """All that is answered is cached, but for what `earlier` rounds bought. Returns that."""
        bought = {
            (name, effort): arm.settled - arm.skipped - arm.cached
            for name, model in earlier.models.items()
            for effort, arm in model.arms.items()
        }
        for name, model in self.models.items():
            for effort, arm in model.arms.items():
                arm.cached = max(arm.settled - arm.skipped - bought.get((name, effort), 0), 0)
        return sum(bought.values())

    def measure_rates(self, window_seconds: float = 60.0) -> None:
        """Update each model's rate. One that is held up or silent has none."""
        now = time.monotonic()
        bought = {name: model.settled - model.cached for name, model in self.models.items()}
        self._marks = [mark for mark in self._marks if now - mark[0] < window_seconds]
        then, before = self._marks[0] if self._marks else (now, bought)
        last = self._marks[-1][1] if self._marks else {}
        for name, model in self.models.items():
            if not model.in_flight or bought[name] != last.get(name):
                model.heard_at = time.time()
            model.per_second = max(bought[name] - before[name], 0) / max(now - then, 1e-3)
            if model.note or model.silent_seconds:
                model.per_second = 0.0
        self._marks.append((now, bought))

    def publish(self, layout: Layout) -> None:
        """Write the file that `live_runs` reads."""
        path = layout.work_file("progress", self.run, ".json")
        with suppress(OSError), replacing(path) as draft:
            draft.write_bytes(orjson.dumps(self))


@contextmanager
def published(layout: Layout, run: str) -> Iterator[None]:
    """Show a run as going until its last record is stored. It has no counts until it publishes."""
    Progress(run).publish(layout)
    try:
        yield
    finally:
        with suppress(OSError):
            layout.work_file("progress", run, ".json").unlink()


def live_runs(layout: Layout) -> dict[str, Progress]:
    """The progress of each run whose process is alive."""
    runs = {}
    for path in layout.work.glob("progress-*.json"):
        with suppress(OSError, ValueError):
            stored = orjson.loads(path.read_bytes())
            if is_held(layout.lock("run", stored["run"])):
                runs[stored["run"]] = progress_from(stored)
    return runs


def progress_from(stored: dict[str, Any]) -> Progress:
    models = {name: _model(fields) for name, fields in stored.pop("models").items()}
    return Progress(models=models, **stored)


def _model(fields: dict[str, Any]) -> ModelProgress:
    arms = {effort: ArmProgress(**arm) for effort, arm in fields.pop("arms").items()}
    reason = Reason.named(fields.pop("reason", None))
    return ModelProgress(arms=arms, reason=reason, **fields)
