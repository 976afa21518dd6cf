"""Define what assembles a reply from events, with the rules that all wire formats share.

Servers and gateways repeat, reorder and pad their events. So every member is taken from wherever
it comes, and an empty value never replaces one that says something.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, groupby
from typing import Any

from effortlab_harness.providers.documents import count, table, tables

Json = dict[str, Any]

_TEXTS = frozenset(
    {"content", "text", "refusal", "reasoning", "reasoning_content", "reasoning_text", "thinking"}
    | {"summary", "signature", "arguments", "partial_json"}
)
_PARTS = frozenset({"content", "thinking", "parts", "reasoning_details"})
_OUTPUT_COUNTS = (
    "completion_tokens",
    "output_tokens",
    "candidatesTokenCount",
    "thoughtsTokenCount",
)


class Assembler(ABC):
    """Builds a reply from the events of one wire format."""

    usage_member = "usage"
    begun = False
    """The first token has come."""
    ended = False
    """The provider has said how the reply ended."""
    counted = False
    """Token counts have come, and no text after them."""
    endings_with_text = 0
    """Above 1, the server puts an ending on every event, and so its endings prove nothing."""
    opening_tokens = 0
    """The most output that the counts at the start of a stream may show."""

    def __init__(self) -> None:
        self.counts: Json = {}

    def condensed(self, events: bytes) -> bytes:
        """The same stream in fewer events, since it is their number that costs time."""
        return events

    def error_in(self, event: Json) -> Any:
        """The error that an event reports, if any."""
        is_flat = "error" in (event.get("type"), event.get("object"))
        return event.get("error") or (event if is_flat else None)

    @abstractmethod
    def take(self, events: list[Json]) -> None:
        """Add these events to the reply."""

    @abstractmethod
    def document(self) -> Json:
        """The reply so far, without its counts."""

    def note_counts(self, usage: Any) -> None:
        """Keep the fullest of the running totals, completed by what only the others have."""
        if usage := table(usage):
            self.counts = overlaid(*sorted((self.counts, usage), key=_fullness))
            self.counted |= output_count(usage) > 0 or (self.ended and not self.begun)


def output_count(usage: Json) -> int:
    """The output tokens that counts of any format show. A total stands in where they are absent."""
    beyond_input = (count(usage.get("total_tokens")) or 0) - (
        count(usage.get("prompt_tokens")) or 0
    )
    return sum(count(usage.get(name)) or 0 for name in _OUTPUT_COUNTS) or max(beyond_input, 0)


def _fullness(usage: Json) -> tuple[int, int]:
    return output_count(usage), count(usage.get("totalTokenCount")) or 0


def overlaid(earlier: Json, later: Json) -> Json:
    """`earlier` with the members of `later`, except where one of those is empty."""
    result = dict(earlier)
    for name, value in later.items():
        if type(value) is dict and type(result.get(name)) is dict:
            result[name] = overlaid(result[name], value)
        elif value or result.get(name) is None:
            result[name] = value
    return result


def fused(pieces: Iterable[Json], parts: frozenset[str] = _PARTS) -> Json:
    """Join deltas into one: texts and lists grow, and any other member keeps its last real value.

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
        return next(filter(None, reversed(values)), values[-1])
    # Mistral's content is a list while the model thinks, and plain text afterwards.
    lists = (v if type(v) is list else [{"type": "text", "text": v}] for v in values if v)
    items = list(chain.from_iterable(lists))
    if name not in parts:
        return items
    groups = (list(group) for _, group in groupby(tables(items), _kind))
    return [fused(group, parts) if len(group) > 1 else group[0] for group in groups]


def _kind(part: Json) -> object:
    if "index" in part:
        return part["index"], part.get("type")
    # Gemini's signature must go back on the very part that carried it.
    is_text = ("text" in part or "thinking" in part) and "thoughtSignature" not in part
    return (part.get("type"), part.get("thought")) if is_text else id(part)
