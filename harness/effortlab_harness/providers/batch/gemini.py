"""Gemini's Batch API: a resumable upload, then a long-running operation."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import orjson

from effortlab_harness.providers.batch.base import BatchApi, Call, Remote, Result, moment, successes
from effortlab_harness.providers.dialects.gemini import model_route
from effortlab_harness.providers.documents import amount, string, table, tables

_ENDED = ("succeeded", "failed", "cancelled", "expired")
_CANCELLED = 1  # google.rpc.Code


class GeminiBatches(BatchApi):
    """Speaks Gemini's Files and Batch APIs."""

    most_requests = 50_000
    # 2 GB is allowed, but a job that expires returns nothing at all, so smaller is safer.
    most_bytes = 200_000_000
    returns_partial = False

    def _media_url(self, kind: str, route: str) -> str:
        prefix, _, version = self.address.path.rpartition("/")
        return f"{self.address.origin}{prefix}/{kind}/{version}{route}"

    def line(self, key: str, body: bytes) -> bytes:
        return orjson.dumps({"key": key, "request": orjson.Fragment(body)})

    def open_upload(self, label: str, size: int) -> Call:
        headers = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Command": "start",
            "X-Goog-Upload-Header-Content-Length": str(size + len(self.separator)),
            "X-Goog-Upload-Header-Content-Type": "application/jsonl",
        }
        body = orjson.dumps({"file": {"displayName": label}})
        return Call("POST", self._media_url("upload", "/files"), body, headers)

    def upload(self, label: str, opened: Mapping[str, str]) -> Call:
        headers = {
            "Content-Type": "application/jsonl",
            "X-Goog-Upload-Offset": "0",
            "X-Goog-Upload-Command": "upload, finalize",
        }
        url = opened.get("x-goog-upload-url", "")
        return Call("POST", url, headers=headers, around_lines=(b"", self.separator))

    def uploaded(self, document: dict[str, Any]) -> str | None:
        return string(table(document.get("file")).get("name"))

    def discard(self, file: str) -> Call:
        return Call("DELETE", self.address.url(f"/{quote(file)}"))

    def create(self, label: str, file: str | None) -> Call:
        body = {"batch": {"displayName": label, "inputConfig": {"fileName": file}}}
        url = self.address.url(f"{model_route(self.model)}:batchGenerateContent")
        return Call("POST", url, orjson.dumps(body))

    def poll(self, remote_id: str) -> Call:
        return Call("GET", self.address.url(f"/{quote(remote_id)}"))

    def cancel(self, remote_id: str) -> Call:
        return Call("POST", self.address.url(f"/{quote(remote_id)}:cancel"))

    def listing(self, cursor: str | None) -> Call:
        token = f"&pageToken={quote(cursor, safe='')}" if cursor else ""
        return Call("GET", self.address.url("/batches", f"pageSize=100{token}"))

    def page(self, document: dict[str, Any]) -> tuple[list[dict[str, Any]], str | None] | None:
        # An account with no batches answers `{}`.
        if document and type(document.get("operations")) is not list:
            return None
        return tables(document.get("operations")), string(document.get("nextPageToken"))

    def remote(self, document: dict[str, Any]) -> Remote | None:
        remote_id, metadata = string(document.get("name")), table(document.get("metadata"))
        if not remote_id:
            return None
        # The wire says BATCH_STATE_*, the documentation JOB_STATE_*.
        state = (string(metadata.get("state")) or "pending").rpartition("_STATE_")[2].lower()
        if document.get("done") is True and state not in _ENDED:
            state = "failed" if document.get("error") else "succeeded"
        output = table(metadata.get("output")) | table(document.get("response"))
        file = string(output.get("responsesFile"))
        counts = {
            name: int(amount(n) or 0) for name, n in table(metadata.get("batchStats")).items()
        }
        error = table(document.get("error")) or {"message": "no reason given"}
        return Remote(
            remote_id,
            state,
            ended=state in _ENDED,
            label=string(metadata.get("displayName")),
            created_at=moment(metadata.get("createTime")),
            total=counts.get("requestCount") or None,
            succeeded=successes(
                counts.get("successfulRequestCount"), counts.get("failedRequestCount")
            ),
            results=[self._media_url("download", f"/{quote(file)}:download?alt=media")]
            if file
            else (),
            inline=tables(table(output.get("inlinedResponses")).get("inlinedResponses")),
            complete=state == "succeeded",
            errors=[error] if state == "failed" else (),
        )

    def result(self, line: dict[str, Any]) -> Result:
        labels = table(line.get("metadata"))
        key = string(line.get("key") or labels.get("key") or labels.get("custom_id"))
        # No specimen of a failed line is public; clients read it from either member.
        error = table(line.get("error") or line.get("status"))
        if error.get("code") or error.get("message"):
            return Result(key, 200, {"error": error}, ran=error.get("code") != _CANCELLED)
        return Result(key, 200, line.get("response"), succeeded="response" in line)
