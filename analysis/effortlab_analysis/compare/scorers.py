"""From an answer and its truth to a score in [0, 1]. Both are text, or values read from JSON.

A scorer reads a reply rightly, or says that it could not. What it cannot read is never guessed.
"""

import numbers
import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from effortlab_analysis.compare.reading import expressions, text
from effortlab_analysis.compare.reading.calls import calls_in
from effortlab_analysis.compare.reading.letters import letter_in, lone_letter
from effortlab_analysis.compare.reading.marks import second_thoughts, stated
from effortlab_analysis.compare.reading.notation import respelled
from effortlab_analysis.compare.reading.numbers import is_close, number_in
from effortlab_analysis.compare.reading.text import as_label, as_text, normalised
from effortlab_analysis.errors import AnalysisError

SCORERS = ("exact", "choice", "number", "math", "contains", "f1", "tool_call", "judge")
MOST_LABELS = 50

ScoreFunction = Callable[[Any, Any], object]

# A model that loses its way can write pages of blanks, which patterns would go over many times.
_PADDING = re.compile(r"\s{9,}")
_READERS: dict[str, Callable[[str], str | None]] = {
    "choice": letter_in,
    "number": number_in,
    "math": expressions.expression_in,
}
_OBJECTIONS = {
    "number": "is not a number. Write it as in 1234.5, with a decimal point, or say where it "
    "holds one with compare.extract",
    "choice": "is not the letter of an option. Write letters, or numbers from 0 with at least one "
    '0 among them, or use scorer = "exact"',
    "math": r"holds no expression. Write it alone or in \boxed{}, or set compare.extract",
    "tool_call": 'is not a tool call. Write it as [{"name": "f", "arguments": {"x": 1}}], or as [] '
    "where no tool should be called",
}


