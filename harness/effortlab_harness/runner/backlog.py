"""One model's requests to buy, kept in a file so that memory stays flat."""

from collections.abc import Iterator
from datetime import UTC, datetime

import anyio

from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.request import Request
from effortlab_harness.runner.backlog_rows import BacklogRow, read_rows
from effortlab_harness.runner.claims import Claim
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.pending import PendingRequests
from effortlab_harness.store.database import Connection, file_literal, literal
from effortlab_harness.store.handoffs import Handoff, holds_any, out_elsewhere
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.reader import connect


class FileBacklog:
    """What one model had left to buy when the store was last read. It is a `Backlog`."""

    def __init__(self, pending: PendingRequests, progress: ModelProgress, journal: Journal) -> None:
        self.count = self.claimed = 0
        self.listing, self.feedback = pending.listing, pending.feedback
        self.wanted = f"SELECT key FROM {self.listing.table} WHERE model = {literal(progress.name)}"
        self.journal, self.layout = journal, journal.layout
        self.in_the_way: list[Handoff] = []
        self._pending = pending
        self._progress = progress
        name = f"{pending.recorder.run}\n{progress.name}"
        self.path = self.layout.work_file("backlog", name, ".csv")

    def __iter__(self) -> Iterator[Request]:
        return self._pending.build(self.rows())

    def rows(self) -> Iterator[BacklogRow]:
        """In the job's order, but those refused before come last, so as not to block the rest."""
        return read_rows(self.path) if self.count else iter(())

    def read(self, con: Connection) -> None:
        """Find the backlog anew, and judge the replies that have no verdict yet."""
        self.count, self.claimed = self._pending.find(con, self._progress, self.path)
        self._pending.recorder.judged_until[self._progress.name] = datetime.now(UTC)
        run, out = self._pending.recorder.run, out_elsewhere(con) if self.count else ()
        self.in_the_way = [each for each in out if holds_any(con, each, run, self._keys)]

    async def refresh(self) -> None:
        def read() -> None:
            with self.connect() as con:
                self.read(con)

        await anyio.to_thread.run_sync(read)

    def shares_with(self, claim: Claim) -> bool:
        """Whether another run's listing has a request that is still to be bought here."""
        if not (self.count or self.claimed):
            return False
        lacking = f"SELECT key FROM open_batch_keys SEMI JOIN ({self.wanted}) USING (key)"
        with self.connect() as con:
            return claim.wants_any(con, lacking + f" UNION ALL {self._keys}" * (self.count > 0))

    def refusal(self, *, collects_dask: bool) -> str | None:
        """Why none of it may be bought, if work that is out elsewhere stands in the way."""
        for each in self.in_the_way:
            is_own = each.run == self._pending.recorder.run
            # A cluster whose client is alive is waited for, as any run in this store is.
            if each.kind != "dask" or not (collects_dask if is_own else each.is_going(self.layout)):
                return each.advice(self.layout)
        return None

    @property
    def _keys(self) -> str:
        options = "header = true, all_varchar = true, delim = ',', hive_partitioning = false"
        return f"SELECT key FROM read_csv({file_literal(self.path)}, {options})"

    def connect(self) -> Connection:
        self.journal.flush()
        return connect(self.layout.database, lean=True, memory_mb=MEMORY_MB)

    def close(self) -> None:
        self.path.unlink(missing_ok=True)
