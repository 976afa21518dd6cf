"""Free repairs of a reply. Each only removes wrapping; none changes or invents a value."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from effortlab_harness.job import Repair

MAX_REPAIR_CHARACTERS = 1_000_000
"""Repair reads a reply in Python, on the event loop. Well-formed JSON may be longer."""
MAX_REPLY_DEPTH = 254
"""The deepest value that orjson writes."""

Repairs = tuple[Repair, ...]

_TAGS = "think|thinking|thought|reasoning"
_THINKING_OPENS = re.compile(rf"\s*+<({_TAGS})>", re.IGNORECASE)
_THINKING_CLOSES = re.compile(r"</think>", re.IGNORECASE)
_THINKING_MARK = re.compile(
    rf"[<◁\[](/?)(?:\w+:)?(?:{_TAGS})[>▷\]]|<\|(?:begin|(end))_of_thought\|>"
    r"|<\|channel\|>(?:analysis|(final))|<\|channel>thought|<(channel)\|>",
    re.IGNORECASE,
)
"""Opens thinking in one of the model families, or closes it if any group has text."""
_FENCE_OPENS = re.compile(r"(`{3,}+|~{3,}+)(?:[ \t]*+[A-Za-z][\w+-]*+(?=[ \t]*+[\r\n]|\s*+[{\[]))?")
_BRACKET = re.compile(r"[{}\[\]]")
# The closing quote is optional so that an unfinished string is read once, not from every quote.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING}|[{{\[]\s*+,)|,(?=\s*+[}}\]])", re.DOTALL)
_NUMBERS = re.compile(r"\[[-+\u2212\d\s.,eE]*+\]")
_LOOKS_LIKE_JSON = re.compile(r"""["{]|^\[\s*+(?:[-\u2212\d\[']|true|false|null|NaN)""")
_MEMBER_FOLLOWS = re.compile(r'\s*+,?\s*+"[^"\n]*+"\s*+:')


class InvalidReply(ValueError):
    """The reply cannot be read without guessing. The message is the reason."""


class Recovered(NamedTuple):
    """The JSON value found in a reply, and the repairs that it took."""

    value: Any
    text: str
    """The value as the model spelled it, without what the repairs removed."""
    repairs: Repairs


def parse_json(text: str) -> tuple[Any, Repairs]:
    """Find the one JSON value in a reply, and the repairs that it took. Raises `InvalidReply`."""
    value, _, repairs = recover_json(text)
    return value, repairs


def recover_json(text: str) -> Recovered:
    """Do as `parse_json` does, and give the repaired text too."""
    try:
        return Recovered(load_json(text), text, ())
    except orjson.JSONDecodeError:
        pass
    text, thinking = strip_thinking(text)
    if len(text) > MAX_REPAIR_CHARACTERS:
        raise InvalidReply(f"not JSON, and over the {MAX_REPAIR_CHARACTERS:,} characters repaired")
    text, fence = strip_fence(text)
    try:
        return Recovered(load_json(text), text.strip(), thinking + fence)
    except orjson.JSONDecodeError:
        pass
    text, prose = _strip_prose(text)
    tidy = _TRAILING_COMMA.sub(r"\1", text)
    commas = (Repair("trailing_comma", f"{len(text) - len(tidy)} removed"),) if tidy != text else ()
    try:
        return Recovered(load_json(tidy), tidy, thinking + fence + prose + commas)
    except orjson.JSONDecodeError as error:
        near = tidy[max(error.pos - 20, 0) : error.pos + 20]
        raise InvalidReply(f"not JSON: {error.msg}, near {near!a}") from None


def load_json(text: str) -> Any:
    """Strict JSON. Raises `orjson.JSONDecodeError`, or `InvalidReply` for a repeated key."""
    value = orjson.loads(text)
    try:
        rewritten = orjson.dumps(value)
    except orjson.JSONEncodeError:
        raise InvalidReply(f"nested more than {MAX_REPLY_DEPTH} levels deep") from None
    # A repeated key loses a colon on the way through. Only an escaped colon could hide that.
    if rewritten.count(b":") != text.count(":") or ("\\" in text and "\\u003" in text):
        json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    return value


