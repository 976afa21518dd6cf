"""Describe tool calls alike for every wire format, and carry a model's turn to the next request.

A *turn* is a reply of calls, written as an assistant message. Its member `original` is opaque
text: it holds what the model must get back, such as signatures, and survives any table format.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import ToolCall
from effortlab_harness.providers.documents import parse, string, table
from effortlab_harness.providers.schemas import Subset, translate

_TOOL_ERROR = "Error: "


def call_of(number: int, call_id: object, name: object, arguments: object) -> ToolCall:
    """A reply's call. Its arguments are kept as written, and it gets an id if it has none."""
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        arguments = "{}"
    elif not isinstance(arguments, str):
        try:
            arguments = orjson.dumps(arguments).decode()
        except orjson.JSONEncodeError:
            arguments = "arguments that nest too deeply"
    return {
        "id": string(call_id) or f"call_{number}",
        "name": string(name) or "",
        "arguments": arguments,
    }


def turn_of(text: str | None, calls: Sequence[ToolCall], author: str, parts: object) -> str:
    """Write a reply of calls as JSON. `parts` are what `author`, a format and model, wants back."""
    turn: dict[str, Any] = {"role": "assistant", "content": text or "", "tool_calls": calls}
    with suppress(orjson.JSONEncodeError):
        turn["original"] = sealed({"author": author, "parts": parts}, text, calls)
    return orjson.dumps(turn).decode()


def sealed(original: Mapping[str, Any], text: str | None, calls: Sequence[ToolCall]) -> str:
    """Write a turn's `original`, with a hash that shows any later edit of its words or calls."""
    return orjson.dumps({**original, "seal": _seal(text, calls)}).decode()


def is_unedited(original: str, text: str, calls: Sequence[ToolCall]) -> bool:
    """Whether a turn's words and calls are still those that its `original` was written for."""
    return table(parse(original.encode())).get("seal") == _seal(text, calls)


def _seal(text: str | None, calls: Sequence[ToolCall]) -> str:
    said = [text or "", [[call["id"], call["name"], call["arguments"]] for call in calls]]
    return hashlib.sha256(orjson.dumps(said)).hexdigest()[:16]


def parts_for(author: str, turn: Mapping[str, Any]) -> Any:
    """The parts to send back, if `author` wrote this turn. No other model can use them.

    A turn that a user wrote in a provider's own spelling names only that format.
    """
    original = table(parse(turn.get("original", "").encode()))
    is_own = original.get("author") in (author, author.partition(" ")[0])
    return original.get("parts") if is_own else None


def result_text(turn: Mapping[str, Any]) -> str:
    """A tool's result, for a format that has no flag for a failure."""
    return f"{_TOOL_ERROR * bool(turn.get('is_error'))}{turn['content']}"


def short_id(call_id: str, pattern: str) -> str:
    """Another provider's call id, replaced by nine letters and digits unless it fits `pattern`."""
    if re.fullmatch(pattern, call_id, re.ASCII):
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:9]


def strict_parameters(function: Mapping[str, Any], subset: Subset, who: str) -> Any:
    """A function's parameters, within what the provider can enforce if it is `strict`."""
    if not function.get("strict"):
        return function["parameters"]
    closed = {"properties": {}, "additionalProperties": False} | function["parameters"]
    if (translated := translate(closed, subset)) is None:
        raise InputError(
            f'the tool "{function["name"]}" is strict, but {who} cannot enforce its parameters. '
            "Remove strict, or make every property required and of a plain type."
        )
    return translated


def are_all_functions(tools: Any) -> bool:
    """Whether a request's `tools`, in any format, hold none that the provider runs for a fee."""
    return isinstance(tools, list) and all(
        table(tool).get("type") == "function"
        or "input_schema" in table(tool)
        or set(table(tool)) in ({"functionDeclarations"}, {"function_declarations"})
        for tool in tools
    )