@dataclass(frozen=True)
class Scorer:
    """Reads the answer out of a reply, and scores it against a truth."""

    name: str
    """One of `SCORERS`, or any other with a `function`. A judge's grades are read, not scored."""
    tolerance: float = 0.0
    relative_tolerance: float = 0.0
    function: ScoreFunction | None = None
    extract: str | None = None

    labels: tuple[str, ...] = ()
    """The table's truths as they are read, if they are few."""
    counts_from_zero: bool = False
    """The truths give options by number, as MMLU's do."""
    truths_need_extract: bool = False
    """`extract` may then be meant for the truths alone, so a reply need not match it."""

    def fitted(self, truths: Sequence[Any]) -> "Scorer":
        """Learn from a table's distinct truths what no one of them can show."""
        written = {normalised(truth) for truth in truths} if self.name == "choice" else set()
        scorer = replace(
            self,
            counts_from_zero="0" in written and written <= set(map(str, range(26))),
            truths_need_extract=any(self._extracted(truth) is not None for truth in truths),
        )
        labels = set(map(scorer.read_truth, truths)) if self.name == "exact" else set()
        few = len(labels) <= MOST_LABELS
        return replace(scorer, labels=tuple(sorted(filter(None, labels))) if few else ())

    @property
    def needs_only_the_reading(self) -> bool:
        """Whether replies that are read alike score alike."""
        return self.name in ("exact", "tool_call", *_READERS)

    def read(self, reply: Any) -> str | None:
        """Give the answer in the form in which answers are compared, or None if none is found."""
        if reply is None:
            return "null"  # A field that the model left empty is an answer, and a wrong one.
        if not self.extract:
            return self._read(reply)
        if (part := self._extracted(reply)) is not None:
            return self._read(part)
        found = self._read(reply)
        is_bare = self.needs_only_the_reading and len(as_text(reply).split()) == 1
        return found if self.truths_need_extract or is_bare or found in self.labels else None

    def read_truth(self, truth: Any) -> str | None:
        """Read a truth, which must be the answer alone or say where the answer is."""
        truth = self._part(truth)
        if self.name == "tool_call":
            return calls_in(truth)
        if self.name == "f1":
            return self._read(truth)
        if self.name not in _READERS:
            return normalised(truth)
        written = as_text(truth).strip()
        if self.counts_from_zero:
            return string.ascii_uppercase[int(normalised(truth))]
        if next(stated(written), None):
            return _READERS[self.name](written)
        if self.name == "choice":
            return lone_letter(written)
        if self.name == "math":
            is_solution = "\n" in written or re.search(r"(?:\b[a-z]{2,} ){3}", written)
            return None if is_solution else expressions.written(written)
        has_words = re.search(r"(?<![\\A-Za-z])[A-Za-z]{2}", respelled(written))
        return None if has_words else number_in(written)

    def grade(self, reply: Any, read: str, truth: Any, meant: str) -> float | None:
        """Score a reply, given how it and the truth were read. None if it may be right or wrong."""
        if reply is None:
            return float(meant == read)
        match self.name:
            case "contains":
                return float(bool(text.phrases_of(as_text(self._part(truth))).search(read)))
            case "exact":
                if as_label(read) == as_label(meant):
                    return 1.0
                # Among many truths, only the row's own can show that words surround the answer.
                return None if not self.labels and text.phrases_of(meant).search(read) else 0.0
            case "choice" | "tool_call":
                return float(read == meant)
            case "number":
                return float(is_close(read, meant, self.tolerance, self.relative_tolerance))
            case "math":
                return None if (same := expressions.is_same(read, meant)) is None else float(same)
            case "f1":
                said, true = text.items(self._part(reply)), text.items(self._part(truth))
                return 2 * len(said & true) / (len(said) + len(true)) if said or true else 1.0
        return self._call(self._part(reply), self._part(truth))

    def score(self, reply: Any, truth: Any) -> float:
        """Read and score one reply. One that cannot be read scores 0."""
        read, meant = self.read(reply), self.read_truth(truth)
        if read is None or meant is None:
            return 0.0
        return self.grade(reply, read, truth, meant) or 0.0

    def objection(self, truth: Any) -> str | None:
        """Say why no answer could be scored against this truth."""
        return _OBJECTIONS[self.name] if self.read_truth(truth) is None else None

    def _read(self, reply: Any) -> str | None:
        if reader := _READERS.get(self.name):
            said = _PADDING.sub(lambda run: " \n"["\n" in run[0]], as_text(reply))
            answer, later = reader(said), second_thoughts(said)
            return answer if later is None or reader(later) == answer else None
        if self.name == "tool_call":
            return calls_in(reply)
        if self.name == "f1":
            return "; ".join(sorted(text.items(reply))) or "[]"
        found = normalised(reply)
        if self.labels and as_label(found) not in self._label_set and self._any_label.search(found):
            return None  # "The label is x" and "not x" both hold a label, and are none.
        return found

    def _part(self, value: Any) -> Any:
        part = self._extracted(value) if self.extract else None
        return value if part is None else part

    def _extracted(self, value: Any) -> str | None:
        """Give the last match of `extract`, or its first group that matched."""
        if not self.extract:
            return None
        for match in list(re.finditer(self.extract, as_text(value), re.MULTILINE))[-1:]:
            return next((group for group in match.groups() if group is not None), match[0])
        return None

    @cached_property
    def _label_set(self) -> frozenset[str]:
        return frozenset(map(as_label, self.labels))

    @cached_property
    def _any_label(self) -> re.Pattern[str]:
        return text.any_of(one for label in self.labels for one in text.spellings(label))

    def _call(self, answer: Any, truth: Any) -> float:
        assert self.function
        try:
            score = self.function(answer, truth)
            if isinstance(score, numbers.Real | np.bool_) and 0 <= float(score) <= 1:
                return float(score)
            fault = f"returned {score!r:.80}, and a score is a number from 0 to 1"
        except Exception as error:
            fault = f"raised {type(error).__name__}: {error}"
        raise AnalysisError(
            f"The scorer {self.name} {fault}, for the answer {answer!r:.200} and the truth "
            f"{truth!r:.200}. Correct it; the answers are kept."
        )
