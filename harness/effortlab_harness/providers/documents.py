"""Read members of untrusted JSON without raising, and combine request fields."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_TOKENS = 2**40


def parse(body: bytes) -> Any:
    """The JSON value, or None. Its strings are valid Unicode."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    # A model can stop halfway through a character. The reply was paid for, so it is read with
    # U+FFFD in that place rather than bought again.
    try:
        value = json.loads(body.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        return orjson.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None


def table(value: Any) -> dict[str, Any]:
    """`value` if it is a JSON object, else an empty one."""
    return value if type(value) is dict else {}


def tables(value: Any) -> list[dict[str, Any]]:
    """The objects in `value`, if it is a list."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def string(value: Any) -> str | None:
    """`value` if it is text and not empty."""
    return value if type(value) is str and value else None


def count(value: Any) -> int | None:
    """A token count; None if it is missing or absurd."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < _MOST_TOKENS else None


def amount(value: Any) -> float | None:
    """A finite number that is not negative, given as a number or as text."""
    if type(value) not in (str, int, float):
        return None
    try:
        number = float(value)
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def joined(parts: list[dict[str, Any]], member: str, separator: str = "") -> str | None:
    """Join the text that each part has under `member`; None if there is none."""
    if not parts:  # As in most replies.
        return None
    return separator.join(text for part in parts if (text := string(part.get(member)))) or None


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine nested tables. Any other value of a later layer replaces the earlier one."""
    result: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
            result[name] = merged(result[name], value) if both else value
    return result


def nested(dotted: str, value: Any) -> dict[str, Any]:
    """Turn `a.b` and a value into `{"a": {"b": value}}`."""
    name, _, rest = dotted.partition(".")
    return {name: nested(rest, value) if rest else value}


def overlaps(first: Mapping[str, Any], second: Mapping[str, Any]) -> Iterator[str]:
    """The dotted names of the values in `first` that merging `second` would replace."""
    for name, value in first.items():
        if name not in second:
            continue
        if isinstance(value, Mapping) and isinstance(second[name], Mapping):
            yield from (f"{name}.{inner}" for inner in overlaps(value, second[name]))
        else:
            yield name
