"""A shard's dealings with its home: the store that keeps the whole job's account."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.providers.reply import REPLIES
from effortlab_harness.runner.claims import Claims, lock_run
from effortlab_harness.runner.listing import MEMORY_MB
from effortlab_harness.runner.own_handoff import OwnHandoff
from effortlab_harness.runner.prepare import Prepared, all_arms
from effortlab_harness.runner.shard import Shard
from effortlab_harness.store import handoffs
from effortlab_harness.store.account import job_of, job_usd
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.store.disk import require_locks
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.handoffs import Handoff
from effortlab_harness.store.journal import Journal
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect


class Home(ExitStack):
    """Takes a shard's part of the requests and the cap from its home, and writes that down there.

    From entry until `hand_off`, no other run or shard of the job can start at home.
    """

    def __init__(self, shard: Shard, whole: Prepared, layout: Layout, stop: threading.Event):
        super().__init__()
        assert shard.home
        self._shard, self._whole, self._own, self._stop = shard, whole, layout, stop
        self._layout, self._run = Layout(shard.home), whole.manifest.name
        self._locks = self.enter_context(ExitStack())

    def narrow(self) -> Prepared:
        """The shard's requests, less what home has paid for, under its share of what is left."""
        whole, home = self._whole, self._layout
        home.prepare()
        require_locks(home)
        self._locks.callback(lock_run(home, self._run, self._stop).release)
        claims = self._locks.enter_context(Claims(home, self._run, whole.arms, whole.listing))
        with _read(self._own) as con:
            handoffs.require_journal(con, self._own)
            self._wait_for(claims, con)
            known = {name for (name,) in con.execute("SELECT handoff FROM log_handoffs").fetchall()}
        paid = self._own.work_file("paid-at-home", self._run, ".parquet")
        with _read(home) as con:
            handoffs.require_journal(con, home)
            _write_paid_keys(con, paid)
            self._listing = self._shard.part_of(whole.listing, paid)
            others = [each for each in handoffs.out_elsewhere(con) if each.handoff not in known]
            siblings = self._siblings(con, others)
            spent_usd = job_usd(con, self._run)
        manifest = self._shard.share_of(whole.manifest, spent_usd, sum(siblings.values()))
        return Prepared(manifest, whole.job, all_arms(manifest), self._listing)

    def hand_off(self, own: OwnHandoff) -> None:
        """Write the shard down at home, unless its part is empty."""
        keys, part = f"SELECT DISTINCT key FROM {self._listing.table}", str(self._shard)
        with self._locks, _read(self._layout) as con:
            [(count,)] = con.execute(f"SELECT count(*) FROM ({keys})").fetchall()
            if not count:
                return
            # Its own store first: a handoff at home that no merge could close would block it.
            with _read(self._own) as mine:
                own.open(mine, count, home=str(self._layout.database))
            there = replace(own.opened, kind="store", part=part)
            folder = self.enter_context(FoldProcess(self._layout))
            home = self.enter_context(Journal(self._layout.database))
            with home.bundle() as bundle:
                con.execute(
                    f"""COPY (SELECT $run AS run, $part AS part, key FROM ({keys})
                        EXCEPT FROM log_shard_keys
                    ) TO {literal(bundle / "shard_keys.parquet")} (FORMAT parquet)""",
                    {"run": self._run, "part": part},
                )
            handoffs.write_down(home, there)
        folder.nudge()
        self.callback(self._report, home, there)

    def _report(self, home: Journal, there: Handoff) -> None:
        """Tell home what the shard has really spent, which frees the rest for its siblings."""
        bought = "SELECT attempt FROM log_attempts UNION ALL SELECT batch FROM log_batches LIMIT 1"
        with suppress(OSError, InputError), _read(self._own) as con:
            usd, has_bought = job_usd(con, self._run), con.execute(bought).fetchall()
            home.append(
                "handoffs", replace(there, usd=usd).row("out" if has_bought else "collected")
            )

    def _wait_for(self, claims: Claims, con: Connection) -> None:
        """Wait for runs of other names at home that want some of the same requests."""
        ours = f"SELECT key FROM {self._shard.part_of(self._whole.listing).table}"
        for claim in {
            c for model in self._whole.manifest.models for c in claims.ahead_of(model.name)
        }:
            if claim.stands() and claim.wants_any(con, ours):
                log("waiting", why=f'the run "{claim.run}" is buying some of the same requests')
                while claim.stands():
                    if self._stop.wait(0.2):
                        raise KeyboardInterrupt

    def _siblings(self, con: Connection, others: Sequence[Handoff]) -> dict[str | None, float]:
        """What each other part of this split may spend. Any other work in the way is refused."""
        siblings, keys = {}, f"SELECT key FROM {self._listing.table}"
        for each in others:
            if job_of(each.run) == job_of(self._run) and self._shard.is_sibling(each.part):
                siblings[each.part] = each.usd
            elif handoffs.holds_any(con, each, self._run, keys):
                raise InputError(f"{each.advice(self._layout)}.")
        return siblings


def _read(layout: Layout) -> Connection:
    return connect(layout.database, lean=True, memory_mb=MEMORY_MB)


def _write_paid_keys(con: Connection, path: Path) -> None:
    """Write the keys that have a reply or are in an open batch."""
    con.execute(
        f"""COPY (
            SELECT key FROM log_attempts WHERE outcome IN ?
            UNION ALL SELECT key FROM open_batch_keys
        ) TO {literal(path)} (FORMAT parquet)""",
        [sorted(REPLIES)],
    )
