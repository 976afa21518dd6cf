"""One buyer at a time for each endpoint and model, so that two runs never pay for one request."""

from collections.abc import Sequence
from typing import Self

from effortlab_harness.providers.arm import Arm
from effortlab_harness.store.layout import Layout, try_lock


class ModelLocks:
    """A run's locks, by the names of its models. Entering takes those that are free."""

    def __init__(self, layout: Layout, arms: Sequence[Arm]) -> None:
        places = {arm.model.name: f"{arm.endpoint}\n{arm.model.model}" for arm in arms}
        # Two names for one model share a lock, which counts its holders.
        locks = {place: layout.lock("model", place) for place in places.values()}
        self._locks = {name: locks[place] for name, place in places.items()}
        self._held: set[str] = set()

    def __enter__(self) -> Self:
        for name in self._locks:
            self.take(name)
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._locks:
            self.release(name)

    def holds(self, name: str) -> bool:
        return name in self._held

    def take(self, name: str) -> bool:
        if name not in self._held and try_lock(self._locks[name]):
            self._held.add(name)
        return name in self._held

    def release(self, name: str) -> None:
        if name in self._held:
            self._held.remove(name)
            self._locks[name].release()
