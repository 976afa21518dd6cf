"""How far a run has got. It is also written to a file, for `status` in another terminal."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from effortlab_harness.atomic import replacing
from effortlab_harness.store.layout import Layout, is_held


@dataclass(slots=True)
class ArmProgress:
    """Counts of the rows of `answers`."""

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
    name: str
    arms: dict[str, ArmProgress]
    cost_usd: float | None = None
    in_flight: int = 0
    per_second: float = 0.0
    note: str | None = None
    """Why it is paused or stopped."""
    paused_at: float | None = None
    """Since when, by the wall clock."""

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
    def seconds_left(self) -> float | None:
        return (self.requests - self.settled) / self.per_second if self.per_second else None


@dataclass(slots=True)
class Progress:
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
        return not (self.pending or self.open_batches)

    @property
    def cost_usd(self) -> float:
        """Of the models that have a price."""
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
        now = time.monotonic()
        bought = {name: model.settled - model.cached for name, model in self.models.items()}
        self._marks = [mark for mark in self._marks if now - mark[0] < window_seconds]
        if self._marks:
            then, before = self._marks[0]
            for name, model in self.models.items():
                model.per_second = max(bought[name] - before[name], 0) / max(now - then, 1e-3)
        self._marks.append((now, bought))

    def publish(self, layout: Layout) -> None:
        """Write the file that `live_runs` reads."""
        path = layout.work_file("progress", self.run, ".json")
        with suppress(OSError), replacing(path) as draft:
            draft.write_bytes(orjson.dumps(self))


def withdraw(layout: Layout, run: str) -> None:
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
    return ModelProgress(arms=arms, **fields)
