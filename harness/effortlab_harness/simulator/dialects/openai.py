"""OpenAI Responses, and the errors and limits that OpenAI's two endpoints share."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

import orjson

from effortlab_harness.simulator.dialects.base import (
    Dialect,
    by_prefix,
    event,
    offer_of,
    only_known,
    pieces,
    require_results,
    split_messages,
    unmarked,
    up_to_marker,
)
from effortlab_harness.simulator.dialects.schema_rules import check_strict
from effortlab_harness.simulator.question import (
    THINKING_TOKENS,
    Cause,
    Completion,
    Json,
    Offer,
    Question,
    Refusal,
    require,
    signature,
)
from effortlab_harness.simulator.quota import Bucket

ROLES = ("system", "developer", "user", "assistant")

TOOL_NAMES = r"[\w-]{1,64}"
_MARKER = "prompt_cache_breakpoint"
_LUNA = (("none", "low", "medium", "high", "xhigh", "max"), "medium")
# Each family's efforts, and the one applied when none is sent.
_EFFORTS = {
    "gpt-5.6-luna": _LUNA,
    "gpt-6-luna": _LUNA,
    "gpt-5": (("minimal", "low", "medium", "high"), "medium"),
    "gpt-4o": ((), "none"),
    "gpt-4.1": ((), "none"),
}
_ERRORS: dict[Cause, tuple[int, str, str | None]] = {
    "invalid": (400, "invalid_request_error", None),
    "not_found": (404, "invalid_request_error", None),
    "unknown_model": (404, "invalid_request_error", "model_not_found"),
    "bad_key": (401, "invalid_request_error", "invalid_api_key"),
    "empty_account": (429, "insufficient_quota", "insufficient_quota"),
    "daily_quota": (429, "insufficient_quota", "organization_usage_limit_exceeded"),
    "too_many_requests": (429, "requests", "rate_limit_exceeded"),
    "too_many_tokens": (429, "tokens", "rate_limit_exceeded"),
    "server_error": (500, "server_error", None),
    "timeout": (504, "server_error", None),
    "overloaded": (503, "server_error", "server_is_overloaded"),
}
_MEMBERS = frozenset(
    {"model", "input", "instructions", "text", "reasoning", "max_output_tokens", "store", "stream"}
    | {"temperature", "top_p", "top_logprobs", "metadata", "user", "safety_identifier", "include"}
    | {"service_tier", "truncation", "tools", "tool_choice", "parallel_tool_calls", "background"}
    | {"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "max_tool_calls"}
)


def applied_effort(model: str, asked: str | None, body: Json) -> str:
    """The effort that OpenAI would apply; it refuses a level that the model lacks."""
    levels, default = by_prefix(_EFFORTS, model, (tuple(THINKING_TOKENS), "none"))
    require(
        asked is None or asked in levels,
        f"Unsupported value: '{asked}' is not supported with the '{model}' model. "
        f"Supported values are: {', '.join(levels) or 'none at all'}.",
    )
    effort: str = asked or default
    for name in ("temperature", "top_p"):
        require(
            effort == "none" or name not in body,
            f"Unsupported parameter: '{name}' is not supported with this model.",
        )
    return effort


def checked_schema(declared: Json) -> Json:
    require(re.fullmatch(r"[\w-]{1,64}", declared["name"], re.ASCII), "Invalid schema 'name'.")
    schema: Json = declared["schema"]
    if declared.get("strict"):
        check_strict(schema)
    return schema


def check_json_mode(question: Question) -> Question:
    require(
        not question.wants_json or "json" in (question.system + question.user).lower(),
        "The prompt must contain the word 'json' to use a response format of type 'json_object'.",
    )
    return question


def openai_offer(
    functions: list[Json], choice: Any, names: str, results: list[str]
) -> Offer | None:
    """Read the tools of either of OpenAI's APIs."""
    only = [choice.get("function", choice)["name"]] if isinstance(choice, dict) else []
    require(only or choice in ("auto", "required", "none"), "Invalid 'tool_choice'.")
    tools = [(each["name"], each.get("parameters") or {"type": "object"}) for each in functions]
    return offer_of(tools, names, "required" if only else choice, only, results)


def _check_items(items: list[Json], model: str) -> None:
    """Refuse earlier calls that lack their results, or reasoning that is not the model's own."""
    kinds = [item.get("type") for item in items]
    calls, results = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    require_results(calls, results)
    for at, item in enumerate(items):
        if kinds[at] == "reasoning":
            require("encrypted_content" in item, f"Item with id '{item['id']}' not found.")
            require(
                item["encrypted_content"] == signature(model, item["id"]),
                "The encrypted content could not be verified.",
            )
            require(
                at + 1 < len(items) and "id" in items[at + 1],
                "A 'reasoning' item was provided without its required following item.",
            )


class OpenAIStyle(Dialect):
    """Writes the errors and rate-limit headers that OpenAI and its imitators share."""

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("api-key") or super().key(headers)

    def error(self, refusal: Refusal) -> tuple[int, Json]:
        status, kind, code = _ERRORS[refusal.cause]
        error = {"message": refusal.message, "type": kind, "param": None, "code": code}
        return status, {"error": error}

    def quota_tokens(self, question: Question) -> int:
        return max(question.input_tokens, question.max_output_tokens)

    def quota_headers(self, buckets: Mapping[str, Bucket]) -> dict[str, str]:
        headers = {}
        for name, bucket in buckets.items():
            headers[f"x-ratelimit-limit-{name}"] = f"{bucket.per_minute:.0f}"
            headers[f"x-ratelimit-remaining-{name}"] = str(bucket.remaining)
            headers[f"x-ratelimit-reset-{name}"] = _duration(bucket.reset_seconds)
        return headers

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {**super().retry_headers(seconds), "retry-after-ms": str(math.ceil(seconds * 1000))}


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{math.ceil(seconds * 1000)}ms"
    minutes, rest = divmod(round(seconds, 3), 60)
    return f"{minutes:.0f}m{rest:.0f}s" if minutes else f"{rest:g}s"


