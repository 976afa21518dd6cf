"""Assemble a reply of Anthropic's Messages API from its events."""

from effortlab_harness.providers.documents import count, parse, string, table, tables
from effortlab_harness.providers.streams.base import Assembler, Json, fused, overlaid

_KINDS = {"thinking": "thinking", "partial_json": "tool_use"}
"""The type of a block whose start never came, by its deltas."""


class MessageEvents(Assembler):
    """Joins each content block's deltas, by the block's index."""

    opening_tokens = 16

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"stop_reason": None}
        self._blocks: list[tuple[int, list[Json]]] = []
        """Each with its index and its pieces."""
        self._open: dict[int, list[Json]] = {}

    def take(self, events: list[Json]) -> None:
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                delta, index = table(event.get("delta")), count(event.get("index")) or 0
                if delta.pop("type", None) == "citations_delta":
                    delta = {"citations": [delta.get("citation")]}
                if any(delta.values()):
                    self.begun, self.counted = True, False
                    (self._open.get(index) or self._begin(index)).append(delta)
            elif kind == "content_block_start":
                self._start(count(event.get("index")) or 0, table(event.get("content_block")))
            elif kind == "message_start":
                message = dict(table(event.get("message")))
                was_counted = self.counted
                self.note_counts(message.pop("usage", None))
                self._message, self.counted = overlaid(self._message, message), was_counted
            elif kind in ("message_delta", "message_stop"):
                delta = table(event.get("delta"))
                usage = event.get("usage") or delta.pop("usage", None)
                if not self.ended or delta.get("stop_reason") in ("max_tokens", "refusal"):
                    self._message = overlaid(self._message, delta)
                    self.ended = bool(delta.get("stop_reason"))
                self.note_counts(usage)
        for _, pieces in self._blocks:
            if len(pieces) > 1:
                pieces[:] = [fused(pieces)]

    def _begin(self, index: int) -> list[Json]:
        pieces = self._open[index] = [{}]
        self._blocks.append((index, pieces))
        return pieces

    def _start(self, index: int, block: Json) -> None:
        """A start may come after its deltas, or twice, or reuse the index of another block."""
        pieces = self._open.get(index)
        if pieces is None or any(
            pieces[0].get(name) not in (None, block.get(name)) for name in ("type", "id")
        ):
            pieces = self._begin(index)
        pieces[0] = fused([block, pieces[0]])

    def document(self) -> Json:
        blocks = []
        for _, [whole] in sorted(self._blocks, key=lambda each: each[0]):
            kind = next((kind for name, kind in _KINDS.items() if name in whole), "text")
            block = {"type": kind} | whole
            if written := string(block.pop("partial_json", None)):
                arguments = parse(written.encode(errors="replace"))
                block["input"] = written if arguments is None else arguments
            if block["type"] != "text" or block.get("text"):
                blocks.append(block)
        return self._message | {"content": blocks or tables(self._message.get("content"))}
