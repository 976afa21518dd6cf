"""Write a run's answers as the result lines of OpenAI's Batch API, whichever provider gave them."""

from collections.abc import Iterator
from datetime import UTC
from pathlib import Path
from typing import Any

import orjson
import pyarrow.compute as pc

from effortlab.output.export.parts import AnswerTable

Json = dict[str, Any]

ATTEMPT_COLUMNS = (
    *("served_model", "request_id", "received_at", "reasoning", "logprobs", "turn"),
    *("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"),
)
"""What the lines need of each accepted attempt."""


def write_lines(table: AnswerTable, path: Path) -> None:
    """Write a line for each request. One with no usable answer has an `error` and no `response`."""
    # An id alone names a request only where there is one arm and one generation.
    varied = [
        name
        for name in ("model", "effort", "variant", "generation")
        if len(pc.unique(table.rows.column(name))) > 1
    ]
    if len(pc.unique(table.rows.column("id"))) == len(table.rows):
        varied = []
    with path.open("wb") as file:
        for number, row in enumerate(_rows(table), 1):
            custom_id = "/".join(str(row[name]) for name in ("id", *varied))
            line = {"id": f"batch_req_{number}", "custom_id": custom_id, **_result(row)}
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


def _rows(table: AnswerTable) -> Iterator[Json]:
    for part in table.rows.slices():
        yield from table.rows.batch(part).to_pylist()


def _result(row: Json) -> Json:
    if row["state"] not in ("valid", "repaired"):
        why = row["reason"] or f"The request is {row['state']}."
        return {"response": None, "error": {"code": row["state"], "message": why}}
    # A line that asked the Responses API is answered in that API's shape.
    asked = orjson.loads(row.get("input") or "{}").get("body")
    write = _response if isinstance(asked, dict) and "input" in asked else _completion
    body = write(row, row["repaired"] or row["raw"], _calls(row))
    request_id = row["request_id"] or row["attempt"]
    return {"response": {"status_code": 200, "request_id": request_id, "body": body}, "error": None}


def _calls(row: Json) -> list[tuple[str, str, str]]:
    """The id, name and accepted arguments of each call."""
    if not row["tool_calls"]:
        return []
    made, accepted = orjson.loads(row["turn"])["tool_calls"], orjson.loads(row["tool_calls"])
    is_repaired = row["state"] == "repaired"
    return [
        (
            call["id"],
            call["name"],
            orjson.dumps(read["arguments"]).decode() if is_repaired else call["arguments"],
        )
        for call, read in zip(made, accepted, strict=True)
    ]


def _completion(row: Json, text: str | None, calls: list[tuple[str, str, str]]) -> Json:
    message: Json = {"role": "assistant", "content": text, "refusal": None}
    if row["reasoning"]:
        message["reasoning_content"] = row["reasoning"]
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    choice = {
        "index": 0,
        "message": message,
        "logprobs": {"content": _logprobs(row), "refusal": None} if row["logprobs"] else None,
        "finish_reason": "tool_calls" if calls else "stop",
    }
    return {
        "id": f"chatcmpl-{row['attempt']}",
        "object": "chat.completion",
        "created": _seconds(row),
        "model": row["served_model"] or row["model"],
        "choices": [choice],
        "usage": _usage(row, "prompt_tokens", "completion_tokens"),
    }


def _response(row: Json, text: str | None, calls: list[tuple[str, str, str]]) -> Json:
    attempt, output = row["attempt"], list[Json]()
    if row["reasoning"]:
        summary = [{"type": "summary_text", "text": row["reasoning"]}]
        output.append({"id": f"rs_{attempt}", "type": "reasoning", "summary": summary})
    if text:
        part = {"type": "output_text", "text": text, "annotations": [], "logprobs": _logprobs(row)}
        message = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        output.append({"id": f"msg_{attempt}", **message})
    output += (
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        for call_id, name, arguments in calls
    )
    return {
        "id": f"resp_{attempt}",
        "object": "response",
        "created_at": _seconds(row),
        "status": "completed",
        "error": None,
        "model": row["served_model"] or row["model"],
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(row, "input_tokens", "output_tokens"),
    }


def _seconds(row: Json) -> int:
    return int(row["received_at"].replace(tzinfo=UTC).timestamp())


def _logprobs(row: Json) -> list[Json]:
    def entry(token: Json) -> Json:
        return token | {"bytes": token.get("bytes") or list(str(token.get("token")).encode())}

    return [
        entry(token) | {"top_logprobs": [*map(entry, token.get("top_logprobs") or ())]}
        for token in orjson.loads(row["logprobs"] or "[]")
    ]


def _usage(row: Json, sent: str, made: str) -> Json | None:
    if row["input_tokens"] is None:
        return None
    cache = {name: row[name] or 0 for name in ("cached_tokens", "cache_write_tokens")}
    return {
        sent: row["input_tokens"],
        f"{sent}_details": cache,
        made: row["output_tokens"],
        f"{made}_details": {"reasoning_tokens": row["reasoning_tokens"] or 0},
        "total_tokens": row["input_tokens"] + row["output_tokens"],
    }
