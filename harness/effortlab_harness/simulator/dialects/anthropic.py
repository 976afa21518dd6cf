"""Anthropic Messages."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from effortlab_harness.simulator.dialects.base import (
    THOUGHTS,
    Dialect,
    by_prefix,
    event,
    offer_of,
    only_known,
    pieces,
    require_results,
    split_messages,
    text_of,
    unmarked,
    up_to_marker,
)
from effortlab_harness.simulator.dialects.schema_rules import check_anthropic
from effortlab_harness.simulator.question import (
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


class _Family(NamedTuple):
    modes: tuple[str, ...]
    """The values of `thinking.type` that it takes; the first applies when none is sent."""
    efforts: tuple[str, ...] = ("low", "medium", "high", "xhigh", "max")
    off_needs_high_or_lower: bool = False
    forces_tools: bool = True


_V46 = _Family(("disabled", "adaptive", "enabled"), ("low", "medium", "high", "max"))
_FAMILIES = {
    "claude-haiku-4-5": _Family(("disabled", "enabled"), ()),
    "claude-sonnet-4-6": _V46,
    "claude-opus-4-6": _V46,
    "claude-opus-4-7": _Family(("disabled", "adaptive")),
    "claude-opus-4-8": _Family(("disabled", "adaptive")),
    "claude-sonnet-5": _Family(("adaptive", "disabled")),
    "claude-haiku-5-5": _Family(("adaptive", "disabled"), off_needs_high_or_lower=True),
    "claude-opus-5": _Family(("adaptive", "disabled"), off_needs_high_or_lower=True),
    "claude-sonnet-5-5": _Family(
        ("adaptive", "between_tools"), off_needs_high_or_lower=True, forces_tools=False
    ),
    "claude-opus-5-5": _Family(("adaptive",), forces_tools=False),
    "claude-fable-5-2": _Family(("adaptive",), forces_tools=False),
}
_UNKNOWN = _Family(("disabled", "adaptive", "enabled", "between_tools"))
_ERRORS: dict[Cause, tuple[int, str]] = {
    "invalid": (400, "invalid_request_error"),
    "not_found": (404, "not_found_error"),
    "unknown_model": (404, "not_found_error"),
    "bad_key": (401, "authentication_error"),
    "empty_account": (402, "billing_error"),
    "daily_quota": (429, "rate_limit_error"),
    "too_many_requests": (429, "rate_limit_error"),
    "too_many_tokens": (429, "rate_limit_error"),
    "server_error": (500, "api_error"),
    "timeout": (504, "timeout_error"),
    "overloaded": (529, "overloaded_error"),
}
_STOP_REASONS = {
    "finished": "end_turn",
    "truncated": "max_tokens",
    "blocked": "refusal",
    "unknown": "host_restarted",
}
# Temperature, top_p and top_k are not among them: the current API version refuses all three.
_MEMBERS = frozenset(
    {"model", "max_tokens", "messages", "system", "thinking", "output_config", "metadata"}
    | {"stop_sequences", "stream", "service_tier", "tools", "tool_choice", "cache_control"}
    | {"inference_geo"}
)


class Anthropic(Dialect):
    """Plays Anthropic's Messages API."""

    id_header = "request-id"
    counts_output = True
    keepalive = event({"type": "ping"})

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("x-api-key") or super().key(headers)

    def check_headers(self, headers: Mapping[str, str]) -> None:
        version = headers.get("anthropic-version")
        require(version in ("2026-10-21", "2023-06-01"), "anthropic-version: header is required")

    def read(self, body: Json, model: str) -> Question:
        only_known(body, _MEMBERS)
        require(body["max_tokens"] > 0, "max_tokens: must be at least 1")
        config = body.get("output_config", {})
        only_known(config, ("effort", "format"))
        schema = None
        if "format" in config:
            only_known(config["format"], ("type", "schema"))
            schema = config["format"]["schema"]
            check_anthropic(schema)
        return Question(
            model=model,
            system=text_of(body.get("system", "")),
            user=split_messages(body["messages"], ("user", "assistant"))[1],
            effort=_effort(model, body, config.get("effort")),
            max_output_tokens=body["max_tokens"],
            schema=schema,
            offer=_offer(body, model),
            marked=up_to_marker(
                [body.get("system", ""), *(turn["content"] for turn in body["messages"])],
                "cache_control",
            ),
        )

    def question_alone(self, body: Json) -> Json:
        turns = [unmarked(turn, "cache_control") for turn in body["messages"]]
        return unmarked(super().question_alone(body), "cache_control", "system") | {
            "messages": turns
        }

    def reply(self, question: Question, completion: Completion) -> Json:
        content: list[Json] = [{"type": "text", "text": completion.text}] if completion.text else []
        content += (
            {
                "type": "tool_use",
                "id": completion.call_id(n),
                "name": call.name,
                "input": call.arguments,
            }
            for n, call in enumerate(completion.calls)
        )
        if completion.reasoning_tokens:
            signed = (
                signature(question.model, completion.call_id(0)) if completion.calls else "c2lt"
            )
            content.insert(0, {"type": "thinking", "thinking": THOUGHTS, "signature": signed})
        return {
            "id": f"msg_{completion.id}",
            "type": "message",
            "role": "assistant",
            "model": completion.served_model,
            "content": content,
            "stop_reason": "tool_use" if completion.calls else _STOP_REASONS[completion.ending],
            "stop_sequence": None,
            "stop_details": None,
            "usage": {
                "input_tokens": completion.input_tokens
                - completion.cached_tokens
                - completion.cache_write_tokens,
                "cache_creation_input_tokens": completion.cache_write_tokens,
                "cache_read_input_tokens": completion.cached_tokens,
                "output_tokens": completion.output_tokens,
                "output_tokens_details": {"thinking_tokens": completion.reasoning_tokens},
            },
        }

    def events(self, reply: Json, body: Json) -> Iterator[bytes]:
        usage = reply["usage"]
        begun = usage | {"output_tokens": 1, "output_tokens_details": None}
        message: Json = reply | {"content": [], "stop_reason": None, "usage": begun}
        yield event({"type": "message_start", "message": message})
        for index, block in enumerate(reply["content"]):
            texts = {name: text for name, text in block.items() if name != "type"}
            empty = block | dict.fromkeys(texts, "")
            if block["type"] == "tool_use":
                texts = {"partial_json": orjson.dumps(block["input"]).decode()}
                empty = block | {"input": {}}
            yield event({"type": "content_block_start", "index": index, "content_block": empty})
            for name, whole in texts.items():
                for text in [whole] if name == "signature" else pieces(whole):
                    delta = {"type": f"{name.replace('partial', 'input')}_delta", name: text}
                    yield event({"type": "content_block_delta", "index": index, "delta": delta})
            yield event({"type": "content_block_stop", "index": index})
        ending = {name: value for name, value in reply.items() if name.startswith("stop_")}
        counts = {name: value for name, value in usage.items() if name.startswith("output_")}
        yield event({"type": "message_delta", "delta": ending, "usage": counts})
        yield event({"type": "message_stop"})

    def error(self, refusal: Refusal) -> tuple[int, Json]:
        status, kind = _ERRORS[refusal.cause]
        error: Json = {"type": kind, "message": refusal.message}
        if refusal.cause == "daily_quota":
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        return status, {"type": "error", "error": error, "request_id": "req_simulated"}

    def quota_headers(self, buckets: Mapping[str, Bucket]) -> dict[str, str]:
        headers = {}
        for kind, bucket in buckets.items():
            name = "input-tokens" if kind == "tokens" else kind.replace(" ", "-")
            reset = datetime.now(UTC) + timedelta(seconds=bucket.reset_seconds)
            remaining = bucket.remaining if name == "requests" else round(bucket.remaining, -3)
            headers[f"anthropic-ratelimit-{name}-limit"] = f"{bucket.per_minute:.0f}"
            headers[f"anthropic-ratelimit-{name}-remaining"] = str(remaining)
            headers[f"anthropic-ratelimit-{name}-reset"] = f"{reset:%Y-%m-%dT%H:%M:%SZ}"
        return headers