class Responses(OpenAIStyle):
    """Plays OpenAI's Responses API."""

    def read(self, body: Json, model: str) -> Question:
        only_known(body, _MEMBERS)
        limit = body.get("max_output_tokens", 4096)
        require(limit >= 16, f"Invalid 'max_output_tokens': expected at least 16, got {limit}.")
        asked = body["input"]
        items: list[Json] = (
            [{"role": "user", "content": asked}] if isinstance(asked, str) else asked
        )
        _check_items(items, model)
        said = [
            {"role": "user", "content": item["output"]} if "output" in item else item
            for item in items
            if item.get("type") not in ("reasoning", "function_call")
        ]
        system, user = split_messages(said, ROLES)
        functions = [tool for tool in body.get("tools", ()) if tool["type"] == "function"]
        for function in functions:
            if function.get("strict"):
                check_strict(function["parameters"])
        results = [item["output"] for item in takewhile(lambda i: "output" in i, items[::-1])]
        shape = body.get("text", {}).get("format", {"type": "text"})
        require(shape["type"] in ("text", "json_object", "json_schema"), "Invalid 'text.format'.")
        question = Question(
            model=model,
            system="\n\n".join(filter(None, (body.get("instructions"), system))),
            user=user,
            effort=applied_effort(model, body.get("reasoning", {}).get("effort"), body),
            max_output_tokens=limit,
            schema=checked_schema(shape) if shape["type"] == "json_schema" else None,
            wants_json=shape["type"] == "json_object",
            marked=up_to_marker([turn["content"] for turn in said], _MARKER),
            offer=openai_offer(
                functions, body.get("tool_choice", "auto"), TOOL_NAMES, results[::-1]
            ),
        )
        return check_json_mode(question)

    def question_alone(self, body: Json) -> Json:
        body = super().question_alone(body)
        if body.pop("prompt_cache_options", None) and isinstance(body["input"], list):
            body["input"] = [unmarked(turn, _MARKER) for turn in body["input"]]
            if body["input"][0].get("role") == "developer":
                body["instructions"] = body["input"].pop(0)["content"]
        return body

    def reply(self, question: Question, completion: Completion) -> Json:
        cut = {"truncated": "max_output_tokens", "unknown": "host_restarted"}.get(completion.ending)
        status = "incomplete" if cut else "completed"
        part: Json = {"type": "output_text", "annotations": [], "text": completion.text}
        if completion.ending == "blocked":
            part = {"type": "refusal", "refusal": "I cannot help with that."}
        thinking: Json = {"id": f"rs_{completion.id}", "type": "reasoning", "summary": []}
        message: Json = {
            "id": f"msg_{completion.id}",
            "type": "message",
            "status": status,
            "role": "assistant",
            "phase": "final_answer",
            "content": [part],
        }
        calls: list[Json] = [
            {
                "id": f"fc_{completion.call_id(number)}",
                "type": "function_call",
                "status": status,
                "call_id": completion.call_id(number),
                "name": call.name,
                "arguments": orjson.dumps(call.arguments).decode(),
            }
            for number, call in enumerate(completion.calls)
        ]
        if calls:
            thinking["encrypted_content"] = signature(question.model, thinking["id"])
        return {
            "id": f"resp_{completion.id}",
            "object": "response",
            "created_at": int(time.time()),
            "status": status,
            "error": None,
            "incomplete_details": {"reason": cut} if cut else None,
            "model": completion.served_model,
            "output": [thinking] * bool(completion.reasoning_tokens) + (calls or [message]),
            "parallel_tool_calls": True,
            "reasoning": {"effort": question.effort, "summary": None},
            "service_tier": "default",
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": completion.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": completion.cached_tokens,
                    "cache_write_tokens": completion.cache_write_tokens,
                },
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"reasoning_tokens": completion.reasoning_tokens},
                "total_tokens": completion.input_tokens + completion.output_tokens,
            },
        }

    def events(self, reply: Json, body: Json) -> Iterator[bytes]:
        for number, (kind, members) in enumerate(_steps(reply)):
            yield event({"type": f"response.{kind}", "sequence_number": number, **members})

    def error_event(self, refusal: Refusal) -> bytes:
        return event(self.error(refusal)[1]["error"] | {"type": "error", "code": refusal.cause})


def _steps(reply: Json) -> Iterator[tuple[str, Json]]:
    yield "created", {"response": reply | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(reply["output"]):
        begun: Json = {"arguments": ""} if "arguments" in item else {"content": []}
        yield "output_item.added", {"output_index": index, "item": item | begun}
        for text in pieces(item.get("arguments", "")):
            where = {"item_id": item["id"], "output_index": index}
            yield "function_call_arguments.delta", where | {"delta": text}
        for part in item.get("content", ()):
            where = {"item_id": item["id"], "output_index": index, "content_index": 0}
            name = "text" if "text" in part else "refusal"
            yield "content_part.added", where | {"part": part | {name: ""}}
            for text in pieces(part[name]):
                yield f"{part['type']}.delta", where | {"delta": text, "logprobs": []}
        yield "output_item.done", {"output_index": index, "item": item}
    yield reply["status"], {"response": reply}
