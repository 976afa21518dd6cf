"""Assemble a Gemini reply from its partial replies."""

from itertools import groupby

from effortlab_harness.providers.documents import table, tables
from effortlab_harness.providers.streams.base import Assembler, Json, fused, overlaid


class GeminiPartials(Assembler):
    """Joins Gemini's events, each of which is a reply with the next few parts."""

    usage_member = "usageMetadata"

    def __init__(self) -> None:
        super().__init__()
        self._outer: Json = {}
        self._candidate: Json = {}

    def take(self, events: list[Json]) -> None:
        pieces, latest = [self._candidate], {}
        for event in events:
            for candidate in tables(event.pop("candidates", None))[:1]:
                parts = tables(table(candidate.get("content")).get("parts"))
                has_text = any(any(part.values()) for part in parts)
                if has_text:
                    self.begun, self.counted = True, False
                ending = candidate.pop("finishReason", None)
                if ending and ending != "FINISH_REASON_UNSPECIFIED":
                    self.endings_with_text += has_text
                    if not self.ended or ending != "STOP":
                        latest["finishReason"] = ending
                    self.ended = True
                # Ratings are repeated, not continued.
                if ratings := candidate.pop("safetyRatings", None):
                    latest["safetyRatings"] = ratings
                pieces.append(candidate)
            self.ended |= bool(table(event.get("promptFeedback")).get("blockReason"))
            self.note_counts(event.pop("usageMetadata", None))
            event.pop("error", None)
            self._outer = overlaid(self._outer, event)
        self._candidate = fused(pieces) | latest

    def document(self) -> Json:
        if not self._candidate:
            return dict(self._outer)
        candidate, content = dict(self._candidate), table(self._candidate.get("content"))
        parts = tables(content.get("parts"))
        # Only a turn of calls is ever sent back, so any other is joined as if it were unstreamed.
        if parts and not any("functionCall" in part for part in parts):
            groups = groupby(parts, lambda p: bool(p.get("thought")) if "text" in p else id(p))
            candidate["content"] = content | {"parts": [fused(group) for _, group in groups]}
        return {"candidates": [candidate]} | self._outer
