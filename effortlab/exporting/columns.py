"""The Arrow types of exported columns, and fitting values to them."""

from collections.abc import Collection
from datetime import date, datetime
from typing import Any

import orjson
import pyarrow as pa

from effortlab_harness.inputs.schema import follow

TEXT = pa.large_string()
"""Also the type of whatever has no other: objects and mixtures, as JSON."""

_INT64 = range(-(2**63), 2**63)
_MAX_LIST_DEPTH = 8
_OF_PYTHON = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), date: pa.date32()}
_OF_JSON = {"boolean": pa.bool_(), "integer": pa.int64(), "number": pa.float64()}


def type_of(value: Any) -> pa.DataType:
    if isinstance(value, datetime):
        return pa.timestamp("us", "UTC" if value.tzinfo else None)
    if type(value) is int and value not in _INT64:
        return TEXT
    return _OF_PYTHON.get(type(value), TEXT)


def common_type(types: Collection[pa.DataType]) -> pa.DataType:
    if set(types) == {pa.int64(), pa.float64()}:
        return pa.float64()
    return next(iter(types)) if len(set(types)) == 1 else TEXT


def schema_fields(schema: dict[str, Any]) -> dict[str, pa.DataType]:
    """The type of each top-level property of a JSON schema."""
    found: dict[str, list[pa.DataType]] = {}
    for choice in _choices(schema, schema):
        for name, inner in choice.get("properties", {}).items():
            found.setdefault(name, []).append(_type_in(inner, schema, _MAX_LIST_DEPTH))
    return {name: common_type(types) for name, types in found.items()}


def fit(value: Any, kind: pa.DataType) -> Any:
    """The value as that type holds it. None where it cannot, so that no reply stops an export."""
    if value is None:
        return None
    if kind == TEXT:
        return as_text(value)
    if pa.types.is_list(kind):
        return [fit(item, kind.value_type) for item in value] if isinstance(value, list) else None
    if kind == pa.int64() and isinstance(value, float) and value.is_integer():
        value = int(value)
    if kind == pa.float64() and type(value) is int:
        return float(value)
    return value if type_of(value) == kind else None


def as_text(value: Any) -> str:
    if isinstance(value, dict | list | bool):
        return orjson.dumps(value, default=str).decode()
    return str(value)


def _choices(node: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    """The node, and each one that it refers to or is made of."""
    choices: dict[int, dict[str, Any]] = {}
    waiting = [node]
    for choice in waiting:
        if isinstance(choice, dict) and id(choice) not in choices:
            choices[id(choice)] = choice
            waiting.append(follow(choice.get("$ref", ""), root))
            for keyword in ("allOf", "anyOf", "oneOf"):
                waiting += choice.get(keyword, ())
    return list(choices.values())


def _type_in(node: Any, root: dict[str, Any], depth: int) -> pa.DataType:
    types = []
    for choice in _choices(node, root):
        names = choice.get("type", [])
        for name in [names] if isinstance(names, str) else names:
            if name == "array" and depth and "prefixItems" not in choice:
                types.append(pa.list_(_type_in(choice.get("items"), root, depth - 1)))
            elif name != "null":
                types.append(_OF_JSON.get(name, TEXT))
        if not names:
            allowed = choice.get("enum", [choice.get("const")])
            types += [type_of(value) for value in allowed if value is not None]
    return common_type(types)