def strip_thinking(text: str) -> tuple[str, Repairs]:
    """Drop the reasoning that a server left before the answer."""
    if opening := _THINKING_OPENS.match(text):
        closing = re.compile(f"</{opening[1]}>", re.IGNORECASE).search(text)
        if closing is None:
            raise InvalidReply("cut short: the thinking block never closes")
    # Some chat templates open the block in the prompt, so the reply holds only its end.
    elif (closing := _THINKING_CLOSES.search(text)) is None:
        return text, ()
    elif "<think>" in text[: closing.start()].lower():
        raise InvalidReply("ambiguous: there is text before the thinking block")
    answer = text[closing.end() :].strip()
    if not answer:
        raise InvalidReply("nothing follows the thinking block")
    if _THINKING_OPENS.match(answer) or _THINKING_CLOSES.search(answer):
        raise InvalidReply("ambiguous: there is more than one thinking block")
    return answer, (Repair("thinking", f"{closing.end():,} characters removed"),)


def strip_fence(text: str) -> tuple[str, Repairs]:
    """Unwrap a reply that is one Markdown code block and nothing else."""
    fenced = text.strip()
    opening = _FENCE_OPENS.match(fenced)
    if opening is None or not fenced[opening.end() :].endswith(opening[1]):
        return text, ()
    inside = fenced[opening.end() : -len(opening[1])]
    if f"\n{opening[1]}" in inside:
        return text, ()
    return inside.strip(), (Repair("fence"),)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InvalidReply(f"ambiguous: the key {key[:80]!r} appears {count} times")


def _strip_prose(text: str) -> tuple[str, Repairs]:
    answers, numbers = [], []
    for start, end in _bracketed(text):
        if _NUMBERS.fullmatch(text, start, end):
            numbers.append((start, end))
        elif text[start] == "{" or _LOOKS_LIKE_JSON.search(text[start:end]):
            answers.append((start, end))
    # Beside an object, [1] is a citation and [0, 1] a range. Beside a list, either is a rival.
    if not (answers and text[answers[0][0]] == "{"):
        answers += numbers
    if not answers:
        raise InvalidReply("not JSON: there is no object or array in the reply")
    if len(answers) > 1:
        raise InvalidReply(f"ambiguous: {len(answers)} parts of the reply could be the answer")
    start, end = answers[0]
    before, after = text[:start], text[end:]
    if before.rstrip().endswith('":') or _MEMBER_FOLLOWS.match(after):
        raise InvalidReply("not JSON: a key stands outside the braces")
    last, following = _THINKING_MARK.findall(before)[-1:], _THINKING_MARK.findall(after)[:1]
    if any(not any(mark) for mark in last) or any(map(any, following)):
        raise InvalidReply("ambiguous: the only JSON is inside the thinking")
    on_its_line = before.rpartition("\n")[2] + after.partition("\n")[0]
    if answers == numbers and on_its_line.strip():
        raise InvalidReply("ambiguous: a list of numbers within a sentence may not be the answer")
    removed = len(before.strip()) + len(after.strip())
    return text[start:end], (Repair("prose", f"{removed:,} characters removed"),) if removed else ()


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each outermost pair of brackets."""
    end = 0
    while opening := _BRACKET.search(text, end):
        if opening[0] in "}]":
            raise InvalidReply(f"not JSON: a {opening[0]} closes nothing")
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if depth > MAX_REPLY_DEPTH:
                raise InvalidReply(f"nested more than {MAX_REPLY_DEPTH} levels deep")
            if depth == 0:
                end = token.end()
                break
        else:
            raise InvalidReply(f"cut short: a {opening[0]} never closes")
        yield opening.start(), end
