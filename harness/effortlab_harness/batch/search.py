"""Finding a batch again after its creation ended with no clear reply."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from effortlab_harness.batch.client import BatchApiError, Client
from effortlab_harness.batch.registry import Batch, BatchRegistry
from effortlab_harness.providers.batch.base import Remote
from effortlab_harness.providers.documents import parse, table
from effortlab_harness.providers.reply import ParsedReply

_CLOCK_ERROR = timedelta(days=1)
"""How far this machine's clock may be from the provider's."""
_MOST_PAGES = 1000
_KEY = re.compile("[0-9a-f]{64}")


class Search:
    """Looks through the provider's batches for one whose id never came back."""

    def __init__(self, client: Client, registry: BatchRegistry) -> None:
        self._api = client.api
        self._client = client
        self._registry = registry
        self._ruled_out: set[tuple[str, str]] = set()

    async def describe(self, remote_id: str) -> Remote:
        remote = self._api.remote((await self._client.send(self._api.poll(remote_id))).document)
        if remote is None:
            raise BatchApiError.garbled("a batch")
        return remote

    async def find(self, batch: Batch) -> Remote | None:
        """The batch, if it is proven to be there. Any that may yet be it become its candidates."""
        if self._api.labelled:
            labelled = await self._listed(batch, lambda remote: remote.label == batch.id)
            return labelled[0] if labelled else None
        known = await self._registry.remote_ids()
        if not batch.candidates:
            alike = await self._listed(batch, partial(self._may_be, batch))
            batch.candidates = [remote.id for remote in alike if remote.id not in known]
        for remote_id in list(batch.candidates):
            if remote_id not in known:
                remote = await self.describe(remote_id)
                if not remote.ended:
                    continue
                if await self._holds_its_lines(remote, batch):
                    return remote
            self._ruled_out.add((batch.id, remote_id))
            batch.candidates.remove(remote_id)
        return None

    def _may_be(self, batch: Batch, remote: Remote) -> bool:
        return (
            remote.total in (batch.lines, None)
            and (remote.created_at is None or remote.created_at > batch.created_at - _CLOCK_ERROR)
            and (batch.id, remote.id) not in self._ruled_out
        )

    async def _listed(self, batch: Batch, wanted: Callable[[Remote], bool]) -> list[Remote]:
        found: list[Remote] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = self._api.page((await self._client.send(self._api.listing(cursor))).document)
            if page is None:
                raise BatchApiError.garbled("a list of batches")
            entries, cursor = page
            remotes = [remote for entry in entries if (remote := self._api.remote(entry))]
            found += filter(wanted, remotes)
            times = [remote.created_at for remote in remotes if remote.created_at]
            # Newest first is likely but not promised, so the page itself must show it.
            is_past = times and times[0] > times[-1] and times[-1] < batch.created_at - _CLOCK_ERROR
            if cursor is None or is_past or (found and self._api.labelled):
                return found
        raise BatchApiError(
            ParsedReply("rejected", reason="the provider's list of batches has no end")
        )

    async def _holds_its_lines(self, remote: Remote, batch: Batch) -> bool:
        """Another store's batch may share some requests with ours, but would have others too."""
        lines = await self._registry.lines_of(batch)
        ours = others = named = 0

        def count(raw: bytes) -> None:
            nonlocal ours, others, named
            key = self._api.result(table(parse(raw))).key or ""
            named += bool(key)
            ours += key in lines
            others += key not in lines and _KEY.fullmatch(key) is not None

        for url in remote.results:
            await self._client.download(url, count)
        if not named and remote.succeeded != 0:
            # Ruling it out on an empty download would have its requests bought again.
            reason = f"the results of {remote.id}, which may be it, cannot be read"
            raise BatchApiError(ParsedReply("rejected", reason=reason))
        return ours > 0 and not others
