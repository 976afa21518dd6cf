"""The types of exported columns, written as DuckDB's `json_transform` takes them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import orjson

from effortlab_harness.inputs import follow

T = TypeVar("T")

Shape = str | list["Shape"] | dict[str, "Shape"]
"""A type's name, a list of one shape, or a struct."""

TEXT = "VARCHAR"
"""Also the type of whatever has no other, such as a mixture, which is given as JSON."""

_MAX_DEPTH = 8
_MAX_FIELDS = 1000
_OF_JSON = {"boolean": "BOOLEAN", "integer": "BIGINT", "number": "DOUBLE"}
_OF_PYTHON = {
    "bool": "BOOLEAN",
    "int": "BIGINT",
    "float": "DOUBLE",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    "instant": "TIMESTAMPTZ",
}


def shape_of_kinds(kinds: Iterable[str]) -> Shape:
    """The type of a column that holds these Python types."""
    return _common([_OF_PYTHON.get(kind, TEXT) for kind in kinds])


def shape_of_structure(seen: Any, depth: int = _MAX_DEPTH) -> Shape:
    """From what DuckDB's `json_group_structure` saw."""
    if isinstance(seen, list) and depth:
        return [shape_of_structure(seen[0], depth - 1)]
    if isinstance(seen, dict) and depth:
        return _struct({name: shape_of_structure(inner, depth - 1) for name, inner in seen.items()})
    if seen in ("UBIGINT", "HUGEINT"):
        return "BIGINT"
    return str(seen) if seen in _OF_JSON.values() else TEXT


def schema_fields(schema: dict[str, Any]) -> dict[str, Shape]:
    """The type of each top-level property of a JSON schema."""
    return _properties(_choices(schema, schema), schema, (id(schema),))


def renamed_apart(columns: Mapping[str, T], prefix: str, taken: Iterable[str]) -> dict[str, T]:
    """Put `prefix` before each name that is empty or, in any letter case, already in use."""
    used, renamed = {name.lower() for name in taken}, {}
    for name, column in columns.items():
        while not name or name.lower() in used:
            name = prefix + name
        used.add(name.lower())
        renamed[name] = column
    return renamed


def _common(shapes: list[Shape]) -> Shape:
    distinct = {orjson.dumps(shape) for shape in shapes}
    if distinct == {b'"BIGINT"', b'"DOUBLE"'}:
        return "DOUBLE"
    return shapes[0] if len(distinct) == 1 else TEXT


def struct_members(fields: Mapping[str, Shape]) -> dict[str, Shape]:
    """Those that one struct can hold: it needs names, and tells none apart by their case."""
    uses = Counter(name.lower() for name in fields)
    return {name: shape for name, shape in fields.items() if name and uses[name.lower()] == 1}


def _struct(fields: Mapping[str, Shape]) -> Shape:
    members = struct_members(fields)
    return members if 0 < len(members) == len(fields) <= _MAX_FIELDS else TEXT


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


def _properties(
    choices: list[dict[str, Any]], root: dict[str, Any], above: tuple[int, ...]
) -> dict[str, Shape]:
    found: dict[str, list[Shape]] = {}
    for choice in choices:
        for name, inner in choice.get("properties", {}).items():
            found.setdefault(name, []).append(_shape_in(inner, root, above))
    return {name: _common(shapes) for name, shapes in found.items()}


def _shape_in(node: Any, root: dict[str, Any], above: tuple[int, ...]) -> Shape:
    choices = _choices(node, root)
    if len(above) > 2 * _MAX_DEPTH or any(id(choice) in above for choice in choices):
        return TEXT  # A tree has no fixed type.
    above = (*above, *map(id, choices))
    shapes: list[Shape] = []
    for choice in choices:
        names = choice.get("type", [])
        for name in [names] if isinstance(names, str) else names:
            if name == "array" and "prefixItems" not in choice:
                shapes.append([_shape_in(choice.get("items"), root, above)])
            elif name == "object":
                # A mapping's keys are data, which a struct would drop.
                is_mapping = choice.get("additionalProperties") or "patternProperties" in choice
                shapes.append(TEXT if is_mapping else _struct(_properties(choices, root, above)))
            elif name != "null":
                shapes.append(_OF_JSON.get(name, TEXT))
        if not names:
            allowed = choice.get("enum", [choice.get("const")])
            shapes += [shape_of_kinds([type(v).__name__]) for v in allowed if v is not None]
    return _common(shapes)
