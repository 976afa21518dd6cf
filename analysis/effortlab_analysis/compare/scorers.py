"""From an answer and its truth to a score in [0, 1]. Both are text, or values read from JSON."""

import ast
import contextlib
import functools
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from effortlab_analysis.errors import AnalysisError

SCORERS = ("exact", "choice", "number", "contains", "f1", "judge")

# A leading zero makes a code, such as 007, and not a number.
_PLAIN_NUMBER = re.compile(
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3})?"
)
_YES_OR_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_WRAPPING = " \"'`*\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_JOINER = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])")

_ANSWER_IS = r"(?:(?i:\banswer\b)[\s*\"]{0,9}(?:(?i:is|would be|:|=)[\s*:]{0,9})|\\boxed\{)"
_LONE_LETTER = re.compile(r"[\W_]*([A-Za-z])[\W_]*")
_STATED_LETTER = re.compile(
    _ANSWER_IS + r"(?i:option |choice )?[(\[\"'$]{0,3}(?:\\text\{)?"
    r"([A-Z]\b(?!'|\)? (?:or|and) \(?[A-Z]\b)|[a-z](?=[).*]|\s*$))"
)
_LABELLED_OPTION = re.compile(r"^[ *]{0,9}(?i:option )?\(?([A-Z])\**[).:]", re.MULTILINE)
_NUMBER = (
    r"((?<![\w)])-)?[$€£]?((?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)([eE][-+]?\d+)?"
    r"(?:/([1-9]\d*))?"
)
_ANY_NUMBER = re.compile(_NUMBER)
_STATED_NUMBER = re.compile(_ANSWER_IS + _NUMBER)
_LONE_NUMBER = re.compile(_NUMBER + r" ?[%$€£]?")
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


@dataclass(frozen=True, slots=True)
class Scorer:
    """Reads the answer out of a reply, and scores it against a truth."""

    name: str
    """One of `SCORERS`, or any other with a `function`. A judge's grades are read, not scored."""
    tolerance: float = 0.0
    relative_tolerance: float = 0.0
    function: Callable[[Any, Any], object] | None = None

    def read(self, value: Any) -> str | None:
        """The form in which answers are compared with one another. None if it holds no answer."""
        match self.name:
            case "choice":
                return _letter(_text(value))
            case "number":
                return None if (found := _number(_text(value))) is None else f"{found:.15g}"
            case "f1":
                return "; ".join(sorted(_items(value)))
        return normalised(value)

    def score(self, answer: Any, truth: Any, read: str | None = None) -> float:
        """Score an answer from 0 to 1. `read` is `self.read(answer)`, if the caller has it."""
        if self.function:
            return self._call(self.function, answer, truth)
        match self.name:
            case "choice":
                return float((read or self.read(answer)) == self.read(truth))
            case "number":
                given, true = _number(_text(answer)), _number(_text(truth))
                if given is None or true is None:
                    return 0.0
                allowed = max(self.tolerance, self.relative_tolerance * abs(true))
                return float(abs(given - true) <= allowed + 1e-14 * abs(true))
            case "contains":
                return float(bool(_phrases(_text(truth)).search(read or normalised(answer))))
            case "f1":
                said, meant = _items(answer), _items(truth)
                return 2 * len(said & meant) / (len(said) + len(meant)) if said or meant else 1.0
        return float(as_label(read or normalised(answer)) == as_label(normalised(truth)))

    def objection(self, truth: Any) -> str | None:
        """Why no answer could be scored against this truth."""
        text = _text(truth).translate(_SIGNS).strip()
        if self.name == "number" and not _LONE_NUMBER.fullmatch(text.removeprefix("+")):
            return "is not a number. Write it as in 1234.5, with a decimal point"
        if self.name == "choice" and not _LONE_LETTER.fullmatch(text):
            return 'is not the letter of an option. Write letters, or use scorer = "exact"'
        return None

    def _call(self, function: Callable[[Any, Any], object], answer: Any, truth: Any) -> float:
        try:
            score = function(answer, truth)
            if isinstance(score, numbers.Real | np.bool_) and 0 <= float(score) <= 1:
                return float(score)
            fault = f"returned {score!r:.80}, and a score is a number from 0 to 1"
        except Exception as error:
            fault = f"raised {type(error).__name__}: {error}"
        raise AnalysisError(
            f"The scorer {self.name} {fault}, for the answer {answer!r:.200} and the truth "
            f"{truth!r:.200}. Correct it; the answers are kept."
        )


def normalised(value: Any) -> str:
    """Remove letter case, spacing, quotes and a closing stop, and write 1.0 as 1."""
    if (items := _as_list(value)) is not None:
        return "[" + ", ".join(map(normalised, items)) + "]"
    text = _text(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = " ".join(text.casefold().split())
    text = text.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!。") or text
    if len(text) < 100 and _PLAIN_NUMBER.fullmatch(text):
        digits = f"{Decimal(text.replace(',', '')):zf}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return _JOINER.sub(" ", text) if "-" in text or "_" in text else text


def as_label(text: str) -> str:
    """Normalised text, in which true, 1 and yes are one label, and so are their opposites."""
    return _YES_OR_NO.get(text, text)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _letter(text: str) -> str | None:
    """A letter alone, the last one called the answer, or the only option that is written out."""
    if stated := _STATED_LETTER.findall(text):
        return str(stated[-1]).upper()
    if lone := _LONE_LETTER.fullmatch(text.rstrip().rpartition("\n")[2]):
        return lone[1].upper()
    options = set(_LABELLED_OPTION.findall(text))
    return options.pop() if len(options) == 1 else None


def _number(text: str) -> float | None:
    """The last number called the answer, or else the last of all."""
    text = text.translate(_SIGNS)
    found = _STATED_NUMBER.findall(text) or _ANY_NUMBER.findall(text)
    if not found:
        return None
    sign, digits, exponent, divisor = found[-1]
    number = float(sign + digits.replace(",", "") + exponent) / float(divisor or 1)
    return number if math.isfinite(number) else None


@functools.lru_cache(maxsize=4096)
def _phrases(truth: str) -> re.Pattern[str]:
    return re.compile("|".join(_phrase(normalised(one)) for one in _as_list(truth) or [truth]))


def _phrase(text: str) -> str:
    """It is found only as whole words and numbers, in scripts that put spaces between them."""
    before = r"(?<![a-z0-9])(?<!\d[.,])" if re.match("[a-z0-9]", text) else ""
    after = r"(?![a-z0-9]|[.,]0*[1-9])" if re.search("[a-z0-9]$", text) else ""
    return before + re.escape(text) + after


def _as_list(value: Any) -> list[Any] | None:
    """A spreadsheet holds a list as JSON, or as Python prints one."""
    if isinstance(value, str) and value.lstrip().startswith("[") and len(value) < 100_000:
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return _as_list(json.loads(json.dumps(parse(value.strip()))))
    return value if isinstance(value, list) else None


def _items(value: Any) -> set[str]:
    if (items := _as_list(value)) is None:
        items = [_LIST_ITEM.sub("", item) for item in re.split(r"[\n;,|]", _text(value))]
    return set(map(normalised, items)) - {""}
