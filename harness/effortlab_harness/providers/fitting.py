"""Rewrite a schema, as pydantic writes them, so that a provider can enforce more of it.

This is done on the way out: a request's key has the schema as the user gave it.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from effortlab_harness.providers.schemas import TYPE_NAMES, note

Schema = dict[str, Any]
Rewrite = Callable[[Schema], Schema]

_BY_NAME = ("properties", "$defs", "definitions")
_IN_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_BEYOND_GRAMMARS = re.compile(r"\(\?<?[=!]|(?<!\\)\\[1-9]")


def fitted(schema: Mapping[str, Any], *rewrites: Rewrite) -> Schema:
    """The schema with a plain root and plain patterns, and `rewrites` applied throughout."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Mapping):
            return node
        out = dict(node)
        for keyword, value in node.items():
            if keyword in _BY_NAME and isinstance(value, Mapping):
                out[keyword] = {name: visit(part) for name, part in value.items()}
            elif keyword in _IN_LISTS and isinstance(value, list):
                out[keyword] = [visit(part) for part in value]
            elif keyword in ("items", "additionalProperties"):
                out[keyword] = visit(value)
        for rewrite in (_plain_pattern, _bare_reference, *rewrites):
            out = rewrite(out)
        return out

    result: Schema = visit(_plain_root(dict(schema)))
    return result


def _plain_root(root: Schema) -> Schema:
    """Inline a root that is only a reference, as pydantic writes a model that refers to itself."""
    folder, _, name = str(root.get("$ref", "")).removeprefix("#/").partition("/")
    target = root.get(folder, {}).get(name) if folder in _BY_NAME else None
    if not isinstance(target, Mapping):
        return root
    return {**target, **{keyword: value for keyword, value in root.items() if keyword != "$ref"}}


def _plain_pattern(node: Schema) -> Schema:
    """Move a pattern that looks ahead or back into the description: no grammar takes it."""
    if isinstance(node.get("pattern"), str) and _BEYOND_GRAMMARS.search(node["pattern"]):
        note(node, {"pattern": node.pop("pattern")})
    return node


def _bare_reference(node: Schema) -> Schema:
    if "$ref" in node:
        for annotation in ("examples", "deprecated", "readOnly", "writeOnly"):
            node.pop(annotation, None)
    return node


def all_required(node: Schema) -> Schema:
    """Require the optional properties that have a way to say nothing: a default, null or `[]`."""
    properties, required = node.get("properties"), node.get("required", [])
    if isinstance(properties, Mapping):
        added = [name for name, part in properties.items() if _can_be_idle(part)]
        if added := [name for name in added if name not in required]:
            node["required"] = [*required, *added]
    return node


def _can_be_idle(node: Any) -> bool:
    if not isinstance(node, Mapping):
        return False
    kinds = node["type"] if isinstance(node.get("type"), list) else [node.get("type")]
    return (
        "default" in node
        or "$ref" in node  # A nested model's default_factory leaves no other trace.
        or "null" in kinds
        or ("array" in kinds and not node.get("minItems"))
        or any(map(_can_be_idle, node.get("anyOf", ())))
    )


def tuples_as_lists(node: Schema) -> Schema:
    """Rewrite a tuple as a list of its members' types, with their order in the description."""
    if node.get("prefixItems") and node.get("items", False) is False:
        places = node.pop("prefixItems")
        kinds = [part for at, part in enumerate(places) if part not in places[:at]]
        node["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        node.setdefault("maxItems", len(places))
        if len(kinds) > 1:
            note(node, {"prefixItems": places})
    return node


def one_type_to_an_enum(node: Schema) -> Schema:
    """Split an `enum` of several types into one branch for each.

    Anthropic refuses a list of types beside `enum`, and Gemini cannot list null.
    """
    values = node.get("enum")
    if not isinstance(values, list) or "anyOf" in node:
        return node
    by_type: dict[str | None, list[Any]] = {}
    for value in values:
        kind = TYPE_NAMES.get(type(value))
        by_type.setdefault(kind, []).append(value)
    if None in by_type or (len(by_type) < 2 and not isinstance(node.get("type"), list)):
        return node
    branches = [
        {"type": kind} | ({} if kind == "null" else {"enum": listed})
        for kind, listed in by_type.items()
    ]
    rest = {keyword: value for keyword, value in node.items() if keyword not in ("enum", "type")}
    return rest | {"anyOf": branches}
