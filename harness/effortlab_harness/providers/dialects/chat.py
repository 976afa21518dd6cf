"""Chat Completions: DeepSeek, vLLM, llama.cpp, Ollama, OpenRouter, Azure and their like."""

import re
from collections.abc import Mapping
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.job import Attachment, ToolCall, Tools
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.catalog import look_up
from effortlab_harness.providers.cut_prompts import fills_a_context
from effortlab_harness.providers.dialects.base import (
    BREAKPOINT,
    CALL_ENDINGS,
    CHARGES_FOR_WRITES,
    EXPLICIT_CACHE,
    Dialect,
    Structure,
    Turns,
    data_uri,
    ended,
    openai_choice,
    openai_usage,
    unrecognised,
)
from effortlab_harness.providers.documents import joined, nested, string, table, tables
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.fitting import all_required, fitted, tuples_as_lists
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import OPENAI_STRICT, openai_format, translate
from effortlab_harness.providers.streams.chat import ChatChunks
from effortlab_harness.providers.tools import (
    call_of,
    parts_for,
    result_text,
    short_id,
    strict_parameters,
)

# Any other ending, such as `error` or `insufficient_system_resource`, is a fault that may pass.
_FINISHES: dict[str | None, Outcome] = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), "answered"),
    **dict.fromkeys(CALL_ENDINGS, "answered"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "truncated"),
    "model_context_window_exceeded": "truncated",
    **dict.fromkeys(("content_filter", "refusal", "sensitive", "safety", "recitation"), "blocked"),
    **dict.fromkeys(("malformed_function_call", "schema_enforcement_failed"), "empty"),
}
_REASONING = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_TOOLS_NEED_RESPONSES = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_MOST_TOOLS = 128


