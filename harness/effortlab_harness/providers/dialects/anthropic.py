"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from effortlab_harness.job import Attachment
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
from effortlab_harness.providers.documents import count, joined, parse, string, table, tables
from effortlab_harness.providers.fitting import (
    all_required,
    fitted,
    one_type_to_an_enum,
    tuples_as_lists,
)
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import ANTHROPIC, translate
from effortlab_harness.providers.streams import Assembler, Json, fused

API_VERSION = "2026-10-21"

_STOPS: dict[str | None, Outcome] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "blocked",
    None: "failed",
}


class _Events(Assembler):
    def __init__(self) -> None:
        self._message: Json = {"stop_reason": None}
        self._blocks: dict[int | None, list[Json]] = {}

    def take(self, events: list[Json]) -> None:
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                self.begun = True
                delta = table(event.get("delta"))
                if delta.pop("type", None) == "citations_delta":
                    delta = {"citations": [delta.get("citation")]}
                self._blocks.setdefault(count(event.get("index")), [{"type": "text"}]).append(delta)
            elif kind == "content_block_start":
                self._blocks[count(event.get("index"))] = [table(event.get("content_block"))]
            elif kind == "message_start":
                self._message |= table(event.get("message"))
            elif kind == "message_delta":
                # Counts are running totals: a later one replaces the earlier.
                usage = fused(tables([self._message.get("usage"), event.get("usage")]))
                self._message |= {**table(event.get("delta")), "usage": usage}
                self.ended = bool(self._message["stop_reason"])
        for pieces in self._blocks.values():
            pieces[:] = [fused(pieces)]

    def document(self) -> Json:
        blocks = [dict(block) for [block] in self._blocks.values()]
        for block in blocks:
            if written := string(block.pop("partial_json", None)):
                block["input"] = parse(written.encode(errors="replace"))
        return self._message | {"content": blocks}


class Messages(Dialect):
    """Writes and reads Anthropic's Messages format."""

    route = "/messages"
    takes = media.ANTHROPIC
    key_header = "x-api-key"
    assembler = _Events
    # Input and output have separate allowances. Input is the one that can be paced in advance.
    quota_headers = (
        "anthropic-ratelimit-requests-limit",
        "anthropic-ratelimit-input-tokens-limit",
        "anthropic-ratelimit-requests-remaining",
        "anthropic-ratelimit-input-tokens-remaining",
    )
    late_system_messages = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.extras["cache"] = {}
        self.least_cached_tokens = self.info.least_cached_tokens if self.info else 1024
        # Other vendors' models are served in this format too, and take them.
        if "claude" in model.model or model.base_url is None:
            self.unsent = ("temperature", "top_p", "top_k")

    def authorization(self, api_key: str | None) -> dict[str, str]:
        return {"anthropic-version": API_VERSION} | super().authorization(api_key)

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
        # Among the unlisted reasons is `schema_enforcement_failed`, which a re-ask may cure.
        outcome = _STOPS.get(why, "empty")
        if category := string(table(document.get("stop_details")).get("category")):
            why = f"{why}: {category}"
        return ended(outcome, why, text, joined(blocks, "thinking", "\n\n"))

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
