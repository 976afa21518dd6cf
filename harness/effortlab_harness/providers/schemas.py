"""Translate a user's JSON Schema into the subset that each provider can enforce.

A translation never forbids a listed property's value or makes an optional one required. A
constraint that the provider lacks moves into the description, where the model can read it; the
reply is checked against the original schema in any case. An object that lists its properties and
says nothing of others is closed where the provider insists on that. A schema whose shape cannot be
kept has no translation.

Request keys hold these translations, so they cannot change. `fitting` improves what is sent.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson


@dataclass(frozen=True, slots=True)
class Subset:
    """The part of JSON Schema that one provider enforces, and its limits."""

    keywords: frozenset[str]
    """Accepted as they are, beside those that give a schema its shape."""
    formats: frozenset[str]
    closes_objects: bool = True
    tuples: bool = False
    most_optional: int | None = None
    most_unions: int | None = None
    most_properties: int | None = None
    most_enum_values: int | None = None
    deepest: int = 40
    recursion: bool = True
    unlisted_types: frozenset[str] = frozenset()
    """The types whose values an `enum` cannot list."""


_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})

OPENAI_STRICT = Subset(
    _BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"},
    _FORMATS,
    most_optional=0,
    most_properties=5000,
    most_enum_values=1000,
    deepest=10,
)
ANTHROPIC = Subset(
    frozenset(), _FORMATS | {"uri"}, most_optional=24, most_unions=16, recursion=False
)
GEMINI = Subset(
    _BOUNDS | {"propertyOrdering"},
    frozenset({"date-time", "date", "time"}),
    closes_objects=False,
    tuples=True,
    unlisted_types=frozenset({"boolean", "null"}),
)

_IGNORED = frozenset({"$schema", "$comment"})
_UNTRANSLATABLE = frozenset(
    {"allOf", "not", "if", "patternProperties", "dependentSchemas", "dependentRequired"}
    | {"dependencies", "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$id"}
)
TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


class _Untranslatable(Exception):
    pass


def translate(schema: Mapping[str, Any], subset: Subset) -> dict[str, Any] | None:
    """The schema within `subset`, or None if that would change what it asks for."""
    try:
        return _Translation(schema, subset).result()
    except _Untranslatable:
        return None


def note(node: dict[str, Any], keywords: Mapping[str, Any]) -> None:
    """Put keywords where the model can read them."""
    words = "Also: " + orjson.dumps(keywords).decode()
    node["description"] = f"{node['description']}\n{words}" if "description" in node else words


def _require(condition: object) -> None:
    if not condition:
        raise _Untranslatable


class _Translation:
    def __init__(self, schema: Mapping[str, Any], subset: Subset) -> None:
        self._root = dict(schema)
        self._root.pop("$id", None)
        self._definitions = {**self._root.pop("definitions", {}), **self._root.pop("$defs", {})}
        self._subset = subset
        self._translated: dict[str, Any] = {}
        self._open: set[str] = set()
        self._optional = self._unions = self._properties = self._enum_values = 0

    def result(self) -> dict[str, Any]:
        root = self._node(self._root, 0)
        for used, most in (
            (self._optional, self._subset.most_optional),
            (self._unions, self._subset.most_unions),
            (self._properties, self._subset.most_properties),
            (self._enum_values, self._subset.most_enum_values),
        ):
            _require(most is None or used <= most)
        return {**root, "$defs": self._translated} if self._translated else root

    def _node(self, node: Any, depth: int) -> dict[str, Any]:
        _require(isinstance(node, Mapping) and depth <= self._subset.deepest)
        if set(node) - {"description", "title"} == {"allOf"} and len(node["allOf"]) == 1:
            return self._node(node["allOf"][0], depth)
        _require(_UNTRANSLATABLE.isdisjoint(node))
        if "$ref" in node:
            # No provider takes a keyword beside a reference.
            _require(set(node) <= {"$ref", "description", "title", "default", *_IGNORED})
            reference = {"$ref": self._reference(node["$ref"], depth)}
            if "description" in node:
                return {"anyOf": [reference], "description": node["description"]}
            return reference

        out: dict[str, Any] = {}
        noted: dict[str, Any] = {}
        for keyword, value in node.items():
            if keyword == "properties":
                out[keyword] = {name: self._node(part, depth + 1) for name, part in value.items()}
            elif keyword in ("anyOf", "oneOf"):
                _require("anyOf" not in out and "properties" not in node)
                out["anyOf"] = [self._node(part, depth) for part in value]
            elif keyword == "prefixItems":
                _require(self._subset.tuples)
                out[keyword] = [self._node(part, depth + 1) for part in value]
            elif keyword == "items" and value is False:
                _require(self._subset.tuples)
                out["maxItems"] = len(node.get("prefixItems", ()))
            elif keyword in ("items", "additionalProperties") and not isinstance(value, bool):
                out[keyword] = self._node(value, depth + 1)
            elif keyword in ("enum", "const"):
                self._choices([value] if keyword == "const" else value, node, out, noted)
            elif self._accepts(keyword, value):
                out[keyword] = value
            elif keyword not in _IGNORED:
                noted[keyword] = value
        if noted:
            note(out, noted)
        if self._subset.closes_objects:
            self._close(out)
        return out

    def _accepts(self, keyword: str, value: Any) -> bool:
        if keyword == "format":
            return value in self._subset.formats
        shape = ("type", "required", "additionalProperties", "description", "title")
        return keyword in shape or keyword in self._subset.keywords

    def _choices(
        self, values: list[Any], node: Mapping[str, Any], out: dict[str, Any], noted: dict[str, Any]
    ) -> None:
        _require(values and all(type(value) in TYPE_NAMES for value in values))
        types = list(dict.fromkeys(TYPE_NAMES[type(value)] for value in values))
        if "number" in types and "integer" in types:
            types.remove("integer")
        if "type" not in node:
            out["type"] = types[0] if len(types) == 1 else types
        (out if self._subset.unlisted_types.isdisjoint(types) else noted)["enum"] = values
        self._enum_values += len(values)

    def _close(self, out: dict[str, Any]) -> None:
        self._unions += "anyOf" in out or isinstance(out.get("type"), list)
        if "anyOf" in out:
            return
        _require("type" in out)
        types = out["type"] if isinstance(out["type"], list) else [out["type"]]
        if "array" in types:
            _require("items" in out)
        if "object" in types:
            properties, required = out.get("properties", {}), set(out.get("required", ()))
            _require(properties or "additionalProperties" in out)
            _require(out.setdefault("additionalProperties", False) is False)
            _require(required <= set(properties))
            self._properties += len(properties)
            self._optional += len(properties) - len(required)

    def _reference(self, target: str, depth: int) -> str:
        if target == "#":
            _require(self._subset.recursion)
            return target
        folder, _, name = target.rpartition("/")
        _require(folder in ("#/$defs", "#/definitions") and name in self._definitions)
        if name in self._open:
            _require(self._subset.recursion)
        elif name not in self._translated:
            self._open.add(name)
            self._translated[name] = self._node(self._definitions[name], depth)
            self._open.remove(name)
        return f"#/$defs/{name}"


def openai_format(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """Name, schema and strictness for either of OpenAI's APIs, which take only an object."""
    if schema.get("type") != "object" or "anyOf" in schema or "oneOf" in schema:
        return None
    strict = translate(schema, OPENAI_STRICT)
    return {"name": "reply", "schema": strict or dict(schema), "strict": strict is not None}


def instruction(schema: Mapping[str, Any]) -> str:
    """The schema in words, for a provider that cannot take it as a request field."""
    return "Reply with JSON alone, valid under this JSON Schema:\n" + orjson.dumps(schema).decode()
