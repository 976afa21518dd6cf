"""Collect a reply's bytes, split a stream into events, and decide whether it is whole.

A stream that reached its ending is an answer, whatever comes after: a break, an error or no token
counts. One that breaks, or reports an error, before its ending is not.
"""

import json
import re
from collections.abc import Callable, Sequence

import orjson

from effortlab_harness.providers.documents import parse, table, tables
from effortlab_harness.providers.streams.base import Assembler, Json, output_count

# The members that we add to a reply.
BROKEN = "stream_broken"
"""Why its stream is not whole."""
OVERRAN = "stream_overran"
"""True if we cut it for running far past its output limit."""
LATE_ERROR = "stream_late_error"
"""An error that came after the ending, and so takes nothing from the reply."""
EARLY_COUNTS = "stream_early_counts"
"""Token counts from before the end of the text, which are not its price."""

_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry|error)?:")
# A carriage return that came last may yet be followed by its line feed.
_LINE_END = re.compile(rb"\r\n|\r(?!\Z)")
_EVENT_END = re.compile(b"\n\n")
"""It splits in half the time of `bytes.split`."""
_ERROR_SIGNS = (b"event:error", b"event: error", b"error:")
_ERROR_EVENT = re.compile(b"^(?:%b)" % b"|".join(_ERROR_SIGNS), re.MULTILINE)
_BLOCK_BYTES = 2**16


class Cut(Exception):
    """Raised by a guard to end a stream. `overran` says that it was far past its output limit."""

    def __init__(self, why: str, *, overran: bool = False) -> None:
        super().__init__(why)
        self.overran = overran


class Incoming:
    """Collects a reply's body. Its first bytes tell a stream, which servers may mislabel.

    `guard` is shown the reply so far once `room` bytes have come. It returns how many more may
    come before it looks again, or raises `Cut`.
    """

    def __init__(
        self, assembler: Callable[[], Assembler], guard: Callable[[Json], int], room: int
    ) -> None:
        self.begun = False
        self.stream: Assembler | None = None
        self._assembler, self._guard, self._room = assembler, guard, room
        self._unread = bytearray()
        self._error: object = None
        self._broken: str | None = None
        self._overran = False

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        self._room -= len(chunk)
        if self.stream is None and _FIELD.match(self._unread, 0, _BLOCK_BYTES):
            self.stream = self._assembler()
        # After the first token nobody waits for an event, and many at once cost less.
        if self.stream and (not self.begun or len(self._unread) > _BLOCK_BYTES) and b"\n" in chunk:
            self._catch_up(self.stream)

    def must_be_cut(self) -> bool:
        """Whether the guard wants this stream ended now."""
        if self._room > 0 or self.stream is None:
            return False
        self._catch_up(self.stream)
        try:
            self._room = self._guard(self.stream.document())
        except Cut as cut:
            self._broken, self._overran = str(cut), cut.overran
            return True
        return False

    def has_ended(self) -> bool:
        """Whether a stream has had its ending or an error, though its connection may stay open."""
        if self.stream is None:
            return False
        self._catch_up(self.stream)
        return self.stream.ended or bool(self._error)

    def is_whole(self) -> bool:
        """Whether nothing more is due: a stream has ended and been counted, or JSON is complete."""
        if self.stream is None:
            return self._unread.rstrip().endswith((b"}", b"]")) and bool(parse(bytes(self._unread)))
        return self.has_ended() and self.stream.ended and self.stream.counted

    def _catch_up(self, stream: Assembler) -> None:
        text = self._text()
        whole, _, rest = text.rpartition(b"\n\n")
        if not whole and len(text) > _BLOCK_BYTES:  # Some servers leave out the empty lines.
            whole, start, rest = text.rpartition(b"\ndata: {")
            rest = start[1:] + rest
        self._unread = bytearray(rest)
        self._read(stream, whole)

    def kept_bytes(self) -> int:
        """How large the reply is so far, without a stream's framing."""
        return len(self._unread) + (len(_dump(self.stream.document())) if self.stream else 0)

    def body(self, broke: str | None) -> bytes:
        """One JSON document, if it was a stream. `broke` is why the connection ended early."""
        stream = self.stream
        if stream is not None:
            self._read(stream, self._text())
        elif self._unread.startswith(b"[") and (events := tables(parse(bytes(self._unread)))):
            # Gemini streams a JSON list when a gateway has dropped the query that asks for events.
            self._take(stream := self._assembler(), events)
            if not stream.ended:
                return bytes(self._unread)
        else:
            return bytes(self._unread)
        self._unread.clear()
        document = stream.document()
        if not stream.ended or (broke and stream.endings_with_text > 1 and not stream.counted):
            self._broken = self._broken or broke or "it stopped before the reply had ended"
        if stream.counts:
            is_final = stream.counted or not stream.begun or bool(self._broken)
            if not (is_final or broke):
                is_final = output_count(stream.counts) > stream.opening_tokens
            document[stream.usage_member if is_final else EARLY_COUNTS] = stream.counts
        added = {"error" if self._broken else LATE_ERROR: self._error}
        added |= {BROKEN: self._broken, OVERRAN: self._overran}
        return _dump(document | {name: value for name, value in added.items() if value})

    def _text(self) -> bytes:
        text = bytes(self._unread)
        return _LINE_END.sub(b"\n", text) if ord("\r") in text else text

    def _read(self, stream: Assembler, text: bytes) -> None:
        events: list[Json] = []
        text = stream.condensed(text)
        may_have_errors = b"error" in text
        # OpenAI has `"error": null` in every stream, and the pattern is slow.
        may_name_errors = may_have_errors and any(map(text.__contains__, _ERROR_SIGNS))
        for event in _EVENT_END.split(text):
            if may_name_errors and (named := _ERROR_EVENT.search(event)):
                values = _around_error(event, named.start())
            else:
                try:
                    value = orjson.loads(event.partition(b"data:")[2])
                except orjson.JSONDecodeError:
                    values = _irregular(event)
                else:
                    if type(value) is dict:
                        events.append(value)
                        continue
                    values = tables(value)
            for value in values:
                if value is not None:
                    events.append(value)
                    continue
                self._take(stream, events)
                events = []
                if not stream.ended:
                    self._broken = self._broken or "one of its events is unreadable"
        if may_have_errors:
            self._take(stream, events)
        else:
            stream.take(events)
        self.begun = stream.begun

    def _take(self, stream: Assembler, events: list[Json]) -> None:
        """Pass events on, and note whether an error among them came before the ending."""
        start = 0
        for at, event in enumerate(events):
            if not self._error and (error := stream.error_in(event)):
                stream.take(events[start:at])
                start, self._error = at, error
                if not stream.ended:
                    self._broken = "the provider sent an error"
        stream.take(events[start:])


