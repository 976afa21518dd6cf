"""Gemini's resumable uploads and batchGenerateContent."""

import sys
from datetime import UTC, datetime

import orjson
from aiohttp import web

from effortlab_harness.simulator.account import refusing_malformed
from effortlab_harness.simulator.batches.queue import Batch, Queue, State, new_id
from effortlab_harness.simulator.dialects.gemini import camel
from effortlab_harness.simulator.question import Json, Refusal, require
from effortlab_harness.simulator.service import UPLOAD_SESSIONS, json_body, json_response

_TYPES = "type.googleapis.com/google.ai.generativelanguage.v1main"
_STATES: dict[State, str] = {
    "running": "RUNNING",
    "completed": "SUCCEEDED",
    "failed": "FAILED",
    "expired": "EXPIRED",
    "cancelled": "CANCELLED",
}
_RPC_CODES = {"INVALID_ARGUMENT": 3, "NOT_FOUND": 5, "INTERNAL": 13}


class GeminiQueue(Queue):
    """Serves Gemini's upload and batch routes."""

    max_lines = sys.maxsize
    max_bytes = 2_000_000_000
    expiry_keeps_finished = False

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/upload/{version:v1|v1beta}/files", self._start_upload),
            web.post(UPLOAD_SESSIONS + "{id}", self._upload),
            web.get("/download/{version:v1|v1beta}/files/{id}:download", self._content),
            web.get("/{version:v1|v1beta}/files/{id}:download", self._content),
            web.delete("/{version:v1|v1beta}/files/{id}", self._delete_file),
            web.post("/{version:v1|v1beta}/models/{model}:batchGenerateContent", self._create),
            web.get("/{version:v1|v1beta}/batches", self._list),
            web.post("/{version:v1|v1beta}/batches/{id}:cancel", self._cancel),
            web.get("/{version:v1|v1beta}/batches/{id}", self._get),
            web.delete("/{version:v1|v1beta}/batches/{id}", self._delete),
        ]

    def split(self, line: Json) -> tuple[str, Json]:
        return line["key"], line["request"]

    def result(self, line_id: str, outcome: Json | Refusal | State) -> Json | None:
        if isinstance(outcome, str):
            return None
        if isinstance(outcome, dict):
            return {"response": outcome, "key": line_id}
        code = _RPC_CODES[self.dialect.error(outcome)[1]["error"]["status"]]
        return {"error": {"code": code, "message": outcome.message}, "key": line_id}

    async def _start_upload(self, request: web.Request) -> web.Response:
        headers = request.headers
        require(headers.get("x-goog-upload-protocol") == "resumable", "Use a resumable upload.")
        require(headers.get("x-goog-upload-command") == "start", "An upload begins with 'start'.")
        file_id = new_id("f")
        self.path(file_id).touch()
        url = f"{request.url.origin()}{UPLOAD_SESSIONS}{file_id}"
        return web.Response(headers={"x-goog-upload-url": url, "x-goog-upload-status": "active"})

    async def _upload(self, request: web.Request) -> web.Response:
        file_id = request.match_info["id"]
        path = self.path(file_id)
        require(path.exists(), "No such upload.")
        offset = request.headers.get("x-goog-upload-offset")
        require(offset == str(path.stat().st_size), "The offset is not the size received so far.")
        with path.open("ab") as file:
            async for chunk in request.content.iter_any():
                file.write(chunk)
        if "finalize" not in request.headers.get("x-goog-upload-command", ""):
            return web.Response(headers={"x-goog-upload-status": "active"})
        size = str(path.stat().st_size)
        response = json_response(
            {"file": {"name": f"files/{file_id}", "sizeBytes": size, "state": "ACTIVE"}}
        )
        response.headers["x-goog-upload-status"] = "final"
        return response

    async def _content(self, request: web.Request) -> web.StreamResponse:
        require(request.query.get("alt") == "media", "A download needs alt=media.")
        return await self.download(request, request.match_info["id"])

    async def _delete_file(self, request: web.Request) -> web.Response:
        self.find_file(request.match_info["id"]).unlink()
        return json_response({})

    async def _create(self, request: web.Request) -> web.Response:
        body = await json_body(request)
        model = request.match_info["model"]
        self.account.check_model(model)
        with refusing_malformed():
            asked = camel(body["batch"])
            source = camel(asked["inputConfig"])
            details = {"displayName": asked.get("displayName", ""), "inline": None}
            if "fileName" in source:
                file_id = source["fileName"].removeprefix("files/")
                self.find_file(file_id)
            else:
                require(len(await request.read()) < 20_000_000, "Inline requests exceed 20 MB.")
                file_id, inline = new_id("f"), source["requests"]["requests"]
                details["inline"] = [entry.get("metadata") for entry in inline]
                lines = ({"key": str(n), "request": e["request"]} for n, e in enumerate(inline))
                self.path(file_id).write_bytes(b"\n".join(map(orjson.dumps, lines)))
        batch = Batch(new_id("b"), file_id, details, model)
        self.inspect(batch)
        self.check_room(batch)
        running = sum(other.state == "running" for other in self.batches.values())
        if running >= 100:
            raise Refusal("too_many_requests", "At most 100 batches may run at once.")
        self.accept(batch)
        return json_response(self._show(batch))

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        batches, more = self.page(query.get("pageToken"), query.get("pageSize", 50))
        listed = {
            "operations": [self._show(batch) for batch in batches],
            "nextPageToken": more and batches[-1].id,
        }
        return json_response({name: value for name, value in listed.items() if value})

    async def _get(self, request: web.Request) -> web.Response:
        return json_response(self._show(self.find(request.match_info["id"])))

    async def _cancel(self, request: web.Request) -> web.Response:
        self.find(request.match_info["id"]).cancelling = True
        return json_response({})

    async def _delete(self, request: web.Request) -> web.Response:
        self.remove(self.find(request.match_info["id"]))
        return json_response({})

    def _show(self, batch: Batch) -> Json:
        counts = {
            "requestCount": batch.lines,
            "successfulRequestCount": batch.succeeded,
            "failedRequestCount": batch.failed,
            "pendingRequestCount": batch.lines - batch.succeeded - batch.failed,
        }
        metadata: Json = {
            "@type": f"{_TYPES}.GenerateContentBatch",
            "name": f"batches/{batch.id}",
            "model": f"models/{batch.model}",
            "displayName": batch.details["displayName"],
            "createTime": datetime.fromtimestamp(batch.created_at, UTC),
            "batchStats": {name: str(count) for name, count in counts.items() if count},
            "state": f"BATCH_STATE_{_STATES[batch.state]}",
        }
        if batch.details["inline"] is None:
            metadata["inputConfig"] = {"fileName": f"files/{batch.input_file}"}
        operation: Json = {"name": metadata["name"], "metadata": metadata}
        if batch.ended_at is not None:
            operation["done"] = True
        # The results can lag behind success. A cancelled batch names its file as it ends.
        named = self.results_ready(batch) or batch.state == "cancelled"
        if named and batch.succeeded + batch.failed:
            output = metadata["output"] = self._output(batch)
            operation["response"] = {"@type": f"{_TYPES}.GenerateContentBatchOutput", **output}
        return operation

    def _output(self, batch: Batch) -> Json:
        labels = batch.details["inline"]
        if labels is None:
            return {"responsesFile": f"files/{self.results_file(batch)}"}
        lines = map(orjson.loads, self.path(self.results_file(batch)).read_bytes().splitlines())
        by_key = {line.pop("key"): line for line in lines}
        inlined = [
            by_key[str(position)] | ({"metadata": label} if label else {})
            for position, label in enumerate(labels)
            if str(position) in by_key
        ]
        return {"inlinedResponses": {"inlinedResponses": inlined}}
