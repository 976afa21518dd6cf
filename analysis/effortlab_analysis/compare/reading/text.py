"""Read labels, phrases and lists, whatever their letter case, spacing or quotes."""

import ast
import contextlib
import functools
import json
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

# A leading zero makes a code, such as 007, and not a number.
_PLAIN_NUMBER = re.compile(
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3})?"
)
_YES_OR_NO = {"true": "yes", "1": "yes", "false": "no", "0": "no"}
_WRAPPING = " \"'`*\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_JOINER = re.compile(r"(?<=[^\W\d])[-_](?=[^\W\d])")
_LIST_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def normalised(value: Any) -> str:
    """Remove letter case, spacing, quotes and a closing stop, and write 1.0 as 1."""
    if (listed := as_list(value)) is not None:
        return "[" + ", ".join(map(normalised, listed)) + "]"
    text = as_text(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    text = " ".join(text.casefold().split())
    text = text.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!。") or text
    if len(text) < 100 and _PLAIN_NUMBER.fullmatch(text):
        digits = f"{Decimal(text.replace(',', '')):zf}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return _JOINER.sub(" ", text) if "-" in text or "_" in text else text


def as_label(text: str) -> str:
    """Make one label of true, 1 and yes in normalised text, and another of their opposites."""
    return _YES_OR_NO.get(text, text)


def spellings(label: str) -> list[str]:
    """List the normalised texts that `as_label` takes for this label."""
    label = as_label(label)
    return [label, *(text for text, same in _YES_OR_NO.items() if same == label)]


def any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    """Compile a search for normalised phrases, as whole words in scripts that have them."""
    return re.compile("|".join(map(_whole, phrases)))


@functools.lru_cache(maxsize=4096)
def phrases_of(truth: str) -> re.Pattern[str]:
    """Compile a search for a truth, or for any of its items if it is a list."""
    return any_of(map(normalised, as_list(truth) or [truth]))


def as_list(value: Any) -> list[Any] | None:
    """Read a list, which a spreadsheet holds as JSON or as Python prints one."""
    if isinstance(value, str) and value.lstrip().startswith("[") and len(value) < 100_000:
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return as_list(json.loads(json.dumps(parse(value.strip()))))
    return value if isinstance(value, list) else None


def items(value: Any) -> set[str]:
    """Read the normalised items of a list, or of text split at lines and punctuation."""
    if (listed := as_list(value)) is None:
        listed = [_LIST_ITEM.sub("", item) for item in re.split(r"[\n;,|]", as_text(value))]
    return set(map(normalised, listed)) - {""}


def _whole(phrase: str) -> str:
    before = r"(?<![a-z0-9])(?<!\d[.,])" if re.match("[a-z0-9]", phrase) else ""
    after = r"(?![a-z0-9]|[.,]0*[1-9])" if re.search("[a-z0-9]$", phrase) else ""
    return before + re.escape(phrase) + after
