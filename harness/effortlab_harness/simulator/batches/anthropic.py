"""Anthropic's Message Batches."""

import re
from datetime import UTC, datetime

import orjson
from aiohttp import web

from effortlab_harness.simulator.account import refusing_malformed
from effortlab_harness.simulator.batches.queue import Batch, Queue, State, new_id
from effortlab_harness.simulator.dialects.base import only_known
from effortlab_harness.simulator.question import Json, Refusal, require
from effortlab_harness.simulator.service import json_body, json_response

_ROOT = "/v1/messages/batches"


class AnthropicQueue(Queue):
    """Serves Anthropic's batch routes."""

    max_lines = 100_000
    max_bytes = 256_000_000

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(_ROOT, self._create),
            web.get(_ROOT, self._list),
            web.get(_ROOT + "/{id}", self._get),
            web.delete(_ROOT + "/{id}", self._delete),
            web.get(_ROOT + "/{id}/results", self._results),
            web.post(_ROOT + "/{id}/cancel", self._cancel),
        ]

    def split(self, line: Json) -> tuple[str, Json]:
        return line["custom_id"], line["params"]

    def result(self, line_id: str, outcome: Json | Refusal | State) -> Json:
        result: Json
        if isinstance(outcome, dict):
            result = {"type": "succeeded", "message": outcome}
        elif isinstance(outcome, Refusal):
            result = {"type": "errored", "error": self.dialect.error(outcome)[1]}
        else:
            result = {"type": "expired" if outcome == "expired" else "canceled"}
        return {"custom_id": line_id, "result": result}

    async def _create(self, request: web.Request) -> web.Response:
        body = await json_body(request)
        only_known(body, ("requests",))
        batch = Batch(new_id("msgbatch_"), new_id("input-"), {})
        with refusing_malformed(), self.path(batch.input_file).open("wb") as file:
            file.writelines(orjson.dumps(line) + b"\n" for line in body["requests"])
        self.inspect(batch, _check_line)
        self.check_room(batch)
        self.accept(batch)
        return json_response(_show(request, batch))

    async def _list(self, request: web.Request) -> web.Response:
        size = request.query.get("limit", "20")
        require(size.isdecimal() and 1 <= int(size) <= 1000, "limit: must be from 1 to 1000")
        batches, more = self.page(request.query.get("after_id"), size)
        return json_response(
            {
                "data": [_show(request, batch) for batch in batches],
                "first_id": batches[0].id if batches else None,
                "last_id": batches[-1].id if batches else None,
                "has_more": more,
            }
        )

    async def _get(self, request: web.Request) -> web.Response:
        return json_response(_show(request, self.find(request.match_info["id"])))

    async def _delete(self, request: web.Request) -> web.Response:
        batch = self.find(request.match_info["id"])
        require(batch.state != "running", "A batch must end before it is deleted.")
        self.remove(batch)
        return json_response({"id": batch.id, "type": "message_batch_deleted"})

    async def _results(self, request: web.Request) -> web.StreamResponse:
        return await self.download(request, self.results_file(self.find(request.match_info["id"])))

    async def _cancel(self, request: web.Request) -> web.Response:
        batch = self.find(request.match_info["id"])
        require(batch.state == "running", "This batch has already ended.")
        batch.cancelling = True
        return json_response(_show(request, batch))


def _check_line(line: Json) -> None:
    only_known(line, ("custom_id", "params"))
    require(
        re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", line["custom_id"]),
        "custom_id: String should match pattern '^[a-zA-Z0-9_-]{1,64}$'",
    )


def _show(request: web.Request, batch: Batch) -> Json:
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    if batch.ended_at is None:
        # The real counts also stay put until the end.
        counts["processing"] = batch.lines
        status = "canceling" if batch.cancelling else "in_progress"
    else:
        counts |= {"succeeded": batch.succeeded, "errored": batch.failed}
        counts["expired" if batch.state == "expired" else "canceled"] = batch.unfinished
        status = "ended"
    results_url = f"{request.url.origin()}{_ROOT}/{batch.id}/results"
    return {
        "id": batch.id,
        "type": "message_batch",
        "processing_status": status,
        "request_counts": counts,
        "created_at": datetime.fromtimestamp(batch.created_at, UTC),
        "expires_at": datetime.fromtimestamp(batch.created_at + 86_400, UTC),
        "ended_at": batch.ended_at and datetime.fromtimestamp(batch.ended_at, UTC),
        "results_url": results_url if batch.ended_at else None,
    }
