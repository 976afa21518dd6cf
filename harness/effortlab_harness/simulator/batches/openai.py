"""OpenAI's Files and Batch endpoints."""

import time

from aiohttp import BodyPartReader, web

from effortlab_harness.simulator.account import refusing_malformed
from effortlab_harness.simulator.batches.queue import Batch, Queue, State, new_id
from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.dialects.chat import OpenAIChat
from effortlab_harness.simulator.dialects.openai import Responses
from effortlab_harness.simulator.question import Json, Refusal, require
from effortlab_harness.simulator.service import json_body, json_response

_ENDPOINTS: dict[str, Dialect] = {
    "/v1/responses": Responses(),
    "/v1/chat/completions": OpenAIChat(),
}


class OpenAIQueue(Queue):
    """Serves OpenAI's file and batch routes."""

    max_lines = 50_000
    max_bytes = 200_000_000

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/files", self._upload),
            web.get("/v1/files/{id}/content", self._content),
            web.delete("/v1/files/{id}", self._delete_file),
            web.post("/v1/batches", self._create),
            web.get("/v1/batches", self._list),
            web.get("/v1/batches/{id}", self._get),
            web.post("/v1/batches/{id}/cancel", self._cancel),
        ]

    def split(self, line: Json) -> tuple[str, Json]:
        return line["custom_id"], line["body"]

    def dialect_of(self, batch: Batch) -> Dialect:
        return _ENDPOINTS[batch.details["endpoint"]]

    def results_file(self, batch: Batch, *, succeeded: bool = True) -> str:
        return f"file-{batch.id}-{'output' if succeeded else 'errors'}"

    def result(self, line_id: str, outcome: Json | Refusal | State) -> Json:
        line = {"id": new_id("batch_req_"), "custom_id": line_id}
        if isinstance(outcome, str):
            message = f"This request was not executed before the batch was {outcome}."
            error = {"code": f"batch_{outcome}", "message": message}
            return {**line, "response": None, "error": error}
        status, body = (200, outcome) if isinstance(outcome, dict) else self.dialect.error(outcome)
        response = {"status_code": status, "request_id": new_id("req_"), "body": body}
        return {**line, "response": response, "error": None}

    async def _upload(self, request: web.Request) -> web.Response:
        require(request.content_type == "multipart/form-data", "Send the file as multipart data.")
        file_id, purpose, name = new_id("file-"), None, ""
        async for part in await request.multipart():
            if isinstance(part, BodyPartReader) and part.name == "purpose":
                purpose = await part.text()
            elif isinstance(part, BodyPartReader) and part.name == "file":
                name = part.filename or ""
                with self.path(file_id).open("wb") as file:
                    while chunk := await part.read_chunk(1 << 18):
                        file.write(chunk)
        require(purpose == "batch", "'purpose' must be 'batch'.")
        require(name.endswith(".jsonl"), "Invalid file format for Batch API. Must be .jsonl")
        return json_response(
            {
                "id": file_id,
                "object": "file",
                "bytes": self.path(file_id).stat().st_size,
                "created_at": int(time.time()),
                "filename": name,
                "purpose": purpose,
                "status": "processed",
            }
        )

    async def _content(self, request: web.Request) -> web.StreamResponse:
        return await self.download(request, request.match_info["id"])

    async def _delete_file(self, request: web.Request) -> web.Response:
        file_id = request.match_info["id"]
        self.find_file(file_id).unlink()
        return json_response({"id": file_id, "object": "file", "deleted": True})

    async def _create(self, request: web.Request) -> web.Response:
        body = await json_body(request)
        with refusing_malformed():
            require(body["endpoint"] in _ENDPOINTS, "Invalid 'endpoint'.")
            require(body["completion_window"] == "24h", "'completion_window' must be '24h'.")
            labels = body.get("metadata") or {}
            fits = (
                isinstance(v, str) and len(k) <= 64 and len(v) <= 512 for k, v in labels.items()
            )
            require(len(labels) <= 16 and all(fits), "Invalid 'metadata'.")
            self.find_file(body["input_file_id"])
        details = {"endpoint": body["endpoint"], "metadata": body.get("metadata"), "errors": None}
        batch = Batch(new_id("batch_"), body["input_file_id"], details)

        def check(line: Json) -> None:
            require(line["method"] == "POST", "'method' must be POST.")
            require(line["url"] == body["endpoint"], "The URL does not match the batch's endpoint.")
            batch.model = batch.model or line["body"]["model"]
            require(line["body"]["model"] == batch.model, "A batch must use a single model.")

        try:
            self.inspect(batch, check)
            self.check_room(batch)
        except Refusal as refusal:
            # Creation succeeds regardless: the fault shows only when the batch is polled.
            code = "invalid_request" if refusal.cause == "invalid" else "token_limit_exceeded"
            error = {"code": code, "message": refusal.message, "line": None, "param": None}
            batch.state, batch.ended_at, batch.lines = "failed", time.time(), 0
            batch.details["errors"] = {"object": "list", "data": [error]}
        self.accept(batch)
        return json_response(self._show(batch) | {"status": "validating", "errors": None})

    async def _list(self, request: web.Request) -> web.Response:
        size = request.query.get("limit", "20")
        require(size.isdecimal() and 1 <= int(size) <= 100, "'limit' must be from 1 to 100.")
        batches, more = self.page(request.query.get("after"), size)
        return json_response(
            {
                "object": "list",
                "data": [self._show(batch) for batch in batches],
                "first_id": batches[0].id if batches else None,
                "last_id": batches[-1].id if batches else None,
                "has_more": more,
            }
        )

    async def _get(self, request: web.Request) -> web.Response:
        return json_response(self._show(self.find(request.match_info["id"])))

    async def _cancel(self, request: web.Request) -> web.Response:
        batch = self.find(request.match_info["id"])
        require(batch.state in ("running", "cancelled"), f"Cannot cancel a {batch.state} batch.")
        batch.cancelling = True
        return json_response(self._show(batch))

    def _show(self, batch: Batch) -> Json:
        status: str = batch.state
        if batch.state == "running":
            status = "cancelling" if batch.cancelling else "in_progress"
        failed = batch.failed + batch.unfinished
        ended = batch.ended_at is not None
        errors = self.results_file(batch, succeeded=False)
        return {
            "id": batch.id,
            "object": "batch",
            "model": batch.model,
            "input_file_id": batch.input_file,
            "completion_window": "24h",
            "status": status,
            "output_file_id": self.results_file(batch) if ended and batch.succeeded else None,
            "error_file_id": errors if ended and failed else None,
            "created_at": int(batch.created_at),
            "expires_at": int(batch.created_at) + 86_400,
            "request_counts": {
                "total": batch.lines,
                "completed": batch.succeeded,
                "failed": failed,
            },
            **batch.details,
        }


class CompatibleQueue(OpenAIQueue):
    """Serves OpenAI's batch routes for Chat Completions alone, as Groq does."""

    def dialect_of(self, batch: Batch) -> Dialect:
        require(batch.details["endpoint"] == "/v1/chat/completions", "Invalid 'endpoint'.")
        return self.dialect
