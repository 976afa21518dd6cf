"""Assemble a reply of OpenAI's Responses API from its events."""

from effortlab_harness.providers.documents import count, string, table, tables
from effortlab_harness.providers.streams.base import Assembler, Json

_ENDINGS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
# For each kind of text: the type of its item, the list that holds it there, and its part's type.
_TEXTS = {
    "response.output_text": ("message", "content", "output_text"),
    "response.refusal": ("message", "content", "refusal"),
    "response.reasoning_summary_text": ("reasoning", "summary", "summary_text"),
    "response.reasoning_text": ("reasoning", "content", "reasoning_text"),
    "response.function_call_arguments": ("function_call", "arguments", ""),
}
_Slot = tuple[str | None, int | str | None]
"""An item's type, and its index or id."""


class ResponseEvents(Assembler):
    """Takes the reply from the last event, and from the earlier ones whatever that lacks."""

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: dict[_Slot, Json] = {}
        self._texts: dict[tuple[str, int | str | None], list[str]] = {}

    def take(self, events: list[Json]) -> None:
        for event in events:
            kind = string(event.get("type")) or ""
            name, _, step = kind.rpartition(".")
            if name in _TEXTS:
                which = name, _place(event, event.get("item_id"))
                if delta := string(event.get("delta")):
                    self.begun = True
                    self._texts.setdefault(which, []).append(delta)
                elif step == "done" and (whole := _text_in(event)):
                    self._texts.setdefault(which, [whole])
            elif name == "response.output_item":
                item = table(event.get("item"))
                slot = (
                    string(item.get("type")),
                    _place(event, item.get("id") or item.get("call_id")),
                )
                if step == "done" and _says_something(item):
                    self._items[slot] = item
                    for text in [each for each in self._texts if _TEXTS[each[0]][0] == slot[0]]:
                        if text[1] in (slot[1], None):
                            del self._texts[text]
                elif not _says_something(self._items.setdefault(slot, item)):
                    self._items[slot] = self._items[slot] | item
            else:
                response = dict(table(event.get("response")))
                usage = response.pop("usage", None) or event.get("usage")
                if kind in _ENDINGS and not self.ended:
                    self._response = self._response | {"status": _ENDINGS[kind]} | response
                    self.ended = True
                elif not self.ended:
                    self._response |= response
                self.note_counts(usage)

    def document(self) -> Json:
        output, streamed = tables(self._response.get("output")), self._streamed()
        for kind in ("reasoning", "message", "function_call"):
            own = [item for item in streamed if item.get("type") == kind and _says_something(item)]
            if own and not any(_says_something(i) for i in output if i.get("type") == kind):
                others = [item for item in output if item.get("type") != kind]
                output = own + others if kind == "reasoning" else others + own
        return self._response | {"output": output}

    def _streamed(self) -> list[Json]:
        items = dict(self._items)
        for (name, place), pieces in self._texts.items():
            (kind, holder, part), text = _TEXTS[name], "".join(pieces)
            value = [{"type": part, "refusal" if part == "refusal" else "text": text}]
            item = items.get((kind, place)) or {"type": kind}
            if not _says_something({holder: item.get(holder)}):
                items[kind, place] = item | {holder: value if part else text}
        return list(items.values())


def _place(event: Json, item_id: object) -> int | str | None:
    index = count(event.get("output_index"))
    return string(item_id) if index is None else index


def _text_in(holder: Json) -> str | None:
    return string(holder.get("text") or holder.get("refusal") or holder.get("arguments"))


def _says_something(item: Json) -> bool:
    parts = tables(item.get("content")) + tables(item.get("summary"))
    return bool(item.get("encrypted_content") or item.get("name")) or any(
        map(_text_in, [item, *parts])
    )
