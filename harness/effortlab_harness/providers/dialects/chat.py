"""Chat Completions: DeepSeek, vLLM, llama.cpp, Ollama, OpenRouter, Azure and their like."""

import re
from collections.abc import Mapping
from typing import Any

from effortlab_harness.job import Attachment
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.cut_prompts import fills_a_context
from effortlab_harness.providers.dialects.base import (
    Dialect,
    Structure,
    Turns,
    data_uri,
    ended,
    openai_usage,
    unrecognised,
)
from effortlab_harness.providers.documents import amount, joined, nested, string, table, tables
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.fitting import fitted
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import openai_format
from effortlab_harness.providers.streams import Assembler, Json, fused, join_like

_FINISHES: dict[str | None, Outcome] = {
    "stop": "answered",
    "eos": "answered",
    "eos_token": "answered",
    "end_turn": "answered",
    "stop_sequence": "answered",
    "length": "truncated",
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "blocked",
    "refusal": "blocked",
    "insufficient_system_resource": "failed",
    "aborted": "failed",
    "abort": "failed",
    "error": "failed",
    None: "failed",
}

_ONE_TEXT = re.compile(
    rb'(data:[^\[\n]*\[[^\[\n]*?"delta": ?\{(?:"\w+": ?(?:null|""|"assistant"), ?)*'
    rb'"(?:content|reasoning|reasoning_content)": ?")'
    rb'(?:[^"\\\n]|\\.)+("(?:, ?"\w+": ?(?:null|""))*\}[^\[\n]*)'
)
"""A chunk that adds one piece of text and nothing else, as what comes before and after that."""


