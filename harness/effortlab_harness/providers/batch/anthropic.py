"""Anthropic's Message Batches: the lines travel in the creating call, and nothing names a batch."""

from typing import Any
from urllib.parse import quote

import orjson

from effortlab_harness.providers.batch.base import BatchApi, Call, Remote, Result, moment, successes
from effortlab_harness.providers.documents import count, string, table

_FINISHED = ("succeeded", "errored", "canceled", "expired")


class AnthropicBatches(BatchApi):
    """Speaks Anthropic's Message Batches API."""

    most_requests = 100_000
    most_bytes = 256_000_000
    separator = b","
    labelled = False

    def _url(self, route: str = "", query: str = "") -> str:
        return self.address.url(f"/messages/batches{route}", query)

    def line(self, key: str, body: bytes) -> bytes:
        return orjson.dumps({"custom_id": key, "params": orjson.Fragment(body)})

    def create(self, label: str, file: str | None) -> Call:
        return Call("POST", self._url(), around_lines=(b'{"requests":[', b"]}"))

    def poll(self, remote_id: str) -> Call:
        return Call("GET", self._url(f"/{quote(remote_id)}"))

    def cancel(self, remote_id: str) -> Call:
        return Call("POST", self._url(f"/{quote(remote_id)}/cancel"))

    def listing(self, cursor: str | None) -> Call:
        after = f"&after_id={quote(cursor)}" if cursor else ""
        return Call("GET", self._url(query=f"limit=1000{after}"))

    def remote(self, document: dict[str, Any]) -> Remote | None:
        remote_id, state = string(document.get("id")), string(document.get("processing_status"))
        if not remote_id or not state:
            return None
        counts = table(document.get("request_counts"))
        ended = state == "ended"
        return Remote(
            remote_id,
            state,
            ended,
            created_at=moment(document.get("created_at")),
            total=sum(count(number) or 0 for number in counts.values()) or None,
            succeeded=successes(*(count(counts.get(kind)) for kind in _FINISHED)),
            # Built here, not taken from `results_url`, which a gateway may leave pointing past it.
            results=[self._url(f"/{quote(remote_id)}/results")] if ended else (),
            complete=ended,
        )

    def result(self, line: dict[str, Any]) -> Result:
        key, result = string(line.get("custom_id")), table(line.get("result"))
        kind = result.get("type")
        if kind == "succeeded":
            return Result(key, 200, result.get("message"), succeeded=True)
        return Result(key, 200, result, ran=kind not in ("canceled", "expired"))
