"""On the scheduler: journal records on their way from the workers to a run's store."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from distributed import Scheduler, SchedulerPlugin

GO, STOP, ABANDON = range(3)


@dataclass
class _Shard:
    worker: str | None
    """None once it has ended."""
    received: int = 0
    progress: bytes = b""


@dataclass
class _Box:
    client: str = ""
    order: int = STOP
    wave: str = ""
    shards: dict[str, _Shard] = field(default_factory=dict)
    posted: list[bytes] = field(default_factory=list)
    parcel: tuple[str, bytes] | None = None
    """Handed out under the same name until the client has stored it, so a replay adds nothing."""


class Mailboxes(SchedulerPlugin):
    name = "effortlab-mailboxes"
    idempotent = True

    def __init__(self) -> None:
        self._boxes: dict[str, _Box] = {}

    async def start(self, scheduler: Scheduler) -> None:
        scheduler.handlers.update(
            effortlab_begin=self._begin, effortlab_post=self._post, effortlab_take=self._take
        )

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for box in self._boxes.values():
            if box.client == client:
                box.order, box.wave = max(box.order, STOP), ""

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        for box in self._boxes.values():
            for shard in box.shards.values():
                if shard.worker == worker:
                    shard.worker = None

    def _begin(self, box: str, wave: str, shard: str, worker: str) -> bool:
        """Dask starts a lost task again, which would buy its first answers twice."""
        own = self._boxes.get(box)
        if own is None or own.wave != wave or own.order != GO or shard in own.shards:
            return False
        own.shards[shard] = _Shard(worker)
        return True

    def _post(
        self, box: str, shard: str, offset: int, records: bytes, progress: bytes, last: bool
    ) -> int:
        """Returns the client's order. `offset` keeps a repeated post from counting twice."""
        own = self._boxes.setdefault(box, _Box())
        sender = own.shards.setdefault(shard, _Shard(None, offset))
        if new := records[sender.received - offset :]:
            own.posted.append(new)
            sender.received += len(new)
        order = own.order if sender.worker else ABANDON
        sender.progress = progress or sender.progress
        sender.worker = None if last else sender.worker
        return order

    def _take(
        self, box: str, client: str, wave: str, order: int, stored: str | None
    ) -> dict[str, Any]:
        own = self._boxes.setdefault(box, _Box())
        own.client, own.wave, own.order = client, wave, order
        if own.parcel and own.parcel[0] == stored:
            own.parcel = None
        if own.posted and not own.parcel:
            own.parcel = f"{time.time_ns():x}{secrets.token_hex(4)}", b"".join(own.posted)
            own.posted.clear()
        return {
            "parcel": own.parcel,
            "running": sum(shard.worker is not None for shard in own.shards.values()),
            "progress": {n: s.progress for n, s in own.shards.items() if n.startswith(f"{wave}-")},
        }