class AnthropicOnVertex(Anthropic):
    """Plays Claude on Vertex AI, where the URL names the model."""

    def read(self, body: Json, model: str) -> Question:
        rest = dict(body)
        require(rest.pop("anthropic_version") and "model" not in rest, "The URL names the model.")
        return super().read(rest, model)


def _offer(body: Json, model: str) -> Offer | None:
    """Read the tools, and refuse earlier calls that lack their results or their thinking."""
    has_budget = body.get("thinking", {}).get("type") == "enabled"
    calls: list[str] = []
    results: list[Json] = []
    has_thought = False
    for turn in body["messages"]:
        blocks = [] if isinstance(turn["content"], str) else turn["content"]
        results = [block for block in blocks if block.get("type") == "tool_result"]
        require_results(calls, [result["tool_use_id"] for result in results])
        calls = [block["id"] for block in blocks if block.get("type") == "tool_use"]
        has_thought &= turn["role"] == "assistant" or bool(results)
        for block in blocks:
            if calls and block.get("type") == "thinking":
                has_thought = True
                is_own = block["signature"] == signature(model, calls[0])
                require(is_own, "Invalid `signature` in `thinking` block")
    require_results(calls, [])
    require(
        has_thought or not (has_budget and results), "Expected `thinking`, but found `tool_use`."
    )
    choice = body.get("tool_choice", {"type": "auto"})
    is_forced = choice["type"] in ("any", "tool")
    require(
        not is_forced or (by_prefix(_FAMILIES, model, _UNKNOWN).forces_tools and not has_budget),
        "tool_choice may not force tool use with this model, or while thinking is enabled.",
    )
    tools = [tool for tool in body.get("tools", ()) if "input_schema" in tool]
    for tool in tools:
        only_known(tool, ("name", "description", "input_schema", "strict", "cache_control", "type"))
        is_plain = tool["input_schema"].keys().isdisjoint(("anyOf", "oneOf", "allOf"))
        require(is_plain, "input_schema does not support oneOf, allOf, or anyOf at the top level")
        if tool.get("strict"):
            check_anthropic(tool["input_schema"])
    return offer_of(
        [(tool["name"], tool["input_schema"]) for tool in tools],
        r"[\w-]{1,128}",
        "required" if is_forced else choice["type"],
        [choice["name"]] if choice["type"] == "tool" else [],
        [text_of(result["content"]) for result in results],
    )


def _effort(model: str, body: Json, effort: str | None) -> str:
    family: _Family = by_prefix(_FAMILIES, model, _UNKNOWN)
    mode = body.get("thinking", {}).get("type", family.modes[0])
    require(mode in family.modes, f'"thinking.type.{mode}" is not supported for this model.')
    require(
        effort is None or effort in family.efforts,
        f"This model does not support effort '{effort}'. Supported: {', '.join(family.efforts)}.",
    )
    if mode == "adaptive":
        return effort or "high"
    if mode == "enabled":
        budget = body["thinking"]["budget_tokens"]
        require(1024 <= budget < body["max_tokens"], "budget_tokens: from 1024 to below max_tokens")
        return f"budget:{budget}"
    require(
        not (family.off_needs_high_or_lower and effort in ("xhigh", "max")),
        f"Thinking cannot be turned off at effort '{effort}'.",
    )
    return "none"
