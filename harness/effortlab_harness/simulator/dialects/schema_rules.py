"""Refuse the JSON Schemas that OpenAI's strict mode and Anthropic's structured outputs refuse."""

import re
from collections.abc import Iterator
from typing import Any

from effortlab_harness.simulator.question import Json, require

_NOT_STRICT = frozenset(
    {"allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"}
)
_NOT_ANTHROPIC = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength"}
    | {"maxLength", "maxItems", "uniqueItems", "oneOf", "not", "if"}
)


def subschemas(schema: Any, depth: int = 0) -> Iterator[tuple[Json, int]]:
    """Each schema within this one, with the number of objects around it."""
    if not isinstance(schema, dict):
        return
    yield schema, depth
    for child in schema.get("properties", {}).values():
        yield from subschemas(child, depth + 1)
    for keyword in ("$defs", "definitions"):
        for child in schema.get(keyword, {}).values():
            yield from subschemas(child, depth)
    for keyword in ("anyOf", "allOf", "oneOf", "prefixItems"):
        for child in schema.get(keyword, ()):
            yield from subschemas(child, depth)
    yield from subschemas(schema.get("items"), depth)


def _is_object(schema: Json) -> bool:
    kind = schema.get("type", ())
    return "properties" in schema or "object" in ([kind] if isinstance(kind, str) else kind)


def check_strict(schema: Json) -> None:
    def need(condition: object, message: str) -> None:
        require(condition, f"Invalid schema for response_format: {message}")

    need(schema.get("type") == "object" and "anyOf" not in schema, "the root must be an object.")
    properties = values = 0
    for node, depth in subschemas(schema):
        need(depth <= 10, "more than 10 levels of nesting.")
        banned = _NOT_STRICT.intersection(node)
        need(not banned, f"{sorted(banned)} is not permitted.")
        need(not re.search(r"\(\?<?[=!]", node.get("pattern", "")), "a pattern uses lookaround.")
        need("prefixItems" not in node, "an array has no 'items'.")
        need("$ref" not in node or len(node) == 1, "'$ref' cannot have other keywords.")
        values += len(node.get("enum", ()))
        if _is_object(node):
            names = node.get("properties", {})
            properties += len(names)
            need(node.get("additionalProperties") is False, "'additionalProperties' must be false.")
            need(set(node.get("required", ())) == set(names), "'required' must list every key.")
    need(properties <= 5000, "more than 5000 properties.")
    need(values <= 1000, "more than 1000 enum values.")


def check_anthropic(schema: Json) -> None:
    def need(condition: object, message: str) -> None:
        require(condition, f"output_config.format.schema: {message}")

    optional = unions = 0
    for node, _ in subschemas(schema):
        banned = _NOT_ANTHROPIC.intersection(node)
        need(not banned, f"{sorted(banned)} is not supported.")
        need(
            "enum" not in node or not isinstance(node.get("type"), list),
            "an enum value does not match the declared type.",
        )
        need(node.get("minItems", 0) <= 1, "'minItems' other than 0 or 1 is not supported.")
        if _is_object(node):
            need(node.get("additionalProperties") is False, "'additionalProperties' must be false.")
            for name, child in node.get("properties", {}).items():
                optional += name not in node.get("required", ())
                unions += "anyOf" in child or isinstance(child.get("type"), list)
    need(optional <= 24, "more than 24 optional properties.")
    need(unions <= 16, "more than 16 properties with union types.")
    need(not _recurs(schema, schema, ("#",)), "recursive schemas are not supported.")


def follow(root: Any, reference: str) -> Any:
    """The part of `root` that a local `$ref` points to."""
    require(reference.startswith("#"), f"Only local references are supported, not {reference}.")
    for step in reference.split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        root = root[int(step) if isinstance(root, list) else step]
    return root


def _recurs(root: Json, schema: Json, trail: tuple[str, ...]) -> bool:
    references = {node["$ref"] for node, _ in subschemas(schema) if "$ref" in node}
    return any(
        reference in trail or _recurs(root, follow(root, reference), (*trail, reference))
        for reference in references
    )
