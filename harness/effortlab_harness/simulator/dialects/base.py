"""Define what every simulated wire format must supply, with the parts that they share."""

import base64
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import orjson

from effortlab_harness.simulator.question import (
    Completion,
    Json,
    Offer,
    Question,
    Refusal,
    file_words,
    require,
)
from effortlab_harness.simulator.quota import Bucket

THOUGHTS = "Simulated reasoning."
_ENDING = re.compile(rb'"(finish_reason|stop_reason)":"')


class Dialect(ABC):
    """Reads requests and writes replies and errors as one provider does."""

    id_header: str | None = "x-request-id"
    counts_output = False
    """Output has a quota of its own, which it counts against as it is produced."""
    keepalive = b": keep-alive\n\n"

    @abstractmethod
    def read(self, body: Json, model: str) -> Question:
        """The question in a request, or a `Refusal` where the real service would give one."""

    @abstractmethod
    def reply(self, question: Question, completion: Completion) -> Json:
        """Write the body of an unstreamed reply."""

    @abstractmethod
    def events(self, reply: Json, body: Json) -> Iterator[bytes]:
        """The stream that delivers `reply` to the request `body`."""

    def events_to_ending(self, events: list[bytes]) -> int:
        """How many of a stream's events it takes to say how the reply ended."""
        return next((n for n, e in enumerate(events, 1) if _ENDING.search(e)), len(events))

    def error_event(self, refusal: Refusal) -> bytes:
        return event(self.error(refusal)[1])

    def question_alone(self, body: Json) -> Json:
        """The body without what only says how to deliver the reply."""
        return {name: value for name, value in body.items() if not name.startswith("stream")}

    @abstractmethod
    def error(self, refusal: Refusal) -> tuple[int, Json]:
        """The status and body with which this provider refuses."""

    def key(self, headers: Mapping[str, str]) -> str:
        return headers.get("authorization", "").removeprefix("Bearer").strip()

    def check_headers(self, headers: Mapping[str, str]) -> None:
        """Refuse a call that lacks a header other than the key."""
        return

    def quota_tokens(self, question: Question) -> int:
        """What a request takes from the token quota on arrival."""
        return question.input_tokens

    def quota_headers(self, buckets: Mapping[str, Bucket]) -> dict[str, str]:
        return {}

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {"retry-after": str(math.ceil(seconds))}


def event(data: Json) -> bytes:
    """Write one server-sent event."""
    name = b"event: %s\n" % data["type"].encode() if "type" in data else b""
    return name + b"data: %s\n\n" % orjson.dumps(data)


def pieces(text: str) -> list[str]:
    """Split a text into up to four deltas: a rehearsal has no time to spend on tokens."""
    size = len(text) // 4 + 1
    return [text[at : at + size] for at in range(0, len(text), size)]


def only_known(members: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuse a member that the provider does not know."""
    for name in members:
        require(name in known, f"Unknown parameter: '{name}'.")


def text_of(content: Any) -> str:
    """A message's content, which is a string or a list of parts."""
    if isinstance(content, str | None):
        return content or ""
    return "".join(map(_words_of, content))


def _words_of(part: Json) -> str:
    if "text" in part:
        return str(part["text"])
    if part.get("type") == "tool_result":
        return text_of(part["content"])
    if "functionResponse" in part:
        return " ".join(map(str, part["functionResponse"]["response"].values()))
    is_wordless = "functionCall" in part or part.get("type") in ("tool_use", "thinking")
    return "" if is_wordless else _file_in(part)


def _file_in(part: Json) -> str:
    """An image or a PDF, as the words that stand for it in a `Question`."""
    inline = part.get("source") or part.get("inlineData")
    holder = part.get("file") or part.get("image_url") or part
    holder = part.get("document_url") or holder
    uri = holder if isinstance(holder, str) else holder.get("url") or holder.get("file_data", "")
    data = base64.b64decode(inline["data"] if inline else uri.partition(";base64,")[2])
    require(data.startswith((b"%PDF", b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")), "Invalid file.")
    return file_words(data)


def split_messages(messages: Any, roles: Collection[str]) -> tuple[str, str]:
    """The system text and the rest of a list of chat messages."""
    require(isinstance(messages, list) and messages, "At least one message is required.")
    system: list[str] = []
    rest: list[str] = []
    for message in messages:
        require(message["role"] in roles, f"Invalid role: '{message['role']}'.")
        is_system = message["role"] in ("system", "developer")
        content = message.get("content") if "tool_calls" in message else message["content"]
        require(content is not None or "tool_calls" in message, "A message's content is null.")
        (system if is_system else rest).append(text_of(content))
    return "\n\n".join(system), "\n\n".join(rest)


def offer_of(
    tools: list[tuple[str, Json]], names: str, choice: str, only: list[str], results: list[str]
) -> Offer | None:
    """Check the functions that a request offers. `names` is a pattern for those that are taken."""
    require(tools or choice in ("auto", "none"), "A tool choice needs tools.")
    for name, parameters in tools:
        require(re.fullmatch(names, name, re.ASCII), f"Invalid tool name '{name}'.")
        require(parameters.get("type") == "object", f"The parameters of '{name}' are no object.")
    require(len(dict(tools)) == len(tools), "Tool names must be unique.")
    require(dict(tools).keys() >= set(only), "The tool choice names no tool.")
    offered = {name: parameters for name, parameters in tools if not only or name in only}
    return Offer(offered, choice, results) if tools else None


def require_results(calls: list[str], results: list[str]) -> None:
    require(sorted(calls) == sorted(results), "Each tool call needs one result, right after it.")


def up_to_marker(contents: list[Any], marker: str) -> str:
    """The text of these messages' contents, as far as the last part that has `marker`."""
    parts = [p for c in contents for p in ([{"text": c}] if isinstance(c, str) else c or ())]
    ends = [end for end, part in enumerate(parts, 1) if marker in part]
    require(len(ends) <= 4, f"At most 4 parts may have {marker}.")
    require(all(parts[end - 1].get("text", ".").strip() for end in ends), "A marked part is blank.")
    return text_of(parts[: max(ends, default=0)])


def unmarked(message: Json, marker: str, name: str = "content") -> Json:
    """A message as it would be without cache markers, which split its text into parts."""
    parts = message.get(name)
    if not isinstance(parts, list) or not any(marker in part for part in parts):
        return message
    return message | {name: text_of(parts)}


def by_prefix(table: Mapping[str, Any], model: str, unknown: Any) -> Any:
    """The entry of the longest family name that `model` starts with, so dated names match."""
    families = [name for name in table if model == name or model.startswith(f"{name}-")]
    return table[max(families, key=len)] if families else unknown
