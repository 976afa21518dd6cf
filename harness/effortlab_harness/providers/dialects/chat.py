"""Chat Completions: DeepSeek, vLLM, llama.cpp, Ollama, OpenRouter, Azure and their like."""

from collections.abc import Mapping
from typing import Any

from effortlab_harness.providers.dialects.base import (
    Dialect,
    Structure,
    Turns,
    ended,
    openai_usage,
    unrecognised,
)
from effortlab_harness.providers.documents import amount, joined, nested, string, table, tables
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import openai_format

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


class Chat(Dialect):
    route = "/chat/completions"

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
        reasoning = string(message.get("reasoning_content")) or string(message.get("reasoning"))
        if refusal := string(message.get("refusal")):
            return ended("blocked", refusal, text, reasoning)
        why = string(choice.get("finish_reason", "stop"))
        reading = ended(_FINISHES.get(why, "empty"), why, text, reasoning)
        # OpenRouter's upstream host can differ from call to call, and with it the weights.
        if (host := string(document.get("provider"))) and (name := string(document.get("model"))):
            reading.served_model = f"{name} via {host}"
        return reading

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
