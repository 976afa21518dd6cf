"""OpenAI's Responses API, also as Azure serves it."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from effortlab_harness.job import Attachment, ToolCall, Tools
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.caching import SYSTEM, Marks, in_parts
from effortlab_harness.providers.dialects.base import (
    BREAKPOINT,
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
from effortlab_harness.providers.documents import joined, merged, string, table, tables
from effortlab_harness.providers.reply import Outcome, ParsedReply, Usage
from effortlab_harness.providers.schemas import OPENAI_STRICT, openai_format
from effortlab_harness.providers.streams.responses import ResponseEvents
from effortlab_harness.providers.tools import (
    call_of,
    parts_for,
    result_text,
    short_id,
    strict_parameters,
)

_EARLIER_MODEL = re.compile(r"gpt-[345]|\bo\d")
_INCOMPLETE: dict[str | None, Outcome] = {
    "max_output_tokens": "truncated",
    "max_tokens": "truncated",
    "content_filter": "blocked",
}
_ENCRYPTED = "reasoning.encrypted_content"
_CALL_IDS = r".{1,64}"


class Responses(Dialect):
    """Writes and reads OpenAI's Responses format."""

    format = "responses"
    route = "/responses"
    assembler = ResponseEvents

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # A deployment's name need not tell its model. A live call learns from a refusal.
        may_charge = self.host.name == "azure" and model.delivery == "live"
        if self.host.takes_cache_marks and (
            CHARGES_FOR_WRITES.search(model.model)
            or (may_charge and not _EARLIER_MODEL.search(model.model))
        ):
            self.extras["cache"] = EXPLICIT_CACHE
            self.least_cached_tokens = 1024

    def level(self, level: str) -> Mapping[str, Any]:
        return {"reasoning": {"effort": level}}

    def sampling_fault(self, reasons: set[bool]) -> str | None:
        return "refuses while it reasons" if True in reasons else None

    def settings(self) -> dict[str, Any]:
        return {"model": self.model.model, "store": False}

    def limit(self, max_output_tokens: int) -> dict[str, Any]:
        return {"max_output_tokens": max_output_tokens}

    def structure(self, schema: Mapping[str, Any]) -> Structure:
        if described := openai_format(schema):
            return Structure({"text": {"format": {"type": "json_schema", **described}}})
        return Structure({}, in_words=True)

    def tool_fields(self, tools: Tools, request: Mapping[str, Any]) -> dict[str, Any]:
        # Left out, `strict` would be true here, and would make every parameter required.
        declared = [
            {"type": "function", "strict": False, **function}
            | {"parameters": strict_parameters(function, OPENAI_STRICT, self.host.name)}
            for function in tools.functions
        ]
        fields = {"tools": declared, **openai_choice(tools, {"name": tools.only})}
        # Nothing is stored at the provider, so the next turn needs the reasoning itself.
        included = request.get("include", ())
        if (self.model.efforts or (self.info and self.info.levels)) and _ENCRYPTED not in included:
            fields["include"] = [*included, _ENCRYPTED]
        return fields

    def with_calls(self, turns: Turns, control: Mapping[str, Any]) -> Turns:
        items: Turns = []
        for turn in turns:
            if turn["role"] == "tool":
                result = {"call_id": short_id(turn["tool_call_id"], _CALL_IDS)}
                items.append(
                    {"type": "function_call_output", **result, "output": result_text(turn)}
                )
            else:
                items += self._items(turn) if "tool_calls" in turn else [turn]
        # OpenAI infers this type, and llama.cpp does not.
        return [{"type": "message"} | i if i.get("role") == "assistant" else i for i in items]

    def _items(self, turn: dict[str, Any]) -> Turns:
        items: Turns = parts_for(self.author, turn)
        if not items:
            items = [{"role": "assistant", "content": turn["content"]}] if turn["content"] else []
            items += ({"type": "function_call"} for _ in turn["tool_calls"])
        made = (item for item in items if item.get("type") == "function_call")
        for item, call in zip(made, turn["tool_calls"], strict=True):
            item["call_id"] = short_id(call["id"], _CALL_IDS)
            item |= {"name": call["name"], "arguments": call["arguments"]}
        return items

    def original(self, document: dict[str, Any]) -> Any:
        items = tables(document.get("output"))
        kept = [
            item
            for item in items
            if item.get("type") != "reasoning"
            or item.get("encrypted_content")
            or item.get("content")
        ]
        # Reasoning that has only an id cannot be looked up, and its followers' ids point to it.
        unwanted = ("id",) if len(kept) < len(items) else ()
        return [{k: v for k, v in i.items() if v is not None and k not in unwanted} for i in kept]

    def respell(self, fields: dict[str, Any]) -> dict[str, Any]:
        self._refuse(fields, "stop", "seed", "presence_penalty", "frequency_penalty")
        if fields.pop("logprobs", None):
            fields["include"] = [*fields.get("include", ()), "message.output_text.logprobs"]
        text = {
            name: fields.pop(chat_name)
            for chat_name, name in (("response_format", "format"), ("verbosity", "verbosity"))
            if chat_name in fields
        }
        return merged(fields, {"text": text}) if text else fields

    def file_part(self, file: Attachment, data: str) -> dict[str, Any]:
        uri = data_uri(file, data)
        if file.media_type == media.PDF:
            return {"type": "input_file", "filename": media.PDF_NAME, "file_data": uri}
        return {"type": "input_image", "image_url": uri, "detail": file.detail or "auto"}

    def text_part(self, text: str) -> dict[str, Any]:
        return {"type": "input_text", "text": text}

    def conversation(self, system: str, turns: Turns) -> dict[str, Any]:
        return {"instructions": system, "input": turns} if system else {"input": turns}

    def mark(self, conversation: dict[str, Any], marks: Marks) -> None:
        # Only input can carry a marker, which neither `instructions` nor an earlier answer is.
        system = {"role": "developer", "content": conversation.get("instructions")}
        turns = conversation["input"]
        for index, own in marks.items():
            ends = [end for end, _ in own]
            while index > SYSTEM and turns[index]["role"] == "assistant":
                index, ends = index - 1, [sys.maxsize]
            if (turn := system if index == SYSTEM else turns[index])["content"]:
                points = [(end, BREAKPOINT) for end in ends]
                turn["content"] = in_parts(turn["content"], points, "input_text")
        if type(system["content"]) is list:
            del conversation["instructions"]
            turns.insert(0, system)

    def read(self, document: dict[str, Any]) -> ParsedReply:
        if "output" not in document and "status" not in document:
            return unrecognised()
        parts: list[dict[str, Any]] = []
        thoughts: list[dict[str, Any]] = []
        calls: list[ToolCall] = []
        for item in tables(document.get("output")):
            if item.get("type") == "reasoning":
                thoughts += tables(item.get("content")) or tables(item.get("summary"))
            elif item.get("type") == "function_call":
                call = item.get("call_id"), item.get("name"), item.get("arguments")
                calls.append(call_of(len(calls) + 1, *call))
            elif item.get("type") == "message" and item.get("phase") != "commentary":
                parts += tables(item.get("content"))
        text, reasoning = joined(parts, "text"), joined(thoughts, "text", "\n\n")

        why = string(document.get("status"))
        outcome: Outcome = "answered" if why == "completed" else "failed"
        if why == "incomplete":
            why = string(table(document.get("incomplete_details")).get("reason"))
            outcome = _INCOMPLETE.get(why, "truncated" if self._at_limit(document) else "failed")
        elif outcome == "answered" and (refusal := joined(parts, "refusal")):
            outcome, why = "blocked", refusal
        # Ollama and llama.cpp say `completed` at the limit too.
        elif outcome == "answered" and self.model.base_url and self._at_limit(document):
            outcome, why = "truncated", "max_output_tokens"
        reading = ended(outcome, why, text, reasoning, calls)
        reading.logprobs = [each for part in parts for each in tables(part.get("logprobs"))] or None
        reading.applied_effort = string(table(document.get("reasoning")).get("effort"))
        return reading

    def _at_limit(self, document: dict[str, Any]) -> bool:
        usage = self.usage(document)
        return usage is not None and usage.output_tokens == self.model.max_output_tokens

    def usage(self, document: dict[str, Any]) -> Usage | None:
        return openai_usage(document, "input_tokens", "output_tokens")