def _around_error(event: bytes, at: int) -> Sequence[Json | None]:
    """Read a piece that names an error `at`. Without empty lines, it holds earlier events too."""
    if event.startswith(b"error:", at) or b"data:" in event[at:]:
        return [*_irregular(event[:at]), _error_event(event[at:])]
    return [_error_event(event)]


def _error_event(event: bytes) -> Json:
    """Read an event that is named an error, whether its data is JSON or plain words."""
    lines = (line.partition(b":") for line in event.split(b"\n"))
    said = b"\n".join(
        v for name, _, v in lines if name in (b"data", b"error") and b"[DONE]" not in v
    )
    value = table(parse(said))
    words = said.decode(errors="replace").strip() or "no reason given"
    return value if value.get("error") else {"error": value or words}


def _irregular(event: bytes) -> Sequence[Json | None]:
    """Parse an event that is not one line of data, or holds half a character. None is damage."""
    lines = event.split(b"\n")
    data = [line[5:] for line in lines if line.startswith(b"data:")]
    # Gemini sends an error as bare JSON.
    data += [line for line in lines if not _FIELD.match(line)]
    if not b"".join(data).lstrip().startswith(b"{"):
        return []
    if (whole := _loads(b"\n".join(data))) is not None:
        return [whole]
    # Some servers leave out the empty line between events.
    return [_loads(line) for line in data if line.strip().startswith(b"{")]


def _loads(text: bytes) -> Json | None:
    try:
        return table(json.loads(text.decode(errors="replace")))
    except (ValueError, RecursionError):
        return None


def _dump(document: Json) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        # Escaped, the halves of a character that came in two events make it whole again.
        return json.dumps(document).encode()