class Chat(Dialect):
    """Writes and reads Chat Completions, with the quirks that the host's row lists."""

    format = "chat"
    route = "/chat/completions"
    assembler = ChatChunks

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.extras["stream_options"] = {"stream_options": {"include_usage": True}}
        self.quota_headers = self.host.quota_headers or self.quota_headers
        if not (self.host.key_variables or self.host.strict_schemas):
            self.tool_names = r".+"  # A server of one's own takes any.
        self._is_gpt = bool(CHARGES_FOR_WRITES.search(model.model))
        if self.host.takes_cache_marks and self._is_gpt:
            self.extras["cache"], self.least_cached_tokens = EXPLICIT_CACHE, 1024
        elif self.host.takes_cache_marks and self.host.vendors:
            self.extras["cache"] = {}
            vendor, _, name = model.model.partition("/")
            if vendor == "anthropic":
                known = look_up(vendor, name.replace(".", "-"))
                self.least_cached_tokens = known.least_cached_tokens if known else 1024

    def marker(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return BREAKPOINT if self._is_gpt else super().marker(given)

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none" and self.host.thinking_off:
            return self.host.thinking_off
        if self.host.thinking_on and level == "on":
            return self.host.thinking_on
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
        if self.host.strict_schemas:
            return super().fit(schema)
        strict = fitted(schema, all_required, tuples_as_lists)
        return (self.host.prefers_strict and translate(strict, OPENAI_STRICT)) or fitted(schema)

    def in_words(self, schema: Mapping[str, Any]) -> Structure:
        # JSON mode yields only objects.
        has_mode = self.host.json_mode and schema.get("type") == "object"
        return Structure({"response_format": {"type": "json_object"}} if has_mode else {}, True)

    def amend(self, body: dict[str, Any]) -> None:
        for name, own in self.host.spellings.items():
            if name in body:
                body[own] = body.pop(name)
        pattern = self.host.thinks_aloud
        if pattern and re.search(pattern, self.model.model) and "include_reasoning" not in body:
            body.setdefault("reasoning_format", "parsed")

    def tool_fields(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        name, host = self.model.model, self.host
        # OpenRouter reaches these models by the other API.
        if _TOOLS_NEED_RESPONSES.search(name) and not host.vendors:
            default = "medium" if self._is_gpt else "none"
            if request.get("reasoning_effort", default) != "none":
                raise InputError(
                    f"{name} takes tools with reasoning only through the Responses API. Set "
                    'provider to "openai" or "azure", or efforts to ["none"].'
                )
        if "response_format" in request and not host.tools_beside_schemas:
            raise InputError(
                f"{host.name} takes tools or a reply schema, but not both. Set schema_in_prompt."
            )
        if len(tools.functions) > _MOST_TOOLS and host.key_variables:
            raise InputError(f"{host.name} takes at most {_MOST_TOOLS} tools. Offer fewer.")
        functions = [
            dict(each, parameters=strict_parameters(each, OPENAI_STRICT, host.name))
            if host.strict_schemas
            else dict(each)
            for each in tools.functions
        ]
        choice = openai_choice(tools, {"function": {"name": tools.only}})
        if tools.only and not host.names_tools:
            functions = [each for each in functions if each["name"] == tools.only]
            choice["tool_choice"] = "required"
        return {"tools": [{"type": "function", "function": each} for each in functions], **choice}

    def with_calls(self, turns: Turns, control: Mapping[str, Any]) -> Turns:
        return [self._turn(turn, control) for turn in turns]

    def _turn(self, turn: dict[str, Any], control: Mapping[str, Any]) -> dict[str, Any]:
        if turn["role"] == "tool":
            call_id = short_id(turn["tool_call_id"], self.host.call_ids)
            return {"role": "tool", "tool_call_id": call_id, "content": result_text(turn)}
        if "tool_calls" not in turn:
            return turn
        own = dict(table(parts_for(self.author, turn)))
        extras = own.pop("tool_calls", None) or [{}] * len(turn["tool_calls"])
        calls = [
            {
                "id": short_id(call["id"], self.host.call_ids),
                "type": "function",
                "function": {"name": call["name"], "arguments": call["arguments"]},
                **extra,
            }
            for call, extra in zip(turn["tool_calls"], extras, strict=True)
        ]
        if self.host.wants_reasoning_back and control != self.level("none"):
            own.setdefault("reasoning_content", "")
        return {"role": "assistant", "content": turn["content"] or None, **own, "tool_calls": calls}

    def original(self, document: dict[str, Any]) -> Any:
        message = document["choices"][0]["message"]
        kept = {name: message.get(name) for name in (*_REASONING, "reasoning_details")}
        # Mistral thinks within the content, and Gemini signs each call.
        kept["content"] = tables(message.get("content"))
        kept["tool_calls"] = [
            {"extra_content": call["extra_content"]} if call.get("extra_content") else {}
            for call in tables(message.get("tool_calls"))
        ]
        return {name: value for name, value in kept.items() if value}

    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        uri = data_uri(file, data)
        if file.media_type == media.PDF:
            if self.host.pdf_as_url:
                return {"type": "document_url", "document_url": uri}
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
            next(filter(string, filter(None, map(message.get, _REASONING))), None)
            or joined(thoughts, "text")
            or joined(details := tables(message.get("reasoning_details")), "text")
            or joined(details, "summary")
        )
        if refusal := string(message.get("refusal")):
            return ended("blocked", refusal, text, reasoning)
        # Snowflake leaves the ending of a whole reply blank.
        why = "stop" if choice.get("finish_reason", "") == "" else string(choice["finish_reason"])
        if choice.get("native_finish_reason") == "error":
            why = "error"
        outcome = _FINISHES.get(why and why.lower(), "failed")
        reading = ended(outcome, why, text, reasoning, _calls_in(message))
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
        return openai_usage(document, "prompt_tokens", "completion_tokens")

    def quota_tokens(self, input_tokens: int, output_tokens: int | None) -> int:
        if self.host.reserves_output:
            return super().quota_tokens(input_tokens, output_tokens)
        return input_tokens + (
            self.model.max_output_tokens if output_tokens is None else output_tokens
        )


def _calls_in(message: dict[str, Any]) -> list[ToolCall] | None:
    if not (message.get("tool_calls") or message.get("function_call")):
        return None
    calls = tables(message.get("tool_calls")) or [{"function": message.get("function_call")}]
    functions = (table(call.get("function")) for call in calls)
    return [
        call_of(number, call.get("id"), function.get("name"), function.get("arguments"))
        for number, (call, function) in enumerate(zip(calls, functions, strict=True), 1)
    ]


class DeepSeek(Chat):
    """Chat Completions with DeepSeek's thinking switch, and JSON mode in place of schemas."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.takes = media.IMAGES_ONLY if "flash" in model.model else media.TEXT_ONLY

    def forcing_fault(self, request: Mapping[str, Any]) -> str | None:
        is_off = table(request.get("thinking")).get("type") == "disabled"
        return None if is_off or self.model.model == "deepseek-chat" else " while it thinks"

    def level(self, level: str) -> Mapping[str, Any]:
        if level == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": level}

    def sampling_fault(self, reasons: set[bool]) -> str | None:
        if len(reasons) < 2:
            return None
        return "applies with thinking off and not with it on, so the arms would differ twice"

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        return self.in_words(schema)
