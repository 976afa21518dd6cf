"""What a comparison scores: a reply or its fields, each with a truth and a scorer."""

import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from effortlab_analysis.compare.estimates import Codes
from effortlab_analysis.compare.reading.text import as_label
from effortlab_analysis.compare.scorers import MOST_LABELS, SCORERS, ScoreFunction, Scorer
from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats

LONGEST_SHOWN = 60

Functions = Mapping[str, ScoreFunction]
"""The user's own scorers, by the field that each scores, or by "" for the whole reply."""


def scored_parts(settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """List the keys of each thing to score: those of `[compare]`, or of each of its `fields`."""
    fields = settings.get("fields") or {}
    return [own | {"answer": name} for name, own in fields.items()] or [settings]


def scorer_of(part: Mapping[str, Any], functions: Functions) -> Scorer:
    """Build the scorer that one of `scored_parts` describes."""
    name, function = part["scorer"], functions.get(part.get("answer") or "")
    if name not in SCORERS and function is None:
        raise AnalysisError(
            f"The answers are scored by your own function, {name}, which the store does not "
            "hold. Use `effortlab analyze` with the manifest."
        )
    absolute, relative = (part.get(key, 0.0) for key in ("tolerance", "relative_tolerance"))
    return Scorer(name, absolute, relative, function, part.get("extract"))


@dataclass(frozen=True)
class Target:
    """One thing to score, with each row's truth."""

    field: str | None
    """Its path in a JSON reply, or None for the whole reply."""
    scorer: Scorer
    truths: Sequence[Any]
    """The distinct ones, as the input has them."""
    codes: Codes
    """Each row's place in `truths`, or -1."""

    @classmethod
    def of(cls, part: Mapping[str, Any], functions: Functions, cells: pd.Series) -> "Target":
        """Build a target from the JSON of each row's truth."""
        codes, written = pd.factorize(cells)
        truths = [json.loads(text) for text in written]
        return cls(part.get("answer"), scorer_of(part, functions).fitted(truths), truths, codes)

    @cached_property
    def meant(self) -> list[str]:
        """Each of `truths` as the scorer reads it."""
        read = list(map(self.scorer.read_truth, self.truths))
        if None in read:
            truth = self.truths[read.index(None)]
            raise AnalysisError(f'The truth "{truth!s:.80}" {self.scorer.objection(truth)}.')
        return [text or "" for text in read]

    @cached_property
    def shown(self) -> pd.Series:
        """Each row's truth as it is read, cut short if it is long."""
        return pd.Series(np.array([*map(shortened, self.meant), None], object)[self.codes])

    @cached_property
    def classes(self) -> tuple[Codes, list[str]]:
        """Each row's class, or -1, and the classes' names. Spellings of a truth are one class."""
        spelled: dict[str, str] = {}
        for text in sorted(set(self.meant)):
            spelled.setdefault(self._class_of(text), shortened(text) or "")
        places = {label: place for place, label in enumerate(spelled)}
        own = np.array([*(places[self._class_of(text)] for text in self.meant), -1])
        return own[self.codes], list(spelled.values())

    def classes_of(self, answers: Sequence[str]) -> Codes:
        """Find the class that each answer names, or -1."""
        places = {self._class_of(name): place for place, name in enumerate(self.classes[1])}
        return np.array([places.get(self._class_of(text), -1) for text in answers], np.intp)

    def commonest(self, rows: Codes) -> int | None:
        """Find the class that most of these rows have."""
        own = self.classes[0][rows]
        return int(np.bincount(own[own >= 0]).argmax()) if (own >= 0).any() else None

    def constant_scores(self, rows: Codes) -> Floats:
        """Score the commonest truth as the answer to each of these rows."""
        scores, commonest = np.zeros(len(self.truths)), self.commonest(rows)
        # A function's truths need not be answers at all, unless they are a few labels.
        takes_labels = not self.scorer.function or 1 < len(self.classes[1]) <= MOST_LABELS
        if commonest is not None and takes_labels and self.scorer.name != "judge":
            place = min(
                self.codes[self.classes[0] == commonest], key=lambda at: str(self.truths[at])
            )
            always = self.truths[place], self.meant[place]
            if self.scorer.name in ("exact", "choice", "math", "tool_call"):
                return np.where(self.codes[rows] < 0, np.nan, self.classes[0][rows] == commonest)
            with suppress(AnalysisError):
                pairs = zip(self.truths, self.meant, strict=True)
                scores = np.array([self.scorer.grade(*always, *pair) or 0.0 for pair in pairs])
        return np.append(scores, np.nan if self.truths else 0)[self.codes[rows]]

    def score(self, replies: pd.Series, rows: Codes, replied: Any) -> pd.DataFrame:
        """Give the `answer`, `score` and `unreadable` of a batch, where a usable reply came.

        Each distinct reply is read once, and each distinct pair of reply and truth scored once.
        """
        scorer, truth = self.scorer, self.codes[rows]
        codes, written = pd.factorize(replies)
        values = [json.loads(text) for text in written] if self.field else written.tolist()
        read = list(map(scorer.read, values))
        readings, distinct = pd.factorize(np.array([*read, None], object))
        reading, score = readings[codes], np.where(truth >= 0, 0.0, np.nan)
        if scorer.name != "judge" and (due := (reading >= 0) & (truth >= 0)).any():
            if scorer.needs_only_the_reading:
                codes = np.unique(readings, return_index=True)[1][reading + 1]
            truths, meant = self.truths, self.meant
            pairs, inverse = np.unique(codes[due] * len(truths) + truth[due], return_inverse=True)
            places = zip(*(part.tolist() for part in np.divmod(pairs, len(truths))), strict=True)
            found = [scorer.grade(values[a], read[a] or "", truths[t], meant[t]) for a, t in places]
            score[due] = np.array(found, float)[inverse]
            reading[due & np.isnan(score)] = -1
            score[due] = np.nan_to_num(score[due])
        # Not categories, which would keep a Python string for each distinct answer.
        shown = pd.array(list(map(shortened, distinct)), "string[pyarrow]")
        answer = shown.take(reading, allow_fill=True)
        return pd.DataFrame(
            {"answer": answer, "score": score, "unreadable": replied & (reading < 0)}
        )

    def _class_of(self, text: str) -> str:
        return as_label(text) if self.scorer.name == "exact" else text


def shortened(text: str | None) -> str | None:
    """Cut a long answer, and add a checksum so that answers still differ where they did."""
    if text is None or len(text) <= LONGEST_SHOWN:
        return text
    return f"{text[:LONGEST_SHOWN]}\N{HORIZONTAL ELLIPSIS} {zlib.crc32(text.encode()):08x}"
