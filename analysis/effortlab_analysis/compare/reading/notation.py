"""Respell mathematics, as people and models type it, in the LaTeX that math-verify reads."""

import re
import unicodedata

_DASHES = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{FIGURE DASH}", "-") | {"\N{EM DASH}": "; "}
)
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_POWERS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9}
_POWERS |= {"trillion": 12, "k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9}
_NUMBER = r"(?<![\d.,])(\d[\d,]*(?:\.\d+)?|\.\d+)"
_SCALED = re.compile(
    rf"(?i)[$€£] ?{_NUMBER}(k|mn?|bn?)\b"
    rf"|{_NUMBER} ?(?:\\text{{ ?)?({'|'.join(w for w in _POWERS if w[2:])})s?\b(?:[ a-z]*}})?"
)
_RESPELLINGS = [
    (re.compile(pattern), spelling)
    for pattern, spelling in (
        (r"\{,\}|,\\!\s?", ","),
        (r"(?<=\d)(?:\\,|')(?=\d{3}\b)", ""),
        (r"(?<![\d.,/^])\d{1,3}(?: \d{3})+(?![\d/])", lambda digits: digits[0].replace(" ", "")),
        (r"(?<!\\)\\[,;:! ]|\\(?:q?quad|displaystyle|left|right)\b|~", " "),
        (r"(?<![\d.,/^])(\d+) +(\d+)/(\d+)", r"\1\\frac{\2}{\3}"),
        (r"\\%| ?\bper ?cent\b|(?<=\d) %", "%"),
        (r"(?<=[\d)])\*\*(?=[\d(])", "^"),
        (r"\*\*|`", ""),
        (r"√ ?(\d+|[a-z])", r"\\sqrt{\1}"),
        (r"√", "sqrt"),
        (r"(?<![\\A-Za-z])pi\b", r"\\pi "),
        (r"\\approx|≈", "="),
        (r"(?<=\d) (?:x|times) (?=\d)|(?<=\d)x(?=10\^)", r" \\times "),
        (r"(?<=\d) squared\b", "^2"),
        (r"(?<=\d) cubed\b", "^3"),
        (r"(?i)(?<!\d )\b(?:negative|minus) (?=[$\d])", "-"),
    )
]
_MONEY_OR_DELIMITER = re.compile(r"\\?\$|[€£₹¥]|(?<!\\)\\[()\[\]]")


def respelled(text: str) -> str:
    """Remove what only styles the mathematics, and write "1.2 million" as 1.2e6."""
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda power: f"^{{{power[0]}}}", text)
        text = unicodedata.normalize("NFKC", _VULGAR_FRACTION.sub(r" \g<0>", text))
        text = text.replace("\N{FRACTION SLASH}", "/").translate(_DASHES)
    for pattern, spelling in _RESPELLINGS:
        text = pattern.sub(spelling, text)
    text = _SCALED.sub(lambda m: f"{m[1] or m[3]}e{_POWERS[(m[2] or m[4]).lower()]}", text)
    return _MONEY_OR_DELIMITER.sub("", text).strip()


def as_latex(expression: str) -> str:
    """Write 1e3 as a power of ten, which would otherwise be read with Euler's number."""
    return re.sub(r"([\d.]+)[eE]\+?(-?\d+)", r"(\1 \\cdot 10^{\2})", expression)
