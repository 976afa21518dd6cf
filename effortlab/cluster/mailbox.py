"""Holds a run's assignments and journal records on the Dask scheduler, until they are fetched.

Workers and the client call a `Mailbox`'s methods through `Client.run_on_scheduler`. This module
imports nothing else of ours, so that the scheduler loads it at once.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Concatenate, ParamSpec, TypeVar

from distributed import Client, Scheduler, SchedulerPlugin

P = ParamSpec("P")
T = TypeVar("T")


class Order(IntEnum):
    """What the client wants of the workers."""

    GO = 0
    STOP = 1
    """Send nothing more, and finish the calls in flight."""
    ABANDON = 2


@dataclass(slots=True)
class Post:
    """Encoded journal records that a worker sends in one go."""

    number: int
    """Counts a worker's posts, so that one that is sent again is taken once."""
    records: bytes
    prompts: dict[str, bytes]
    """Apart and by hash, since several workers may bring the same one."""


@dataclass(slots=True)
class Mail:
    """What the client is told each time it asks."""

    parcel: tuple[str, bytes] | None
    """Records, under a name that stays the same until the client says that it has stored them."""
    running: int
    """Shards that may yet post more."""
    progress: list[bytes]
    """The last that each shard of this wave reported."""


@dataclass(slots=True)
class _Shard:
    assignment: bytes | None
    worker: str | None = None
    """Set while it runs."""
    posts: int = 0
    progress: bytes = b""


@dataclass(slots=True)
class Mailbox:
    """One run's traffic. It outlives both a lost worker and a killed client."""

    is_open: bool = False
    client: str = ""
    order: Order = Order.STOP
    shards: dict[str, _Shard] = field(default_factory=dict)
    wave: tuple[str, ...] = ()
    records: list[bytes] = field(default_factory=list)
    prompts: dict[str, bytes] = field(default_factory=dict)
    parcel: tuple[str, bytes] | None = None

    def open(self) -> None:
        self.is_open = True

    def was_opened(self) -> bool:
        """False on another scheduler than the run's own, and on one that has been restarted."""
        return self.is_open

    def assign(self, client: str, assignments: dict[str, bytes]) -> None:
        """Start a wave of these shards."""
        self.client, self.order, self.wave = client, Order.GO, tuple(assignments)
        self.shards |= {name: _Shard(data) for name, data in assignments.items()}

    def begin(self, shard: str, worker: str) -> bytes | None:
        """Hand out an assignment, once: Dask starts a lost task again, which would buy it twice."""
        own = self.shards.get(shard)
        if own is None or own.assignment is None or self.order != Order.GO:
            return None
        assignment, own.assignment, own.worker = own.assignment, None, worker
        return assignment

    def post(self, shard: str, posts: list[Post], progress: bytes, last: bool) -> Order:
        """Take a worker's records, and tell it whether to go on."""
        own = self.shards[shard]
        for post in posts:
            if post.number == own.posts:
                own.posts += 1
                self.records.append(post.records)
                self.prompts |= post.prompts
        order = self.order if own.worker else Order.ABANDON
        own.progress = progress or own.progress
        own.worker = None if last else own.worker
        return order

    def take(self, order: Order, stored: str | None, name: str) -> Mail:
        """Give the client what has come.

        `stored` names the last parcel that is on its disk, and `name` is for a new one.
        """
        self.give(order)
        if self.parcel and self.parcel[0] == stored:
            self.parcel = None
        if self.records and not self.parcel:
            self.parcel = name, b"".join([*self.prompts.values(), *self.records])
            self.records, self.prompts = [], {}
        running = sum(shard.worker is not None for shard in self.shards.values())
        reports = (self.shards[name].progress for name in self.wave)
        return Mail(self.parcel, running, list(filter(None, reports)))

    def give(self, order: Order) -> None:
        """Pass an order on. Once it is to stop, a shard that has not begun never will."""
        self.order = max(self.order, order)
        for shard in self.shards.values() if self.order != Order.GO else ():
            shard.assignment = None


class Mailboxes(SchedulerPlugin):
    """Keeps every run's mailbox, and tells it of a client or a worker that has gone."""

    name = "effortlab-mailboxes"
    idempotent = True

    def __init__(self) -> None:
        self.boxes: dict[str, Mailbox] = {}

    async def start(self, scheduler: Scheduler) -> None:
        # The scheduler would log a line for each post.
        logging.getLogger("distributed.worker").addFilter(
            lambda record: record.args != (_in_mailbox.__name__,)
        )

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for box in self.boxes.values():
            if box.client == client:
                box.give(Order.STOP)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        for box in self.boxes.values():
            for shard in box.shards.values():
                if shard.worker == worker:
                    shard.worker = None


@dataclass(frozen=True, slots=True)
class Remote:
    """A mailbox, as seen from a worker or the client."""

    client: Client
    box: str

    def call(self, method: Callable[Concatenate[Mailbox, P], T], *args: P.args, **_: P.kwargs) -> T:
        """Call a method of the mailbox. Raises `OSError` if the scheduler cannot be reached."""
        if self.client.status != "running":
            raise OSError("the connection is closed")
        result: T = self.client.run_on_scheduler(_in_mailbox, self.box, method.__name__, args)
        return result


def _in_mailbox(box: str, method: str, args: tuple[Any, ...], dask_scheduler: Any) -> Any:
    boxes = dask_scheduler.plugins[Mailboxes.name].boxes
    return getattr(boxes.setdefault(box, Mailbox()), method)(*args)
