"""Put server-sent events back together as the reply that an unstreamed call would have got."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import orjson

from effortlab_harness.providers.documents import parse, table, tables

BROKEN = "stream_broken"
"""The one member that we add to a reply: why its stream is not whole."""

Json = dict[str, Any]

_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_EVENT_END = re.compile(b"\n\n")
"""It splits in half the time of `bytes.split`."""
_BLOCK_BYTES = 2**16
_TEXTS = frozenset(
    {"content", "text", "refusal", "reasoning", "reasoning_content", "thinking", "summary"}
    | {"signature", "arguments", "partial_json"}
)
_PARTS = frozenset({"content", "thinking", "parts", "tool_calls", "reasoning_details"})


class Assembler(ABC):
    """Builds a reply from the events of one wire format."""

    begun = False
    """The first token has come."""
    ended = False
    """The provider has said how the reply ended."""
    counted = True
    """The tokens have been counted, where that comes apart from the ending."""
    error: Any = None

    def condensed(self, events: list[bytes]) -> list[bytes]:
        """The same stream in fewer events, since it is their number that costs time."""
        return events

    @abstractmethod
    def take(self, events: list[Json]) -> None:
        """Add these events to the reply."""

    @abstractmethod
    def document(self) -> Json:
        """The reply so far."""


class Incoming:
    """Collects a reply's body. Its first bytes tell a stream, which servers may mislabel."""

    def __init__(self, assembler: Callable[[], Assembler] | None = None) -> None:
        self.begun = False
        self.stream: Assembler | None = None
        self._assembler = assembler
        self._unread = bytearray()
        self._damage: str | None = None

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        if self._assembler and self.stream is None and _FIELD.match(self._unread, 0, _BLOCK_BYTES):
            self.stream = self._assembler()
        # After the first token nobody waits for an event, and many at once cost less.
        if self.stream and (not self.begun or len(self._unread) > _BLOCK_BYTES) and b"\n" in chunk:
            self._catch_up(self.stream)

    def is_whole(self) -> bool:
        """Whether a stream has said all that it has to, though its connection may stay open."""
        if self.stream is None:
            return False
        self._catch_up(self.stream)
        return self.stream.ended and self.stream.counted

    def _catch_up(self, stream: Assembler) -> None:
        whole, _, rest = self._text().rpartition(b"\n\n")
        self._unread = bytearray(rest)
        self._read(stream, whole)

    def kept_bytes(self) -> int:
        """How large the reply is so far, without a stream's framing."""
        return len(self._unread) + (len(_dump(self.stream.document())) if self.stream else 0)

    def body(self, broke: str | None) -> bytes:
        """One JSON document, if it was a stream. `broke` is why the connection ended early."""
        stream = self.stream
        if stream is None:
            return self._from_list() or bytes(self._unread)
        self._read(stream, self._text())
        self._unread.clear()
        document = stream.document()
        if stream.error:
            document |= {"error": stream.error, BROKEN: "the provider sent an error"}
        elif self._damage or not stream.ended or (broke and not stream.counted):
            document[BROKEN] = broke or self._damage or "it stopped before the reply had ended"
        return _dump(document)

    def _from_list(self) -> bytes | None:
        """Read the JSON list that Gemini streams when a gateway drops the query for events."""
        if not (self._assembler and self._unread.startswith(b"[")):
            return None
        stream = self._assembler()
        stream.take(tables(parse(bytes(self._unread))))
        return _dump(stream.document()) if stream.ended else None

    def _text(self) -> bytes:
        text = bytes(self._unread)
        return text.replace(b"\r\n", b"\n") if ord("\r") in text else text

    def _read(self, stream: Assembler, text: bytes) -> None:
        events = []
        for event in stream.condensed(_EVENT_END.split(text)):
            head, _, data = event.partition(b"data:")
            try:
                value = orjson.loads(data)
            except orjson.JSONDecodeError:
                events += self._irregular(event)
                continue
            if head and head.startswith((b"event: error", b"event:error")):
                value = {"error": table(value).get("error") or value}
            if type(value) is dict:
                events.append(value)
        for value in events:
            if value.get("error"):
                stream.error = stream.error or value["error"]
        stream.take(events)
        self.begun = stream.begun

    def _irregular(self, event: bytes) -> list[Json]:
        """Parse an event that is not one line of data, or that holds half a character."""
        lines = event.split(b"\n")
        data = [line[5:] for line in lines if line.startswith(b"data:")]
        # Gemini sends an error as bare JSON.
        data += [line for line in lines if not _FIELD.match(line)]
        if not b"".join(data).lstrip().startswith(b"{"):
            return []
        # Some servers leave out the empty line between events.
        for texts in ([b"\n".join(data)], [line for line in data if line.strip().startswith(b"{")]):
            try:
                return tables([json.loads(text.decode(errors="replace")) for text in texts])
            except (ValueError, RecursionError):
                continue
        self._damage = "one of its events is unreadable"
        return []


def join_like(events: list[bytes], opening: bytes, closing: bytes) -> list[bytes]:
    """Make one event of each run of those that have only a string between these two parts."""
    kept: list[bytes] = []
    between = itemgetter(slice(len(opening), -len(closing)))
    for alike, group in groupby(events, lambda e: e.startswith(opening) and e.endswith(closing)):
        run = list(group)
        if alike:
            text = b"".join(map(between, run))
            if b'"' not in text.replace(b"\\\\", b"").replace(b'\\"', b""):
                run = [opening + text + closing]
        kept += run
    return kept


def _dump(document: Json) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        # Escaped, the halves of a character that came in two events make it whole again.
        return json.dumps(document).encode()


def fused(pieces: Iterable[Json], parts: frozenset[str] = _PARTS) -> Json:
    """Join deltas into one: texts and lists grow, and any other member keeps its last value.

    In a list that `parts` names, neighbours of one kind are pieces of the same part.
    """
    members = defaultdict(list)
    for piece in pieces:
        for name, value in piece.items():
            if value is not None:
                members[name].append(value)
    return {name: _fused(name, values, parts) for name, values in members.items()}


def _fused(name: str, values: list[Any], parts: frozenset[str]) -> Any:
    kinds = set(map(type, values))
    if kinds == {str} and name in _TEXTS:
        return "".join(values)
    if kinds == {dict}:
        return fused(values, parts)
    if list not in kinds:
        return values[-1]
    # Mistral's content is a list while the model thinks, and plain text afterwards.
    lists = (v if type(v) is list else [{"type": "text", "text": v}] for v in values if v)
    items = list(chain.from_iterable(lists))
    if name not in parts:
        return items
    return [fused(group, parts) for _, group in groupby(tables(items), _kind)]


def _kind(part: Json) -> object:
    if "index" in part:
        return part["index"], "function" in part or part.get("type")
    is_text = "text" in part or "thinking" in part
    return (part.get("type"), part.get("thought")) if is_text else id(part)
