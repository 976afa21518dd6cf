"""A run's note, in its own store, that its journal is about to hold paid answers."""

from typing import Any, Self

from effortlab_harness.runner.prepare import Prepared
from effortlab_harness.store import handoffs
from effortlab_harness.store.account import job_usd
from effortlab_harness.store.database import Connection
from effortlab_harness.store.handoffs import Handoff
from effortlab_harness.store.journal import Journal


class OwnHandoff:
    """Refuses a database that lacks its journal, and lets a copy made during this run know it."""

    def __init__(self, con: Connection, journal: Journal, prepared: Prepared) -> None:
        self._journal, self._prepared = journal, prepared
        self._handoff: Handoff | None = None
        handoffs.require_journal(con, journal.layout)
        handoffs.close_killed(con, journal, prepared.manifest.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._handoff:
            handoffs.close_handoff(self._journal, self._handoff)

    @property
    def opened(self) -> Handoff:
        assert self._handoff
        return self._handoff

    def open(self, con: Connection, requests: int, **more: Any) -> None:
        """Write down, once, that up to so many requests are about to be bought."""
        if self._handoff:
            return
        manifest, place = self._prepared.manifest, str(self._journal.layout.database)
        model, usd = None, 0.0
        if priced := [(arm.model, arm.pricing) for arm in self._prepared.arms if arm.pricing]:
            query = f"SELECT coalesce(max(bytes), 0) FROM {self._prepared.listing.table}"
            [(size,)] = con.execute(query).fetchall()
            each_usd, model = max(
                (pricing.worst_case_usd(size, own.max_output_tokens, False), own.name)
                for own, pricing in priced
            )
            spent = job_usd(con, manifest.name)
            usd = spent + requests * (1 + manifest.reasks) * each_usd
            if manifest.budget_usd is not None:
                usd = max(spent, min(usd, manifest.budget_usd))
        handoff = Handoff(manifest.name, "journal", place, model=model, usd=usd)
        handoffs.write_down(self._journal, handoff, **more)
        self._handoff = handoff