class _Chunks(Assembler):
    counted = False

    def __init__(self) -> None:
        self._outer: Json = {}
        self._choice: Json = {"index": 0, "message": None, "finish_reason": None}
        self._message: Json = {"role": "assistant", "content": None}
        self._logprobs: list[Json] = []

    def condensed(self, events: list[bytes]) -> list[bytes]:
        # Most chunks of a stream are alike, while it reasons and again while it answers.
        for _ in range(2):
            if len(events) > 8 and (sample := _ONE_TEXT.fullmatch(events[len(events) // 2])):
                events = join_like(events, sample[1], sample[2])
        return events

    def take(self, events: list[Json]) -> None:
        deltas = []
        for event in events:
            try:
                choice = event["choices"][0]
                delta, is_last = choice.get("delta"), choice.get("finish_reason")
            except (LookupError, TypeError, AttributeError):
                choice, delta, is_last = {}, None, False
            if type(delta) is dict:
                deltas.append(delta)
            if logprobs := choice.get("logprobs"):
                self._logprobs.append(table(logprobs))
            if is_last or "error" in choice:
                self._choice |= {name: value for name, value in choice.items() if name != "delta"}
                self.ended = True
            # Each chunk repeats the rest.
            if is_last or not delta or event.get("usage") or not self._outer:
                self._outer |= {name: value for name, value in event.items() if value}
        self._message |= fused([self._message, *deltas])
        self.begun = any(value for name, value in self._message.items() if name != "role")
        if usage := self._outer.get("usage") or table(self._outer.get("x_groq")).get("usage"):
            self._outer["usage"], self.counted = usage, True

    def document(self) -> Json:
        choice = self._choice | {"message": self._message}
        choice["logprobs"] = fused(self._logprobs, frozenset())
        if not choice["logprobs"]:
            del choice["logprobs"]
        self._outer.pop("obfuscation", None)
        return self._outer | {"object": "chat.completion", "choices": [choice]}


class Chat(Dialect):
    """Writes and reads Chat Completions, with the quirks that the host's row lists."""

    route = "/chat/completions"
    assembler = _Chunks

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.extras["stream_options"] = {"stream_options": {"include_usage": True}}
        if self.host.takes_cache_marks:
            self.extras["cache"] = {}

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none" and self.host.thinking_off:
            return self.host.thinking_off
        return nested(self.host.level_field, level)

    def budget(self, tokens: int) -> Mapping[str, Any] | None:
        if self.host.budget_field is None:
            return None
        switch = nested("chat_template_kwargs.enable_thinking", tokens > 0)
        return (switch if self.host.template_switch else {}) | nested(
            self.host.budget_field, tokens
        )

    def settings(self) -> dict[str, Any]:
        return {"model": self.model.model, **self.host.fields}

    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        return {self.host.output_limit_field: max_output_tokens}

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        described = openai_format(schema)
        if not self.host.strict_schemas:
            # `strict` is claimed only where OpenAI's rules allow it: a gateway may pass it on.
            strict = bool(described and described["strict"] and described["schema"] == schema)
            described = {"name": "reply", "schema": dict(schema), "strict": strict}
        if described is None:
            return Structure({}, in_words=True)
        return Structure({"response_format": {"type": "json_schema", "json_schema": described}})

    def fit(self, schema: Mapping[str, Any]) -> Mapping[str, Any]:
        return super().fit(schema) if self.host.strict_schemas else fitted(schema)

    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        uri = data_uri(file, data)
        if file.media_type == media.PDF:
            return {"type": "file", "file": {"filename": media.PDF_NAME, "file_data": uri}}
        detail = {"detail": file.detail} if file.detail else {}
        return {"type": "image_url", "image_url": {"url": uri, **detail}}

    def conversation(self, system: str, turns: Turns) -> dict[str, Any]:
        return {"messages": [{"role": "system", "content": system}, *turns] if system else turns}

    def read(self, document: dict[str, Any]) -> ParsedReply:
        choices = tables(document.get("choices"))
        if not choices:
            return unrecognised()
        choice = choices[0]
        if choice.get("error"):
            return failure(200, {}, choice)
        message = table(choice.get("message"))
        if not message and "finish_reason" not in choice:
            return unrecognised()
        content = message.get("content")
        text = string(content) or joined(tables(content), "text")
        thoughts = [piece for part in tables(content) for piece in tables(part.get("thinking"))]
        reasoning = (
            string(message.get("reasoning_content"))
            or string(message.get("reasoning"))
            or joined(thoughts, "text")
        )
        if refusal := string(message.get("refusal")):
            return ended("blocked", refusal, text, reasoning)
        why = string(choice.get("finish_reason", "stop"))
        if choice.get("native_finish_reason") == "error":
            why = "error"
        reading = ended(_FINISHES.get(why, "empty"), why, text, reasoning)
        reading.logprobs = tables(table(choice.get("logprobs")).get("content")) or None
        # OpenRouter's upstream host can differ from call to call, and with it the weights.
        if (host := string(document.get("provider"))) and (name := string(document.get("model"))):
            reading.served_model = f"{name} via {host}"
        return reading

    def may_have_cut(self, document: dict[str, Any], input_tokens: int) -> bool:
        if self._cuts_prompts or document.get("system_fingerprint") == "fp_ollama":
            return True
        # A gateway hides which server it is.
        return self.host.name == "compatible" and fills_a_context(input_tokens)

    def usage(self, document: dict[str, Any]) -> Usage | None:
        usage = openai_usage(document, "prompt_tokens", "completion_tokens")
        # With a key of one's own, OpenRouter's `cost` is only its fee.
        if usage and self.host.states_cost and not document["usage"].get("is_byok"):
            usage.billed_usd = amount(document["usage"].get("cost"))
        return usage

    def quota_tokens(self, input_tokens: int, output_tokens: int | None) -> int:
        if self.host.reserves_output:
            return super().quota_tokens(input_tokens, output_tokens)
        return input_tokens + (
            self.model.max_output_tokens if output_tokens is None else output_tokens
        )


class DeepSeek(Chat):
    """Chat Completions with DeepSeek's thinking switch, and JSON mode in place of schemas."""

    takes = media.TEXT_ONLY

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": level}

    def sampling_fault(self, reasons: set[bool]) -> str | None:
        if len(reasons) < 2:
            return None
        return "applies with thinking off and not with it on, so the arms would differ twice"

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        # JSON mode is all there is, and it yields only objects.
        mode = {"response_format": {"type": "json_object"}}
        return Structure(mode if schema.get("type") == "object" else {}, in_words=True)
