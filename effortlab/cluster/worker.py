"""Buys one shard on a Dask worker, and posts its journal records to the scheduler."""

import asyncio
import pickle
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from distributed import get_client, get_worker

from effortlab.cluster.mailbox import Mailbox, Order, Post, Remote
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.store import Sink, encode
from effortlab_harness.store import digest as tables_digest

_ABOUT_MONEY = ("holds", "attempts")
_GATHER_SECONDS = 0.02


def load_code() -> None:
    """Import what a shard needs, which takes a new worker a second or two."""
    from effortlab.project import Project  # noqa: F401
    from effortlab_harness.runner import divide  # noqa: F401


def run_shard(box: str, shard: str, store: Path, rehearse: bool, tables: str) -> Progress | None:
    """Buy the shard's assignment. None if it was begun before, or is no longer wanted.

    `store` is the run's own, which a job may read its input from. API keys come from the
    worker's environment. `tables` is the client's digest of the store's definitions.
    """
    from effortlab.project import Project  # Not above, since the scheduler loads this module too.

    if tables != tables_digest():
        raise InputError("it has another version of effortlab than the client. Install the same.")
    mailbox = Remote(get_client(), box)
    pickled = mailbox.call(Mailbox.begin, shard, get_worker().address)
    if pickled is None:
        return None
    sink = _PostingSink(mailbox, shard)
    try:
        assignment = pickle.loads(pickled)
        project = Project(assignment.manifest, store, rehearse)
        progress: Progress = assignment.buy(
            project.job(), sink, project.environment(), sink.stop, sink.abandon, sink.report
        )
        return progress
    finally:
        sink.send(last=True)


class _PostingSink(Sink):
    """Counts a record as written only once the scheduler has it, since this machine may vanish."""

    def __init__(self, mailbox: Remote, shard: str) -> None:
        self.stop, self.abandon = threading.Event(), threading.Event()
        self._mailbox, self._shard = mailbox, shard
        self._records: list[bytes] = []
        self._prompts: dict[str, bytes] = {}
        self._unsent: list[Post] = []
        self._posts = 0
        self._timer: asyncio.TimerHandle | None = None
        self._is_urgent = False

    def queue(self, table: str, row: Mapping[str, Any]) -> None:
        if table == "prompts":
            self._prompts[row["prompt_hash"]] = encode(table, row)
        else:
            self._records.append(encode(table, row))
            self._is_urgent |= table in _ABOUT_MONEY

    def flush(self) -> None:
        # Prompts and verdicts can be had again for free, so they wait for the next post.
        if self._is_urgent and not self.fault:
            self.send()

    def flush_soon(self) -> None:
        # The calls that take these replies' places flush before they leave, so one post serves
        # both, and a kill still loses no more than were allowed in flight.
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()

    def report(self, progress: Progress) -> None:
        if not self.fault:
            self.send(orjson.dumps(progress))

    def send(self, progress: bytes = b"", *, last: bool = False) -> None:
        """Post all that is queued, and heed the order that comes back."""
        if self._records or self._prompts:
            self._unsent.append(Post(self._posts, b"".join(self._records), self._prompts))
            self._records, self._prompts, self._is_urgent = [], {}, False
            self._posts += 1
        try:
            order = self._mailbox.call(Mailbox.post, self._shard, self._unsent, progress, last)
        except OSError as error:
            self.fault = f"the Dask scheduler cannot be reached ({error})"
            return
        self._unsent = []
        for level, event in (Order.STOP, self.stop), (Order.ABANDON, self.abandon):
            if order >= level:
                event.set()
