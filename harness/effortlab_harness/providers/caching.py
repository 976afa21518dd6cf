"""Decide where to ask a provider to cache a prompt's opening. A write costs more than input."""

from collections.abc import Mapping, Sequence
from typing import Any

from effortlab_harness.job import Prompt
from effortlab_harness.providers.reply import Usage

SYSTEM = -1
Marks = dict[int, list[tuple[int, Mapping[str, Any]]]]
"""For a turn's index, or `SYSTEM`: after how many characters a mark goes, and the user's own."""

_MOST_MARKS = 4
_OPENINGS_KEPT = 20_000
_WRITES_ON_TRIAL = 200
_READS_THAT_REPAY_A_WRITE = 0.28
"""A write costs a quarter more than plain input, and a read saves nine tenths."""


class SharedOpenings:
    """Learns which openings a model's prompts share. A job lists them all before it sends any."""

    def __init__(self, least_characters: int, concurrency: int) -> None:
        self._least = least_characters
        self._followed_by: dict[int, int | None] = {}
        """For each opening, what followed it; None once that has varied."""
        self._trial = _WRITES_ON_TRIAL + 2 * concurrency
        self._written = self._read = 0

    def longest(
        self, system: str, turns: Sequence[Mapping[str, Any]]
    ) -> tuple[int, int, int] | None:
        """Note a prompt, and give its longest shared opening: the last turn, an id and the size."""
        if self._trial <= 0 and self._read < _READS_THAT_REPAY_A_WRITE * self._written:
            return None
        texts, found = [system, *(str(turn["content"]) for turn in turns)], None
        # The system message, and then all but the last turn, as with a few examples.
        for end in (1, len(turns))[: len(turns)]:
            size = sum(map(len, texts[:end]))
            if size < self._least:
                continue
            opening = hash(tuple(texts[:end]))
            if self._followed_by.get(opening, 0) is not None:
                if len(self._followed_by) >= _OPENINGS_KEPT:
                    self._followed_by.clear()
                rest = hash(tuple(texts[end:]))
                if self._followed_by.setdefault(opening, rest) == rest:
                    continue
                self._followed_by[opening] = None
            found = end - 2, opening, size
        return found

    def served(self, usage: Usage) -> None:
        """Count a reply's cache use. Marking stops if calls write the cache and seldom read it."""
        self._trial -= usage.cache_write_tokens > 0
        self._written += usage.cache_write_tokens
        self._read += usage.cached_tokens


def own_marks(prompt: Prompt, turns: int) -> Marks:
    """The user's marks, placed in the joined system text and the `turns` that follow it."""
    marks: Marks = {}
    opening = len(prompt.messages) - turns
    for index, end, marker in prompt.cache_marks[-_MOST_MARKS:]:
        if index < opening:
            end += sum(len(message["content"]) + len("\n\n") for message in prompt.messages[:index])
        marks.setdefault(max(index - opening, SYSTEM), []).append((end, marker))
    return marks


def in_parts(
    content: Any, marks: Sequence[tuple[int, Mapping[str, Any]]], kind: str
) -> list[dict[str, Any]]:
    """`content` as parts of the type `kind`, each ending at a mark, whose members it gets."""
    if type(content) is not str:
        return [*content[:-1], {**content[-1], **marks[-1][1]}]
    parts: list[dict[str, Any]] = []
    start = 0
    for end, members in (*marks, (len(content), {})):
        # Providers refuse a blank part, so it joins its neighbour.
        if (text := content[start:end]).strip():
            parts.append({"type": kind, "text": text, **members})
            start = end
        elif parts and not members:
            parts[-1]["text"] += text
    return parts
