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
from effortlab_harness.providers.documents import amount, joined, string, table, tables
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

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"model": self.model.model}
        if self.server == "azure":
            settings["store"] = False
        elif self.server == "openrouter":
            # Without these, a host that ignores the effort, or keeps the prompt, may be chosen.
            settings["provider"] = {
                "require_parameters": True,
                "allow_fallbacks": False,
                "data_collection": "deny",
            }
        return settings

    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        # DeepSeek and Ollama silently drop the newer name; OpenAI's reasoning models need it.
        name = "max_completion_tokens" if self.server == "azure" else "max_tokens"
        return {name: max_output_tokens}

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        described = openai_format(schema)
        if self.server not in ("azure", "openrouter"):
            # Grammar-based servers take any schema. `strict` is claimed only where OpenAI's rules
            # allow it, since a gateway may pass the request on.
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
        if usage and self.server == "openrouter" and not document["usage"].get("is_byok"):
            usage.billed_usd = amount(document["usage"].get("cost"))
        return usage

    def quota_tokens(self, input_tokens: int, output_tokens: int | None) -> int:
        if self.server == "azure":
            return max(input_tokens, self.model.max_output_tokens)
        return input_tokens + (
            self.model.max_output_tokens if output_tokens is None else output_tokens
        )


class DeepSeek(Chat):
    key_variables = ("DEEPSEEK_API_KEY",)

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        # JSON mode is all there is, and it yields only objects.
        mode = {"response_format": {"type": "json_object"}}
        return Structure(mode if schema.get("type") == "object" else {}, in_words=True)
