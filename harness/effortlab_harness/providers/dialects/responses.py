"""OpenAI's Responses API, also as Azure serves it."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from effortlab_harness.job import Attachment
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers import media
from effortlab_harness.providers.caching import SYSTEM, Marks, in_parts
from effortlab_harness.providers.dialects.base import (
    Dialect,
    Structure,
    Turns,
    data_uri,
    ended,
    openai_usage,
    unrecognised,
)
from effortlab_harness.providers.documents import joined, merged, string, table, tables
from effortlab_harness.providers.reply import ParsedReply, Usage
from effortlab_harness.providers.schemas import openai_format
from effortlab_harness.providers.streams import Assembler, Json

_CHARGES_FOR_WRITES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class _Events(Assembler):
    """Takes the reply from the last event, or from the earlier ones if that never comes."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []
        self._text: list[str] = []

    def take(self, events: list[Json]) -> None:
        for event in events:
            kind = event.get("type")
            if delta := event.get("delta"):
                self.begun = True
                if kind == "response.output_text.delta" and type(delta) is str:
                    self._text.append(delta)
            elif kind == "response.output_item.done":
                self._items.append(item := table(event.get("item")))
                if item.get("type") == "message":
                    self._text.clear()
            elif kind == "error":
                self.error = self.error or event
            elif (response := table(event.get("response"))) and not self.ended:
                self._response, self.ended = response, kind in _ENDS

    def document(self) -> Json:
        if self.ended and self._response.get("output"):
            return self._response
        content = [{"type": "output_text", "text": "".join(self._text)}]
        unfinished = {"type": "message", "role": "assistant", "content": content}
        return self._response | {"output": self._items + [unfinished] * bool(self._text)}


class Responses(Dialect):
    """Writes and reads OpenAI's Responses format."""

    route = "/responses"
    assembler = _Events

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        # Unless told otherwise, these write each long prompt to the cache, at a surcharge.
        if self.host.takes_cache_marks and _CHARGES_FOR_WRITES.match(model.model):
            self.extras["cache"] = {"prompt_cache_options": {"mode": "explicit"}}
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
                points = [(end, _BREAKPOINT) for end in ends]
                turn["content"] = in_parts(turn["content"], points, "input_text")
        if type(system["content"]) is list:
            del conversation["instructions"]
            turns.insert(0, system)

    def read(self, document: dict[str, Any]) -> ParsedReply:
        if "output" not in document and "status" not in document:
            return unrecognised()
        parts: list[dict[str, Any]] = []
        thoughts: list[dict[str, Any]] = []
        for item in tables(document.get("output")):
            if item.get("type") == "reasoning":
                thoughts += tables(item.get("content")) or tables(item.get("summary"))
            elif item.get("type") == "message" and item.get("phase") != "commentary":
                parts += tables(item.get("content"))
        text, reasoning = joined(parts, "text"), joined(thoughts, "text", "\n\n")

        status = document.get("status")
        if status == "incomplete":
            why = table(document.get("incomplete_details")).get("reason")
            reading = ended(
                "blocked" if why == "content_filter" else "truncated", why, text, reasoning
            )
        elif status != "completed":
            reading = ended("failed", status, text, reasoning)
        elif refusal := joined(parts, "refusal"):
            reading = ended("blocked", refusal, text, reasoning)
        elif self._silently_cut(document):
            reading = ended("truncated", "max_output_tokens", text, reasoning)
        else:
            reading = ended("answered", status, text, reasoning)
        reading.logprobs = [each for part in parts for each in tables(part.get("logprobs"))] or None
        reading.applied_effort = string(table(document.get("reasoning")).get("effort"))
        return reading

    def _silently_cut(self, document: dict[str, Any]) -> bool:
        """Whether the output limit was reached, where Ollama and llama.cpp say `completed`."""
        if self.model.base_url is None:
            return False
        usage = self.usage(document)
        return usage is not None and usage.output_tokens == self.model.max_output_tokens

    def usage(self, document: dict[str, Any]) -> Usage | None:
        return openai_usage(document, "input_tokens", "output_tokens")
