"""Read tool calls, in any provider's shape, into a form in which equal calls are equal text."""

import ast
import contextlib
import json
from typing import Any

_ARGUMENTS = ("arguments", "args", "input", "parameters")


def calls_in(value: Any) -> str | None:
    """Write one call or a list of them as sorted JSON. None if the value is neither."""
    try:
        value = _decoded(value)
        if isinstance(value, dict):
            value = value.get("tool_calls", [value])
        calls = sorted(map(_call, value)) if isinstance(value, list) else None
    except (TypeError, RecursionError):
        return None
    return None if calls is None else f"[{', '.join(calls)}]"


def _call(call: Any) -> str:
    if isinstance(call, dict):
        call = call.get("function") or call.get("functionCall") or call
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        raise TypeError
    given = [call[key] for key in _ARGUMENTS if key in call]
    arguments = _decoded(given[0] or {}) if given else {}
    if not isinstance(arguments, dict) or not (given or call.keys() <= {"name", "id", "type"}):
        raise TypeError
    return json.dumps({"name": call["name"], "arguments": _plain(arguments)}, ensure_ascii=False)


def _decoded(value: Any) -> Any:
    """Decode text that holds JSON, or a value as Python prints it."""
    if isinstance(value, str):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, SyntaxError):
                return parse(value.strip())
    return value


def _plain(value: Any) -> Any:
    """Sort keys and write 1.0 as 1. A null is an argument left out, as strict schemas send it."""
    if isinstance(value, dict):
        return {key: _plain(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
