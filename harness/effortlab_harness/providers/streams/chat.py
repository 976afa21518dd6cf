"""Assemble a Chat Completions reply from its chunks."""

import re
from typing import Any

from effortlab_harness.providers.documents import count, table, tables
from effortlab_harness.providers.streams.base import Assembler, Json, fused, overlaid

_ONE_TEXT = re.compile(
    rb'(data:[^\[\n]*\[[^\[\n]*?"delta": ?\{(?:"\w+": ?(?:null|""|"assistant"), ?)*'
    rb'"(?:content|reasoning|reasoning_content)": ?")'
    rb'(?:[^"\\\n]|\\.)+("(?:, ?"\w+": ?(?:null|""))*\}[^\[\n]*)'
)
"""A chunk that adds one piece of text and nothing else, as what comes before and after that."""
_OVERRULES_A_STOP = ("length", "content_filter")


class ChatChunks(Assembler):
    """Joins the deltas of the first choice."""

    def __init__(self) -> None:
        super().__init__()
        self._outer: Json = {}
        self._choice: Json = {"index": 0, "message": None, "finish_reason": None}
        self._message: Json = {"role": "assistant", "content": None}
        self._logprobs: list[Json] = []
        self._calls: list[Json] = []

    def condensed(self, events: bytes) -> bytes:
        # Most chunks of a stream are alike, while it reasons and again while it answers.
        for _ in range(2):
            middle = events.find(b"\n\n", len(events) // 2)
            if middle > 0 and (sample := _ONE_TEXT.match(events, middle + 2)):
                events = _join_like(events, sample[2] + b"\n\n" + sample[1])
        return events

    def error_in(self, event: Json) -> Any:
        errors = (choice.get("error") for choice in tables(event.get("choices")))
        return super().error_in(event) or next(errors, None)

    def take(self, events: list[Json]) -> None:
        deltas = []
        for event in events:
            try:
                choice = event["choices"][0]
                delta, ending = choice.get("delta"), choice.get("finish_reason")
            except (LookupError, TypeError, AttributeError):
                choice, delta, ending = {}, None, None
            if type(delta) is not dict:
                delta = {"content": choice["text"]} if "text" in choice else {}
            usage = (
                event.get("usage")
                or choice.get("usage")
                or delta.pop("usage", None)
                or ("x_groq" in event and table(event["x_groq"]).get("usage"))
            )
            if "tool_calls" in delta:
                self._add_calls(tables(delta.pop("tool_calls")))
            deltas.append(delta)
            if self.counted and delta.get("content"):
                self.counted = False
            if logprobs := choice.get("logprobs"):
                self._logprobs.append(table(logprobs))
            # Each chunk repeats the rest.
            if ending or usage or not delta or "message" in choice or not self._outer:
                self._note_rest(event, choice, delta)
                self.note_counts(usage)
        self._message = {"role": "assistant", "content": None} | fused([self._message, *deltas])
        self.begun |= any(value for name, value in self._message.items() if name != "role")

    def _note_rest(self, event: Json, choice: Json, delta: Json) -> None:
        self._outer |= {name: value for name, value in event.items() if value}
        if ending := choice.get("finish_reason"):
            self.endings_with_text += bool(delta.get("content"))
            if not self.ended or ending in _OVERRULES_A_STOP:
                self._choice = overlaid(self._choice, choice)
            self.ended = True
        if message := table(choice.get("message")):
            self._choice["message"] = overlaid(table(self._choice["message"]), message)

    def _add_calls(self, pieces: list[Json]) -> None:
        """Pieces of several calls may alternate, and some servers give every call one index."""
        for piece in pieces:
            index, name = piece.get("index"), table(piece.get("function")).get("name")
            if not (name or piece.get("id") or table(piece.get("function")).get("arguments")):
                continue
            call = next((call for call in self._calls[::-1] if call.get("index") == index), None)
            is_another = call and name and (piece.get("id") or call.get("id")) != call.get("id")
            if call is None or is_another or (name and index is None and not call.get("id")):
                self._calls.append(piece)
            else:
                call |= fused([call, piece | {"id": call.get("id") or piece.get("id")}])
            self.begun, self.counted = True, False

    def document(self) -> Json:
        message = dict(self._message)
        if self._calls:
            calls = sorted(self._calls, key=lambda call: count(call.get("index")) or 0)
            message["tool_calls"] = [{k: v for k, v in c.items() if k != "index"} for c in calls]
        # A server may send the whole message in place of deltas, or after them.
        choice = self._choice | {"message": overlaid(table(self._choice["message"]), message)}
        for name in ("delta", "usage", "error", "logprobs"):
            choice.pop(name, None)
        if logprobs := fused(self._logprobs, frozenset()):
            choice["logprobs"] = logprobs
        outer = {k: v for k, v in self._outer.items() if k not in ("obfuscation", "usage", "error")}
        return outer | {"object": "chat.completion", "choices": [choice]}


def _join_like(events: bytes, joint: bytes) -> bytes:
    """Make one event of each run of those that have only a string between two joints.

    A run's first and last events stay apart, so an ending on every event still shows as that.
    """
    pieces = events.rsplit(joint)  # Twice as fast as `split`, for so long a separator.
    pieces[1:-1] = _join_strings(pieces[1:-1])
    return joint.join(pieces)


def _join_strings(pieces: list[bytes]) -> list[bytes]:
    """Join the neighbours that are only the inside of a JSON string."""
    if len(pieces) < 2:
        return pieces
    text, half = b"".join(pieces), len(pieces) // 2
    if b"\n" in text or b'"' in text.replace(b"\\\\", b"").replace(b'\\"', b""):
        return _join_strings(pieces[:half]) + _join_strings(pieces[half:])
    return [text]
