"""OpenAI's Batch API: upload a file, create a batch from it, download two result files."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import orjson

from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.batch.base import BatchApi, Call, Remote, Result, moment, successes
from effortlab_harness.providers.documents import count, string, table, tables

_ENDPOINTS = {"openai": "/v1/responses", "compatible": "/v1/chat/completions"}
_ENDED = ("completed", "failed", "expired", "cancelled")
_NEVER_RAN = ("batch_expired", "batch_cancelled")


class OpenAIBatches(BatchApi):
    """Speaks OpenAI's Files and Batch APIs, as Azure and Groq do too."""

    most_requests = 50_000
    most_bytes = 200_000_000

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._endpoint = _ENDPOINTS[model.host.format]
        self.most_bytes = model.host.batch_bytes or self.most_bytes

    def line(self, key: str, body: bytes) -> bytes:
        return orjson.dumps(
            {
                "custom_id": key,
                "method": "POST",
                "url": self._endpoint,
                "body": orjson.Fragment(body),
            }
        )

    def upload(self, label: str, opened: Mapping[str, str]) -> Call:
        # JSON lines hold no carriage return, so no prompt can imitate the boundary.
        opening = (
            f'--{label}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
            f'--{label}\r\nContent-Disposition: form-data; name="file"; filename="{label}.jsonl"'
            "\r\nContent-Type: application/jsonl\r\n\r\n"
        )
        return Call(
            "POST",
            self.address.url("/files"),
            headers={"Content-Type": f"multipart/form-data; boundary={label}"},
            around_lines=(opening.encode(), f"\n\r\n--{label}--\r\n".encode()),
        )

    def uploaded(self, document: dict[str, Any]) -> str | None:
        return string(document.get("id"))

    def discard(self, file: str) -> Call:
        return Call("DELETE", self.address.url(f"/files/{quote(file)}"))

    def create(self, label: str, file: str | None) -> Call:
        body = {
            "input_file_id": file,
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"effortlab": label},
        }
        return Call("POST", self.address.url("/batches"), orjson.dumps(body))

    def poll(self, remote_id: str) -> Call:
        return Call("GET", self.address.url(f"/batches/{quote(remote_id)}"))

    def cancel(self, remote_id: str) -> Call:
        return Call("POST", self.address.url(f"/batches/{quote(remote_id)}/cancel"))

    def listing(self, cursor: str | None) -> Call:
        after = f"&after={quote(cursor)}" if cursor else ""
        return Call("GET", self.address.url("/batches", f"limit=100{after}"))

    def remote(self, document: dict[str, Any]) -> Remote | None:
        remote_id, state = string(document.get("id")), string(document.get("status"))
        if not remote_id or not state:
            return None
        counts = table(document.get("request_counts"))
        files = (string(document.get(name)) for name in ("output_file_id", "error_file_id"))
        # A batch fails only in validation, so these are faults of the request unless they say more.
        reasons = tables(table(document.get("errors")).get("data")) or [{}]
        errors = [{"type": "invalid_request_error", **reason} for reason in reasons]
        return Remote(
            remote_id,
            state,
            ended=state in _ENDED,
            label=string(table(document.get("metadata")).get("effortlab")),
            created_at=moment(document.get("created_at")),
            total=count(counts.get("total")),
            succeeded=successes(count(counts.get("completed")), count(counts.get("failed"))),
            results=[self.address.url(f"/files/{quote(file)}/content") for file in files if file],
            complete=state == "completed",
            errors=errors if state == "failed" else (),
        )

    def result(self, line: dict[str, Any]) -> Result:
        key, response = string(line.get("custom_id")), table(line.get("response"))
        if status := count(response.get("status_code")):
            document = response.get("body") or line
            request_id = string(response.get("request_id"))
            return Result(key, status, document, request_id, succeeded=status == 200)
        return Result(key, 200, line, ran=table(line.get("error")).get("code") not in _NEVER_RAN)
