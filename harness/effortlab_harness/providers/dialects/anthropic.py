"""Anthropic's Messages API."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, Tools
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.dialects.base import (
    Dialect,
    Structure,
    Turns,
    ended,
    stop_sequences,
    unrecognised,
)
from effortlab_harness.providers.documents import count, joined, string, table, tables
from effortlab_harness.providers.fitting import (
    all_required,
    fitted,
    one_type_to_an_enum,
    tuples_as_lists,
)
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import ANTHROPIC, translate
from effortlab_harness.providers.streams.anthropic import MessageEvents
from effortlab_harness.providers.tools import call_of, parts_for, short_id, strict_parameters

API_VERSION = "2026-10-21"
_FIRST_API_VERSION = "2023-06-01"
_BEFORE_4_7 = re.compile(r"claude-(3|[a-z]+-4(-[0-6])?(?!-?\d(?!\d{7})))")
_SHORT_CONTEXT = re.compile(r"claude-(3|[a-z]+-4(-[0-5])?(?!-?\d(?!\d{7})))")
_NEVER_FORCED = re.compile(r"(opus|sonnet)-5-5|(fable|mythos)-5-[1-9](?!\d)")
_CALL_IDS = r"[\w-]+"

_STOPS: dict[str | None, Outcome] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "blocked",
    "tool_use": "answered",
    "schema_enforcement_failed": "empty",
}


class Messages(Dialect):
    """Writes and reads Anthropic's Messages format."""

    format = "messages"
    route = "/messages"
    takes = media.ANTHROPIC
    key_header = "x-api-key"
    assembler = MessageEvents
    # Input and output have separate allowances. Input is the one that can be paced in advance.
    quota_headers = (
        "anthropic-ratelimit-requests-limit",
        "anthropic-ratelimit-input-tokens-limit",
        "anthropic-ratelimit-requests-remaining",
        "anthropic-ratelimit-input-tokens-remaining",
    )
    late_system_messages = False
    tool_names = r"[\w-]{1,128}"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.extras["cache"] = {}
        self.least_cached_tokens = self.info.least_cached_tokens if self.info else 1024
        if _SHORT_CONTEXT.search(model.model):
            self.takes = replace(self.takes, most=100)
        # Other vendors' models are served in this format too, and take them.
        if "claude" in model.model or model.base_url is None:
            self.unsent = ("temperature", "top_p", "top_k")

    def authorization(self, api_key: str | None) -> dict[str, str]:
        is_old = self.host.name == "bedrock" and _BEFORE_4_7.search(self.model.model)
        version = _FIRST_API_VERSION if is_old else API_VERSION
        return {"anthropic-version": version} | super().authorization(api_key)

    def amend(self, body: dict[str, Any]) -> None:
        super().amend(body)
        # With thinking off there is nothing to display, and asking for it is an error.
        if (thinking := table(body.get("thinking"))).get("type") in ("disabled", "between_tools"):
            body["thinking"] = {name: v for name, v in thinking.items() if name != "display"}

    def forcing_fault(self, request: Mapping[str, Any]) -> str | None:
        if _NEVER_FORCED.search(self.model.model):
            return " at any effort"
        return " while it has a thinking budget" if _has_budget(request) else None

    def tool_fields(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        declared = []
        for function in tools.functions:
            name = function["name"]
            if function.get("strict") and self.host.name == "bedrock":
                raise InputError(
                    f'the tool "{name}" is strict, which bedrock refuses. Remove that.'
                )
            if not function["parameters"].keys().isdisjoint(("anyOf", "oneOf", "allOf")):
                raise InputError(
                    f'the tool "{name}" has anyOf, oneOf or allOf at the top of its parameters, '
                    "which Claude refuses. Put that inside a property."
                )
            rest = {k: v for k, v in function.items() if k != "parameters" and v}
            schema = strict_parameters(function, ANTHROPIC, self.host.name)
            declared.append(rest | {"input_schema": schema})
        choice: dict[str, Any] = {"type": "any" if tools.choice == "required" else tools.choice}
        if tools.only:
            choice = {"type": "tool", "name": tools.only}
        if not tools.parallel and tools.choice != "none":
            choice["disable_parallel_tool_use"] = True
        return {"tools": declared} | ({} if choice == {"type": "auto"} else {"tool_choice": choice})

    def with_calls(self, turns: Turns, control: Mapping[str, Any]) -> Turns:
        rewritten: Turns = []
        for are_results, group in groupby(turns, lambda turn: turn["role"] == "tool"):
            if are_results:
                rewritten.append({"role": "user", "content": [*map(_result, group)]})
            else:
                rewritten += (self._turn(turn) if "tool_calls" in turn else turn for turn in group)
        if turns[-1]["role"] == "tool" and _has_budget({**self.model.fields, **control}):
            # Only the first of the model's turns since the user last spoke need have thought.
            start = max(at for at, turn in enumerate(turns) if turn["role"] == "user")
            first = next(turn for turn in turns[start:] if "tool_calls" in turn)
            if not any("thinking" in block["type"] for block in self._turn(first)["content"]):
                raise InputError(
                    f"with a thinking budget, {self.model.model} continues only from calls that it "
                    "made with one. Take the earlier message from results.turn of that effort."
                )
        return rewritten

    def _turn(self, turn: dict[str, Any]) -> dict[str, Any]:
        if not (blocks := parts_for(self.author, turn)):
            blocks = [{"type": "text", "text": turn["content"]}] if turn["content"].strip() else []
            blocks += ({"type": "tool_use"} for _ in turn["tool_calls"])
        uses = (block for block in blocks if block["type"] == "tool_use")
        for use, call in zip(uses, turn["tool_calls"], strict=True):
            use |= {"id": short_id(call["id"], _CALL_IDS), "name": call["name"]}
            use["input"] = orjson.loads(call["arguments"])
        return {"role": "assistant", "content": blocks}

    def original(self, document: dict[str, Any]) -> Any:
        blocks = (block for block in tables(document.get("content")) if string(block.get("type")))
        return [b for b in blocks if b["type"] != "text" or (string(b.get("text")) or "").strip()]

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none":
            return {"thinking": {"type": self.info.off if self.info else "disabled"}}
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}

    def budget(self, tokens: int) -> Mapping[str, Any]:
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}

    def sampling_fault(self, reasons: set[bool]) -> str | None:
        return "refuses" if self.unsent else None

    def settings(self) -> dict[str, Any]:
        return {"model": self.model.model}

    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        return {"max_tokens": max_output_tokens}

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        if translated := translate(schema, ANTHROPIC):
            described = {"type": "json_schema", "schema": translated}
            return Structure({"output_config": {"format": described}})
        return Structure({}, in_words=True)

    def fit(self, schema: Mapping[str, Any]) -> Mapping[str, Any]:
        plain = fitted(schema, one_type_to_an_enum, tuples_as_lists)
        # It takes only so many optional properties.
        return plain if translate(plain, ANTHROPIC) else fitted(plain, all_required)

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        penalties = ("presence_penalty", "frequency_penalty")
        self._refuse(fields, "seed", *penalties, "response_format", "logprobs", "top_logprobs")
        if "stop" in fields:
            fields["stop_sequences"] = stop_sequences(fields.pop("stop"))
        return fields

    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        source = {"type": "base64", "media_type": file.media_type, "data": data}
        return {"type": "document" if file.media_type == media.PDF else "image", "source": source}

    def conversation(self, system: str, turns: Turns) -> dict[str, Any]:
        return {"system": system, "messages": turns} if system else {"messages": turns}

    def read(self, document: dict[str, Any]) -> ParsedReply:
        if "stop_reason" not in document:
            return unrecognised()
        blocks = tables(document.get("content"))
        text = joined([block for block in blocks if block.get("type") == "text"], "text")
        why = string(document["stop_reason"])
        outcome = _STOPS.get(why, "failed")
        uses = (block for block in blocks if block.get("type") == "tool_use")
        calls = [
            call_of(number, use.get("id"), use.get("name"), use.get("input"))
            for number, use in enumerate(uses, 1)
        ]
        if category := string(table(document.get("stop_details")).get("category")):
            why = f"{why}: {category}"
        return ended(outcome, why, text, joined(blocks, "thinking", "\n\n"), calls)

    def usage(self, document: dict[str, Any]) -> Usage | None:
        usage = table(document.get("usage"))
        fresh, output_tokens = count(usage.get("input_tokens")), count(usage.get("output_tokens"))
        if fresh is None or output_tokens is None:
            return None
        # Unlike the others, Anthropic counts the cache apart from `input_tokens`.
        cached = count(usage.get("cache_read_input_tokens")) or 0
        written = count(usage.get("cache_creation_input_tokens")) or 0
        thinking = count(table(usage.get("output_tokens_details")).get("thinking_tokens"))
        hourly = count(table(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")) or 0
        return Usage(
            fresh + cached + written,
            output_tokens,
            thinking,
            cached,
            written,
            long_write_tokens=min(hourly, written),
            tier=string(usage.get("speed")),
        )


def _has_budget(request: Mapping[str, Any]) -> bool:
    return table(request.get("thinking")).get("type") == "enabled"


def _result(turn: dict[str, Any]) -> dict[str, Any]:
    call_id = short_id(turn["tool_call_id"], _CALL_IDS)
    block = {"type": "tool_result", "tool_use_id": call_id, "content": turn["content"]}
    return block | {"is_error": True} if turn.get("is_error") else block
